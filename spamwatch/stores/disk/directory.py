"""One folder on disk. All access goes through directory descriptors, so no symlink below its anchor is followed."""

import ctypes
import os
import stat
import struct
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, Self
from zlib import crc32

from spamwatch.rules.places import Stamp

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY
_LATEST = 2**62  # nanoseconds, in the year 2116: a file's time can be more than the ledger's integers hold
_FILED_IN = "user.spamwatch"
_STATX_BTIME = 0x800
_statx = getattr(ctypes.CDLL(None), "statx", None)


class Directory(NamedTuple):
    anchor: str  # trusted: it comes from the config
    below: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return os.path.join(self.anchor, *self.below)


class OpenDirectory:
    """A name in it is that of a file, or `SUBFOLDER/FILE`."""

    def __init__(self, directory: Directory) -> None:
        self.directory = directory
        self._descriptors: dict[str, int] = {}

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
                raise OSError(error.errno, error.strerror, os.path.join(self.directory.path, subfolder)) from None
        return self._descriptors[subfolder]

    def _descend(self, subfolder: str, create: bool) -> int:
        current = os.open(self.directory.anchor, _DIRECTORY)
        for part in filter(None, (*self.directory.below, subfolder)):
            try:
                if create:
                    _make_like_parent(part, current)
                below = os.open(part, _DIRECTORY | os.O_NOFOLLOW, dir_fd=current)
            finally:
                os.close(current)
            current = below
        return current

    def locate(self, name: str) -> tuple[int, str]:
        subfolder, _, file_name = name.rpartition("/")
        return self.descriptor(subfolder), file_name

    def listing(self, subfolder: str) -> list[str]:
        """A subfolder that is missing, or is a symlink, is empty."""
        try:
            return os.listdir(self.descriptor(subfolder))
        except FileNotFoundError, NotADirectoryError:
            return []

    def status(self, name: str) -> os.stat_result | None:
        try:
            directory, file_name = self.locate(name)
            return os.stat(file_name, dir_fd=directory, follow_symlinks=False)
        except FileNotFoundError, NotADirectoryError:
            return None

    def stamp(self, name: str) -> Stamp | None:
        status = self.status(name)
        return status and stamp_of(status)

    def note_filed(self, name: str) -> None:
        """In an extended attribute, which outlasts a ledger that is lost or restored. Not every system has those."""
        with suppress(OSError, AttributeError):
            os.setxattr(self._path_of(name), _FILED_IN, self._tag, follow_symlinks=False)

    def was_filed(self, name: str) -> bool:
        try:
            return os.getxattr(self._path_of(name), _FILED_IN, follow_symlinks=False) == self._tag
        except OSError, AttributeError:
            return False

    def _path_of(self, name: str) -> str:
        return "/proc/self/fd/{}/{}".format(*self.locate(name))

    @cached_property
    def _tag(self) -> bytes:
        """Short enough to fit in the inode."""
        return b"%08x" % crc32(os.fsencode(self.directory.path))

    def sync(self, subfolder: str) -> None:
        with suppress(OSError):  # some file systems cannot sync a directory
            os.fsync(self.descriptor(subfolder))


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, max(-_LATEST, min(status.st_mtime_ns, _LATEST)), status.st_ino & (2**63 - 1))


def subdirectories(path: str) -> list[str]:
    """It takes a listing: a count of links proves nothing, as CIFS always gives 2."""
    try:
        with os.scandir(path) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
    except OSError:
        return []


def birthmark(path: str) -> str:
    """A directory's inode and, since a new one often gets the same, its time of birth."""
    return f"{os.stat(path).st_ino} {birth(-1, os.path.abspath(path))}"


def birth(directory: int, name: str) -> int:
    """When a file was made, or 0 where the system does not tell. Python has no call for it on Linux."""
    status = ctypes.create_string_buffer(256)
    if not _statx or _statx(directory, os.fsencode(name), 0, _STATX_BTIME, status):
        return 0
    mask, seconds, nanoseconds = struct.unpack_from("=I76xqI", status)
    return int(seconds * 10**9 + nanoseconds) if mask & _STATX_BTIME else 0


def own_like(descriptor: int, like: os.stat_result) -> None:
    """What root makes must still belong to the mailbox's owner."""
    with suppress(PermissionError):
        os.fchmod(descriptor, like.st_mode & 0o666)
        os.fchown(descriptor, like.st_uid, like.st_gid)


def _make_like_parent(name: str, parent: int) -> None:
    """The kernel passes a setgid bit on by itself. Asking for it fails under systemd's RestrictSUIDSGID."""
    with suppress(FileExistsError):
        like = os.fstat(parent)
        mask = os.umask(0)
        try:
            os.mkdir(name, stat.S_IMODE(like.st_mode) & 0o777, dir_fd=parent)
        finally:
            os.umask(mask)
        with suppress(PermissionError):
            os.chown(name, like.st_uid, like.st_gid, dir_fd=parent, follow_symlinks=False)
