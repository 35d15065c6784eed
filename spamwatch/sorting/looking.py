"""Comparing the folders with the ledger, and reading what differs."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from spamwatch.folders.files import A_FOLDER, SETTLE_SECONDS, UNREADABLE, UNSETTLED, VANISHED, Skipped
from spamwatch.folders.folder import Folder, OpenFolder, Role
from spamwatch.folders.sources import find_sources
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.sorting.reading import AN_MBOX, Found, read_folders, read_sources
from spamwatch.sorting.setting_up import set_up
from spamwatch.sorting.teaching import FEW, Lesson, Teacher
from spamwatch.sorting.tracking import NOT_A_MESSAGE, Tracker
from spamwatch.storage.ledger import BY_USER, Origin
from spamwatch.storage.places import Place

Progress = Callable[[int, int], None]  # more messages read, and more found to read


def no_progress(done: int, found: int) -> None:
    pass


@dataclass
class Differences:
    new: list[str] = field(default_factory=list)  # names that the ledger does not know
    changed: list[str] = field(default_factory=list)  # names to read again, or for the first time since set-up
    missing: list[str] = field(default_factory=list)  # names that have left, or were renamed


def compare(mailbox: Mailbox, folder: Folder, *, contents: bool = True) -> Differences:
    """With `contents`, also find files that were rewritten, which in a Maildir none is."""
    differences = Differences()
    with OpenFolder(folder) as opened:
        names = opened.names()
        check = contents and not folder.is_maildir
        for key, old_name, size, mtime, unread in mailbox.ledger.places.outline(folder.name):
            name = names.pop(key, None)
            if name and contents and (unread or (check and (opened.stamp(name) or ())[:2] != (size, mtime))):
                differences.changed.append(name)
            elif name != old_name:
                differences.missing.append(old_name)
    differences.new = sorted(names.values())
    return differences


class Look:
    """One round of learning from a mailbox's folders."""

    def __init__(self, mailbox: Mailbox, folders: Sequence[Folder], progress: Progress = no_progress) -> None:
        self.mailbox = mailbox
        self.folders = folders
        self.teacher = Teacher(mailbox.ledger)
        self.skipped: list[tuple[Folder, str, Skipped]] = []
        self.departures = 0
        self._progress = progress

    @contextmanager
    def tracking(self) -> Iterator[Tracker]:
        with (
            self.mailbox.ledger.transaction(),
            Tracker(self.mailbox, self.folders, self.teacher) as tracker,
        ):
            yield tracker

    def everywhere(self) -> None:
        """Catch up with every folder. New mail in the inbox is left for filing."""
        set_up(self.mailbox)
        self._follow_roles()
        differences = {}
        for folder in self.folders:
            try:
                differences[folder] = compare(self.mailbox, folder)
            except PermissionError as error:
                if folder.role is Role.INBOX:
                    raise
                self.skipped.append((folder, "", Skipped(f"{UNREADABLE}: {error.strerror}")))
        for folder, found in differences.items():
            self.depart(folder, found.missing)
        for name in self.mailbox.ledger.places.folders().keys() - {folder.name for folder in self.folders}:
            self._depart(name, [key for key, *_ in self.mailbox.ledger.places.outline(name)])
        # New mail in the inbox can be a rescue only if something has left. A flood is left for filing to sort out.
        rescues = self.mailbox.ledger.places.any_gone() and len(differences[self.folders[0]].new) < 1000
        unread = {f: d.changed + (d.new if rescues or f.role is not Role.INBOX else []) for f, d in differences.items()}
        total = sum(map(len, unread.values()))
        self._progress(0, total)
        self._read(dict(sorted(unread.items(), key=lambda item: item[0].role is Role.JUNK)), alone=total <= FEW)
        if unsettled := [(folder, name) for folder, name, why in self.skipped if why == UNSETTLED]:
            time.sleep(SETTLE_SECONDS)
            self.skipped = [skip for skip in self.skipped if skip[2] != UNSETTLED]
            self._read(_by_folder(unsettled))

    def _follow_roles(self) -> None:
        """When the config gives a folder another role, what it taught under the old one no longer holds."""
        ledger = self.mailbox.ledger
        roles = ledger.places.folders()
        for folder in self.folders:
            if roles.get(folder.name, folder.role.name) != folder.role.name:
                with ledger.transaction():
                    if roles[folder.name] == Role.JUNK.name:
                        ledger.places.retire_junk(folder.name, folder.role.name)
                    else:
                        ledger.unlabel_placed(ledger.places.change_role(folder.name, folder.role.name))

    def notice(self, folder: Folder, names: Sequence[str]) -> list[str]:
        """Deal with those of these names that have left, and return those that need reading."""
        if folder.role is Role.INBOX and not folder.is_maildir:  # nothing stays there, so the ledger has none of it
            return list(filter(folder.holds, names))
        known = self.mailbox.ledger.places.at(folder.name, map(folder.key, names))
        unread, missing = {}, []
        with OpenFolder(folder) as opened:
            for name in names:
                place = known.get(folder.key(name))
                status = opened.status(name) if folder.holds(name.rpartition("/")[2]) else None
                if not place or place.gone:
                    if status:
                        unread[folder.key(name)] = name
                elif not status or place.name != name:
                    missing.append(name)
                elif not folder.is_maildir and (status.st_size, status.st_mtime_ns) != (place.size, place.mtime):
                    unread[name] = name
        self.depart(folder, missing)
        return list(unread.values())

    def depart(self, folder: Folder, names: Sequence[str]) -> None:
        self._depart(folder.name, [folder.key(name) for name in names], names)

    def _depart(self, folder: str, keys: Sequence[str], names: Sequence[str] = ()) -> None:
        step = 2000
        for start in range(0, len(keys), step):
            with self.tracking() as tracker:
                places = self.mailbox.ledger.places.at(folder, keys[start : start + step])
                moved, gone = tracker.leave(list(places.values()), names[start : start + step])
            self.departures += gone
            self._read(_by_folder(moved))

    def _read(self, unread: Mapping[Folder, Sequence[str]], *, alone: bool = False) -> None:
        mboxes = []
        for folder, found, skipped in read_folders(unread, None, self.mailbox.local):
            self.learn(folder, found, alone=alone)
            for name, why in skipped:
                if why == AN_MBOX and folder.role in (Role.HAM, Role.JUNK):
                    mboxes.append((folder, name))
                elif folder.role is not Role.INBOX and why not in (VANISHED, A_FOLDER):
                    self.skipped.append((folder, name, why))
            self._progress(len(found) + len(skipped), 0)
        for folder, name in mboxes:
            self._read_mbox(folder, name)

    def learn(self, folder: Folder, files: Sequence[Found], *, alone: bool) -> None:
        if files:
            with self.tracking() as tracker:
                tracker.appear(folder, files, alone=alone)

    def _read_mbox(self, folder: Folder, name: str) -> None:
        """An mbox that has merely grown does not undo what the user has said of its messages since."""
        ledger = self.mailbox.ledger
        with OpenFolder(folder) as opened:
            stamp = opened.stamp(name)
        old = ledger.places.at(folder.name, [name]).get(name)
        keep = (*BY_USER, Origin.FORGOTTEN) if old and not old.gone else ()
        label: Label = HAM if folder.role is Role.HAM else SPAM
        errors: list[str] = []
        for batch in read_sources(find_sources(f"{folder.path}/{name}"), errors.append):
            with ledger.transaction():
                self.teacher.teach(
                    [Lesson(f"{folder.name}/{name}", n.reading, label, n.mtime) for n in batch], keep=keep
                )
        if stamp and not errors:
            with ledger.transaction():
                ledger.places.put([Place(folder.name, name, name, folder.role.name, *stamp, NOT_A_MESSAGE)])


def _by_folder(files: Sequence[tuple[Folder, str]]) -> dict[Folder, list[str]]:
    names = defaultdict(list)
    for folder, name in files:
        names[folder].append(name)
    return names
