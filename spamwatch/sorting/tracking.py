"""What the user means by a file that appears in a folder, or leaves one.

A file that the ledger does not know was moved if the same delivery has left another place, and is new otherwise.
Either half of a move can show first: a mail server copies and then deletes, and a sync program takes the folders in
any order. Every method runs in the caller's transaction and checks the disk there, so two processes cannot disagree.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Self

from spamwatch.folders.folder import Folder, OpenFolder, Role
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.sorting.reading import Found
from spamwatch.sorting.teaching import Lesson, Teacher
from spamwatch.storage.places import Place

NOT_A_MESSAGE = b""  # the digest of an mbox or an empty file

_AT_SET_UP: dict[Role, Label] = {Role.INBOX: HAM, Role.HAM: HAM, Role.ARCHIVE: HAM, Role.JUNK: SPAM}
_SIDES: dict[str, Label] = {role.name: label for role, label in _AT_SET_UP.items()}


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
        self._folders = {folder.name: folder for folder in folders}
        self._opened: dict[str, OpenFolder] = {}

    def __enter__(self) -> Self:
        return self

    def open(self, folder: Folder) -> OpenFolder:
        if folder.name not in self._opened:
            self._opened[folder.name] = self.enter_context(OpenFolder(folder))
        return self._opened[folder.name]

    def present_name(self, place: Place) -> str | None:
        folder = self._folders.get(place.folder)
        return self.open(folder).find(place.name) if folder and not place.gone else None

    def left_at(self, place: Place) -> int:
        """The latest time at which a missing file can have left: when its folder last changed."""
        if not place.gone and (folder := self._folders.get(place.folder)):
            with suppress(OSError):
                return self.open(folder).last_change()
        return place.gone or time.time_ns()

    def appear(self, folder: Folder, files: Sequence[Found], *, alone: bool = False) -> list[Found]:
        """Record files and learn from them. In the inbox, new arrivals are not recorded but returned."""
        digests = [found.reading.identity.digest for found in files]
        known = self._places.at(folder.name, [folder.key(found.name) for found in files])
        twins = self._places.of(digests)
        marked = (
            {d for d, entry in self._ledger.entries(digests).items() if entry.marked}
            if folder.role is Role.JUNK
            else set()
        )
        unread = {(place.size, place.mtime // 10**9): place for place in self._places.unread_and_gone()}
        places, lessons, arrivals = [], [], []
        for found, digest in zip(files, digests, strict=True):
            old = known.get(folder.key(found.name))
            if folder.role is Role.INBOX and not (old or unread or twins.get(digest)):
                arrivals.append(found)
                continue
            place = place_of(folder, found.name, found)
            label: Label | None = None
            source = None
            if old and old.source:
                continue
            if not found.stamp.size and folder.role is not Role.INBOX:
                place = place._replace(digest=NOT_A_MESSAGE)
            elif old and not old.gone and old.digest is None:
                label = _AT_SET_UP.get(folder.role)
            elif old and not old.gone and (old.digest == digest or self._is_late_write(old, place)):
                place = place._replace(junked=old.junked, is_copy=old.is_copy)
            else:
                same = [twin for twin in twins.get(digest, ()) if twin.route == place.route]
                source = self._source(folder, place, same) or unread.pop((place.size, place.mtime // 10**9), None)
                elsewhere = [twin for twin in same if twin.folder != folder.name and not twin.gone]
                if source:
                    self._places.remove([source])
                    twins[digest] = [twin for twin in twins[digest] if twin != source]
                    label, place = _after_move(source, place)
                elif folder.role is Role.INBOX and not any(_is_users_copy(folder, place, t) for t in elsewhere):
                    arrivals.append(found)
                    continue
                elif folder.role is Role.JUNK and digest in marked and not elsewhere:
                    pass  # Sieve filed it here because we said so
                elif folder.role in (Role.HAM, Role.JUNK):
                    label = _AT_SET_UP[folder.role]
                    source = next((twin for twin in elsewhere if folder.is_maildir and twin.role != place.role), None)
                else:
                    place = place._replace(is_copy=bool(elsewhere))
            places.append(place)
            if label:
                lessons.append(_lesson(folder, found, label, source)._replace(alone=alone and not old))
        self._places.put(places)
        self._teacher.teach(lessons)
        if folder.role is Role.SENT:
            self._ledger.add_sent([f.reading.identity.message_id for f in files if f.reading.identity.message_id])
        return arrivals

    def _is_late_write(self, old: Place, place: Place) -> bool:
        """More was written to a file that we filed, which does not make it the user's."""
        if old.inode != place.inode or old.size >= place.size or not old.digest:
            return False
        entry = self._ledger.entries([old.digest]).get(old.digest)
        return not entry or entry.origin == "verdict"

    def _source(self, folder: Folder, place: Place, twins: Sequence[Place]) -> Place | None:
        """The place that this file was moved from. A twin that was deleted before this one came is no such place."""
        for twin in sorted(twins, key=lambda twin: (twin.mtime != place.mtime, twin.gone > 0, -twin.gone)):
            if self.present_name(twin):
                continue
            if folder.is_maildir:
                if _came_from_client(folder, place) or place.mtime <= self.left_at(twin):
                    return twin
            elif folder.role is not Role.INBOX:
                return twin
            elif twin.mtime == place.mtime:
                status = self.open(folder).status(place.name)
                if status and status.st_ctime_ns <= self.left_at(twin):
                    return twin
        return None

    def twin_in_junk(self, found: Found) -> bool:
        identity = found.reading.identity
        twins = self._places.of([identity.digest])[identity.digest]
        return any(t.role == Role.JUNK.name and t.route == identity.route and not t.gone for t in twins)

    def leave(self, places: Sequence[Place], hints: Sequence[str]) -> tuple[list[tuple[Folder, str]], int]:
        """Record that files have gone or, if they are still there, their names, which may be among the hints.

        Return the copies of them that have thereby become moves, and how many have gone.
        """
        folder = self._folders.get(places[0].folder) if places else None
        hinted = {folder.key(n): n for n in hints if self.open(folder).holds(n)} if folder else {}
        gone, renamed, moved = [], [], []
        for place in places:
            if place.source or place.gone:
                continue
            if name := hinted.get(place.key) or self.present_name(place):
                renamed.append(place._replace(name=name))
            else:
                gone.append(place._replace(gone=self.left_at(place)))
        twins = self._places.of([place.digest for place in gone if place.digest])
        for index, place in enumerate(gone):
            for twin in twins.get(place.digest or b"", ()):
                if twin.is_copy and twin.route == place.route and (name := self.present_name(twin)):
                    self._places.remove([twin])  # so that it appears again, now with its source gone
                    gone[index] = place._replace(gone=max(place.gone, twin.mtime))
                    moved.append((self._folders[twin.folder], name))
                    break
        self._places.put(renamed + gone)
        return moved, len(gone)


def _after_move(source: Place, place: Place) -> tuple[Label | None, Place]:
    role = Role[place.role]
    from_junk = source.role == Role.JUNK.name or source.junked
    if source.folder == place.folder and source.digest:
        return None, place._replace(junked=source.junked)
    if role is Role.TRASH:
        return None, place._replace(junked=from_junk)
    if role is Role.JUNK:
        return SPAM, place
    if role in (Role.HAM, Role.ARCHIVE) or (from_junk and place.folder != "unsure"):
        return HAM, place
    return None, place._replace(junked=from_junk)


def _came_from_client(folder: Folder, place: Place) -> bool:
    return ",U=" in place.name or "S" in folder.flags(place.name)


def _is_users_copy(folder: Folder, place: Place, twin: Place) -> bool:
    """Whether a file in a Maildir's inbox is the first half of a move, rather than a second delivery."""
    return folder.is_maildir and (twin.inode == place.inode or bool(place.route and _came_from_client(folder, place)))


def _lesson(folder: Folder, found: Found, label: Label, source: Place | None) -> Lesson:
    side = source and (SPAM if source.junked else _SIDES.get(source.role))
    return Lesson(f"{folder.name}/{found.name}", found.reading, label, found.stamp.mtime / 1e9, side)
