"""Past verdicts and misplaced mail, each with its sender and subject, which only the store knows."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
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


class Line(NamedTuple):
    event: Event
    sender: str  # these three are empty if no folder holds the message any more
    subject: str
    folder: str
    label: str  # the user's, if they have given one
    untaught: str  # why its last move taught nothing

    @property
    def id(self) -> str:
        return id_of(self.event.digest)


def since(days: float | None) -> float:
    return time.time() - 86400 * days if days else 0


def misplaced(box: OpenMailbox) -> list[Event]:
    """Labelled mail that the rest of the mail speaks against, worst first."""
    doubts = box.own_model().summary.misplaced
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


def lines(box: OpenMailbox, events: Iterable[Event], at_once: int = 50) -> Iterator[Line]:
    """The store is asked only as the lines are taken."""
    for batch in batched(events, at_once):
        digests = [event.digest for event in batch]
        places = {place.digest: place for place in sorted(locate(box, digests), key=lambda place: place.since)}
        folders, entries, shown = box.ledger.folders.all(), box.ledger.labels.of(digests), {}
        for folder, there in _by_folder(places.values()).items():
            heads = box.store.heads(folder, [place.name for place in there])
            for place in there:
                message = parse(heads.get(place.name, b""))
                shown[place.digest] = message.sender, message.subject, folders[folder].title
        for event in batch:
            entry = entries.get(event.digest)
            label = entry.label if entry and entry.is_label else ""
            there = [places[event.digest]] if event.digest in places else []
            yield Line(event, *shown.get(event.digest, ("", "", "")), label, why_untaught(box, there, entry))
