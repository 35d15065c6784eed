"""Who is a correspondent: someone whom the user has written to, has rescued, or has often kept.

Their mail is never junked. The ledger knows an address only by its hash.
"""

from hashlib import sha256
from typing import NamedTuple

from spamwatch.mail.addresses import address, addresses
from spamwatch.mail.identity import Identity
from spamwatch.rules.labels import Entry

SEVERAL = 3
_MOST_RECIPIENTS = 100


class Dealings(NamedTuple):
    """What the user has done with one address's mail. A time is that of the latest such act, or 0."""

    is_own: bool = False  # they have sent mail from it
    written_to: float = 0
    rescued: float = 0
    junked: float = 0
    read_at_set_up: int = 0  # messages
    days_kept: int = 0  # on which its mail came, and was read and not deleted
    authenticates: bool = False  # its good mail has passed DMARC


def why_known(dealings: Dealings, *, authenticated: bool) -> str:
    """What makes the sender of a message a correspondent, or nothing."""
    if dealings.is_own or (dealings.authenticates and not authenticated):
        return ""
    if dealings.rescued > dealings.junked:
        return "you have rescued mail from this sender"
    if dealings.written_to > dealings.junked:
        return "you have written to this sender"
    is_often_kept = max(dealings.read_at_set_up, dealings.days_kept) >= SEVERAL
    return "you have often read and kept this sender's mail" if is_often_kept and not dealings.junked else ""


def sender_of(identity: Identity) -> int:
    """0 if the message cannot speak for its sender's address: it is forged, or claims to be from its own recipient."""
    sender = address(identity.sender)
    if "@" not in sender or identity.forged:
        return 0
    is_to_itself = sender in identity.recipients.lower() and sender in addresses(identity.recipients)
    return 0 if is_to_itself else _hash(sender)


def with_sender(entry: Entry, identity: Identity, old: Entry | None, read_on: int) -> Entry:
    """The entry with what it tells of its sender. Where the message is not at hand, that is what the old one told."""
    read_on = read_on or (old.read_on if old else 0)
    told, sender = (old, old.sender) if old and not identity.sender else (identity, sender_of(identity))
    return entry._replace(
        sender=sender, authenticated=told.authenticated, read_on=read_on, server=told.server, name=told.name
    )


def own_mark(sender: int) -> int:
    """What the ledger keeps for an address that the user has sent mail from."""
    return -sender


def marks_of_sent(identity: Identity) -> list[int]:
    """What the ledger keeps of a message in Sent: its Message-ID, its recipients and the user's own address."""
    recipients = addresses(identity.recipients)[:_MOST_RECIPIENTS]
    return list(filter(None, [identity.message_id, own_mark(_hash(address(identity.sender))), *map(_hash, recipients)]))


def _hash(text: str) -> int:
    return int.from_bytes(sha256(text.encode("utf-8", "surrogateescape")).digest()[:7])
