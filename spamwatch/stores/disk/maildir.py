"""A Maildir, in the Maildir++ layout (`.Junk.Old`) or nested (`Junk/Old`). A message is `new/NAME` or `cur/NAME`."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Self

lazy from imapclient import imap_utf7

from spamwatch.config.settings import Config
from spamwatch.labels import Verdict
from spamwatch.rules.places import SECOND, By, Sighting
from spamwatch.rules.roles import Basis, Folder, Role, folder_for, role_of, title_for
from spamwatch.stores import forms
from spamwatch.stores.disk import dovecot
from spamwatch.stores.disk.directory import Directory, OpenDirectory, birth, birthmark, stamp_of, subdirectories
from spamwatch.stores.disk.files import read_file
from spamwatch.stores.disk.names import numbered
from spamwatch.stores.disk.store import DiskStore
from spamwatch.stores.store import Fetched, Known, Obstacle, Skipped

_INFO = re.compile(r"([:;!]2,)")  # mbsync and offlineimap write ; and ! where a file system forbids the colon
_FIELDS = re.compile(r"(?:,[A-Z0-9]+=[^,:;!]*)*(?:[:;!][12],.*)?\Z", re.DOTALL)
_SYNC_NUMBERS = re.compile(r",(?:U|FMD5)=[^,:;!]*")  # valid in one folder only: mbsync deletes the server's copy
_DEALT_WITH = frozenset("SRFP")  # seen, replied to, flagged, passed on
_ENCODED = re.compile(r"&[\w+,]*-")
_DATED = re.compile(r"/([0-9]{10})\.")
_MAX_DEPTH = 16


def flags_of(name: str) -> str:
    return _INFO.split(name, 1)[2] if "2," in name and _INFO.search(name) else ""


def is_mail(file_name: str) -> bool:
    return not file_name.startswith(".") and not ("T" in file_name and "T" in flags_of(file_name))


class Maildir(DiskStore):
    _SUBFOLDERS = ("new", "cur")  # in this order, so that a listing cannot miss a message on its way
    _DELIVERY = "tmp/{}", "new/{}"
    _ARRIVES_WHOLE = True
    _is_mail = staticmethod(is_mail)
    inbox = Folder("INBOX", "INBOX", Role.INBOX, Basis.LAYOUT)

    def __init__(self, root: Directory, inbox: tuple[str, ...], config: Config) -> None:
        super().__init__(leases=not config.poll_seconds)
        self._root, self._inbox, self._named = root, inbox, config.named_folders
        self._destinations: dict[Verdict, Folder] = {}

    @classmethod
    def at(cls, root: Directory, config: Config) -> Self | None:
        """The Maildir whose inbox is `root` itself or, as mbsync lays it out, a folder in it."""
        for inbox in ((), ("INBOX",), ("Inbox",), ("inbox",), (".INBOX",)):
            path = os.path.join(root.path, *inbox)
            if os.path.isdir(f"{path}/cur") and not (inbox and os.path.islink(path)):
                return cls(root, inbox, config)
        return None

    def identity(self) -> str:
        with self._open(self.inbox.name) as inbox:
            for subfolder in self._SUBFOLDERS:
                inbox.descriptor(subfolder)  # fails if it is closed to us or a symlink; only other folders may be
        return birthmark(self._root.path)

    def time_of_birth(self) -> int:
        return birth(-1, self._root.path)

    def tops(self) -> list[str]:
        return [self._root.path]

    def folders(self) -> list[Folder]:
        names = ("/".join(below) for below in self._walk(()) if below != self._inbox)
        return [self.inbox, *(self._folder(name) for name in names if name != self.inbox.name)]

    def _folder(self, name: str) -> Folder:
        title = name[1:].replace(".", "/") if name.startswith(".") else name
        if _ENCODED.search(title):  # as a server names a folder on disk; a sync program leaves R&D as it is
            with suppress(UnicodeError):
                title = imap_utf7.decode(title.encode("ascii"))
        return Folder(name, title, *role_of(title, self._named))

    def _walk(self, below: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        names = subdirectories(os.path.join(self._root.path, *below))
        if below and "cur" in names:
            yield below
        for name in names:
            if name not in ("cur", "new", "tmp", ".notmuch", ".git") and len(below) < _MAX_DEPTH:
                yield from self._walk((*below, name))

    def destination(self, verdict: Verdict) -> Folder:
        if not (title := title_for(verdict, self._named)):
            return self.inbox
        if not (verdict in self._destinations and os.path.isdir(self.address(self._destinations[verdict].name))):
            others = self.folders()[1:]
            self._destinations[verdict] = folder_for(verdict, others, self._named) or self._new_folder(title, others)
        return self._destinations[verdict]

    def _new_folder(self, title: str, others: Sequence[Folder]) -> Folder:
        parts = [part for part in re.split(r"[./]", title) if part] or ["Junk"]
        is_dotted = any(folder.name.startswith(".") for folder in others) if others else not self._inbox
        return self._folder(imap_utf7.encode("." + ".".join(parts)).decode() if is_dotted else "/".join(parts))

    def key(self, name: str) -> str:
        """Without the flags that a client changes, and the numbers that a server or a sync program adds."""
        base = name[4:].partition(":2,")[0]
        return _FIELDS.sub("", base, 1) if "," in base else base

    def find(self, folder: str, names: Sequence[str]) -> dict[str, str]:
        found = super().find(folder, names)
        if missing := set(map(self.key, names)) - found.keys():  # they may have other flags by now
            listed = self.names(folder)
            found |= {key: listed[key] for key in missing if key in listed}
        return found

    def read_among(self, folder: str, names: Sequence[str]) -> set[str]:
        return {key for key, name in self.find(folder, names).items() if not _DEALT_WITH.isdisjoint(flags_of(name))}

    def moved_in(self, sightings: Sequence[Sighting], junk: str, known: Callable[[], Known]) -> set[str]:
        """A move shows in a file's time of change. So does a client's listing, but that takes it out of new/."""
        moved = set()
        for one in sightings:
            if one.by is By.CLIENT and one.arrived - one.stamp.date >= SECOND:
                was_delivered_at_its_date = abs(one.written - one.stamp.date) < SECOND
                junk_changed_then = 0 <= self.last_change(junk) - one.arrived < SECOND and os.path.isdir(
                    self.address(junk)
                )
                if junk_changed_then or (was_delivered_at_its_date and self.is_unlisted(one.name)):
                    moved.add(one.name)
        return moved

    def announce_moves(self, folder: str) -> None:
        """Dovecot goes on listing a message that has left `new` until it sees `cur` change after its last delivery."""
        with suppress(OSError), self._open(folder) as opened:
            os.utime(opened.descriptor("cur"))

    def _directory(self, folder: str) -> Directory:
        below = self._inbox if folder == self.inbox.name else tuple(folder.split("/"))
        return Directory(self._root.anchor, self._root.below + below)

    def _read(self, folder: str, opened: OpenDirectory, name: str) -> Fetched | Skipped:
        result = read_file(opened, name, leases=self._leases, arrives_whole=True)
        if isinstance(result, Skipped):
            return result
        data = forms.unwrap(name, result[0])
        if isinstance(data, Skipped):
            return Skipped(Obstacle.SEALED, "stored in a form that is not known") if data == forms.BINARY else data
        if not data:
            return Skipped(Obstacle.NOT_MAIL)
        sighting = Sighting(
            self.key(name),
            name,
            stamp_of(result[1]),
            arrived=result[1].st_ctime_ns,
            seen=not _DEALT_WITH.isdisjoint(flags_of(name)),
            by=self._put_by(name, result[1]),
            written=birth(*opened.locate(name)),
            was_filed_here=folder != self.inbox.name and opened.was_filed(name),
            delivered=self._delivered(name, result[1]),
        )
        return Fetched(sighting, data)

    def _delivered(self, name: str, status: os.stat_result) -> int:
        """A copy may lose the file's date, but keeps the one in its name. For mail in new/, both must be old."""
        dates = [status.st_mtime_ns, *(int(seconds) * SECOND for seconds in _DATED.findall(name))]
        return max(dates) if self.is_unlisted(name) else min(dates)

    def _put_by(self, name: str, status: os.stat_result) -> By:
        if ",U=" in name:  # mbsync or offlineimap has fetched it
            return By.UNKNOWN
        was_moved_since = status.st_ctime_ns - status.st_mtime_ns >= SECOND
        return By.SERVER if self.is_unlisted(name) and not was_moved_since else By.CLIENT

    def _create(self, folder: str, opened: OpenDirectory) -> None:
        try:
            for subfolder in ("tmp", "cur", "new"):
                opened.descriptor(subfolder)
        except FileNotFoundError:
            for subfolder in ("tmp", "cur", "new"):
                opened.descriptor(subfolder, create=True)
            with OpenDirectory(self._root) as root:
                dovecot.introduce(root, folder, opened)

    def _new_names(
        self, origin: OpenDirectory, name: str, target: OpenDirectory, is_taken: Callable[[str], bool]
    ) -> Iterator[str]:
        base, separator, flags = [*_INFO.split(_SYNC_NUMBERS.sub("", name), 1), "", ""][:3]
        stem, comma, sizes = base.partition(",")
        ending = comma + sizes + separator + dovecot.translate_keywords(flags, origin, target)
        return (new_name for new_name in numbered(stem, ending) if not is_taken(self.key(new_name)))
