"""A Maildir's folders, in the Maildir++ layout (`.Junk.Old`) or nested (`Junk/Old`)."""

import os
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from spamwatch.config import Config
from spamwatch.folders.folder import Folder, Role, directories
from spamwatch.labels import SPAM, Verdict

# The first of each that exists is the one that spam moves to.
_USUAL_NAMES = {
    Role.JUNK: "junk, spam, junk e-mail, junk email, junk mail, junk-e-mail, bulk mail, spamverdacht, "
    "junkmail, junk_mail, bulk, quarantine, "
    "courrier indésirable, indésirables, pourriel, correo no deseado, posta indesiderata, lixo eletrônico, "
    "ongewenste e-mail, спам, 垃圾邮件, 垃圾郵件, 垃圾箱, 迷惑メール, 스팸, 스팸메일함",
    Role.TRASH: "trash, deleted, deleted items, deleted messages, bin, papierkorb, gelöschte elemente, corbeille, "
    "éléments supprimés, papelera, cestino, lixeira, prullenbak, корзина, удаленные, 已删除, 已删除邮件, 已刪除郵件, "
    "废纸篓, 垃圾桶, ゴミ箱, 휴지통",
    Role.SENT: "sent, sent items, sent mail, sent messages, sent-mail, gesendet, gesendete elemente, envoyés, "
    "éléments envoyés, enviados, posta inviata, verzonden, отправленные, 已发送, 已发送邮件, 已发邮件, 寄件備份, "
    "送信済み, 送信済みメール, 보낸편지함",
    # Gmail's "All Mail" holds a copy of everything, so it says nothing.
    Role.OTHER: "drafts, draft, outbox, templates, all mail, entwürfe, brouillons, borradores, bozze, rascunhos, "
    "concepten, черновики, 草稿, 草稿箱, 下書き, 임시보관함",
}
_ROLES = {name: role for role, names in _USUAL_NAMES.items() for name in names.split(", ")}
_RANK = {name: rank for rank, name in enumerate(_ROLES)}
_WRAPPERS = {"inbox", "[gmail]", "[google mail]"}
_MAX_DEPTH = 16


class Maildir:
    def __init__(self, anchor: str, root: tuple[str, ...], inbox: tuple[str, ...], config: Config) -> None:
        self._anchor, self._root = anchor, root
        self.inbox = Folder("INBOX", Role.INBOX, anchor, root + inbox, is_maildir=True)
        named = {Role.JUNK: config.junk, Role.TRASH: config.trash, Role.SENT: config.sent, Role.OTHER: config.drafts}
        self._named = {_imap_path((name,)): role for role, name in named.items() if name}
        self._junk_name = config.junk
        self._junk: Folder | None = None

    @classmethod
    def at(cls, anchor: str, root: tuple[str, ...], config: Config) -> Self | None:
        """The Maildir whose inbox is `root` itself or, as mbsync lays it out, a folder in it."""
        for inbox in ((), ("INBOX",), ("Inbox",), ("inbox",), (".INBOX",)):
            path = os.path.join(anchor, *root, *inbox)
            if os.path.isdir(f"{path}/cur") and not (inbox and os.path.islink(path)):
                return cls(anchor, root, inbox, config)
        return None

    def folders(self) -> list[Folder]:
        others = [self._folder(below) for below in self._walk(()) if self._root + below != self.inbox.below]
        return [self.inbox, *others]

    def destination(self, verdict: Verdict) -> Folder:
        if verdict != SPAM:
            return self.inbox
        if not (self._junk and os.path.isdir(self._junk.path)):
            self._junk = self._choose_junk()
        return self._junk

    def _choose_junk(self) -> Folder:
        others = self.folders()[1:]
        paths = {_imap_path(folder.below[len(self._root) :]): folder for folder in others if folder.role is Role.JUNK}
        if self._junk_name:
            if named := paths.get(_imap_path((self._junk_name,))):
                return named
        elif tops := [path for path in paths if len(path) == 1]:
            return paths[min(tops, key=lambda path: _RANK[path[0]])]
        parts = tuple(filter(None, re.split(r"[./]", self._junk_name))) or ("Junk",)
        dotted = [folder.name.startswith(".") for folder in others] or [self.inbox.below == self._root]
        if any(dotted):
            parts = ("." + ".".join(map(_to_utf7, parts)),)
        return self._folder(parts)

    def _folder(self, below: tuple[str, ...]) -> Folder:
        path = _imap_path(below)
        named = (role for prefix, role in self._named.items() if path[: len(prefix)] == prefix)
        role = next(named, None) or _ROLES.get(path[0] if path else "", Role.ARCHIVE)
        return Folder("/".join(below), role, self._anchor, self._root + below, is_maildir=True)

    def _walk(self, below: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        names = directories(os.path.join(self._anchor, *self._root, *below))
        if below and "cur" in names:
            yield below
        for name in names:
            if name not in ("cur", "new", "tmp", ".notmuch", ".git") and len(below) < _MAX_DEPTH:
                yield from self._walk((*below, name))


def _imap_path(below: tuple[str, ...]) -> tuple[str, ...]:
    """A folder's name as a mail client shows it, in lower case and without a leading INBOX."""
    parts = [_from_utf7(part).lower() for part in re.split(r"[./]", "/".join(below)) if part]
    return tuple(parts[1:] if len(parts) > 1 and parts[0] in _WRAPPERS else parts)


def _from_utf7(name: str) -> str:
    """IMAP's modified UTF-7 (RFC 3501), in which servers name folders on disk."""
    with suppress(ValueError):
        return re.sub(
            r"&([\w+,]*)-", lambda run: b64decode(run[1] + "==", b"+,").decode("utf-16-be") if run[1] else "&", name
        )
    return name


def _to_utf7(name: str) -> str:
    if name.isascii():
        return name
    return re.sub(r"[^ -~]+", lambda run: "&" + run[0].encode("utf-7")[1:].decode().replace("/", ","), name)
