"""One mail folder. All access goes through directory descriptors, so no symlink below its anchor is followed."""

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

_UNFINISHED = (".part", ".partial", ".crdownload", ".download", ".opdownload", ".filepart", ".tmp", "~")
_CLUTTER = ("Thumbs.db", "desktop.ini", ".msf")  # the last is Thunderbird's index of an mbox
_NOT_MAIL = _UNFINISHED + _CLUTTER
_MAILDIR_FIELDS = re.compile(r"(?:,[A-Z0-9]+=[^,:]*)*(?::[12],.*)?\Z", re.DOTALL)
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY


class Role(Enum):
    INBOX = auto()
    HAM = auto()  # whatever the user puts there is ham
    ARCHIVE = auto()  # whatever the user moves there is ham, but a Sieve rule may deliver there too
    JUNK = auto()
    TRASH = auto()
    SENT = auto()
    UNSURE = auto()
    OTHER = auto()  # such as drafts


class Stamp(NamedTuple):
    size: int
    mtime: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ino & (2**63 - 1))


@dataclass(frozen=True)
class Folder:
    """A message's name in a folder is its file name or, in a Maildir, `new/NAME` or `cur/NAME`."""

    name: str  # in the ledger, so it does not depend on where the mailbox is
    role: Role
    anchor: str  # trusted: it comes from the config
    below: tuple[str, ...] = ()
    is_maildir: bool = False

    @property
    def path(self) -> str:
        return os.path.join(self.anchor, *self.below)

    @property
    def subfolders(self) -> tuple[str, ...]:
        """Where its messages are. `new` comes first, so that a listing cannot miss one on its way to `cur`."""
        return ("new", "cur") if self.is_maildir else ("",)

    def key(self, name: str) -> str:
        """The part of a name that stays when a mail client changes flags or a sync program numbers the message."""
        if not self.is_maildir:
            return name
        base = name[4:].partition(":2,")[0]
        return _MAILDIR_FIELDS.sub("", base, 1) if "," in base else base

    def flags(self, name: str) -> str:
        return name.partition(":2,")[2] if self.is_maildir else ""

    def holds(self, file_name: str) -> bool:
        """Whether a file of this name is mail, rather than hidden, half downloaded or marked as deleted."""
        if self.is_maildir:
            return not file_name.startswith(".") and "T" not in self.flags(file_name)
        return not file_name.startswith(".") and not file_name.endswith(_NOT_MAIL)


class OpenFolder:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._descriptors: dict[str, int] = {}
        self._listing: dict[str, str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for descriptor in self._descriptors.values():
            os.close(descriptor)

    def descriptor(self, subfolder: str, *, create: bool = False) -> int:
        if subfolder not in self._descriptors:
            try:
                self._descriptors[subfolder] = self._descend(subfolder, create)
            except OSError as error:
                raise OSError(error.errno, error.strerror, os.path.join(self.folder.path, subfolder)) from None
        return self._descriptors[subfolder]

    def _descend(self, subfolder: str, create: bool) -> int:
        current = os.open(self.folder.anchor, _DIRECTORY)
        for part in filter(None, (*self.folder.below, subfolder)):
            try:
                if create:
                    _make_like_parent(part, current)
                below = os.open(part, _DIRECTORY | os.O_NOFOLLOW, dir_fd=current)
            finally:
                os.close(current)
            current = below
        return current

    def create(self) -> None:
        if self.folder.is_maildir:
            for subfolder in ("tmp", "cur", "new"):
                self.descriptor(subfolder, create=True)
        else:
            try:
                self.descriptor("")
            except FileNotFoundError:
                os.makedirs(self.folder.path, exist_ok=True)

    def locate(self, name: str) -> tuple[int, str]:
        subfolder, _, file_name = name.rpartition("/")
        return self.descriptor(subfolder), file_name

    def names(self) -> dict[str, str]:
        """The name for each key. A folder that is missing, or is a symlink, is empty."""
        found = {}
        key, holds = self.folder.key, self.folder.holds
        for subfolder in self.folder.subfolders:
            with suppress(FileNotFoundError, NotADirectoryError):
                prefix = subfolder and subfolder + "/"
                for file_name in filter(holds, os.listdir(self.descriptor(subfolder))):
                    found[key(prefix + file_name)] = prefix + file_name
        self._listing = found
        return found

    def status(self, name: str) -> os.stat_result | None:
        try:
            directory, file_name = self.locate(name)
            return os.stat(file_name, dir_fd=directory, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def stamp(self, name: str) -> Stamp | None:
        status = self.status(name)
        return Stamp.of(status) if status and stat.S_ISREG(status.st_mode) else None

    def find(self, name: str) -> str | None:
        """The present name of a message that was last seen as `name`."""
        if self.status(name):
            return name
        if not self.folder.is_maildir:
            return None
        return (self.names() if self._listing is None else self._listing).get(self.folder.key(name))

    def holds(self, name: str) -> bool:
        return self.folder.holds(name.rpartition("/")[2]) and self.status(name) is not None

    def last_change(self) -> int:
        return max(os.fstat(self.descriptor(subfolder)).st_mtime_ns for subfolder in self.folder.subfolders)

    def announce_departure(self) -> None:
        """Dovecot goes on listing a message that has left `new` until it sees `cur` change."""
        if self.folder.is_maildir:
            with suppress(OSError):
                os.utime(self.descriptor("cur"))

    def sync(self) -> None:
        for descriptor in self._descriptors.values():
            with suppress(OSError):  # some file systems cannot sync a directory
                os.fsync(descriptor)


def directories(path: str) -> list[str]:
    try:
        if os.stat(path).st_nlink == 2:  # no subfolder links back to it, which spares a listing of all its mail
            return []
        with os.scandir(path) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
    except OSError:
        return []


def _make_like_parent(name: str, parent: int) -> None:
    """A folder that root makes must still belong to the mailbox's owner."""
    with suppress(FileExistsError):
        like = os.fstat(parent)
        os.mkdir(name, stat.S_IMODE(like.st_mode), dir_fd=parent)
        with suppress(PermissionError):
            os.chown(name, like.st_uid, like.st_gid, dir_fd=parent, follow_symlinks=False)
