"""Following messages as they leave folders and turn up in them. `rules.moves` says what each sighting means."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from spamwatch.batch.reader import Found, Reading, read_folders
from spamwatch.labels import SPAM
from spamwatch.mailbox.intents import recover
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.owner import take_up_if_back
from spamwatch.mailbox.teacher import Example, Teacher
from spamwatch.rules import moves
from spamwatch.rules.labels import with_verdict
from spamwatch.rules.moves import Facts, Meaning, Step
from spamwatch.rules.places import ABSENT, COPIES, HELD, SKIPPED, Place, State, Via
from spamwatch.rules.roles import Folder, Role
from spamwatch.stores.store import Obstacle, Skipped

_AT_ONCE = 2000  # departures in one transaction
_STATES = {Obstacle.SEALED: State.SEALED, Obstacle.FAILED: State.FAILED}


class Arrival(NamedTuple):
    """New mail in the inbox, which is not on record until it is filed."""

    found: Found
    meaning: Meaning


class Tracker:
    """One round of following a mailbox. Report departures first, then sightings, and call `finish_copies` last."""

    def __init__(self, mailbox: Mailbox) -> None:
        self.mailbox = mailbox
        self.teacher = Teacher(mailbox.ledger)
        self._store, self._ledger, self._places = mailbox.store, mailbox.ledger, mailbox.ledger.places
        self._departed: set[tuple[bytes, int]] = set()

    def leave(self, folder: str, names: Sequence[str]) -> int:
        """Record which of these have gone, and the present names of the others. Return how many have gone."""
        gone = 0
        for start in range(0, len(names), _AT_ONCE):
            hints = names[start : start + _AT_ONCE]
            with self.mailbox.places_lock:
                gone += self._leave(folder, self._places.at(folder, map(self._store.key, hints)).values(), hints)
        return gone

    def _leave(self, folder: str, places: Iterable[Place], hints: Sequence[str] = ()) -> int:
        places = [place for place in places if place.state in (*HELD, *SKIPPED)]
        if not places:
            return 0
        keys = {place.key for place in places}
        names = self._store.find(folder, [*(p.name for p in places), *(n for n in hints if self._store.key(n) in keys)])
        renamed = [
            place._replace(name=names[place.key]) for place in places if names.get(place.key, place.name) != place.name
        ]
        missing = [place for place in places if place.key not in names]
        if missing or renamed:
            now, left = time.time_ns(), self._store.last_change(folder)
            gone = [place._replace(state=State.GONE, since=now, left=left) for place in missing if not place.cause]
            with self._ledger.transaction():
                self._places.remove(missing)
                self._places.put(renamed + gone)
            self._departed.update((place.digest, place.route) for place in gone if place.digest)
        return len(missing)

    def arrive(self, folder: Folder, files: Sequence[Found], *, alone: bool = False) -> list[Arrival]:
        """Record messages and learn from them. New mail in the inbox is returned instead."""
        if not files:
            return []
        with self.mailbox.places_lock:
            recover(self.mailbox)
            if self.mailbox.set_aside:
                self.teacher.learnt.changed |= take_up_if_back(self.mailbox, [f.reading.identity.digest for f in files])
            meanings = self._interpret(folder, files)
            arrivals = [Arrival(*pair) for pair in meanings if pair[1].step is not Step.STAY]
            if meanings := [pair for pair in meanings if pair[1].step is Step.STAY or pair[1].source]:
                self._record(folder, meanings, alone)
        return arrivals

    def _interpret(self, folder: Folder, files: Sequence[Found]) -> list[tuple[Found, Meaning]]:
        known = self._places.at(folder.name, [found.sighting.key for found in files])
        if self._store.is_remote:
            self._fetch_spared_twins([found for found in files if found.sighting.key not in known])
        twins = self._twins(files)
        if self._check_on(twins, folder, files):
            twins = self._twins(files)
        folders, now = self.mailbox.folders, time.time_ns()
        if any(twin.folder not in folders or twin.target not in (*folders, "") for same in twins for twin in same):
            folders |= self._ledger.folders.all()  # another process has been quicker to see one
        # Another process may have dealt with a message since we read it.
        doubtful = [found.sighting.name for found, same in zip(files, twins, strict=True) if same]
        stamps = self._store.stamps(folder.name, doubtful) if doubtful else {}
        unread = {
            (p.stamp.size, p.stamp.date // 10**9): p
            for p in self._places.unfetched(State.GONE, [found.sighting.stamp.size for found in files])
        }
        digests = [found.reading.identity.digest for found in files] + [same[0].digest for same in twins if same]
        entries = {} if folder.is_inbox else self._ledger.labels.of(digests)
        emptied = self._emptied(folder, now)
        meanings = []
        for found, same in zip(files, twins, strict=True):
            sighting, identity = found.sighting, found.reading.identity
            old = known.get(sighting.key)
            if same and stamps.get(sighting.name) != sighting.stamp:
                continue
            if unread and not same and (twin := unread.pop((sighting.stamp.size, sighting.stamp.date // 10**9), None)):
                same = [twin]  # that is all that we know of a message that left before it was first read
            entry = entries.get((same and same[0].digest) or identity.digest)
            meaning = moves.meaning_of(Facts(sighting, identity, folder, now, folders, old, same, entry, emptied))
            if meaning.step is not Step.STAY and old and old.state in SKIPPED:  # readable after all, and so new
                with self._ledger.transaction():
                    self._places.remove([old])
            if meaning.source:  # it cannot be the source of an identical message too
                same[same.index(meaning.source)] = meaning.source._replace(state=State.MOVED, target=folder.name)
            meanings.append((found, meaning))
        return meanings

    def _fetch_spared_twins(self, files: Sequence[Found]) -> None:
        """Old mail that was never fetched may be the original of these copies, if it has their size and date."""
        stamps = {found.sighting.stamp for found in files}
        spared: dict[Folder, dict[str, Place]] = defaultdict(dict)
        for place in self._places.unfetched(State.SPARED, [stamp.size for stamp in stamps]):
            if place.stamp in stamps:
                spared[self.mailbox.folders[place.folder]][place.name] = place
        for folder, found, _ in read_folders(self._store, {folder: list(names) for folder, names in spared.items()}):
            with self._ledger.transaction():
                for sighting, reading in found:
                    digest, route, alias, *_ = reading.identity
                    self._places.put(
                        [
                            spared[folder][sighting.name]._replace(
                                state=State.PRESENT, digest=digest, route=route, alias=alias
                            )
                        ]
                    )

    def _twins(self, files: Sequence[Found]) -> list[list[Place]]:
        identities = [found.reading.identity for found in files]
        exact = self._places.twins("digest", [(identity.digest, identity.route) for identity in identities])
        others = [(i.alias, i.route) for i in identities if i.alias and (i.digest, i.route) not in exact]
        alike = self._places.twins("alias", others)
        return [
            exact.get((i.digest, i.route)) or moves.rebuilt_from(found.sighting, alike.get((i.alias, i.route), ()))
            for found, i in zip(files, identities, strict=True)
        ]

    def _check_on(self, twins: Sequence[Sequence[Place]], here: Folder, files: Sequence[Found]) -> bool:
        """Ask the store about twins that we take to be in place, and tell whether any has gone."""
        own = {(here.name, found.sighting.key) for found in files}
        by_folder = defaultdict(set)
        for twin in (twin for same in twins for twin in same if twin[:2] not in own):
            by_folder[twin.folder].add(twin)
        gone = 0
        for folder, places in by_folder.items():
            with suppress(PermissionError):
                gone += self._leave(folder, places)
        return gone > 0

    def _emptied(self, folder: Folder, now: int) -> set[str]:
        if folder.role is not Role.ARCHIVE or now - folder.since > moves.NEW_FOLDER:
            return set()
        junk = (name for name, other in self.mailbox.folders.items() if other.side == SPAM)
        return {name for name in junk if self._places.is_emptied(name, folder.since - moves.SOON)}

    def _record(self, folder: Folder, pairs: list[tuple[Found, Meaning]], alone: bool) -> None:
        meanings = [meaning for _, meaning in pairs]
        mistaken: list[Place] = []
        if folder.role is Role.ARCHIVE and any(meaning.place.via in (Via.JUNK, Via.RESCUE) for meaning in meanings):
            earlier = self._places.from_junk(folder.name, time.time_ns() - moves.BULK_TIME)
            meanings, mistaken = moves.without_bulk_rescues(meanings, earlier)
        examples = [
            Example(f"{folder.name}/{place.name}", _known_as(found, place), lesson, place.stamp.date / 1e9)
            for (found, _), (place, _, lesson, _) in zip(pairs, meanings, strict=True)
            if lesson
        ]
        labels = self._ledger.labels
        with self._ledger.transaction():
            self._places.put(m.source._replace(state=State.MOVED, target=folder.name) for m in meanings if m.source)
            self._places.settle_copies(m.place.digest for m in meanings if m.source and m.lesson)
            self._places.put([*(m.place for m in meanings if m.step is Step.STAY), *mistaken])
            self.teacher.take_back(mistaken)
            self.teacher.teach(examples, alone=alone)
            if folder.role is Role.SENT:
                labels.add_sent(filter(None, (found.reading.identity.message_id for found, _ in pairs)))
            if folder.role is Role.JUNK:  # what teaches nothing there is another filter's verdict
                digests = [
                    meaning.place.digest
                    for meaning in meanings
                    if not meaning.lesson and meaning.place.state not in COPIES
                ]
                new = (with_verdict(d, None, SPAM, labels.now()) for d in set(digests) - labels.of(digests).keys())
                labels.write([(entry, b"") for entry in new if entry])

    def skip(self, folder: Folder, skipped: Sequence[tuple[str, Skipped]]) -> list[tuple[str, str]]:
        """Record files that will not be read as they are. Return the name and cause of each that is news."""
        lasting = {name: why for name, why in skipped if why.obstacle not in (Obstacle.GONE, Obstacle.BUSY)}
        if not lasting:
            return []
        news, places = [], []
        with self.mailbox.places_lock:
            known = self._places.at(folder.name, map(self._store.key, lasting))
            for name, stamp in self._store.stamps(folder.name, lasting).items():
                key, why = self._store.key(name), lasting[name]
                old = known[key] if key in known and known[key].state not in ABSENT else None
                if old and old.digest and why.obstacle is Obstacle.FAILED:  # it is still the message that we know
                    continue
                state, via = _STATES.get(why.obstacle, State.NOT_MAIL), old.via if old else Via.DELIVERY
                places.append(Place(folder.name, key, name, state, via, stamp, time.time_ns(), cause=why.cause))
                if why.cause and not (old and old.cause == why.cause):
                    news.append((name, why.cause))
            with self._ledger.transaction():
                self._places.put(places)
        return news

    def finish_copies(self, *, everywhere: bool = False) -> None:
        """Learn from the copies whose originals have left."""
        deliveries, self._departed = self._departed, set()
        if everywhere:
            deliveries = {(place.digest, place.route) for state in COPIES for place in self._places.in_state(state)}
        for _ in range(2):  # a copy in Trash may have to be finished before the one that teaches
            folders, unread = self._ledger.folders.all() if deliveries else {}, defaultdict(list)
            pending = {
                (p.digest, p.route) for p in self._places.holding([d for d, _ in deliveries]) if p.state in COPIES
            }
            deliveries = set()
            for delivery, twins in self._places.twins("digest", list(pending)).items():
                if pair := moves.finished_copy(twins, folders):
                    unread[folders[pair[0].folder]].append(pair[0].name)
                    deliveries.add(delivery)
            for batch in read_folders(self._store, unread):
                self.arrive(batch.folder, batch.found, alone=True)


def _known_as(found: Found, place: Place) -> Reading:
    return found.reading._replace(identity=found.reading.identity._replace(digest=place.digest))
