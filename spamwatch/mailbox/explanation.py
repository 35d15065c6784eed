"""A message's verdict now, with its evidence."""

import os
from typing import NamedTuple

from spamwatch.batch.evidence import View, evidence
from spamwatch.batch.reader import weigh
from spamwatch.errors import SpamwatchError
from spamwatch.mail.message import Message, parse
from spamwatch.mailbox.history import digest_of, fetch
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.verdicts import cut_of, judge_all
from spamwatch.rules.verdict import Judgement
from spamwatch.stores.imports import one_message


class Explanation(NamedTuple):
    message: Message
    judgement: Judgement
    cut: float
    views: list[View]


def explain(mailbox: Mailbox, what: str) -> Explanation:
    """`what` is an ID, or a path as `classify` prints it."""
    digest = None if os.path.lexists(what) else digest_of(mailbox, what)
    if (raw := fetch(mailbox, digest) if digest else one_message(what)) is None:
        raise SpamwatchError(f"{what}: no folder here holds this message; give its file instead")
    message, model = parse(raw), mailbox.model()
    [judgement] = judge_all(weigh([message], model), model, mailbox.config, mailbox.ledger)
    if message.contents.limit:
        judgement = judgement._replace(reason=f"{judgement.reason} (read in part: {message.contents.limit})")
    return Explanation(message, judgement, cut_of(model, mailbox.config), evidence(message, model))
