"""Following files as they appear in folders and leave them.

A file that the ledger does not know was moved if the same delivery has left another place, and is new otherwise.
Either half of a move can show first: a mail server copies and then deletes, and a sync program takes the folders in
any order. Every method runs in the caller's transaction and checks the disk there, so two processes cannot disagree.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Self

from spamwatch.folders.folder import Folder, OpenFolder, Role
from spamwatch.folders.layouts import Layout
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.sorting.meanings import AT_SET_UP, Meaning, came_from_client, moved, new_or_copied
from spamwatch.sorting.reading import Found
from spamwatch.sorting.teaching import Lesson, Teacher
from spamwatch.storage.ledger import Origin
from spamwatch.storage.places import Place

NOT_A_MESSAGE = b""  # the digest of an mbox or an empty file


def place_of(folder: Folder, name: str, found: Found) -> Place:
    identity = found.reading.identity
    return Place(folder.name, folder.key(name), name, folder.role.name, *found.stamp, identity.digest, identity.route)


class Tracker(ExitStack):
    """A view of the mailbox's folders, good for one transaction."""

    def __init__(self, mailbox: Mailbox, folders: Sequence[Folder], teacher: Teacher) -> None:
        super().__init__()
        self._ledger = mailbox.ledger
        self._places = mailbox.ledger.places
        self._teacher = teacher
        self._layout: Layout | None = mailbox.layout
        self._folders = {folder.name: folder for folder in folders}
        self._opened: dict[str, OpenFolder] = {}

    def __enter__(self) -> Self:
        return self

    def open(self, folder: Folder) -> OpenFolder:
        if folder.name not in self._opened:
            self._opened[folder.name] = self.enter_context(OpenFolder(folder))
        return self._opened[folder.name]

    def sync(self) -> None:
        for opened in self._opened.values():
            opened.sync()

    def _folder(self, name: str) -> Folder | None:
        if name not in self._folders and self._layout:  # the caller's list may be older than the folder
            self._folders |= {folder.name: folder for folder in self._layout.folders()}
            self._layout = None
        return self._folders.get(name)

    def present_name(self, place: Place) -> str | None:
        folder = None if place.gone else self._folder(place.folder)
        try:
            return self.open(folder).find(place.name) if folder else None
        except PermissionError:
            return place.name

    def left_at(self, place: Place) -> int:
        """The latest time at which a missing file can have left: when its folder last changed."""
        if not place.gone and (folder := self._folders.get(place.folder)):
            with suppress(OSError):
                return self.open(folder).last_change()
        return place.gone or time.time_ns()

    def appear(self, folder: Folder, files: Sequence[Found], *, alone: bool = False) -> list[Found]:
        """Record files and learn from them. In the inbox, new arrivals are not recorded but returned."""
        digests = [found.reading.identity.digest for found in files]
        keys = [folder.key(found.name) for found in files]
        known = self._places.at(folder.name, keys)
        twins = self._places.of([found.reading.identity[:2] for found in files])
        unread = {_size_and_second(place): place for place in self._places.unread_and_gone()}
        marked = self._marked(folder, files) if folder.role is Role.JUNK else set()
        places, lessons, arrivals = [], [], []
        for found, digest, key in zip(files, digests, keys, strict=True):
            old, same = known.get(key), twins.get(found.reading.identity[:2], [])
            if old and old.source:  # our own move
                continue
            if folder.role is Role.INBOX and not (old or unread or same):
                arrivals.append(found)
                continue
            place = place_of(folder, found.name, found)
            if not found.stamp.size and folder.role is not Role.INBOX:
                meaning = Meaning(place._replace(digest=NOT_A_MESSAGE))
            elif old and not old.gone and old.digest is None:
                meaning = Meaning(place, AT_SET_UP.get(folder.role))
            elif old and not old.gone and (old.digest == digest or self._is_late_write(old, place)):
                meaning = Meaning(place._replace(junked=old.junked, copy_until=old.copy_until))
            elif source := self._source(folder, place, same) or unread.pop(_size_and_second(place), None):
                same[:] = [twin for twin in same if twin != source]
                self._places.remove([source])
                self._places.put(twin._replace(copy_until=0) for twin in same if twin.copy_until)
                meaning = moved(source, place, folder_renamed=not self._folder(source.folder))
            elif new := new_or_copied(folder, place, same, time.time_ns(), marked=digest in marked):
                meaning = new
            else:
                arrivals.append(found)
                continue
            if folder.role is Role.INBOX and not folder.is_maildir:  # rescued, and still to be filed
                arrivals.append(found)
            else:
                places.append(meaning.place)
            if meaning.label:
                name, mtime = f"{folder.name}/{found.name}", place.mtime / 1e9
                lessons.append(Lesson(name, found.reading, meaning.label, mtime, meaning.moved_from, alone and not old))
        self._places.put(places)
        self._teacher.teach(lessons)
        if folder.role is Role.SENT:
            self._ledger.add_sent([f.reading.identity.message_id for f in files if f.reading.identity.message_id])
        return arrivals

    def _marked(self, folder: Folder, files: Sequence[Found]) -> set[bytes]:
        """Those that were called spam before delivery. The header covers a verdict given before the mailbox existed."""
        identities = [found.reading.identity for found in files]
        entries = self._ledger.entries([identity.digest for identity in identities])
        flagged = {identity.digest for identity in identities if identity.flagged and folder.is_maildir}
        return flagged | {digest for digest, entry in entries.items() if entry.marked}

    def _is_late_write(self, old: Place, place: Place) -> bool:
        """More was written to a file that we filed, which does not make it the user's."""
        if old.inode != place.inode or old.size >= place.size or not old.digest:
            return False
        entry = self._ledger.entries([old.digest]).get(old.digest)
        return not entry or entry.origin == Origin.VERDICT

    def _source(self, folder: Folder, place: Place, twins: Sequence[Place]) -> Place | None:
        """The place that this file was moved from. A twin that was deleted before this one came is no such place."""
        for twin in sorted(twins, key=lambda twin: (twin.mtime != place.mtime, twin.gone > 0, -twin.gone)):
            if self.present_name(twin):
                continue
            if folder.is_maildir:
                if came_from_client(folder, place) or place.mtime <= self.left_at(twin):
                    return twin
            elif folder.role is not Role.INBOX:
                return twin
            elif twin.mtime == place.mtime:
                status = self.open(folder).status(place.name)
                if status and status.st_ctime_ns <= self.left_at(twin):
                    return twin
        return None

    def twin_in_junk(self, found: Found) -> bool:
        delivery = found.reading.identity[:2]
        return any(t.role == Role.JUNK.name and not t.gone for t in self._places.of([delivery]).get(delivery, ()))

    def leave(self, places: Sequence[Place], hints: Sequence[str]) -> tuple[list[tuple[Folder, str]], int]:
        """Record that files have gone or, if they are still there, their names, which may be among the hints.

        Return the copies of them that have thereby become moves, and how many have gone.
        """
        folder = self._folders.get(places[0].folder) if places else None
        hinted = {folder.key(n): n for n in hints if self.open(folder).holds(n)} if folder else {}
        gone, renamed, moves = [], [], []
        now = time.time_ns()
        for place in places:
            if place.source or place.gone:
                continue
            if name := hinted.get(place.key) or self.present_name(place):
                renamed.append(place._replace(name=name))
            else:
                gone.append(place._replace(gone=self.left_at(place), noticed=now))
        twins = self._places.of([(place.digest, place.route) for place in gone if place.digest])
        for index, place in enumerate(gone):
            same = twins.get((place.digest or b"", place.route), [])
            for twin in same:
                if twin.copy_until > place.gone and (name := self.present_name(twin)):
                    same.remove(twin)
                    self._places.remove([twin])  # so that it appears again, now with its source gone
                    gone[index] = place._replace(gone=max(place.gone, twin.mtime))
                    moves.append((self._folders[twin.folder], name))
                    break
        self._places.put(renamed + gone)
        return moves, len(gone)


def _size_and_second(place: Place) -> tuple[int, int]:
    """All that is known of a file that left before it was first read."""
    return place.size, place.mtime // 10**9
