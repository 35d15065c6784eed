"""A verdict before delivery, for `filter` and spamd, on SpamAssassin's scale."""

import time
from math import floor, inf
from typing import NamedTuple

from spamwatch.config import Config
from spamwatch.labels import SPAM
from spamwatch.mail.marking import REQUIRED
from spamwatch.sorting.judging import Judgement, cut_of, judge, record
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.sorting.reading import Reading, read
from spamwatch.storage.ledger import Event
from spamwatch.storage.models import Model


class Check(NamedTuple):
    reading: Reading
    judgement: Judgement
    points: float  # to one decimal, and REQUIRED or more exactly when the verdict is spam


def check(raw: bytes, model: Model, config: Config, mailbox: Mailbox | None) -> Check:
    [reading] = read([raw], model)
    [judgement] = judge([reading], model, config, mailbox.ledger if mailbox else None)
    cut = cut_of(model, config)
    # A shift, not a ratio: with a low cut, a ratio would lift doubtful mail to where servers reject it outright.
    points = judgement.score - cut + REQUIRED if cut < inf else 0
    points = max(points, REQUIRED) if judgement.verdict == SPAM else min(points, REQUIRED - 0.1)
    return Check(reading, judgement, floor(max(-99, min(points, 99)) * 10 + 1e-6) / 10)


def remember(mailbox: Mailbox, result: Check) -> None:
    """Enter the verdict as our own. For spam this must come before delivery, or its place in Junk would be a label."""
    ledger, judgement, now = mailbox.ledger, result.judgement, time.time()
    with ledger.transaction():
        record(ledger, [(result.reading, judgement)], before_delivery=True)
        ledger.add_events([Event(now, "verdict", "(before delivery)", judgement.verdict, judgement.score)])
