"""Past verdicts and misplaced mail, each with its sender and subject, which only the store knows."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

from spamwatch.batch.parser import parse_safely
from spamwatch.config.settings import parse_senders
from spamwatch.errors import SpamwatchError
from spamwatch.labels import HAM, SPAM
from spamwatch.ledger.history import Event
from spamwatch.mail.addresses import address
from spamwatch.mail.identity import id_of
from spamwatch.mail.message import parse
from spamwatch.mailbox.follow import scan
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.mailbox.retrain import refresh_model
from spamwatch.rules.labels import IN_BULK, Entry
from spamwatch.rules.moves.vetoes import explained
from spamwatch.rules.places import COPIES, Place, Via
from spamwatch.stores.store import Fetched


class Head(NamedTuple):
    sender: str = ""
    subject: str = ""


type Heads = dict[bytes, Head]  # by digest: those that have been read so far


class Line(NamedTuple):
    event: Event
    sender: str  # these two are empty if the message cannot be read
    subject: str
    folder: str  # empty if no folder holds it any more
    label: str  # the user's, if they have given one
    untaught: str  # why its last move taught nothing

    @property
    def id(self) -> str:
        return id_of(self.event.digest)


def since(days: float | None) -> float:
    return time.time() - 86400 * days if days else 0


def misplaced(box: OpenMailbox) -> list[Event]:
    """Labelled mail that the rest of the mail speaks against, worst first."""
    doubts = (refresh_model(box) if box.is_behind() else box.own_model()).summary.misplaced
    entries = box.ledger.labels.of([bytes.fromhex(digest) for digest, _, _ in doubts])
    return [
        Event(
            entry.time, "verdict", entry.digest, "", other, score, f"it was learnt as {label}, but looks like {other}"
        )
        for digest, label, score in doubts
        if (entry := entries.get(bytes.fromhex(digest))) and entry.label == label and entry.act in IN_BULK
        for other in [HAM if label == SPAM else SPAM]
    ]


def locate(box: OpenMailbox, digests: Sequence[bytes]) -> list[Place]:
    """Where messages are now. If the ledger is behind the user's moves, it catches up first."""
    places, are_all_there = scan.locate(box, digests)
    if are_all_there:
        return places
    scan.catch_up(tracker := Tracker(box))
    if tracker.teacher.learnt.changed:
        refresh_model(box)
    return scan.locate(box, digests)[0]


def why_untaught(box: OpenMailbox, places: Iterable[Place], entry: Entry | None) -> str:
    """Why the last move of a message taught nothing, if a rule saw to that."""
    if not (place := max(places, key=lambda place: place.since, default=None)):
        return ""
    if place.state in COPIES and not place.cause:
        return "it is a copy, which counts as a move once the original is deleted (rule: copy)"
    was_moved = place.via in (Via.CLIENT, Via.JUNK) and not place.cause
    if was_moved and entry and entry.is_label and box.folders()[place.folder].side not in (None, entry.label):
        return f"you had labelled it {entry.label} more deliberately (rule: rank)"
    return explained(place.cause)


def _by_folder(places: Iterable[Place]) -> dict[str, list[Place]]:
    grouped = defaultdict(list)
    for place in places:
        grouped[place.folder].append(place)
    return grouped


def sender_of(box: OpenMailbox, message_id: str) -> str:
    """The address of a message's sender, as it would stand on the allow or the block list."""
    digest = box.ledger.labels.with_id(message_id) or b""
    if not (raw := fetch(box, digest) if box.config.folders else None):
        raise SpamwatchError(f"{message_id}: no folder here holds this message; give its sender's address instead")
    sender = address(parse_safely(*raw).identity.sender)
    with suppress(ValueError):
        if "@" in sender and parse_senders(sender) == {sender}:  # `*@example.com` must not become the whole domain
            return sender
    raise SpamwatchError(f"{message_id}: its sender has no proper address")


def fetch(box: OpenMailbox, digest: bytes) -> tuple[bytes, bytes] | None:
    for place in locate(box, [digest]):
        for _, fetched in box.store.fetch(place.folder, [place.name]):
            if isinstance(fetched, Fetched):
                return fetched.data, fetched.start
    return None


def read_heads(box: OpenMailbox, places: Iterable[Place], heads: Heads) -> None:
    """Add those that are missing."""
    for folder, there in _by_folder(place for place in places if place.digest not in heads).items():
        found = box.store.heads(folder, [place.name for place in there])
        for place in (place for place in there if place.name in found):
            message = parse(found[place.name])
            heads[place.digest] = Head(message.sender, message.subject)


def lines(
    box: OpenMailbox, events: Iterable[Event], heads: Heads | None = None, *, offline: bool = False
) -> list[Line]:
    """`offline`, the store is not asked, and they are as it was last seen."""
    heads, result = {} if heads is None else heads, []
    for batch in batched(events, 500):
        digests = [event.digest for event in batch]
        found = box.ledger.places.holding(digests) if offline else locate(box, digests)
        places = {place.digest: place for place in sorted(found, key=lambda place: place.since)}
        read_heads(box, () if offline else places.values(), heads)
        folders, entries = box.folders(), box.ledger.labels.of(digests)
        for event in batch:
            entry, place = entries.get(event.digest), places.get(event.digest)
            label = entry.label if entry and entry.is_label else ""
            folder, untaught = (folders[place.folder].title, why_untaught(box, [place], entry)) if place else ("", "")
            result.append(Line(event, *heads.get(event.digest, Head()), folder, label, untaught))
    return result
