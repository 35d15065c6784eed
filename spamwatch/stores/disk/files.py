"""Reading one file of a folder, once nobody is writing it."""

import fcntl
import os
import re
import signal
import stat
import time
from functools import lru_cache

from spamwatch.mail import MAX_SIZE
from spamwatch.stores.disk.directory import OpenDirectory
from spamwatch.stores.store import Obstacle, Skipped

SETTLE_SECONDS = 2.0  # how long a file must be unchanged when the system cannot tell whether it is open
READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
MOUNTS = "/proc/self/mountinfo"

STILL_OPEN = Skipped(Obstacle.BUSY, "still being written")
UNSETTLED = Skipped(Obstacle.BUSY, "just written")
VANISHED = Skipped(Obstacle.GONE)
A_FOLDER = Skipped(Obstacle.NOT_MAIL, "a folder, not a message")
_NOT_A_FILE = {stat.S_IFDIR: A_FOLDER, stat.S_IFLNK: Skipped(Obstacle.NOT_MAIL, "a symlink, not a message")}
_A_PIPE = Skipped(Obstacle.NOT_MAIL, "a pipe or device, not a message")
_NETWORK = re.compile(r"(?m)^\d+ \d+ (\d+):(\d+) .* - (?:nfs4?|cifs|smb3|9p|ceph|afs|virtiofs|gfs2|ocfs2|fuse\.\S+) ")


@lru_cache(maxsize=64)
def is_remote(device: int) -> bool:
    """On a network file system no event and no lease tells of what other hosts do."""
    try:
        with open(MOUNTS, errors="replace") as mounts:
            return (str(os.major(device)), str(os.minor(device))) in _NETWORK.findall(mounts.read())
    except OSError:
        return False


def has_writer(descriptor: int) -> bool | None:
    """Whether any process has the file open for writing, or None where the system cannot tell."""
    if is_remote(os.fstat(descriptor).st_dev):  # NFS refuses a lease whether or not anybody writes
        return None
    try:
        # A writer that opens the file during the lease raises a signal, and the default one would kill us.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except OSError, AttributeError:
        return None
    return False


def read_file(
    opened: OpenDirectory, name: str, *, leases: bool, arrives_whole: bool
) -> tuple[bytes, os.stat_result] | Skipped:
    """A finished file, up to a byte past the size limit."""
    try:
        status = opened.status(name)
        if not status:
            return VANISHED
        if not stat.S_ISREG(status.st_mode):
            return _NOT_A_FILE.get(stat.S_IFMT(status.st_mode), _A_PIPE)
        directory, file_name = opened.locate(name)
        descriptor = os.open(file_name, READ_FLAGS, dir_fd=directory)
        try:
            writing = has_writer(descriptor) if leases else None
            status = os.fstat(descriptor)
            if writing:
                return STILL_OPEN
            finished = status.st_size and (writing is False or arrives_whole)
            if not finished and abs(time.time() - status.st_ctime) < SETTLE_SECONDS:
                return UNSETTLED
            return read_up_to(descriptor, min(status.st_size, MAX_SIZE + 1)), status
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        return VANISHED


def read_up_to(descriptor: int, size: int) -> bytes:
    pieces = []
    while size > 0 and (piece := os.read(descriptor, size)):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
