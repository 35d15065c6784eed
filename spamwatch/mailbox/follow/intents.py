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
from spamwatch.labels import HAM
from spamwatch.mail import DIGESTED
from spamwatch.mailbox.follow import changes
from spamwatch.mailbox.follow.folders import refresh_folders
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.labels import with_verdict
from spamwatch.rules.moves.states import Change, after, after_each
from spamwatch.rules.places import ABSENT, Delivery, Place, Sighting, Stamp, State, Via
from spamwatch.rules.roles import Folder, Role
from spamwatch.stores.store import Obstacle, Skipped

type Result = Place | Skipped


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
    intents = [after(Change.INTEND, move.place, target=move.target, cause="", since=time.time_ns()) for move in moves]
    with box.ledger.transaction():
        box.ledger.places.put(intents)
    routes = defaultdict(list)
    for move, intent in zip(moves, intents, strict=True):
        routes[intent.folder, intent.target].append((move.sighting, intent))
    results: dict[Place, Result] = {}
    for (source, target), pairs in routes.items():
        results |= _move(box, source, target, pairs)
    doubtful = {i: r for i, r in results.items() if isinstance(r, Skipped) and r.obstacle is Obstacle.UNCONFIRMED}
    outcomes = {
        intent: None if isinstance(r, Skipped) else r for intent, r in results.items() if intent not in doubtful
    }
    outcomes |= _find_out(box, list(doubtful))
    results |= {intent: outcomes.get(intent) or Skipped(Obstacle.FAILED, why.cause) for intent, why in doubtful.items()}
    yield [results[intent] for intent in intents]
    box.store.sync({folder for route in routes for folder in route})
    _settle(box, outcomes)


def _move(box: OpenMailbox, source: str, target: str, pairs: list[tuple[Sighting, Place]]) -> dict[Place, Result]:
    taken: set[str] = set()
    results: dict[Place, Result] = {}

    def is_taken(key: str) -> bool:
        return key in taken or any(place.state not in ABSENT for place in box.ledger.places.at(target, [key]).values())

    is_verdict = pairs[0][1].via is not Via.CLIENT
    moved = box.store.move(source, [sighting for sighting, _ in pairs], target, is_taken, is_verdict=is_verdict)
    for (_, intent), result in zip(pairs, moved, strict=True):
        if isinstance(result, Skipped):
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
    """Settle the intents that a crash or a fault has left open."""
    with box.places_lock:
        if outcomes := _find_out(box, box.ledger.places.in_state(State.MOVING)):
            with suppress(OutageError):  # the places alone keep the move from being taken for the user's
                _record_bare_verdicts(box, [place for place in outcomes.values() if place])
            _settle(box, outcomes)


def _find_out(box: OpenMailbox, intents: Sequence[Place]) -> dict[Place, Place | None]:
    """Look for each message at both ends of its move, and finish or abandon that. One in doubt is left out."""
    store, folders = box.store, {folder.name: folder for folder in (refresh_folders(box) if intents else ())}
    outcomes: dict[Place, Place | None] = {}
    for source, target in {(intent.folder, intent.target) for intent in intents}:
        alike = [intent for intent in intents if (intent.folder, intent.target) == (source, target)]
        arrived, is_certain = _arrivals(box, folders[target], alike) if target in folders else ({}, True)
        found = store.find(source, [intent.name for intent in alike]) if source in folders else {}
        finished, abandoned = {}, []
        # Of identical messages, those that have left are the ones that arrived.
        for intent in sorted(alike, key=lambda intent: store.key(intent.name) in found):
            name = found.get(store.key(intent.name))
            if copies := arrived.get(intent.delivery):
                outcomes[intent] = place = _new_place(intent, *copies.pop()[:3])
                finished[name or intent.name] = place.name
            elif is_certain and not name and target in folders:
                # The user has taken it on from the target, or it never left and has a new name: it is gone from both.
                place = _new_place(intent, f"/{intent.key}", intent.name, intent.stamp)
                outcomes[intent] = after(Change.LEAVE, place, left=place.since)
            elif is_certain:
                outcomes[intent] = None
                abandoned += [intent.name] if intent.via is not Via.CLIENT else []
        if source in folders and not box.config.dry_run:
            store.finish_moves(source, target, finished)
            store.abandon_moves(source, abandoned)
    return outcomes


def _arrivals(
    box: OpenMailbox, target: Folder, intents: Sequence[Place]
) -> tuple[dict[Delivery, list[Sighting]], bool]:
    """The messages that have come to the target since, and whether all of those could be read."""
    known_as = {(one.alias, one.route, one.stamp.size): one.digest for one in intents if one.stamp.size > DIGESTED}
    names = changes.by_listing(box, target.name).new
    is_certain = box.store.has_listed_all(target.name)
    since = min(intent.since for intent in intents)
    names += [p.name for p in box.ledger.places.in_state(State.FAILED) if p.folder == target.name and p.since > since]
    arrived = defaultdict(list)
    for batch in read_folders(box.store, {target: names}):
        is_certain &= all(why.obstacle is not Obstacle.FAILED for _, why in batch.skipped)
        for sighting, reading in batch.found:
            identity = reading.identity
            digest = known_as.get((identity.alias, identity.route, sighting.stamp.size), identity.digest)
            arrived[digest, identity.route].append(sighting)
    return arrived, is_certain


def _record_bare_verdicts(box: OpenMailbox, places: Sequence[Place]) -> None:
    labels, folders = box.ledger.labels, box.folders()
    sides = {place.digest: folders[place.folder].side or HAM for place in places}
    with box.ledger.transaction():
        unknown = sides.keys() - labels.of(list(sides)).keys()
        labels.write([(entry, b"") for d in unknown if (entry := with_verdict(d, None, sides[d], labels.now()))])
