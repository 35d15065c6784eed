"""The two locks of a mailbox. The system drops both when their process ends."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

from spamwatch.errors import SpamwatchError
from spamwatch.ledger.sqlite.database import make_private

_WORKERS_FOLLOW = 0.5  # seconds, for the workers of a killed daemon to end too


class Claim:
    """Held by the one process that files a mailbox's mail, under this config or any other."""

    def __init__(self, state: Path) -> None:
        self._path = state / "lock"
        self._descriptors: list[int] = []
        self._patient_until = time.monotonic() + _WORKERS_FOLLOW

    @property
    def is_ours(self) -> bool:
        return bool(self._descriptors)

    def take(self, inbox: str, *, inbox_too: bool) -> None:
        make_private(self._path.parent)
        self._descriptors = [os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)]
        if inbox_too:
            with suppress(OSError):
                self._descriptors.append(os.open(inbox, os.O_RDONLY | os.O_DIRECTORY))
        while not all(_try(descriptor, fcntl.LOCK_EX) for descriptor in self._descriptors):
            if time.monotonic() > self._patient_until:
                self.release()
                raise SpamwatchError(f"{inbox}: spamwatch is already running on it; stop that one first")
            time.sleep(0.02)

    def release(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def note_look(self) -> None:
        """Record that the holder has just looked at the inbox."""
        with suppress(OSError):
            self._path.touch(0o600)

    def last_look(self) -> float:
        with suppress(OSError):
            return self._path.stat().st_mtime
        return 0

    def is_taken(self) -> bool:
        with suppress(FileNotFoundError), self._path.open("rb") as lock:
            return not _try(lock.fileno(), fcntl.LOCK_SH)
        return False


class PlacesLock:
    """Held, briefly, from asking the store where mail is until the ledger says the same. It can be nested.

    So two processes never disagree about a move, and no transaction waits for a disk or a server.
    """

    def __init__(self, state: Path, patience: float) -> None:
        make_private(state)
        self._path, self._patience = state / "places.lock", patience
        self._descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o600)
        self._depth = 0

    def __enter__(self) -> None:
        deadline = time.monotonic() + self._patience
        while not self._depth and not _try(self._descriptor, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise SpamwatchError(f"{self._path}: another spamwatch holds it; try again")
            time.sleep(0.001)
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            _try(self._descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._descriptor)


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # NFS cannot lock a directory; the lock in the state folder still holds
        pass
    return True
