"""Gathering what the rules need for a verdict, and entering verdicts as our own."""

from collections.abc import Sequence
from typing import NamedTuple

from spamwatch.batch.reader import Reading
from spamwatch.config import Config
from spamwatch.errors import DatabaseAwayError
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.ledger.history import Event
from spamwatch.ledger.ledger import Ledger
from spamwatch.ledger.models import Model
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.rules.labels import Origin, with_verdict
from spamwatch.rules.verdict import Judgement, Policy, judge, with_caution


class Judged(NamedTuple):
    name: str  # for the history
    reading: Reading
    judgement: Judgement
    before_delivery: bool = False


def cut_of(model: Model, config: Config) -> float:
    return with_caution(model.summary.cut, config.caution)


def _policy(model: Model, config: Config) -> Policy:
    return Policy(cut_of(model, config), model.summary.lack, config.allow, config.block)


def judge_all(readings: Sequence[Reading], model: Model, config: Config, ledger: Ledger | None) -> list[Judgement]:
    entries = ledger.labels.of([r.identity.digest for r in readings]) if ledger else {}
    sent = ledger.labels.sent_among([parent for r in readings for parent in r.identity.replies_to]) if ledger else set()
    policy = _policy(model, config)
    return [
        judge(
            r.identity,
            r.score,
            policy,
            entries.get(r.identity.digest),
            is_reply=not sent.isdisjoint(r.identity.replies_to),
        )
        for r in readings
    ]


def judge_anyhow(
    readings: Sequence[Reading], model: Model, config: Config, mailbox: Mailbox | None
) -> tuple[list[Judgement], str]:
    """With the mailbox's labels, unless the database is away. Then the text gives the cause."""
    try:
        return judge_all(readings, model, config, mailbox.ledger if mailbox else None), ""
    except DatabaseAwayError as error:
        policy = _policy(model, config)
        # Any reply may be one to the user, so no reply is junked on its score.
        return [
            judge(r.identity, r.score, policy, None, is_reply=None if r.identity.replies_to else False)
            for r in readings
        ], str(error)


def record(ledger: Ledger, judged: Sequence[Judged]) -> None:
    """Enter verdicts in the caller's transaction."""
    if not judged:
        return
    entries = ledger.labels.of([one.reading.identity.digest for one in judged])
    now, written = ledger.labels.now(), {}
    for _, reading, judgement, before_delivery in judged:
        digest = reading.identity.digest
        label: Label = SPAM if judgement.verdict == SPAM else HAM
        marked = before_delivery and label == SPAM
        if entry := with_verdict(digest, entries.get(digest), label, now, sure=judgement.sure, marked=marked):
            if entry.origin is Origin.VERDICT:
                written[digest] = entry, b"" if judgement.spared else reading.tokens
            else:
                ledger.labels.update([entry])
    ledger.labels.write(list(written.values()))
    ledger.history.add([Event(now, "verdict", r.identity.digest, name, *j[:3]) for name, r, j, _ in judged])
