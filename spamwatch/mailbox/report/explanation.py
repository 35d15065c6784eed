"""A message's verdict now, with its evidence."""

import os
from typing import NamedTuple

from spamwatch.batch.evidence import Text, View, evidence, highlighted
from spamwatch.batch.parser import parse_safely
from spamwatch.batch.reader import weigh
from spamwatch.batch.scoring import Scored, score_all
from spamwatch.errors import SpamwatchError
from spamwatch.mail.message import Message
from spamwatch.mail.tokens import tokenize
from spamwatch.mailbox.file.verdicts import cut_of, judge_all
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.mailbox.report.history import fetch, why_untaught
from spamwatch.rules.labels import how_learnt
from spamwatch.rules.verdict import Judgement
from spamwatch.stores.imports import one_message


class Explanation(NamedTuple):
    message: Message
    judgement: Judgement
    cut: float
    scored: Scored
    views: list[View]
    learnt: str  # how
    untaught: str  # why its last move taught nothing
    text: Text | None


def explain(box: OpenMailbox, what: str, *, with_text: bool = False) -> Explanation:
    """`what` is an ID, or a path as `classify` prints it."""
    digest = None if os.path.lexists(what) else box.ledger.labels.with_id(what)
    if (raw := fetch(box, digest) if digest else (one_message(what), b"")) is None:
        raise SpamwatchError(f"{what}: no folder here holds this message; give its file instead")
    message, model = parse_safely(*raw), box.model()
    reading = weigh([message], model)[0].known_as(digest or box.ledger.labels.known_as([message.identity])[0].digest)
    [judgement], outage = judge_all([reading], model, box.config, box)
    if outage:
        raise SpamwatchError(outage)
    if message.contents.limit:
        judgement = judgement._replace(reason=f"{judgement.reason} (read in part: {message.contents.limit})")
    entry = box.ledger.labels.of([digest := reading.identity.digest]).get(digest)
    learnt, untaught = (
        how_learnt(entry),
        why_untaught(box, box.ledger.places.holding([digest]) if box.config.folders else (), entry),
    )
    [scored] = score_all([message], tokenize([message]), model)
    text = highlighted(parse_safely(*raw, laid_out=True), scored, model) if with_text else None
    cut, views = cut_of(model, box.config), evidence(scored, model)
    return Explanation(message, judgement, cut, scored, views, learnt, untaught, text)
