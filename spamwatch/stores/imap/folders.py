"""An account's folders: which there are, what the server says that they are for, and how each is opened."""

import errno
import re
from contextlib import suppress
from functools import cached_property

lazy from imapclient import imap_utf7
lazy from imapclient.response_parser import parse_response

from spamwatch.rules.roles import Folder, Named, Role, role_of
from spamwatch.stores.imap import answers
from spamwatch.stores.imap.connection import Connection, Selected
from spamwatch.stores.store import RefusedError

_SPECIAL_USE = {
    rb"\junk": Role.JUNK,
    rb"\trash": Role.TRASH,
    rb"\sent": Role.SENT,
    rb"\drafts": Role.DRAFTS,
    rb"\archive": Role.ARCHIVE,
    rb"\all": Role.ALL,
    **dict.fromkeys((rb"\flagged", rb"\important"), Role.IGNORE),  # views of the other folders
}
_PASSING = re.compile(r"\[(UNAVAILABLE|INUSE|SERVERBUG)\]|cut short")
_EXCHANGES = {"Calendar", "Contacts", "Tasks", "Journal", "Notes", "Sync Issues", "Conversation History"}


class Folders:
    def __init__(self, connection: Connection, named: Named) -> None:
        self._connection, self._named = connection, named
        self._raw: dict[str, bytes] = {}
        self.known: dict[str, Folder] = {}  # as of the last list, without the inbox
        self.refusals: dict[str, str] = {}  # of the folders that could not be opened when that was last tried

    def refresh(self) -> None:
        rows = sorted(answers.listed(self._connection.run(lambda imap: imap.list())), key=lambda row: row.name)
        if not rows:
            raise RefusedError("the server lists no folder, not even the inbox")
        marks = dict.fromkeys(self._namespaces[1], Role.IGNORE)  # by the start of a name
        is_exchange = {"Calendar", "Contacts"} <= {row.name for row in rows}
        self.known, self._raw = {}, {}
        for flags, separator, raw, name in rows:
            role = next((role for flag, role in _SPECIAL_USE.items() if flag in flags), None)
            if role := Role.IGNORE if is_exchange and name in _EXCHANGES else role:
                marks[name + separator] = Role.IGNORE if role is Role.ALL else role
            if name.upper() != "INBOX" and flags.isdisjoint((rb"\noselect", rb"\nonexistent")):
                above = (mark for start, mark in marks.items() if name.startswith(start) and mark is not Role.ARCHIVE)
                title, self._raw[name] = name.replace(separator, "/"), raw
                self.known[name] = Folder(name, title, *role_of(title, self._named, role or next(above, None)))

    @cached_property
    def _namespaces(self) -> tuple[tuple[str, str], list[str]]:
        """The prefix and separator of the user's own folders, and the prefixes of other people's."""
        if not self._connection.offers("NAMESPACE"):
            return ("", "/"), []
        own, *others = parse_response(self._connection.run(lambda imap: imap.namespace())) or [None]
        prefix, separator, *_ = own[0] if own else (b"", b"/")
        theirs = [answers.decoded(space[0]) for spaces in others for space in spaces or () if space[0]]
        return (answers.decoded(prefix), answers.decoded(separator or b"/")), theirs

    def new(self, title: str) -> Folder:
        prefix, separator = self._namespaces[0]
        name = prefix + title.replace("/", separator).removeprefix(prefix)
        return Folder(name, title, *role_of(title, self._named))

    def has_no_clear_role(self, folder: str) -> bool:
        return folder not in self.known or self.known[folder].is_guessed

    def raw(self, folder: str) -> bytes:
        if folder.isascii() and "&" not in folder:
            return folder.encode()
        if not self.known:
            self.refresh()
        return self._raw.get(folder) or bytes(imap_utf7.encode(folder))

    def create(self, folder: str) -> None:
        name = answers.quoted(self.raw(folder))
        with suppress(RefusedError):  # a list that was cut short may have left it out; if not, the move will say
            self._connection.run(lambda imap: imap.create(name))  # type: ignore[arg-type]
            self._connection.run(lambda imap: imap.subscribe(name))  # type: ignore[arg-type]
        self.refresh()

    def exists(self, folder: str) -> bool:
        """STATUS would still answer for a folder that was renamed while it was selected."""
        try:
            return bool(self._connection.select(self.raw(folder), again=True))
        except RefusedError as error:
            return bool(_PASSING.search(str(error)))

    def status(self, folder: str) -> dict[str, int]:
        name = answers.quoted(self.raw(folder))
        data = self._connection.run(lambda imap: imap.status(name, "(UIDVALIDITY UIDNEXT MESSAGES)"))  # type: ignore[arg-type]
        texts = [piece for piece in data if isinstance(piece, bytes)]
        ours = [text for text in texts if len(texts) == 1 or text.startswith((name + b" ", name[1:-1] + b" "))]
        return answers.numbers(ours[-1].rpartition(b"(")[2]) if ours else {}

    def select(self, folder: str, *, writable: bool = False, again: bool = False) -> Selected:
        try:
            selected = self._connection.select(self.raw(folder), writable=writable, again=again)
        except RefusedError as error:  # to the rest of the program, a folder that is closed to us
            self.refusals[folder] = str(error)
            raise PermissionError(errno.EACCES, str(error), folder) from None
        self.refusals.pop(folder, None)
        return selected
