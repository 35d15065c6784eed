"""Gathering what the rules need for a verdict, and entering verdicts as our own."""

from collections.abc import Sequence
from typing import NamedTuple

from spamwatch.batch.reader import Reading
from spamwatch.config.settings import Config
from spamwatch.errors import OutageError
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.ledger.history import Event
from spamwatch.ledger.ledger import Ledger
from spamwatch.ledger.models import Model
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.labels import Act, with_verdict
from spamwatch.rules.verdict import Judgement, Policy, judge, with_caution


class Judged(NamedTuple):
    name: str  # for the history
    reading: Reading
    judgement: Judgement
    before_delivery: bool = False


def cut_of(model: Model, config: Config) -> float:
    return with_caution(model.summary.cut, config.caution)


def judge_all(
    readings: Sequence[Reading], model: Model, config: Config, box: OpenMailbox | None
) -> tuple[list[Judgement], str]:
    """With the mailbox's labels, unless its ledger is out of reach. Then the text gives the cause."""
    policy = Policy(cut_of(model, config), model.summary.lack, config.allow, config.block)
    identities, entries, sent, outage = [reading.identity for reading in readings], {}, set(), ""
    try:
        if box and readings:
            labels = box.ledger.labels
            identities = labels.known_as(identities)
            entries = labels.of([identity.digest for identity in identities])
            sent = labels.sent_among([parent for identity in identities for parent in identity.replies_to])
    except OutageError as error:
        outage = str(error)
    judgements = []
    for identity, reading in zip(identities, readings, strict=True):
        is_reply = None if outage and identity.replies_to else not sent.isdisjoint(identity.replies_to)
        judgements.append(judge(identity, reading.score, policy, entries.get(identity.digest), is_reply=is_reply))
    return judgements, outage


def record(ledger: Ledger, judged: Sequence[Judged], *, durable: bool = False) -> None:
    labels, written = ledger.labels, {}
    with ledger.transaction(durable=durable):
        digests = [identity.digest for identity in labels.known_as([one.reading.identity for one in judged])]
        entries, now, events = labels.of(digests), labels.now(), []
        for digest, (name, reading, judgement, before_delivery) in zip(digests, judged, strict=True):
            label: Label = SPAM if judgement.verdict == SPAM else HAM
            marked = before_delivery and label == SPAM
            if entry := with_verdict(digest, entries.get(digest), label, now, sure=judgement.sure, marked=marked):
                if entry.act is Act.VERDICT:
                    written[digest] = entry, b"" if judgement.spared else reading.tokens
                else:
                    labels.update([entry])
            events.append(Event(now, "verdict", digest, name, judgement.verdict, judgement.score, judgement.reason))
        labels.write(list(written.values()))
        ledger.history.add(events)
