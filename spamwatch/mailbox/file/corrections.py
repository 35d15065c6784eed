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


class Corrected(NamedTuple):
    """What came of a wish, and so what undoing it takes."""

    wish: Wish  # with a cause, if it still waits
    is_here: bool = False  # in the mailbox
    moves: Sequence[tuple[Folder, Folder]] = ()  # from and to
    before: tuple[Entry, bytes, int] | None = None  # with its tokens and their tokenizer
    after: Entry | None = None


class _Copy(NamedTuple):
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
        return [_teach(tracker, wish, []) for wish in wishes]
    with ledger.transaction(durable=True):
        for wish in wishes:
            ledger.wishes.put(wish._replace(cause="it was interrupted"))
    try:
        unfiled = catch_up(tracker).unfiled
    except (OSError, SpamwatchError) as error:
        return [_wait(box, wish, error) for wish in ledger.wishes.all()]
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


def _wait(box: OpenMailbox, wish: Wish, error: Exception) -> Corrected:
    with box.ledger.transaction():
        box.ledger.wishes.put(wish := wish._replace(cause=describe(error)))
    return Corrected(wish)


def _grant(tracker: Tracker, wish: Wish, unfiled: Sequence[Sighted]) -> Corrected:
    box = tracker.box
    copies, moves = _copies(box, wish.digest, unfiled), []
    holding_it = {copy.folder.name for copy in copies}
    for copy in copies:
        if is_out_of_place(copy.folder, wish.label):
            # Good mail is not wanted twice in one folder.
            homes = [home for home in _homes(box, wish.label, copy) if wish.label != HAM or home.name not in holding_it]
            if homes:
                _move(box, copy, homes[0])
                moves.append((copy.folder, homes[0]))
                holding_it.add(homes[0].name)
    return _teach(tracker, wish, copies)._replace(moves=moves)


def _is_overtaken(box: OpenMailbox, wish: Wish) -> bool:
    """Whether the user has said otherwise while the wish waited."""
    entry = box.ledger.labels.of([wish.digest]).get(wish.digest)
    is_contrary = entry and RANKS[entry.act] >= RANKS[Act.MARKED] and (entry.label != wish.label or not entry.is_label)
    return bool(entry and is_contrary and entry.time > wish.time)


def _teach(tracker: Tracker, wish: Wish, copies: Sequence[_Copy]) -> Corrected:
    ledger, digest = tracker.box.ledger, wish.digest
    with ledger.transaction(durable=True):
        entry = ledger.labels.of([digest]).get(digest)
        tokens, tokenizer = ledger.labels.tokens([digest]).get(digest, (b"", 0))
        if copies:
            name, reading = f"{copies[0].folder.name}/{copies[0].place.name}", copies[0].found.reading.known_as(digest)
        else:
            identity = Identity(digest, 0, 0, 0, (), "", False)
            name, reading = wish.name, Reading(identity, "", "", 0, wish.tokens or tokens * (tokenizer == TOKENIZER))
        tracker.teacher.teach_one(name, reading, wish.label, is_mark=True)
        if tracker.box.config.folders:
            ledger.wishes.remove(digest)
        return Corrected(
            wish, bool(copies), (), entry and (entry, tokens, tokenizer), ledger.labels.of([digest]).get(digest)
        )


def undo(tracker: Tracker, done: Corrected) -> None:
    """The label goes back last, so after a fault this can be tried again."""
    box, ledger, digest = tracker.box, tracker.box.ledger, done.wish.digest
    catch_up(tracker)
    with box.places_lock:
        if done.after and ledger.labels.of([digest]).get(digest) != done.after:
            raise SpamwatchError("a message was corrected again meanwhile, so it stays as it is")
        copies, folders = sorted(_copies(box, digest, ()), key=lambda copy: -copy.place.since), box.folders()
        for source, target in done.moves:
            if copy := next((copy for copy in copies if copy.folder.name == target.name), None):
                copies.remove(copy)
                _move(box, copy, source if folders[source.name].exists else box.store.destination(source.side or HAM))
        with ledger.transaction(durable=True):
            ledger.wishes.remove(digest)
            if done.before:
                ledger.labels.write([done.before[:2]], done.before[2])
                ledger.history.remove_corrections(digest, done.before[0].time)
                ledger.labels.note_change()


def _copies(box: OpenMailbox, digest: bytes, unfiled: Sequence[Sighted]) -> list[_Copy]:
    """Those in the inbox first, and those in a Trash or the like last."""
    copies = [_Copy(box.store.inbox, m.place, found) for found, _, m in unfiled if m.place.digest == digest]
    folders = box.folders()
    for place in locate(box, [digest])[0]:
        _, found, skipped = read_fetched(folders[place.folder], box.store.fetch(place.folder, [place.name]), None)
        if skipped and skipped[0][1].obstacle is not Obstacle.GONE:
            raise SpamwatchError(f"{box.store.address(place.folder, place.name)}: {skipped[0][1].cause}")
        copies += [_Copy(folders[place.folder], place, one) for one in found]
    return sorted(copies, key=lambda copy: (not copy.folder.is_inbox, copy.folder.side is None))


def _homes(box: OpenMailbox, label: Label, copy: _Copy) -> list[Folder]:
    """Best first. Good mail goes back to where it came from, unless that may be a Trash."""
    folders, delivery = box.folders(), copy.place.delivery
    twins = box.ledger.places.twins("digest", [delivery]).get(delivery, ()) if label == HAM else ()
    origins = [folders[twin.folder] for twin in twins if twin.state is State.MOVED]
    return [origin for origin in origins if origin.exists and origin.side == HAM] or [box.store.destination(label)]


def _move(box: OpenMailbox, copy: _Copy, target: Folder) -> None:
    place = copy.place._replace(via=Via.CLIENT, stamp=copy.found.sighting.stamp)
    with moving(box, [Move(copy.found.sighting, place, target.name)]) as [result]:
        box.store.announce_moves(place.folder)
    if isinstance(result, Skipped):
        raise SpamwatchError(result.cause)
