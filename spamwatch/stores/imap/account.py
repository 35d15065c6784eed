"""An IMAP account. A message's name is its folder's UIDVALIDITY and its UID, so a new UIDVALIDITY is a resync.

Nothing here marks a message as read, and nothing is expunged but by its UID, once its copy is known to be there. An
answer that is refused, empty or cut short is no fact: a message has gone only if two answers say so.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import batched
from pathlib import Path

from spamwatch.config.accounts import Account
from spamwatch.errors import describe
from spamwatch.labels import SPAM, Verdict
from spamwatch.rules.places import Sighting, Stamp
from spamwatch.rules.roles import Basis, Folder, Role, folder_for, title_for
from spamwatch.stores.store import CHANGED, Fetched, Known, Obstacle, RefusedError, Skipped, Store
lazy from spamwatch.stores.imap import download, rescues
lazy from spamwatch.stores.imap.answers import Answer, copied, fetched, name_of, quoted, uid_of, uid_sets
lazy from spamwatch.stores.imap.connection import Connection
lazy from spamwatch.stores.imap.folders import Folders
lazy from spamwatch.stores.imap.listings import Listing, Listings, State

KEYWORD = "spamwatch-junked"

_DEALT_WITH = {rb"\seen", rb"\answered", rb"\flagged", b"$forwarded"}
_UNKNOWN = Stamp(0, 0, 0)  # of a message that is listed, and of which the server will say no more
_AT_ONCE = 500  # messages in one FETCH
_KEPT_BYTES = 16 * 1024 * 1024  # of mail that waits to be moved
# Exchange serves a notice for each appointment, contact and task. Apple and Kolab keep such things as messages.
_NO_MAIL = re.compile(
    rb"(?im)^(Subject: Retrieval using the IMAP4 protocol failed|X-Kolab-Type:"
    rb"|X-Uniform-Type-Identifier: com\.apple\.mail-note"
    rb"|Content-Class: urn:content-classes:(appointment|person|task|note))"
)


class ImapAccount(Store):
    inbox = Folder("INBOX", "INBOX", Role.INBOX, Basis.LAYOUT)
    is_remote = True

    def __init__(self, account: Account, state: Path) -> None:
        self._account, self._login_refusals = account, state / "login-refused"
        self._states: dict[str, State] = {}  # that `version` has found, for `names` to use once
        self._announced: dict[str, Sighting] = {}  # new mail that `wait` has fetched, until the next look after this
        self._is_fresh = False  # that look is yet to come
        self._texts: dict[str, tuple[bytes, bytes]] = {}  # of the mail that was last fetched from the inbox
        self._kept_bytes = 0

    @cached_property
    def _connection(self) -> Connection:
        return Connection(self._account, self._login_refusals)

    @cached_property
    def _folders(self) -> Folders:
        return Folders(self._connection, self._account.named_folders)

    @cached_property
    def _listings(self) -> Listings:
        return Listings(self._connection, self._folders)

    def close(self) -> None:
        self._is_fresh = False
        if "_connection" in vars(self):
            self._connection.close()

    def interrupt(self) -> None:
        """Make whatever another thread is waiting for fail now."""
        self._connection.interrupt()

    def connect(self) -> None:
        self._connection.renew()

    def forget_refused_login(self) -> None:
        self._login_refusals.unlink(missing_ok=True)

    def address(self, folder: str, name: str = "") -> str:
        return f"{self._account.server.url}/{folder}" + (name and f"/{name}")

    def identity(self) -> str:
        return self._account.server.login

    def refusals(self) -> list[str]:
        said = [
            f"to open {name} ({why}), so that is tried again in each round"
            for name, why in self._folders.refusals.items()
        ]
        return said + ["IDLE, so the inbox is looked at every few seconds instead"] * bool(
            self._connection.idle_refusal
        )

    def folders(self) -> list[Folder]:
        self._folders.refresh()
        return [self.inbox, *self._folders.known.values()]

    def has_folder(self, folder: str) -> bool:
        return self._folders.exists(folder)

    def destination(self, verdict: Verdict) -> Folder:
        named = self._account.named_folders
        if not (title := title_for(verdict, named)):
            return self.inbox
        return folder_for(verdict, list(self._folders.known.values()) or self.folders(), named) or self._folders.new(
            title
        )

    def version(self, folder: str) -> str:
        if self._is_fresh and folder == self.inbox.name:
            self._is_fresh, self._states[folder] = False, self._listings.last[folder].state
        else:
            self._announced, self._states = {}, {folder: self._listings.state(folder)}
        return self._states[folder].version

    def names(self, folder: str) -> dict[str, str]:
        state = self._states.pop(folder) if folder in self._states else self._listings.state(folder)
        state, uids = self._listings.refresh(folder, state)
        return {name: name for name in (name_of(state.validity, uid) for uid in uids if uid not in state.deleted)}

    def _fresh_names(self, folder: str) -> dict[str, str]:
        self._states.pop(folder, None)
        return self.names(folder)

    def has_listed_all(self, folder: str) -> bool:
        return folder not in self._listings.last or self._listings.last[folder].is_whole

    def horizon(self, folder: str) -> str:
        state = self._listings.last[folder].state
        return name_of(state.validity, state.next_uid)

    def _ask(self, folder: str, names: Iterable[str], items: str) -> dict[str, Answer | str]:
        """For each message that is still there, the answer or the cause that there is none."""
        if not (names := list(names)):
            return {}
        was_selected = self._connection.selected
        selected = self._folders.select(folder)
        uids = [uid_of(name) for name in names if name.startswith(f"{selected.validity}-")]
        # A session sees neither arrivals nor departures until it asks. For downloading older mail, it need not.
        if selected is was_selected and (items != download.WITH_START or max(uids, default=0) >= selected.next_uid):
            with suppress(RefusedError):
                self._connection.run(lambda imap: imap.noop())
        found, refused = download.ask(self._connection, uids, items)
        results: dict[str, Answer | str] = {}
        for uid, answer in found.items():
            if answer.stamp and not answer.is_deleted:
                results[name_of(selected.validity, uid)] = answer
        if silent := [uid for uid in uids if uid not in found or not found[uid].stamp]:
            listed = self._fresh_names(folder)
            is_whole = self.has_listed_all(folder)
            for uid in silent:
                if (name := name_of(selected.validity, uid)) in listed or (uid in refused and not is_whole):
                    results[name] = refused.get(uid, "the server sent nothing for it")
        return results

    def _sighting(self, folder: str, name: str, answer: Answer) -> Sighting:
        listing, flags = self._listings.last.get(folder), answer.flags or frozenset()
        arrived = (listing and listing.uids.get(uid_of(name))) or time.time_ns()
        seen = not flags.isdisjoint(_DEALT_WITH)
        return Sighting(name, name, answer.stamp or _UNKNOWN, arrived, seen, has_our_keyword=KEYWORD.encode() in flags)

    def stamps(self, folder: str, names: Iterable[str]) -> dict[str, Stamp]:
        if (names := set(names)) <= self._announced.keys() and folder == self.inbox.name:
            return {name: self._announced[name].stamp for name in names}
        found = self._ask(folder, names, download.FACTS)
        return {name: (not isinstance(answer, str) and answer.stamp) or _UNKNOWN for name, answer in found.items()}

    def find(self, folder: str, names: Sequence[str]) -> dict[str, str]:
        return {name: name for name in self._ask(folder, set(names), download.FACTS)}

    def arrivals(self, names: Sequence[str]) -> list[int]:
        return [stamp.date or time.time_ns() for stamp in self.stamps(self.inbox.name, names).values()]

    def add_to_inbox(self, raw: bytes) -> None:
        self._connection.run(lambda imap: imap.append("INBOX", None, None, raw))

    def read_among(self, folder: str, names: Sequence[str]) -> set[str]:
        found = self._ask(folder, names, download.FACTS).items()
        return {name for name, one in found if not isinstance(one, str) and self._sighting(folder, name, one).seen}

    def moved_in(self, sightings: Sequence[Sighting], junk: str, known: Callable[[], Known]) -> set[str]:
        if not (suspects := rescues.suspects(sightings)) or junk not in self._folders.known:
            return set()
        if not rescues.has_lost_mail(self._listings.refresh(junk, self._listings.state(junk)), known()):
            return set()
        inbox = self.inbox.name
        return rescues.moved_in(suspects, self.stamps(inbox, rescues.neighbours(suspects, self._fresh_names(inbox))))

    def fetch(self, folder: str, names: Sequence[str]) -> Iterator[tuple[str, Fetched | Skipped]]:
        kept = {name: self._texts[name] for name in names if name in self._texts and folder == self.inbox.name}
        announced = {name: self._announced.pop(name) for name in kept if name in self._announced}
        yield from ((name, Fetched(sighting, *kept[name])) for name, sighting in announced.items())
        for some in batched([name for name in names if name not in announced], _AT_ONCE):
            found = self._ask(folder, [name for name in some if name in kept], download.FACTS)
            found |= self._ask(folder, [name for name in some if name not in kept], download.WITH_START)
            for name in some:
                if name not in found:
                    yield name, Skipped(Obstacle.GONE)
                elif isinstance(answer := found.pop(name), str):
                    yield name, Skipped(Obstacle.FAILED, f"cannot be read: {answer}")
                elif name in kept:
                    yield name, Fetched(self._sighting(folder, name, answer), *kept[name])
                else:
                    yield name, self._complete(folder, name, answer)

    def _complete(self, folder: str, name: str, answer: Answer) -> Fetched | Skipped:
        """From the answer that has a message's start."""
        text, start = answer.sections.get("", b""), b""
        try:
            if len(text) >= download.START:
                self._folders.select(folder)
                text, start = download.rest_of(self._connection, uid_of(name), text)
        except RefusedError as error:
            return Skipped(Obstacle.FAILED, f"cannot be read: {error}")
        if not text or answer.flags is None:
            return Skipped(Obstacle.FAILED, "cannot be read: the server sent no text")
        if folder == self.inbox.name:
            self._keep(name, text, start)
        elif _NO_MAIL.search(text[:4096].partition(b"\r\n\r\n")[0]) and self._folders.has_no_clear_role(folder):
            return Skipped(Obstacle.NOT_MAIL)
        return Fetched(self._sighting(folder, name, answer), text, start)

    def _keep(self, name: str, text: bytes, start: bytes) -> None:
        """So that mail which cannot be moved yet is not downloaded again."""
        self._kept_bytes -= sum(map(len, self._texts.pop(name, ())))
        self._texts[name] = text, start
        self._kept_bytes += len(text) + len(start)
        while self._kept_bytes > _KEPT_BYTES:
            self._kept_bytes -= sum(map(len, self._texts.pop(next(iter(self._texts)))))

    def heads(self, folder: str, names: Sequence[str]) -> dict[str, bytes]:
        found = self._ask(folder, names, "RFC822.SIZE FLAGS BODY.PEEK[HEADER.FIELDS (FROM SUBJECT CONTENT-TYPE)]")
        return {name: text for name, one in found.items() if not isinstance(one, str) for text in one.sections.values()}

    def move(
        self,
        source: str,
        sightings: Sequence[Sighting],
        target: str,
        is_taken: Callable[[str], bool],
        *,
        is_verdict: bool = False,
    ) -> Iterator[tuple[str, Stamp] | Skipped]:
        """Only a server that gives the new UID is believed. For the rest, the caller must look."""
        try:
            if target != self.inbox.name and target not in self._folders.known:
                self._folders.refresh()
                if target not in self._folders.known:
                    self._folders.create(target)
            unchanged = self._unchanged(source, sightings, is_verdict and target == self.destination(SPAM).name)
        except (PermissionError, RefusedError) as error:
            return iter([Skipped(Obstacle.FAILED, f"cannot move it to {target}: {describe(error)}")] * len(sightings))
        verb, to = "MOVE" if self._connection.offers("MOVE") else "COPY", quoted(self._folders.raw(target))
        new_names: dict[int, str] = {}
        cause = "the server says that it has, but it has not"
        for uid_set, _ in uid_sets(map(uid_of, unchanged)):
            try:
                new_names |= copied(self._connection.by_uid(verb, uid_set, to, code="COPYUID"))
            except RefusedError as error:
                cause = str(error)
        if verb == "COPY":
            self._expunge(source, list(new_names))
        for uid in new_names if source in self._listings.last else ():  # which spares listing the folder anew
            self._listings.last[source].uids.pop(uid, None)
        doubt = Skipped(Obstacle.UNCONFIRMED, f"cannot move it to {target}: {cause}")
        return (
            CHANGED
            if name not in unchanged
            else (new_names[uid_of(name)], stamp)
            if uid_of(name) in new_names
            else doubt
            for _, name, stamp, *_ in sightings
        )

    def _unchanged(self, folder: str, sightings: Sequence[Sighting], is_junking: bool) -> set[str]:
        """Those that are still there, and have not been read since. Mail that is to be junked gets our keyword first,
        so that nobody sees it in Junk without. The answer to that has the flags, which saves asking for them."""
        selected = self._folders.select(folder, writable=True)
        was_seen = {one.name: one.seen for one in sightings if one.name.startswith(f"{selected.validity}-")}
        with_keyword = is_junking and selected.keeps_keywords
        told = self._store(map(uid_of, was_seen), "+FLAGS", KEYWORD) if with_keyword else {}
        found = {name: told[uid_of(name)] for name in was_seen if uid_of(name) in told}
        found |= {
            n: one
            for n, one in self._ask(folder, was_seen.keys() - found.keys(), download.FACTS).items()
            if not isinstance(one, str)
        }
        unchanged = {
            name
            for name, answer in found.items()
            if not answer.is_deleted and self._sighting(folder, name, answer).seen <= was_seen[name]
        }
        self.abandon_moves(folder, list(was_seen.keys() - unchanged) if with_keyword else [])
        return unchanged

    def _store(self, uids: Iterable[int], change: str, flag: str) -> dict[int, Answer]:
        told: dict[int, Answer] = {}
        with suppress(RefusedError):  # not every server keeps keywords
            for uid_set, _ in uid_sets(uids):
                told |= fetched(self._connection.by_uid("STORE", uid_set, change, flag))
        return told

    def _expunge(self, folder: str, uids: list[int]) -> None:
        """Without UIDPLUS they stay marked as deleted: a plain EXPUNGE would destroy what the user has marked, too."""
        for uid_set, members in uid_sets(uids):
            told = fetched(self._connection.by_uid("STORE", uid_set, "+FLAGS", r"\Deleted"))
            unconfirmed = [uid for uid in members if uid not in told or not told[uid].is_deleted]
            validity = self._folders.select(folder, writable=True).validity
            if self.find(folder, [name_of(validity, uid) for uid in unconfirmed]):  # the move stays open
                raise RefusedError("the server says that it has removed a message that was copied, but it has not")
            if self._connection.offers("UIDPLUS"):
                with suppress(RefusedError):  # any client's next EXPUNGE will do it
                    self._connection.by_uid("EXPUNGE", uid_set)

    def _writable_uids(self, folder: str, names: Iterable[str]) -> list[int]:
        if not (names := list(names)):
            return []
        validity = self._folders.select(folder, writable=True).validity
        return [uid_of(name) for name in names if name.startswith(f"{validity}-")]

    def finish_moves(self, source: str, target: str, new_names: Mapping[str, str]) -> None:
        self._expunge(source, self._writable_uids(source, new_names))

    def abandon_moves(self, source: str, names: Sequence[str]) -> None:
        with suppress(PermissionError):
            self._store(self._writable_uids(source, names), "-FLAGS.SILENT", KEYWORD)

    def wait(self, seconds: float, *, to_move: bool) -> bool:
        """Return when the inbox may have changed, or after so long. Tell whether the server can say when it does.

        New mail is fetched at once, and the inbox is kept open `to_move` it, since each question takes a round trip.
        """
        if not self._connection.offers("IDLE") or self._connection.idle_refusal:
            return False
        inbox, before = self.inbox.name, self._connection.selected
        last = self._listings.last.get(inbox)
        state = self._states.pop(inbox, None) or (last.state if last else self._listings.state(inbox))
        listing = self._listings.refresh(inbox, state)
        try:
            selected = self._folders.select(inbox, writable=to_move)
        except PermissionError:
            selected = self._folders.select(inbox)
        count, left = self._connection.news()
        is_as_listed = selected is before or (selected.next_uid or state.next_uid, selected.messages) == state[1:3]
        if is_as_listed and not left and count in (None, listing.state.messages) and listing.is_whole:
            count = self._connection.idle(seconds)
            if count and 0 < count - listing.state.messages < _AT_ONCE:
                with suppress(RefusedError):
                    self._fetch_announced(listing, count)
        return listing.is_whole and not self._connection.idle_refusal

    def _fetch_announced(self, listing: Listing, count: int) -> None:
        state, now = listing.state, time.time_ns()
        found = download.fetch(self._connection, f"{state.next_uid}:*", download.WITH_START)
        new = {uid: answer for uid, answer in found.items() if uid >= state.next_uid and answer.stamp}
        latest, left = self._connection.news()
        if not new or left or (latest or count) != state.messages + len(new):
            return
        state = state._replace(next_uid=max(new) + 1, messages=state.messages + len(new))
        self._listings.last[self.inbox.name] = Listing(state, listing.uids | dict.fromkeys(new, now))
        self._announced, self._is_fresh = {}, True
        for uid, answer in new.items():
            name = name_of(state.validity, uid)
            if not answer.is_deleted and isinstance(one := self._complete("INBOX", name, answer), Fetched):
                self._announced[name] = one.sighting
