"""A verdict before delivery, for `filter` and spamd, on SpamAssassin's scale."""

from math import floor, inf
from typing import NamedTuple

from spamwatch.batch.reader import Reading, read_one
from spamwatch.config import Config
from spamwatch.errors import DatabaseAwayError
from spamwatch.labels import SPAM
from spamwatch.ledger.models import Model
from spamwatch.mail.marking import REQUIRED
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.verdicts import Judged, cut_of, judge_anyhow, record
from spamwatch.rules.roles import Role
from spamwatch.rules.verdict import Judgement


class Check(NamedTuple):
    reading: Reading
    judgement: Judgement
    points: float  # to one decimal, and REQUIRED or more exactly when the verdict is spam

    @property
    def judged(self) -> Judged:
        return Judged("(before delivery)", self.reading, self.judgement, before_delivery=True)


def check(raw: bytes, model: Model, config: Config, mailbox: Mailbox | None) -> Check:
    reading = read_one(raw, model)
    [judgement], _ = judge_anyhow([reading], model, config, mailbox)
    cut = cut_of(model, config)
    # A shift, not a ratio: with a low cut, a ratio would lift doubtful mail to where servers reject it outright.
    points = judgement.score - cut + REQUIRED if cut < inf else 0
    points = max(points, REQUIRED) if judgement.verdict == SPAM else min(points, REQUIRED - 0.1)
    return Check(reading, judgement, floor(max(-99, min(points, 99)) * 10 + 1e-6) / 10)


def check_and_record(raw: bytes, mailbox: Mailbox) -> Check:
    """The record must come before delivery, or the message's place in spam/ would be a label. A stranger has none."""
    if mailbox.name not in mailbox.site.names:
        return check(raw, mailbox.site.model() or Model(), mailbox.config, None)
    result = check(raw, mailbox.model(), mailbox.config, mailbox)
    try:
        with mailbox.ledger.transaction():
            record(mailbox.ledger, [result.judged])
    except DatabaseAwayError:
        if mailbox.store.inbox.role is Role.DROP:  # in a mail account, delivery to Junk is never a label
            raise
    return result
