"""An IMAP account. A message's name is its folder's UIDVALIDITY and its UID, so a new UIDVALIDITY is a resync.

Nothing here marks a message as read, and nothing is expunged but by its UID, once its copy is safe.
"""

import errno
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from zlib import crc32

from spamwatch.config.accounts import Account
from spamwatch.labels import Verdict
from spamwatch.mail import MAX_SIZE
from spamwatch.rules.places import SECOND, Sighting, Stamp
from spamwatch.rules.roles import Basis, Folder, Role, folder_for, role_of, title_for
from spamwatch.stores.store import CHANGED, Fetched, Known, Obstacle, RefusedError, Skipped, Store
lazy from spamwatch.stores.imap.connection import Connection

_SPECIAL_USE = {
    rb"\junk": Role.JUNK,
    rb"\trash": Role.TRASH,
    rb"\sent": Role.SENT,
    rb"\drafts": Role.DRAFTS,
    rb"\archive": Role.ARCHIVE,
    rb"\all": Role.ALL,
    **dict.fromkeys((rb"\flagged", rb"\important"), Role.IGNORE),  # views of the other folders
}
_DEALT_WITH = {rb"\seen", rb"\answered", rb"\flagged", b"$forwarded"}
KEYWORD = b"spamwatch-junked"
_OUT_OF_ORDER = 30 * SECOND  # more than deliveries that overtake each other
_LATELY = 600 * SECOND
_FACTS = ["FLAGS", "RFC822.SIZE", "INTERNALDATE"]
_SEARCHED = 50_000  # messages in one SEARCH, since imaplib refuses a line of over 1,000,000 bytes
_ASKED = 700  # UIDs in one command, which keeps its line under 8 KB
_FETCHED = 16 * 1024 * 1024  # bytes in one FETCH


class _State(NamedTuple):
    """It differs whenever a message has come or left."""

    validity: int
    next_uid: int
    messages: int
    deleted: frozenset[int] = frozenset()


class _Listing(NamedTuple):
    state: _State
    uids: dict[int, int]  # and when each was first listed


class ImapAccount(Store):
    inbox = Folder("INBOX", "INBOX", Role.INBOX, Basis.LAYOUT)
    is_remote = True

    def __init__(self, account: Account) -> None:
        self._account = account
        self._folders: list[Folder] = []
        self._inbox_state: _State | None = None  # at the last look
        self._listings: dict[str, _Listing] = {}

    @cached_property
    def _connection(self) -> Connection:

        return Connection(self._account)

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.close()

    def interrupt(self) -> None:
        """Make whatever another thread is waiting for fail now."""
        self._connection.interrupt()

    def address(self, folder: str, name: str = "") -> str:
        return f"{self._account.server.url}/{folder}" + (name and f"/{name}")

    def identity(self) -> str:
        return f"{self._account.server.user}@{self._account.server.host}"

    def folders(self) -> list[Folder]:
        with self._connection.use() as client:
            listed = client.list_folders()
        marks = dict.fromkeys(self._namespaces[1], Role.IGNORE)  # by the start of a name
        folders = [self.inbox]
        for flags, separator, name in sorted(listed, key=lambda row: row[2]):
            flags, separator = {flag.lower() for flag in flags}, (separator or b"/").decode()
            if role := next((role for flag, role in _SPECIAL_USE.items() if flag in flags), None):
                marks[name + separator] = Role.IGNORE if role is Role.ALL else role
            if name.upper() != "INBOX" and flags.isdisjoint((rb"\noselect", rb"\nonexistent")):
                title = name.replace(separator, "/")
                role = role or next(
                    (mark for start, mark in marks.items() if name.startswith(start) and mark is not Role.ARCHIVE), None
                )
                folders.append(Folder(name, title, *role_of(title, self._account.named_folders, role)))
        self._folders = folders
        return folders

    @cached_property
    def _namespaces(self) -> tuple[tuple[str, str], list[str]]:
        """The prefix and separator of the user's own folders, and the prefixes of other people's."""
        with self._connection.use() as client:
            own, *others = client.namespace() if client.has_capability("NAMESPACE") else (None, None, None)
        return own[0] if own else ("", "/"), [prefix for spaces in others for prefix, _ in spaces or () if prefix]

    def destination(self, verdict: Verdict) -> Folder:
        named = self._account.named_folders
        if not (title := title_for(verdict, named)):
            return self.inbox
        if existing := folder_for(verdict, self._folders or self.folders(), named):
            return existing
        prefix, separator = self._namespaces[0]
        name = prefix + title.replace("/", separator or "/").removeprefix(prefix)
        return Folder(name, title, *role_of(title, named))

    def version(self, folder: str) -> str:
        state = self._state(folder)
        if folder == self.inbox.name:
            self._inbox_state = state
        return "{} {} {} {}".format(*state[:3], crc32(repr(sorted(state.deleted)).encode()))

    def _shows_deleted(self, folder: str) -> bool:
        """STATUS is cheaper, but misses a message that is only marked as deleted. The inbox and Junk are selected."""
        return folder == self.inbox.name or any(f.name == folder and f.role is Role.JUNK for f in self._folders)

    def _state(self, folder: str) -> _State:
        if not self._shows_deleted(folder):
            with suppress(KeyError, RefusedError), self._connection.use() as client:
                status = client.folder_status(folder, ["UIDVALIDITY", "UIDNEXT", "MESSAGES"])
                return _State(status[b"UIDVALIDITY"], status[b"UIDNEXT"], status[b"MESSAGES"])
        status = self._select(folder, again=True)
        count = status[b"EXISTS"]
        with self._connection.use() as client:
            next_uid = status.get(b"UIDNEXT") or max(client.search("*") if count else (), default=0) + 1
        return _State(status[b"UIDVALIDITY"], next_uid, count, frozenset(self._search("DELETED", count)))

    def _select(self, folder: str, **how: bool) -> dict[bytes, Any]:
        try:
            return self._connection.select(folder, **how)
        except RefusedError as error:  # to the rest of the program, a folder that is closed to us
            raise PermissionError(errno.EACCES, str(error)) from None

    def _search(self, criterion: str, count: int) -> list[int]:
        """In ranges of places that overlap, so that a message that leaves meanwhile hides no other."""
        uids: list[int] = []
        with self._connection.use() as client:
            for start in range(1, count + 1, _SEARCHED):
                end = start + _SEARCHED + 1000
                uids += client.search(
                    criterion if count <= _SEARCHED else f"{start}:{end if end < count else '*'} {criterion}"
                )
        return uids

    def names(self, folder: str) -> dict[str, str]:
        state, old = self._state(folder), self._listings.get(folder)
        if not old or old.state != state:
            known = old.uids if old and old.state.validity == state.validity else {}
            self._select(folder, again=not self._shows_deleted(folder))
            uids = set(known)
            if old and known and state.messages - len(known) <= _SEARCHED:
                uids |= set(self._search(f"UID {old.state.next_uid}:*", min(state.messages, 1)))
            if len(uids) != state.messages:  # so some have left
                uids = set(self._search("ALL", state.messages))
            now = time.time_ns()
            self._listings[folder] = _Listing(state, {uid: known.get(uid, now) for uid in uids})
        names = [_name(state.validity, uid) for uid in self._listings[folder].uids if uid not in state.deleted]
        return dict(zip(names, names, strict=True))

    def _ask(
        self, folder: str, names: Iterable[str], items: list[str], is_fresh: bool = False
    ) -> dict[str, dict[bytes, Any]]:
        """These items of each message that is still there, even if it is marked as deleted."""
        if not (names := list(names)):
            return {}
        validity = self._select(folder)[b"UIDVALIDITY"]
        uids = [_uid(name) for name in names if name.startswith(f"{validity}-")]
        with self._connection.use() as client:
            if not is_fresh:
                client.noop()  # a session sees neither arrivals nor departures until then
            chunks = (client.fetch(uids[start : start + _ASKED], items) for start in range(0, len(uids), _ASKED))
            return {_name(validity, uid): answer for chunk in chunks for uid, answer in chunk.items()}

    def _sightings(self, folder: str, names: Iterable[str], is_fresh: bool = False) -> dict[str, Sighting]:
        listed, now = self._listings[folder].uids if folder in self._listings else {}, time.time_ns()
        sightings = {}
        for name, answer in self._ask(folder, names, _FACTS, is_fresh).items():
            flags, date = {flag.lower() for flag in answer.get(b"FLAGS", ())}, answer.get(b"INTERNALDATE")
            if rb"\deleted" not in flags and b"RFC822.SIZE" in answer:
                stamp = Stamp(
                    answer[b"RFC822.SIZE"], max(0, min(int(date.timestamp()), 2**32)) * 10**9 if date else 0, 0
                )
                seen = not flags.isdisjoint(_DEALT_WITH)
                sightings[name] = Sighting(
                    name, name, stamp, listed.get(_uid(name), now), seen, has_our_keyword=KEYWORD in flags
                )
        return sightings

    def stamps(self, folder: str, names: Iterable[str]) -> dict[str, Stamp]:
        return {name: sighting.stamp for name, sighting in self._sightings(folder, names).items()}

    def read_among(self, folder: str, names: Sequence[str]) -> set[str]:
        return {name for name, sighting in self._sightings(folder, names).items() if sighting.seen}

    def horizon(self, folder: str) -> str:
        state = self._listings[folder].state if folder in self._listings else self._state(folder)
        return _name(state.validity, state.next_uid)

    def moved_in(self, sightings: Sequence[Sighting], junk: str, known: Callable[[], Known]) -> set[str]:
        """Such a message has our keyword, or is older than one before it. A fetcher's mail is older too, so there
        must also be a UID of Junk's that has come and gone unseen."""
        now = time.time_ns()
        late = [one for one in sightings if one.stamp.date < now - _OUT_OF_ORDER and not one.has_our_keyword]
        marked = {one.name for one in sightings if one.has_our_keyword}
        if (
            not (late or marked)
            or junk not in (f.name for f in self._folders)
            or not self._has_lost_mail(junk, known())
        ):
            return set()
        names = sorted(self.names(self.inbox.name))
        first = bisect_left(names, min((one.name for one in late), default="~"))
        dates, latest = {}, 0
        for name, stamp in sorted(self.stamps(self.inbox.name, names[max(0, first - 5) :] if late else ()).items()):
            dates[name], latest = latest, max(latest, stamp.date if stamp.date < now + _OUT_OF_ORDER else 0)
        return marked | {one.name for one in late if one.stamp.date < dates.get(one.name, 0) - _OUT_OF_ORDER}

    def _has_lost_mail(self, junk: str, known: Known) -> bool:
        """Whether Junk has lately given out a UID that we have not seen there."""
        listed, state = self.names(junk), self._listings[junk].state
        start = f"{state.validity}-"
        places = [place for place in known.places if place.name.startswith(start)]
        settled = [_uid(place.name) + 1 for place in places if place.since < time.time_ns() - _LATELY]
        first = max([_uid(known.horizon) if known.horizon.startswith(start) else 1, *settled])
        seen = {_uid(name) for name in (*listed, *(place.name for place in places))}
        return sum(first <= uid < state.next_uid for uid in seen) < state.next_uid - first

    def fetch(self, folder: str, names: Sequence[str]) -> Iterator[tuple[str, Fetched | Skipped]]:
        sightings = self._sightings(folder, names)
        yield from ((name, Skipped(Obstacle.GONE)) for name in names if name not in sightings)
        chunk: list[Sighting] = []
        for name in filter(sightings.__contains__, names):
            if chunk and sum(sighting.stamp.size for sighting in (*chunk, sightings[name])) > _FETCHED:
                yield from self._bodies(folder, chunk)
                chunk = []
            chunk.append(sightings[name])
        yield from self._bodies(folder, chunk)

    def _bodies(self, folder: str, sightings: list[Sighting]) -> Iterator[tuple[str, Fetched | Skipped]]:
        part = f"<0.{MAX_SIZE + 1}>" * any(sighting.stamp.size > MAX_SIZE for sighting in sightings)
        try:
            answers = self._ask(
                folder, (sighting.name for sighting in sightings), [f"BODY.PEEK[]{part}"], is_fresh=True
            )
        except RefusedError as error:  # for the sake of one message, which must not hold up the others
            if len(sightings) == 1:
                yield sightings[0].name, Skipped(Obstacle.FAILED, f"cannot be read: {error}")
                return
            yield from self._bodies(folder, sightings[: len(sightings) // 2])
            yield from self._bodies(folder, sightings[len(sightings) // 2 :])
            return
        for sighting in sightings:
            data = answers.pop(sighting.name, {}).get(b"BODY[]<0>" if part else b"BODY[]")
            yield (
                sighting.name,
                Fetched(sighting, data) if data else Skipped(Obstacle.FAILED, "the server sent no text"),
            )

    def heads(self, folder: str, names: Sequence[str]) -> dict[str, bytes]:
        answers = self._ask(folder, names, ["BODY.PEEK[HEADER.FIELDS (FROM SUBJECT CONTENT-TYPE)]"])
        return {name: one[item] or b"" for name, one in answers.items() for item in one if item.startswith(b"BODY[")}

    def move(
        self,
        source: str,
        sightings: Sequence[Sighting],
        target: str,
        is_taken: Callable[[str], bool],
        *,
        is_junking: bool = False,
    ) -> Iterator[Skipped | None]:
        """IMAP names a moved message only afterwards, so there are no new names to give."""
        state = self._select(source, writable=True, again=True)
        present = self._sightings(source, (sighting.name for sighting in sightings), is_fresh=True)
        uids = [_uid(old.name) for old in sightings if old.name in present and present[old.name].seen <= old.seen]
        refusal = None
        try:
            if b"READ-WRITE" not in state and b"READ-ONLY" in state:
                raise RefusedError(f"{source} is read-only")
            with self._connection.use() as client:
                if uids and target not in (folder.name for folder in self._folders or self.folders()):
                    client.create_folder(target)
                    client.subscribe_folder(target)
                    self.folders()
                can_move = client.has_capability("MOVE")
                if uids and is_junking and rb"\*" in state.get(b"PERMANENTFLAGS", ()):
                    self._set_keyword(uids, present=True)  # first, so that nobody sees it in Junk without
                if uids:
                    (client.move if can_move else client.copy)(uids, target)
        except RefusedError as error:
            self._folders = []
            self._set_keyword(uids * is_junking, present=False)
            refusal = Skipped(Obstacle.FAILED, f"cannot move it to {target}: {error}")
        else:
            if not can_move:
                self._expunge(uids)
            for uid in uids if source in self._listings else ():  # which spares listing the folder anew
                self._listings[source].uids.pop(uid, None)
        return (refusal if _uid(sighting.name) in uids else CHANGED for sighting in sightings)

    def _set_keyword(self, uids: list[int], *, present: bool) -> None:
        with suppress(RefusedError), self._connection.use() as client:  # not every server keeps keywords
            if uids:
                (client.add_flags if present else client.remove_flags)(uids, [KEYWORD], silent=True)

    def abandon_move(self, source: str, name: str) -> None:
        self._select(source, writable=True)
        self._set_keyword([_uid(name)], present=False)

    def _expunge(self, uids: list[int]) -> None:
        """Without UIDPLUS they stay marked as deleted: a plain EXPUNGE would destroy what the user has marked, too."""
        with self._connection.use() as client:
            if uids:
                client.add_flags(uids, [rb"\Deleted"], silent=True)
                if client.has_capability("UIDPLUS"):
                    client.uid_expunge(uids)

    def finish_move(self, source: str, name: str, target: str, new_name: str) -> None:
        self._select(source, writable=True)
        self._expunge(list(map(_uid, self._ask(source, [name], ["FLAGS"]))))

    def wait(self, seconds: float) -> bool:
        """Return when the inbox may have changed, or after so long. Tell whether the server can say when it does."""
        with self._connection.use() as client:
            if not client.has_capability("IDLE"):
                return False
        before, status = self._inbox_state, self._select(self.inbox.name, again=True)
        if before and (status[b"EXISTS"], status.get(b"UIDNEXT", before.next_uid)) == (
            before.messages,
            before.next_uid,
        ):
            self._connection.idle(seconds)
        return True


def _name(validity: int, uid: int) -> str:
    return f"{validity}-{uid:010}"


def _uid(name: str) -> int:
    return int(name.partition("-")[2])
