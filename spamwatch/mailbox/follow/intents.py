"""Our own moves: intent, move, sync, and only then the message's new place.

The intent is in the ledger before the move is made, so no crash can make the move look like the user's. It names its
message by digest, since a server names the moved message only afterwards. The caller holds the places lock.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from spamwatch.batch.reader import read_folders
from spamwatch.errors import OutageError
from spamwatch.labels import HAM, SPAM
from spamwatch.mail import DIGESTED
from spamwatch.mailbox.follow import changes
from spamwatch.mailbox.follow.folders import refresh_folders
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.labels import with_verdict
from spamwatch.rules.moves.states import Change, after, after_each
from spamwatch.rules.places import ABSENT, Place, Sighting, Stamp, State, Via
from spamwatch.rules.roles import Role
from spamwatch.stores.store import Skipped

type Result = Place | Skipped | None  # the new place; or None if it has moved, and the store does not say to what name


class Move(NamedTuple):
    sighting: Sighting
    place: Place  # `via` is CLIENT if the user has asked for the move
    target: str


@contextmanager
def moving(box: OpenMailbox, moves: Sequence[Move]) -> Iterator[list[Result]]:
    """Make the moves, and settle them after the block, in which the caller records durably why they were made."""
    if not moves:
        yield []
        return
    intents = [after(Change.INTEND, move.place, target=move.target, cause="") for move in moves]
    with box.ledger.transaction():
        box.ledger.places.put(intents)
    routes = defaultdict(list)
    for move, intent in zip(moves, intents, strict=True):
        routes[intent.folder, intent.target].append((move.sighting, intent))
    results: dict[Place, Result] = {}
    for (source, target), pairs in routes.items():
        results |= _move(box, source, target, pairs)
    yield [results[intent] for intent in intents]
    box.store.sync({folder for route in routes for folder in route})
    _settle(box, {intent: None if isinstance(one, Skipped) else one for intent, one in results.items() if one})
    if None in results.values():
        recover(box)


def _move(box: OpenMailbox, source: str, target: str, pairs: list[tuple[Sighting, Place]]) -> dict[Place, Result]:
    taken: set[str] = set()
    results: dict[Place, Result] = {}

    def is_taken(key: str) -> bool:
        return key in taken or any(place.state not in ABSENT for place in box.ledger.places.at(target, [key]).values())

    is_junking = pairs[0][1].via is not Via.CLIENT and target == box.store.destination(SPAM).name
    moved = box.store.move(source, [sighting for sighting, _ in pairs], target, is_taken, is_junking=is_junking)
    for (_, intent), result in zip(pairs, moved, strict=True):
        if result is None or isinstance(result, Skipped):
            results[intent] = result
        else:
            taken.add(key := box.store.key(result[0]))
            results[intent] = _new_place(intent, key, *result)
    return results


def _new_place(intent: Place, key: str, name: str, stamp: Stamp) -> Place:
    return Place(
        intent.target, key, name, State.PRESENT, Via.FILING, stamp, time.time_ns(), *intent.delivery, intent.alias
    )


def _settle(box: OpenMailbox, outcomes: Mapping[Place, Place | None]) -> None:
    """Replace each intent with the message's new place, if it did move. New mail that did not is new again."""
    places, folders = box.ledger.places, box.folders()
    moved = {intent: place for intent, place in outcomes.items() if place}
    if not all(place.folder in folders and folders[place.folder].exists for place in moved.values()):
        refresh_folders(box)
    settled = list(moved.values())
    for intent, place in outcomes.items():
        if not place:
            settled += [after(Change.STAY, intent)] if intent.via is Via.CLIENT else []
        elif folders[intent.folder].role is Role.DROP:  # where a name is used again and again
            continue
        elif place.state is State.GONE:
            settled.append(after(Change.LOSE, intent, since=place.since, left=place.left))
        else:
            settled.append(after(Change.CORRECT if intent.via is Via.CLIENT else Change.FILE, intent))
    with box.ledger.transaction():
        places.remove(outcomes)
        places.put(settled)
        places.put(after_each(Change.SETTLE, places.copies([intent.digest for intent in moved])))


def recover(box: OpenMailbox) -> None:
    """Settle the intents that are still open, by looking for their messages."""
    store = box.store
    with box.places_lock:
        if not (intents := box.ledger.places.in_state(State.MOVING)):
            return
        arrived, names = _arrivals(box, intents), {}
        for folder in {intent.folder for intent in intents}:
            names[folder] = store.find(folder, [intent.name for intent in intents if intent.folder == folder])
        left_as = {intent: names[intent.folder].get(store.key(intent.name)) for intent in intents}
        outcomes: dict[Place, Place | None] = dict.fromkeys(intents)
        folders, now = box.folders(), time.time_ns()
        # Of identical messages, those that have left are the ones that arrived.
        for intent in sorted(intents, key=lambda intent: bool(left_as[intent])):
            if copies := arrived[intent.target, *intent.delivery]:
                key, name, stamp, *_ = copies.pop()
                outcomes[intent] = _new_place(intent, key, name, stamp)
                if not box.config.dry_run:
                    store.finish_move(intent.folder, left_as[intent] or intent.name, intent.target, name)
            elif not left_as[intent] and intent.target in folders:
                # The user has taken it on from the target, or it never left and has a new name: it is gone from both.
                place = _new_place(intent, f"/{intent.key}", intent.name, intent.stamp)
                outcomes[intent] = after(Change.LEAVE, place, left=now)
            elif left_as[intent] and intent.via is not Via.CLIENT and not box.config.dry_run:
                store.abandon_move(intent.folder, intent.name)
        with suppress(OutageError):  # the places alone keep the move from being taken for the user's
            _record_bare_verdicts(box, [place for place in outcomes.values() if place])
        _settle(box, outcomes)


def _arrivals(box: OpenMailbox, intents: Sequence[Place]) -> dict[tuple[str, bytes, int], list[Sighting]]:
    """The messages that are new in the intents' targets, by folder, digest and route."""
    targets = [folder for folder in refresh_folders(box) if folder.name in {intent.target for intent in intents}]
    known_as = {(one.alias, one.route, one.stamp.size): one.digest for one in intents if one.stamp.size > DIGESTED}
    arrived = defaultdict(list)
    for batch in read_folders(box.store, {folder: changes.by_listing(box, folder.name).new for folder in targets}):
        for sighting, reading in batch.found:
            identity = reading.identity
            digest = known_as.get((identity.alias, identity.route, sighting.stamp.size), identity.digest)
            arrived[batch.folder.name, digest, identity.route].append(sighting)
    return arrived


def _record_bare_verdicts(box: OpenMailbox, places: Sequence[Place]) -> None:
    labels, folders = box.ledger.labels, box.folders()
    sides = {place.digest: folders[place.folder].side or HAM for place in places}
    with box.ledger.transaction():
        unknown = sides.keys() - labels.of(list(sides)).keys()
        labels.write([(entry, b"") for d in unknown if (entry := with_verdict(d, None, sides[d], labels.now()))])
