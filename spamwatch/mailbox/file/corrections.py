"""Putting a verdict right: the message moves to where it belongs and gets its label, or both wait.

The user's wish is in the ledger before anything else is done. It stays there until the move is made, so the next
`mark` or `run` finishes what a fault or a crash has left.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from spamwatch.batch.reader import Found, Reading, read_fetched, read_one
from spamwatch.errors import SpamwatchError, describe
from spamwatch.labels import HAM, Label
from spamwatch.ledger.wishes import Wish
from spamwatch.mail import TOKENIZER
from spamwatch.mail.identity import Identity
from spamwatch.mailbox.follow.intents import Move, moving
from spamwatch.mailbox.follow.scan import catch_up, locate
from spamwatch.mailbox.follow.tracker import Sighted, Tracker
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.labels import RANKS, Act, Entry
from spamwatch.rules.places import Place, State, Via
from spamwatch.rules.roles import Folder, is_out_of_place
from spamwatch.stores.imports import one_message
from spamwatch.stores.store import Obstacle, Skipped


class Earlier(NamedTuple):
    """How things stood before a wish, for undoing it."""

    places: Sequence[Place] = ()
    entry: Entry | None = None
    tokens: tuple[bytes, int] = b"", 0  # and their tokenizer


class Corrected(NamedTuple):
    """What came of a wish."""

    wish: Wish  # with a cause, if it still waits
    earlier: Earlier
    moved_to: Folder | None = None


class Copy(NamedTuple):
    folder: Folder
    place: Place
    found: Found


def wish_for(box: OpenMailbox, label: Label, what: str) -> Wish:
    """`what` is an ID or a path."""
    labels = box.ledger.labels
    if not os.path.lexists(what) and (digest := labels.with_id(what)):
        return Wish(digest, label, labels.now(), what)
    if not (raw := one_message(what)).strip():
        raise SpamwatchError(f"{what}: empty")
    reading = read_one(raw)
    return Wish(labels.known_as([reading.identity])[0].digest, label, labels.now(), what, reading.tokens_as(label))


def correct(tracker: Tracker, wishes: Sequence[Wish] = ()) -> list[Corrected]:
    """Grant these wishes and any that wait, as far as that can be done now."""
    box, ledger = tracker.box, tracker.box.ledger
    if not box.config.folders:
        return [Corrected(wish, _teach(tracker, wish, [])) for wish in wishes]
    with ledger.transaction(durable=True):
        for wish in wishes:
            ledger.wishes.put(wish._replace(cause="it was interrupted"))
    try:
        unfiled = catch_up(tracker).unfiled
    except (OSError, SpamwatchError) as error:
        return postpone(box, ledger.wishes.all(), error)
    results, given_now = [], {wish.digest for wish in wishes}
    with box.places_lock:
        for wish in ledger.wishes.all():
            try:
                if wish.digest not in given_now and _is_overtaken(box, wish):
                    with ledger.transaction():
                        ledger.wishes.remove(wish.digest)
                else:
                    results.append(_grant(tracker, wish._replace(cause=""), unfiled))
            except (OSError, SpamwatchError) as error:
                results.append(_wait(box, wish, error))
    return results


def postpone(box: OpenMailbox, wishes: Sequence[Wish], error: Exception) -> list[Corrected]:
    """For wishes that cannot even be tried now."""
    return [_wait(box, wish, error) for wish in wishes]


def _wait(box: OpenMailbox, wish: Wish, error: Exception) -> Corrected:
    with box.ledger.transaction(durable=True):
        box.ledger.wishes.put(wish := wish._replace(cause=describe(error)))
    return Corrected(wish, _earlier(box, wish.digest, box.ledger.places.holding([wish.digest])))


def _earlier(box: OpenMailbox, digest: bytes, places: Sequence[Place]) -> Earlier:
    labels = box.ledger.labels
    return Earlier(places, labels.of([digest]).get(digest), labels.tokens([digest]).get(digest, (b"", 0)))


def _grant(tracker: Tracker, wish: Wish, unfiled: Sequence[Sighted]) -> Corrected:
    box = tracker.box
    copies, moved_to = copies_of(box, wish.digest, unfiled), None
    holding_it = {copy.folder.name for copy in copies}
    for copy in copies:
        if is_out_of_place(copy.folder, wish.label):
            # Good mail is not wanted twice in one folder.
            homes = [home for home in _homes(box, wish.label, copy) if wish.label != HAM or home.name not in holding_it]
            if homes:
                move_copy(box, copy, moved_to := homes[0])
                holding_it.add(moved_to.name)
    return Corrected(wish, _teach(tracker, wish, copies), moved_to)


def _is_overtaken(box: OpenMailbox, wish: Wish) -> bool:
    """Whether the user has said otherwise while the wish waited."""
    entry = box.ledger.labels.of([wish.digest]).get(wish.digest)
    is_contrary = entry and RANKS[entry.act] >= RANKS[Act.MARKED] and (entry.label != wish.label or not entry.is_label)
    return bool(entry and is_contrary and entry.time > wish.time)


def _teach(tracker: Tracker, wish: Wish, copies: Sequence[Copy]) -> Earlier:
    ledger, digest = tracker.box.ledger, wish.digest
    with ledger.transaction(durable=True):
        earlier = _earlier(tracker.box, digest, [copy.place for copy in copies])
        tokens, tokenizer = earlier.tokens
        if copies:
            name, reading = f"{copies[0].folder.name}/{copies[0].place.name}", copies[0].found.reading.known_as(digest)
        else:
            identity = Identity(digest, 0, 0, 0, (), "", False)
            name, reading = wish.name, Reading(identity, "", "", 0, wish.tokens or tokens * (tokenizer == TOKENIZER))
        tracker.teacher.teach_one(name, reading, wish.label, is_mark=True)
        if tracker.box.config.folders:
            ledger.wishes.remove(digest)
    return earlier


def copies_of(box: OpenMailbox, digest: bytes, unfiled: Sequence[Sighted]) -> list[Copy]:
    """Those in the inbox first, and those in a Trash or the like last."""
    copies = [Copy(box.store.inbox, m.place, found) for found, _, m in unfiled if m.place.digest == digest]
    folders = box.folders()
    for place in locate(box, [digest])[0]:
        _, found, skipped = read_fetched(folders[place.folder], box.store.fetch(place.folder, [place.name]), None)
        if skipped and skipped[0][1].obstacle is not Obstacle.GONE:
            raise SpamwatchError(f"{box.store.address(place.folder, place.name)}: {skipped[0][1].cause}")
        copies += [Copy(folders[place.folder], place, one) for one in found]
    return sorted(copies, key=lambda copy: (not copy.folder.is_inbox, copy.folder.side is None))


def _homes(box: OpenMailbox, label: Label, copy: Copy) -> list[Folder]:
    """Best first. Good mail goes back to where it came from, unless that may be a Trash."""
    folders, delivery = box.folders(), copy.place.delivery
    twins = box.ledger.places.twins("digest", [delivery]).get(delivery, ()) if label == HAM else ()
    origins = [folders[twin.folder] for twin in twins if twin.state is State.MOVED]
    return [origin for origin in origins if origin.exists and origin.side == HAM] or [box.store.destination(label)]


def move_copy(box: OpenMailbox, copy: Copy, target: Folder) -> None:
    place = copy.place._replace(via=Via.CLIENT, stamp=copy.found.sighting.stamp)
    with moving(box, [Move(copy.found.sighting, place, target.name)]) as [result]:
        box.store.announce_moves(place.folder)
    if isinstance(result, Skipped):
        raise SpamwatchError(result.cause)
