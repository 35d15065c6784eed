"""Verdicts on the mail behind paths. Each worker judges what it has read, so that little is sent back."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamwatch.batch.reader import load_reader, read_batch, source_batches
from spamwatch.batch.workers import spread
from spamwatch.ledger.models import Model
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.verdicts import judge_anyhow
from spamwatch.stores.imports import Source
from spamwatch.stores.store import Skipped


class Classified(NamedTuple):
    rows: list[tuple[str, bool, str, float, str]]  # path, whether it is an mbox, verdict, score and limit
    skipped: list[tuple[Source, Skipped]]
    fault: str  # why the user's labels were not at hand, or nothing


def classify(mailbox: Mailbox, model: Model, sources: Iterable[Source]) -> Iterator[Classified]:
    mailbox.rest()  # a worker must open the ledger for itself
    load_reader()

    def work(batch: list[Source]) -> Classified:
        named, skipped = read_batch(model, batch)
        judgements, fault = judge_anyhow([one.reading for one in named], model, mailbox.config, mailbox)
        rows = [
            (source.shown, in_mbox, str(judgement.verdict), judgement.score, reading.limit)
            for (source, in_mbox, _, reading), judgement in zip(named, judgements, strict=True)
        ]
        return Classified(rows, skipped, fault)

    return spread(work, source_batches(sources))
