"""Verdicts on the mail behind paths. Each worker judges what it has read, so that little is sent back."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamwatch.batch.reader import load_reader, read_batch, source_batches
from spamwatch.batch.workers import spread
from spamwatch.ledger.models import Model
from spamwatch.mailbox.file.verdicts import judge_all
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.stores.imports import Source
from spamwatch.stores.store import Skipped


class Classified(NamedTuple):
    rows: list[tuple[str, bool, str, float, str]]  # path, whether it is an mbox, verdict, score and limit
    skipped: list[tuple[Source, Skipped]]
    fault: str  # why the user's labels were not at hand, or nothing


def classify(mailbox: Mailbox, model: Model, sources: Iterable[Source]) -> Iterator[Classified]:
    box = mailbox.open(writable=False)  # unused as yet, so each worker opens the ledger for itself
    load_reader()

    def work(batch: list[Source]) -> Classified:
        named, skipped = read_batch(model, batch)
        judgements, fault = judge_all([one.reading for one in named], model, box.config, box)
        rows = [
            (source.shown, in_mbox, str(judgement.verdict), judgement.score, reading.limit)
            for (source, in_mbox, _, reading), judgement in zip(named, judgements, strict=True)
        ]
        return Classified(rows, skipped, fault)

    with box:
        yield from spread(work, source_batches(sources))
