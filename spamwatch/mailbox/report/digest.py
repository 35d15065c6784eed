"""The digest: a message in the inbox that lists what was junked since the last, and any fault that has lasted.

It is known by its content, which is in the ledger before it is stored. So it is neither judged nor learnt, and a
message that only looks like it gains nothing.
"""

import time
from collections.abc import Iterator, Sequence
lazy from email.message import EmailMessage
lazy from email.utils import formatdate, make_msgid

from spamwatch.errors import SpamwatchError, describe
from spamwatch.labels import SPAM
from spamwatch.log import log
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.mailbox.report.status import lasting_faults
from spamwatch.rules.labels import own_message
from spamwatch.rules.verdict import BY_SCORE
lazy from spamwatch.mail.defanging import defanged
lazy from spamwatch.mail.message import parse
lazy from spamwatch.mailbox.follow.scan import catch_up
lazy from spamwatch.mailbox.follow.tracker import Tracker
lazy from spamwatch.mailbox.report import history

_MOST_LISTED = 200


def store_digest_if_due(box: OpenMailbox) -> None:
    """A fault here must not hold up mail, so it is only logged, and the next round tries again."""
    config = box.config
    if not config.digest_days or config.dry_run or not config.folders:
        return
    try:
        if not (last := float(box.ledger.store_facts["digest"] or box.ledger.store_facts["set up"] or 0)):
            _note(box, time.time())
        elif time.time() >= last + 86400 * config.digest_days and (subject := store_digest(box)):
            log(f"put a digest in the inbox: {subject}", mailbox=box.name)
    except (OSError, SpamwatchError) as error:
        log(f"cannot make the digest: {describe(error)}", mailbox=box.name)


def store_digest(box: OpenMailbox) -> str:
    """Return its subject, or nothing if there is nothing to say."""
    ledger, now = box.ledger, time.time()
    catch_up(Tracker(box))
    last = float(ledger.store_facts["digest"] or 0)
    events = {event.digest: event for event in ledger.history.verdicts([SPAM], last, unlabelled=True)}
    in_junk = {
        place.digest for place in ledger.places.holding(list(events)) if box.folders()[place.folder].side == SPAM
    }
    closest = sorted((events[digest] for digest in in_junk), key=lambda e: (BY_SCORE not in e.reason, e.score, e.time))
    lines, faults = history.lines(box, closest[:_MOST_LISTED]), lasting_faults(box)
    subject = ""
    if lines or faults:
        junked = f"junked {len(closest)} message{'s' * (len(closest) != 1)}"
        subject = "spamwatch " + " and ".join([junked] * bool(lines) + ["needs your help"] * bool(faults))
        raw = _message(subject, "\n".join(_text(box, lines, len(closest), faults)))
        with ledger.transaction(durable=True):
            ledger.labels.write([(own_message(parse(raw).identity.digest, now), b"")])
        box.store.add_to_inbox(raw)
    _note(box, now)
    return subject


def _note(box: OpenMailbox, when: float) -> None:
    with box.ledger.transaction():
        box.ledger.store_facts["digest"] = when


def _text(box: OpenMailbox, lines: Sequence[history.Line], total: int, faults: Sequence[str]) -> Iterator[str]:
    if faults:
        yield "Something is wrong. `spamwatch status` says whether it still is."
        yield from (f"- {defanged(fault, 500)}" for fault in faults)
        yield ""
    if lines:
        junk = defanged(box.store.destination(SPAM).title, 100)
        yield f"This mail has lately been moved to {junk}. The closest calls come first."
        yield f"If you want one of them, move it from {junk} to your inbox, and spamwatch learns from that."
        yield "Many providers empty that folder after 30 days."
        yield ""
    for line in lines:
        yield f"From:    {defanged(line.sender, 120)}"
        yield f"Subject: {defanged(line.subject, 160)}"
        yield f"Date:    {time.strftime('%a %-d %b %Y, %H:%M', time.localtime(line.event.time))} (ID {line.id})"
        yield ""
    if total > len(lines):
        yield f"{total - len(lines)} more were plainer cases. `spamwatch review` shows them all."
    if lines:
        yield "You can also rescue one with `spamwatch mark ham ID`."
    yield "To have digests less often, or not at all, set digest_days in spamwatch's config."


def _message(subject: str, text: str) -> bytes:
    message = EmailMessage()
    message["From"] = "spamwatch <digest@spamwatch.invalid>"
    message["Subject"] = subject
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain="spamwatch.invalid")
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(text, cte="quoted-printable")
    return message.as_bytes()
