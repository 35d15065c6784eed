"""Following messages as they leave folders and turn up in them. `rules.moves` says what each sighting means."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

from spamwatch.batch.reader import Found, read_folders
from spamwatch.labels import SPAM
from spamwatch.mailbox.follow.arrivals import WEEK, arrivals_of, identify_spared, twins_of
from spamwatch.mailbox.follow.changes import by_listing
from spamwatch.mailbox.follow.intents import recover
from spamwatch.mailbox.follow.owner import take_up_if_back
from spamwatch.mailbox.learn.teacher import Taught, Teacher
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.correspondents import marks_of_sent
from spamwatch.rules.labels import Lesson
from spamwatch.rules.moves.arrival import Arrival, Meaning
from spamwatch.rules.moves.core import finished_copy, meaning_of
from spamwatch.rules.moves.states import Change, after, after_each
from spamwatch.rules.moves.vetoes import MOST_RESCUES
from spamwatch.rules.places import ABSENT, COPIES, DAY, HELD, SECOND, SKIPPED, Delivery, Place, State, Via
from spamwatch.rules.roles import Folder, Role
from spamwatch.stores.store import Obstacle, Skipped

_AT_ONCE = 2000  # departures in one transaction
_CHANGES = {Obstacle.SEALED: Change.SEAL, Obstacle.FAILED: Change.FAIL}


class Sighted(NamedTuple):
    found: Found
    arrival: Arrival
    meaning: Meaning


def taught_by(folder: Folder, found: Found, digest: bytes, lesson: Lesson) -> Taught:
    sighting, is_plain = found.sighting, folder.role in (Role.DROP, Role.HAM, Role.SPAM)
    name, date = f"{folder.name}/{sighting.name}", sighting.stamp.date / SECOND
    return Taught(name, found.reading.known_as(digest), lesson, date, 0 if is_plain else sighting.read_on)


class Tracker:
    """One round of following a mailbox. Report departures first, then sightings, and call `finish_copies` last."""

    def __init__(self, box: OpenMailbox) -> None:
        self.box = box
        self.teacher = Teacher(box.ledger)
        self._store, self._ledger, self._places = box.store, box.ledger, box.ledger.places
        self._departed: set[Delivery] = set()
        self._postponed: list[tuple[str, list[str]]] = []  # the arguments for another `leave`

    def leave(self, folder: str, names: Sequence[str]) -> None:
        """Record which of these have gone, and the present names of the others."""
        for hints in batched(names, _AT_ONCE):
            with self.box.places_lock:
                places = set(self._places.at(folder, map(self._store.key, hints)).values())
                waiting = self._may_be_in_unread_junk(places) if self._store.is_remote else set()
                self._postponed += [(folder, [place.name for place in waiting])] if waiting else []
                self._leave(folder, places - waiting, hints)

    def _may_be_in_unread_junk(self, places: set[Place]) -> set[Place]:
        """Those with a copy elsewhere, while Junk has mail that we have not read.

        A server does not say when mail came to a folder. If such a message were recorded as gone now, and we were cut
        off, it would later seem to have been deleted, and the one in Junk to be a new copy.
        """
        others = set(self._places.holding([place.digest for place in places if place.digest])) - places
        if not others or self._has_read_all_of_junk():
            return set()
        copied = {other.digest for other in others}
        return {place for place in places if place.digest in copied}

    def _leave(self, folder: str, places: Iterable[Place], hints: Sequence[str] = ()) -> bool:
        """Tell whether any has gone."""
        if not (there := {place.key: place for place in places if place.state in (*HELD, *SKIPPED)}):
            return False
        names = [*(place.name for place in there.values()), *(name for name in hints if self._store.key(name) in there)]
        found = self._store.find(folder, names)
        renamed = [there[key]._replace(name=name) for key, name in found.items() if name != there[key].name]
        missing = [place for key, place in there.items() if key not in found]
        if missing or renamed:
            gone = after_each(Change.LEAVE, missing, since=time.time_ns(), left=self._store.last_change(folder))
            with self._ledger.transaction():
                self._places.remove(missing)
                self._places.put(renamed + gone)
            self._departed.update(place.delivery for place in gone if place.digest)
        return bool(missing)

    def arrive(self, folder: Folder, files: Sequence[Found], *, alone: bool = False) -> list[Sighted]:
        """Record messages and learn from them. New mail in the inbox is returned instead: filing will record it."""
        if not files:
            return []
        with self.box.places_lock:
            recover(self.box)
            self.teacher.learnt.changed |= take_up_if_back(self.box, [found.reading.identity.digest for found in files])
            sighted = self._interpret(folder, files)
            if to_record := [one for one in sighted if not one.meaning.is_new or one.meaning.source]:
                self._record(folder, to_record, alone)
        return [one for one in sighted if one.meaning.is_new]

    def _interpret(self, folder: Folder, files: Sequence[Found]) -> list[Sighted]:
        if self._store.is_remote:
            identify_spared(self.box, files)
        twins = twins_of(self.box, files)
        has_any_left, refused = self._ask_about(folder, files, twins)
        if has_any_left:
            twins = twins_of(self.box, files)
        # Another process may have dealt with a message since we read it.
        doubtful = {found.sighting.name for found, same in zip(files, twins, strict=True) if same}
        stamps = self._store.stamps(folder.name, doubtful) if doubtful else {}
        sighted = []
        for found, arrival, same in zip(files, arrivals_of(self.box, folder, files, twins), twins, strict=True):
            if same and stamps.get(found.sighting.name) != found.sighting.stamp:
                continue
            if self._store.is_remote and not folder.is_inbox and any(twin.folder in refused for twin in same):
                continue  # whether it was moved from there cannot be told yet, and the next look finds it again
            meaning = meaning_of(arrival)
            if meaning.is_new and arrival.old and arrival.old.state in SKIPPED:  # it can be read after all
                with self._ledger.transaction():
                    self._places.remove([arrival.old])
                    self._ledger.folders.set_version(folder.name, "")  # so that the next look finds it new
            if meaning.source and same:  # it cannot be the source of an identical message too
                same[same.index(meaning.source)] = after(Change.TRACE, meaning.source, target=folder.name)
            sighted.append(Sighted(found, arrival, meaning))
        return sighted

    def _ask_about(
        self, here: Folder, files: Sequence[Found], twins: Sequence[Sequence[Place]]
    ) -> tuple[bool, set[str]]:
        """Ask the store about twins that we take to be in place, since their departure may be reported later.

        Return whether any has left, and the folders that could not be asked.
        """
        own = {(here.name, found.sighting.key) for found in files}
        by_folder = defaultdict(set)
        for twin in (twin for same in twins for twin in same if (twin.folder, twin.key) not in own):
            by_folder[twin.folder].add(twin)
        has_left, refused = False, set()
        for folder, places in by_folder.items():
            try:
                has_left |= self._leave(folder, places)
            except PermissionError:
                refused.add(folder)
        return has_left, refused

    def _record(self, folder: Folder, sighted: list[Sighted], alone: bool) -> None:
        places, meanings = self._places, [one.meaning for one in sighted]
        taught = [taught_by(folder, found, place.digest, lesson) for found, _, (place, lesson, *_) in sighted if lesson]
        with self._ledger.transaction():
            places.put(after(Change.TRACE, one.source, target=folder.name) for one in meanings if one.source)
            moved = [one.place.digest for one in meanings if one.source and one.lesson]
            places.put(after_each(Change.SETTLE, places.copies(moved)))
            places.put(one.place for one in meanings if not one.is_new)
            self.teacher.teach(taught, alone=alone)
            if sighted[0].arrival.from_junk > MOST_RESCUES and any(one.place.via is Via.JUNK for one in meanings):
                deleted = places.from_junk(folder.name, time.time_ns() - WEEK)
                places.put(place._replace(cause="maybe_trash") for place in deleted)
                self.teacher.take_back([place.digest for place in deleted])
            if folder.role is Role.SENT:
                sent = sorted((one.found for one in sighted), key=lambda found: found.sighting.stamp.date)
                marks = {m: at.stamp.date / SECOND for at, reading in sent for m in marks_of_sent(reading.identity)}
                self._ledger.labels.add_sent(marks)

    def skip(self, folder: Folder, skipped: Sequence[tuple[str, Skipped]]) -> list[tuple[str, str]]:
        """Record files that will not be read as they are. Return the name and cause of each that is news."""
        lasting = {name: why for name, why in skipped if why.obstacle not in (Obstacle.GONE, Obstacle.BUSY)}
        if not lasting:
            return []
        news, places = [], []
        with self.box.places_lock:
            known = self._places.at(folder.name, map(self._store.key, lasting))
            for name, stamp in self._store.stamps(folder.name, lasting).items():
                key, why = self._store.key(name), lasting[name]
                old = known[key] if key in known and known[key].state not in ABSENT else None
                if old and old.digest and why.obstacle is Obstacle.FAILED:  # it is still the message that we know
                    continue
                place = Place(
                    folder.name, key, name, State.PRESENT, old.via if old else Via.DELIVERY, stamp, time.time_ns()
                )
                places.append(after(_CHANGES.get(why.obstacle, Change.REJECT), place, cause=why.cause))
                if why.cause and not (old and old.cause == why.cause):
                    news.append((name, why.cause))
            with self._ledger.transaction():
                self._places.put(places)
        return news

    def finish_copies(self, *, everywhere: bool = False) -> None:
        """Learn from the copies whose originals have left."""
        postponed, self._postponed = self._postponed, []
        for folder, names in postponed:
            with suppress(PermissionError):
                self.leave(folder, names)
        if everywhere:
            copies = [place for state in COPIES for place in self._places.in_state(state)]
        else:
            copies = self._places.copies([digest for digest, _ in self._departed])
        self._departed.clear()
        for _ in range(2):  # a copy in Trash may have to be finished before the one that teaches
            if not copies:
                break
            folders, unread, digests = self.box.folders(), defaultdict(list), []
            for twins in self._places.twins("digest", [copy.delivery for copy in copies]).values():
                if pair := finished_copy(twins, folders):
                    unread[folders[pair[0].folder]].append(pair[0].name)
                    digests.append(pair[0].digest)
            for batch in read_folders(self._store, unread):
                self.arrive(batch.folder, batch.found, alone=True)
            copies = self._places.copies(digests)

    def _has_read_all_of_junk(self) -> bool:
        junk = [name for name, folder in self.box.folders().items() if folder.exists and folder.side == SPAM]
        lately = time.time_ns() - DAY  # a server may refuse a message for good
        if any(p.folder in junk and not 0 < p.stamp.date < lately for p in self._places.in_state(State.FAILED)):
            return False
        with suppress(PermissionError):
            return not any(by_listing(self.box, name).new or not self._store.has_listed_all(name) for name in junk)
        return False
