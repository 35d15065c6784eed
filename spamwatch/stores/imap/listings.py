"""Which UIDs each folder holds. A listing is kept, so that one with nothing new costs a single question."""

import errno
import time
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from spamwatch.rules.roles import Role
from spamwatch.stores.imap.connection import Connection
from spamwatch.stores.imap.folders import Folders
from spamwatch.stores.store import RefusedError

_SEARCHED = 50_000  # messages in one SEARCH, since imaplib refuses a line of over 1,000,000 bytes


class State(NamedTuple):
    """It differs whenever a message has come or left."""

    validity: int
    next_uid: int
    messages: int
    deleted: frozenset[int] = frozenset()

    @property
    def version(self) -> str:
        return f"{self.validity} {self.next_uid} {self.messages} {crc32(repr(sorted(self.deleted)).encode())}"


class Listing(NamedTuple):
    state: State
    uids: dict[int, int]  # and when each was first listed

    @property
    def is_whole(self) -> bool:
        return len(self.uids) == self.state.messages


class Listings:
    def __init__(self, connection: Connection, folders: Folders) -> None:
        self._connection, self._folders = connection, folders
        self.last: dict[str, Listing] = {}

    def state(self, folder: str) -> State:
        """STATUS is cheaper, but misses a message that is only marked as deleted. The inbox and Junk are selected."""
        known = self._folders.known.get(folder)
        if known and known.role is not Role.JUNK:
            with suppress(KeyError, RefusedError):
                status = self._folders.status(folder)
                return State(status["UIDVALIDITY"], status["UIDNEXT"], status["MESSAGES"])
        _, _, validity, next_uid, messages, _ = self._folders.select(folder, again=True)
        next_uid = next_uid or max(self._search(folder, "*", min(messages, 1)), default=0) + 1
        return State(validity, next_uid, messages, frozenset(self._search(folder, "DELETED", messages)))

    def refresh(self, folder: str, state: State) -> Listing:
        """SEARCH must find as many as the folder is said to hold. If it never does, the listing is not whole."""
        old, now = self.last.get(folder), time.time_ns()
        if old and old.state == state and old.is_whole:
            return old
        known = old.uids if old and old.state.validity == state.validity else {}
        selected = self._folders.select(folder)
        if (selected.next_uid or state.next_uid, selected.messages) != (state.next_uid, state.messages):
            self._folders.select(folder, again=True)
        uids = set(known)
        if old and known and 0 < state.messages - len(known) <= _SEARCHED:
            uids |= {uid for uid in self._search(folder, f"UID {old.state.next_uid}:*", 1) if uid < state.next_uid}
        if not old or len(uids) != state.messages or len(uids) - len(known) != state.next_uid - old.state.next_uid:
            for _ in range(2):
                uids = {uid for uid in self._search(folder, "ALL", state.messages) if uid < state.next_uid}
                if len(uids) == state.messages:
                    break
                state = self.state(folder)
        if state.messages and not uids:
            raise PermissionError(
                errno.EACCES, f"the server says that it holds {state.messages}, but lists none", folder
            )
        self.last[folder] = Listing(state, {uid: known.get(uid, now) for uid in uids})
        return self.last[folder]

    def _search(self, folder: str, criterion: str, count: int) -> list[int]:
        """In ranges of places that overlap, so that a message that leaves meanwhile hides no other."""
        uids: list[int] = []
        for start in range(1, count + 1, _SEARCHED):
            end = start + _SEARCHED + 1000
            asked = criterion if count <= _SEARCHED else f"{start}:{end if end < count else '*'} {criterion}"
            try:
                data = self._connection.by_uid("SEARCH", asked)
            except RefusedError as error:
                raise PermissionError(errno.EACCES, str(error), folder) from None
            uids += [int(word) for line in data if isinstance(line, bytes) for word in line.split() if word.isdigit()]
        return uids
