"""A verdict before delivery, for `filter` and spamd, on SpamAssassin's scale."""

from math import floor, inf
from typing import NamedTuple

from spamwatch.batch.reader import read_one
from spamwatch.errors import OutageError
from spamwatch.labels import SPAM
from spamwatch.ledger.models import Model
from spamwatch.mail.marking import REQUIRED
from spamwatch.mailbox.file.verdicts import Judged, cut_of, judge_all, record
from spamwatch.mailbox.mailbox import OpenMailbox, Site


class Check(NamedTuple):
    judged: Judged
    points: float  # to one decimal, and REQUIRED or more exactly when the verdict is spam
    outage: str = ""  # why the verdict is not recorded, if it is not


def check(raw: bytes, site: Site, box: OpenMailbox | None) -> Check:
    """A stranger has no mailbox."""
    model = box.model() if box else site.model() or Model()
    reading = read_one(raw, model)
    [judgement], outage = judge_all([reading], model, site.config, box)
    cut = cut_of(model, site.config)
    # A shift, not a ratio: with a low cut, a ratio would lift doubtful mail to where servers reject it outright.
    points = judgement.score - cut + REQUIRED if cut < inf else 0
    points = max(points, REQUIRED) if judgement.verdict == SPAM else min(points, REQUIRED - 0.1)
    judged = Judged("(before delivery)", reading, judgement, before_delivery=True)
    return Check(judged, floor(max(-99, min(points, 99)) * 10 + 1e-6) / 10, outage)


def check_and_record(raw: bytes, box: OpenMailbox) -> Check:
    """The record must come before delivery, or the message's place in spam/ would be a label."""
    if box.name not in box.site.names:
        return check(raw, box.site, None)
    result = check(raw, box.site, box)
    try:
        if not result.outage:
            record(box.ledger, [result.judged])
    except OutageError as error:
        return result._replace(outage=str(error))
    return result
