"""What the rest of the program may ask of the place where mail lives.

A folder is given by its `Folder.name`. A message has a name in its folder, which changes with its flags, and a key,
which does not. A store reports what is there; it decides nothing.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from spamwatch.errors import SpamwatchError, UnreadableError, describe
from spamwatch.labels import Verdict
from spamwatch.rules.places import Place, Sighting, Stamp
from spamwatch.rules.roles import Basis, Folder, Role


class Obstacle(Enum):
    GONE = auto()
    BUSY = auto()  # worth another look soon
    MBOX = auto()
    NOT_MAIL = auto()
    SEALED = auto()
    FAILED = auto()
    UNCONFIRMED = auto()  # a move may or may not have happened


class Skipped(NamedTuple):
    """Why a message was not read, or not moved."""

    obstacle: Obstacle
    cause: str = ""  # empty where it is not worth a word


CONNECTION_FAILED = "the connection failed"
CHANGED = Skipped(Obstacle.BUSY, "changed while it was judged")


class RefusedError(SpamwatchError):
    """A server said no to one command. The connection is still good."""


class ThrottledError(SpamwatchError):
    """A server wants to be left alone for a while."""

    def __init__(self, text: str, seconds: float = 0) -> None:
        super().__init__(text)
        self.seconds = seconds


def failure(error: Exception) -> Skipped:
    if isinstance(error, UnreadableError):
        return Skipped(Obstacle.SEALED, str(error))
    cause = (
        error.strerror if isinstance(error, OSError) else "out of memory" if isinstance(error, MemoryError) else None
    )
    return Skipped(Obstacle.FAILED, f"cannot be read: {cause or describe(error)}")


class Fetched(NamedTuple):
    sighting: Sighting
    data: bytes
    start: bytes = b""  # if the data lacks the parts that nobody reads: how the whole message starts


class Known(NamedTuple):
    """What the ledger knows of Junk."""

    horizon: str
    places: list[Place]  # those that have lately gone included


class Store:
    """As it stands, it has no folders. That is the store of a host which only gives verdicts."""

    inbox = Folder("", "", Role.INBOX, Basis.LAYOUT, exists=False)
    is_remote = False  # reading a message is a download, which only this process can make

    def close(self) -> None:
        """Let go of what comes back by itself when it is needed."""

    def connect(self) -> None:
        """Make sure that a server can be reached, though it may have dropped an idle connection."""

    def forget_refused_login(self) -> None:
        """Let a password that was refused be tried again at once."""

    def address(self, folder: str, name: str = "") -> str:
        """Where a person finds a folder, or a message in it."""
        return ""

    def identity(self) -> str:
        """A text that changes when the mailbox is removed and made anew, or nothing where that has no meaning."""
        return ""

    def time_of_birth(self) -> int:
        """Or 0, where nothing tells."""
        return 0

    def prepare(self) -> None:
        """Make the folders that must be there from the start."""

    def folders(self) -> list[Folder]:
        """Every folder that exists now, the inbox first."""
        return []

    def has_folder(self, folder: str) -> bool:
        """Of one that `folders` has left out: whether it is there after all, or may be."""
        return False

    def refusals(self) -> list[str]:
        """What a server refuses that we can do without, and how."""
        return []

    def destination(self, verdict: Verdict) -> Folder:
        """Where mail with this verdict belongs. It may not exist yet."""
        return self.inbox

    def key(self, name: str) -> str:
        return name

    def is_unlisted(self, name: str) -> bool:
        """Whether a message is as it was delivered, and no mail client has listed it."""
        return False

    def arrivals(self, names: Sequence[str]) -> list[int]:
        """When each of these messages came to the inbox, at the latest."""
        return [time.time_ns()] * len(names)

    def names(self, folder: str) -> dict[str, str]:
        """The name for each key."""
        return {}

    def has_listed_all(self, folder: str) -> bool:
        """Whether the last `names` had as many as the folder is said to hold."""
        return True

    def stamps(self, folder: str, names: Iterable[str]) -> dict[str, Stamp]:
        """Of those that are there under these very names."""
        return {}

    def find(self, folder: str, names: Sequence[str]) -> dict[str, str]:
        """The present name for each key of these, if it is still there."""
        return {self.key(name): name for name in self.stamps(folder, names)}

    def read_among(self, folder: str, names: Sequence[str]) -> set[str]:
        """The keys of those that have been read, answered or starred by now."""
        return set()

    def moved_in(self, sightings: Sequence[Sighting], junk: str, known: Callable[[], Known]) -> set[str]:
        """Of new mail in the inbox, the names of those that seem to have come from Junk without our seeing it."""
        return set()

    def horizon(self, folder: str) -> str:
        """If the store numbers mail as it comes, the name that will follow the last that `names` gave."""
        return ""

    def version(self, folder: str) -> str:
        """A text that changes whenever a message comes or leaves, or nothing while that cannot be promised."""
        return ""

    def last_change(self, folder: str) -> int:
        """The latest time at which anything can have come or left."""
        return time.time_ns()

    def fetch(self, folder: str, names: Sequence[str]) -> Iterable[tuple[str, Fetched | Skipped]]:
        """Unless the store is remote, the result can be pickled, and gone through in another process."""
        return ()

    def heads(self, folder: str, names: Sequence[str]) -> dict[str, bytes]:
        """At least the sender and the subject of each, as the headers of a message."""
        return {}

    def add_to_inbox(self, raw: bytes) -> None:
        """Store a message of our own, unread."""

    def move(
        self,
        source: str,
        sightings: Sequence[Sighting],
        target: str,
        is_taken: Callable[[str], bool],
        *,
        is_verdict: bool = False,
    ) -> Iterator[tuple[str, Stamp] | Skipped]:
        """Move messages, unless they have changed, and give the new name and stamp of each.

        A crash leaves a message in the source, in the target, or whole in both. `is_taken` tells keys to avoid.
        `is_verdict` says that the move is no person's, which must show even without this ledger.
        """
        return iter(())

    def sync(self, folders: Iterable[str]) -> None:
        """Make the moves between these folders survive a power cut."""

    def announce_moves(self, folder: str) -> None:
        """Make a server that shares the store notice that mail has left a folder. A delivery can undo this."""

    def finish_moves(self, source: str, target: str, new_names: Mapping[str, str]) -> None:
        """Remove from the source the messages whose finished copies the target has been found to hold."""

    def abandon_moves(self, source: str, names: Sequence[str]) -> None:
        """Undo whatever was done to messages that were to be moved, and have not left."""
