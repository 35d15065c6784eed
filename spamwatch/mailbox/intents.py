"""Our own moves: intent, move, sync, and only then the message's new place.

The intent is in the ledger before the move is made, so no crash can make the move look like the user's. It names its
message by digest, since a server names the moved message only afterwards. The caller holds the places lock.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from spamwatch.batch.reader import read_folders
from spamwatch.labels import HAM
from spamwatch.mailbox import changes
from spamwatch.mailbox.folders import refresh_folders
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.rules.labels import with_verdict
from spamwatch.rules.places import ABSENT, Place, Sighting, State, Via
from spamwatch.rules.roles import Role
from spamwatch.stores.store import Skipped

Result = Place | Skipped | None  # the new place; or None if it has moved, and the store does not say under what name


class Move(NamedTuple):
    sighting: Sighting
    place: Place
    target: str


def carry_out(mailbox: Mailbox, moves: Sequence[Move], record: Callable[[list[Result]], None]) -> list[Result]:
    """`record` runs in the transaction that makes the ledger safe from a power cut, before the store is."""
    ledger, store = mailbox.ledger, mailbox.store
    intents = [move.place._replace(state=State.MOVING, target=move.target) for move in moves]
    with ledger.transaction():
        ledger.places.put(intents)
    routes = defaultdict(list)
    for number, move in enumerate(moves):
        routes[move.place.folder, move.target].append(number)
    results: list[Result] = [None] * len(moves)
    for (source, target), numbers in routes.items():
        for number, result in zip(numbers, _move(mailbox, source, target, [moves[n] for n in numbers]), strict=True):
            results[number] = result
    with ledger.transaction(durable=True):
        record(results)
    store.sync({folder for route in routes for folder in route})
    known = {intent: result for intent, result in zip(intents, results, strict=True) if result}
    _settle(mailbox, {intent: None if isinstance(result, Skipped) else result for intent, result in known.items()})
    if None in results:
        recover(mailbox)
    return results


def _move(mailbox: Mailbox, source: str, target: str, moves: Sequence[Move]) -> list[Result]:
    store = mailbox.store
    taken: set[str] = set()
    results: list[Result] = []

    def is_taken(key: str) -> bool:
        return key in taken or any(p.state not in ABSENT for p in mailbox.ledger.places.at(target, [key]).values())

    for move, result in zip(
        moves, store.move(source, [move.sighting for move in moves], target, is_taken), strict=True
    ):
        if result is None or isinstance(result, Skipped):
            results.append(result)
        else:
            taken.add(key := store.key(result[0]))
            results.append(move.place._replace(folder=target, key=key, name=result[0], stamp=result[1], via=Via.FILING))
    return results


def _settle(mailbox: Mailbox, outcomes: Mapping[Place, Place | None]) -> None:
    """Replace each intent with the message's new place, if it did move."""
    places, moved = mailbox.ledger.places, {intent: place for intent, place in outcomes.items() if place}
    if not all(place.folder in mailbox.folders and mailbox.folders[place.folder].exists for place in moved.values()):
        refresh_folders(mailbox)
    left = [
        intent._replace(state=State.GONE, since=place.since, left=place.left)
        if place.state is State.GONE
        else intent._replace(state=State.MOVED if intent.via is Via.CLIENT else State.FILED)
        for intent, place in moved.items()
        if mailbox.folders[intent.folder].role is not Role.DROP  # where a name is used again and again
    ]
    with mailbox.ledger.transaction():
        places.remove(outcomes)
        places.put(
            intent._replace(state=State.PRESENT)
            for intent in outcomes.keys() - moved.keys()
            if intent.via is Via.CLIENT
        )
        places.put([*left, *moved.values()])
        places.settle_copies(place.digest for place in left)


def recover(mailbox: Mailbox) -> None:
    """Settle the intents that are still open, by looking for their messages."""
    ledger, store = mailbox.ledger, mailbox.store
    with mailbox.places_lock:
        if not (intents := ledger.places.in_state(State.MOVING)):
            return
        targets = [
            folder for folder in refresh_folders(mailbox) if folder.name in {intent.target for intent in intents}
        ]
        arrived = defaultdict(list)
        for batch in read_folders(store, {f: changes.by_listing(mailbox, f.name).new for f in targets}):
            for sighting, reading in batch.found:
                arrived[batch.folder.name, reading.identity.digest, reading.identity.route].append(sighting)
        names: dict[Place, str | None] = {}
        for folder in {intent.folder for intent in intents}:
            found = store.find(folder, [intent.name for intent in intents if intent.folder == folder])
            names |= {intent: found.get(store.key(intent.name)) for intent in intents if intent.folder == folder}
        outcomes: dict[Place, Place | None] = dict.fromkeys(intents)
        now = time.time_ns()
        # Of identical messages, those that have left are the ones that arrived.
        for intent in sorted(intents, key=lambda intent: bool(names[intent])):
            place = intent._replace(folder=intent.target, state=State.PRESENT, via=Via.FILING, target="", since=now)
            if copies := arrived[intent.target, intent.digest, intent.route]:
                key, new_name, stamp, *_ = copies.pop()
                outcomes[intent] = place._replace(key=key, name=new_name, stamp=stamp)
                if not mailbox.config.dry_run:
                    store.finish_move(intent.folder, names[intent] or intent.name, intent.target, new_name)
            elif not names[intent] and intent.target in mailbox.folders:
                # The user has taken it on from the target, or it never left and has a new name: it is gone from both.
                outcomes[intent] = place._replace(state=State.GONE, left=now, key=f"/{intent.key}")
        with ledger.transaction():
            sides = {place.digest: mailbox.folders[place.folder].side or HAM for place in outcomes.values() if place}
            new = (
                with_verdict(d, None, sides[d], ledger.labels.now())
                for d in sides.keys() - ledger.labels.of(list(sides)).keys()
            )
            ledger.labels.write([(entry, b"") for entry in new if entry])
        _settle(mailbox, outcomes)
