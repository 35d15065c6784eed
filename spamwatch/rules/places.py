"""Where a message is or was, in the terms that every store can give. Times are in nanoseconds."""

from enum import Enum, StrEnum, auto
from math import inf
from typing import NamedTuple

from spamwatch.rules.labels import UNREAD

SECOND = 10**9
DAY = 86400 * SECOND

type Delivery = tuple[bytes, int]  # a message's digest and route


class Stamp(NamedTuple):
    """What changes when a stored message is rewritten or copied, and stays when it is moved."""

    size: int
    date: int
    inode: int  # 0 in a store that has none

    @property
    def roughly(self) -> tuple[int, int]:
        """What stays when a server copies a message."""
        return self.size, self.date // SECOND

    def is_same_file(self, other: Stamp) -> bool:
        return self.inode == other.inode != 0


class By(Enum):
    """Who put a message where it is."""

    SERVER = auto()  # it is just as it was delivered
    CLIENT = auto()  # a mail client has stored, moved or listed it
    UNKNOWN = auto()  # either: it is in an IMAP account, in a synced copy of one, or in a plain folder


class Sighting(NamedTuple):
    """What a store says of a message as it hands it over."""

    key: str  # the part of the name that stays when flags change
    name: str
    stamp: Stamp
    arrived: int  # in this folder, at the latest
    seen: bool = False  # read, answered or starred
    by: By = By.UNKNOWN
    written: int = 0  # when this copy was made, where the store can tell
    has_our_keyword: bool = False  # some spamwatch has junked it
    was_filed_here: bool = False  # by spamwatch, as a note on the file says
    delivered: float = inf  # when it first came to the user, where the store can tell

    @property
    def read_on(self) -> int:
        """For its `Entry`."""
        return max(1, self.stamp.date // DAY) if self.seen else UNREAD


class State(StrEnum):
    """`moves/states.py` has the ways from one to another."""

    UNFETCHED = auto()  # there, and we have yet to read it
    SPARED = auto()  # there, and not worth a download
    MIRRORED = auto()  # in All Mail, and not known to be only there
    PRESENT = auto()
    COPY = auto()  # there, and the second half of a move if its original ever leaves
    MAYBE_COPY = auto()  # the same, but only if that is soon: a server's rule or a restore may have put it there
    MOVING = auto()  # we are about to move it to `target`
    GONE = auto()  # and may turn up elsewhere
    MOVED = auto()  # to `target`, by the user
    FILED = auto()  # the same, by us
    NOT_MAIL = auto()
    SEALED = auto()  # mail that cannot be read
    FAILED = auto()  # reading it raised an error, which may pass


ABSENT = (State.GONE, State.MOVED, State.FILED)
COPIES = (State.COPY, State.MAYBE_COPY)
HELD = (State.UNFETCHED, State.SPARED, State.PRESENT, *COPIES)
SKIPPED = (State.NOT_MAIL, State.SEALED, State.FAILED)


class Via(StrEnum):
    """How a message came to its place."""

    SET_UP = auto()
    DELIVERY = auto()
    FILING = auto()  # by us
    CLIENT = auto()
    JUNK = auto()  # from Junk to what is or may be a Trash, so it can still be rescued


class Place(NamedTuple):
    folder: str
    key: str
    name: str
    state: State
    via: Via
    stamp: Stamp
    since: int  # when we saw it come, or leave
    digest: bytes = b""  # these three are its `Identity`, once it has been read
    route: int = 0
    alias: int = 0
    left: int = 0  # when it left, at the latest
    target: str = ""  # a folder's name
    cause: str = ""  # why it was skipped, or the name of the veto that kept its coming from teaching

    @property
    def delivery(self) -> Delivery:
        return self.digest, self.route
