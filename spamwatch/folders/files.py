"""Reading one file of a folder, once nobody is writing it."""

import fcntl
import os
import signal
import stat
import time
from typing import NamedTuple

from spamwatch.folders.folder import OpenFolder, Stamp

SETTLE_SECONDS = 2.0  # how long a file must be unchanged when the system cannot tell whether it is open
READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Skipped(NamedTuple):
    why: str
    unfinished: bool = False  # worth another look soon


PACKED = "compressed; unpack it first"
UNREADABLE = "cannot be read"
STILL_OPEN = Skipped("still being written", unfinished=True)
UNSETTLED = Skipped("just written", unfinished=True)
VANISHED = Skipped("vanished")
A_FOLDER = Skipped("a folder, not a message")
A_SYMLINK = Skipped("a symlink, not a message")
A_PIPE = Skipped("a pipe or device, not a message")


def is_packed(data: bytes) -> bool:
    return data.startswith(
        (b"PK\x03\x04", b"\x1f\x8b\x08", b"\xfd7zXZ\0", b"BZh91AY", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
    )


def has_writer(descriptor: int) -> bool | None:
    """Whether any process has the file open for writing, or None where the system cannot tell."""
    try:
        # A writer that opens the file during the lease raises a signal, and the default one would kill us.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except (OSError, AttributeError):
        return None
    return False


def read_file(folder: OpenFolder, name: str, limit: int, *, local: bool) -> tuple[bytes, Stamp] | Skipped:
    """Up to `limit` bytes of a finished file. On a file system that is not `local`, leases mean nothing."""
    try:
        status = folder.status(name)
        if not status:
            return VANISHED
        if not stat.S_ISREG(status.st_mode):
            return {stat.S_IFDIR: A_FOLDER, stat.S_IFLNK: A_SYMLINK}.get(stat.S_IFMT(status.st_mode), A_PIPE)
        directory, file_name = folder.locate(name)
        descriptor = os.open(file_name, READ_FLAGS, dir_fd=directory)
        try:
            writing = has_writer(descriptor) if local else None
            status = os.fstat(descriptor)
            if writing:
                return STILL_OPEN
            finished = status.st_size and (writing is False or folder.folder.is_maildir)
            if not finished and abs(time.time() - status.st_ctime) < SETTLE_SECONDS:
                return UNSETTLED
            return read_up_to(descriptor, min(status.st_size, limit)), Stamp.of(status)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        return VANISHED
    except OSError as error:
        return Skipped(f"{UNREADABLE}: {error.strerror}")


def read_up_to(descriptor: int, size: int) -> bytes:
    pieces = []
    while size > 0 and (piece := os.read(descriptor, size)):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
