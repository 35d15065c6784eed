"""Gathering what the rules need to know of messages that have turned up in a folder."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from spamwatch.batch.reader import Found, read_folders
from spamwatch.labels import SPAM
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.moves.arrival import SOON, Arrival, side_of
from spamwatch.rules.moves.states import Change, after
from spamwatch.rules.moves.twins import rebuilt_from
from spamwatch.rules.places import DAY, By, Place, Sighting, State
from spamwatch.rules.roles import Folder, Role
from spamwatch.stores.store import Known

WEEK = 7 * DAY


def twins_of(box: OpenMailbox, files: Sequence[Found]) -> list[list[Place]]:
    places, identities = box.ledger.places, [found.reading.identity for found in files]
    exact = places.twins("digest", [(one.digest, one.route) for one in identities])
    alike = places.twins(
        "alias", [(i.alias, i.route) for i in identities if i.alias and (i.digest, i.route) not in exact]
    )
    former = places.twins("digest", [(one.former_digest, one.route) for one in identities if one.former_digest])
    return [
        exact.get((one.digest, one.route))
        or former.get((one.former_digest, one.route))
        or rebuilt_from(found.sighting, alike.get((one.alias, one.route), ()))
        for found, one in zip(files, identities, strict=True)
    ]


def identify_spared(box: OpenMailbox, files: Sequence[Found]) -> None:
    """Old mail that was never fetched may be the original of these copies, if it has their size and date."""
    ledger, stamps = box.ledger, {found.sighting.stamp for found in files}
    spared: dict[str, dict[str, Place]] = defaultdict(dict)
    for place in ledger.places.unfetched(State.SPARED, [stamp.size for stamp in stamps]):
        if place.stamp in stamps:
            spared[place.folder][place.name] = place
    for folder, found, _ in read_folders(box.store, {box.folders()[name]: list(spared[name]) for name in spared}):
        with ledger.transaction():
            for sighting, reading in found:
                digest, route, alias, *_ = reading.identity
                place = spared[folder.name][sighting.name]
                ledger.places.put([after(Change.IDENTIFY, place, digest=digest, route=route, alias=alias)])


def arrivals_of(box: OpenMailbox, folder: Folder, files: Sequence[Found], twins: list[list[Place]]) -> list[Arrival]:
    ledger, folders, now = box.ledger, box.folders(), time.time_ns()
    known = ledger.places.at(folder.name, [found.sighting.key for found in files])
    # Of a message that left before it was first read, we know only the size and the date.
    never_read = ledger.places.unfetched(State.GONE, [found.sighting.stamp.size for found in files])
    by_stamp = {place.stamp.roughly: [place] for place in never_read}
    twins = [same or by_stamp.pop(found.sighting.stamp.roughly, []) for found, same in zip(files, twins, strict=True)]
    digests = [(same and same[0].digest) or one.reading.identity.digest for one, same in zip(files, twins, strict=True)]
    entries = {} if folder.is_inbox else ledger.labels.of(digests)  # so that new mail is filed during an outage
    horizon = ledger.folders.horizon(folder.name) if box.store.is_remote else ""
    made = int(ledger.store_facts["made"] or 0)
    emptied, from_junk = set(), 0
    if folder.role is Role.ARCHIVE and any(twins):
        junk = [name for name, other in folders.items() if other.side == SPAM and now - folder.since < DAY]
        emptied = {name for name in junk if ledger.places.is_emptied(name, folder.since - SOON)}
        from_junk = len(ledger.places.from_junk(folder.name, now - WEEK))
        from_junk += sum(any(t.state is State.GONE and side_of(t, folders) == SPAM for t in same) for same in twins)
    strangers = [
        one.sighting for one, same in zip(files, twins, strict=True) if not same and one.sighting.key not in known
    ]
    moved_in = _moved_in(box, strangers) if folder.role is Role.INBOX else set()
    return [
        Arrival(
            sighting, reading.identity, folder, now, folders, known.get(sighting.key), same, entries.get(digest),
            emptied, from_junk, sighting.name in moved_in, horizon, made,
        )
        for (sighting, reading), same, digest in zip(files, twins, digests, strict=True)
    ]  # fmt: skip


def _moved_in(box: OpenMailbox, sightings: list[Sighting]) -> set[str]:
    """Mail that has been read is never junked anyway."""
    if not (
        sightings := [one for one in sightings if one.by is not By.SERVER and (one.has_our_keyword or not one.seen)]
    ):
        return set()
    ledger, junk = box.ledger, box.store.destination(SPAM).name
    with suppress(PermissionError):
        return box.store.moved_in(
            sightings, junk, lambda: Known(ledger.folders.horizon(junk), ledger.places.ever_in(junk))
        )
    return set()
