"""What a folder is for. The config decides first, then the server, the usual names, and last a sample of its mail."""

import re
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from spamwatch.labels import HAM, SPAM, UNSURE, Label, Verdict


class Role(StrEnum):
    # Plain folders
    DROP = auto()  # an inbox that everything leaves
    HAM = auto()  # whatever is put there is ham
    SPAM = auto()
    UNSURE = auto()  # also in a mail account
    # Mail accounts, in which servers and other filters put mail too
    INBOX = auto()
    ARCHIVE = auto()
    JUNK = auto()
    TRASH = auto()
    SENT = auto()
    DRAFTS = auto()
    ALL = auto()  # Gmail's All Mail: the archive of what is in no other folder
    IGNORE = auto()  # not looked at
    UNCLEAR = auto()  # followed, but teaches nothing


class Basis(StrEnum):
    """Why a folder has its role. The values are shown to the user."""

    LAYOUT = "by its place"
    CONFIG = "named in the config"
    SERVER = "marked so by the server"
    NAME = "by its name"
    UNSAMPLED = "until a sample of its mail tells more"
    LIKE_HAM = "its mail looks like ham"
    MIXED = "some of its mail looks like spam"
    MIRROR = "it mirrors other folders"


class Folder(NamedTuple):
    name: str  # the store's own, which does not depend on where the mailbox is
    title: str  # as a mail client shows it
    role: Role
    basis: Basis
    since: int = 0  # when it turned up, if after set-up
    sampled: int = 0  # its size times the model's, when a sample decided its role
    exists: bool = True

    @property
    def is_inbox(self) -> bool:
        return self.role in (Role.DROP, Role.INBOX)

    @property
    def is_guessed(self) -> bool:
        return self.basis in (Basis.UNSAMPLED, Basis.LIKE_HAM, Basis.MIXED, Basis.MIRROR)

    @property
    def side(self) -> Label | None:
        """The label of the mail that a person keeps there."""
        return _SIDES.get(self.role)


_SIDES: dict[Role, Label] = {
    **dict.fromkeys((Role.INBOX, Role.HAM, Role.ARCHIVE, Role.ALL), HAM),
    **dict.fromkeys((Role.JUNK, Role.SPAM), SPAM),
}

# Of several Junk folders, spam moves to the one that comes first here.
_USUAL_NAMES = {
    Role.JUNK: "junk, spam, junk e-mail, junk email, junk mail, junk-e-mail, bulk mail, spamverdacht, "
    "junkmail, junk_mail, bulk, quarantine, "
    "courrier indésirable, indésirables, pourriel, correo no deseado, posta indesiderata, lixo eletrônico, "
    "ongewenste e-mail, спам, 垃圾邮件, 垃圾郵件, 垃圾箱, 迷惑メール, 스팸, 스팸메일함",
    Role.TRASH: "trash, deleted, deleted items, deleted messages, bin, papierkorb, gelöschte elemente, corbeille, "
    "éléments supprimés, papelera, cestino, lixeira, prullenbak, корзина, удаленные, 已删除, 已删除邮件, 已刪除郵件, "
    "废纸篓, 垃圾桶, ゴミ箱, 휴지통, expunged",
    Role.SENT: "sent, sent items, sent mail, sent messages, sent-mail, gesendet, gesendete elemente, envoyés, "
    "éléments envoyés, enviados, posta inviata, verzonden, отправленные, 已发送, 已发送邮件, 已发邮件, 寄件備份, "
    "送信済み, 送信済みメール, 보낸편지함",
    Role.DRAFTS: "drafts, draft, outbox, unsent messages, templates, entwürfe, brouillons, borradores, bozze, "
    "rascunhos, concepten, черновики, 草稿, 草稿箱, 下書き, 임시보관함",
    Role.ARCHIVE: "archive, archives, archived, archiv, archivo, archivio, arquivo, archief, архив, 归档, 存档, 封存, "
    "アーカイブ, 보관함",
    Role.ALL: "all mail",
}
_ROLES = {name: role for role, names in _USUAL_NAMES.items() for name in names.split(", ")}
_RANKS = {name: rank for rank, name in enumerate(_ROLES)}
_NOT_JUNK = re.compile(r"\b(no[nt]?[ _-]?(spam|junk)|false|good)|ham\b")  # where people put mail for a filter to learn
_WRAPPERS = {"inbox", "[gmail]", "[google mail]"}

Named = Mapping[Role, Sequence[str]]  # the config's folders for each role

SMALLEST_SAMPLE = 10
_LEANS_TO_SPAM = 0.5  # a score
_STRAY_SHARE = 0.1  # of a real archive that may lean so


def path_of(title: str) -> tuple[str, ...]:
    """A folder's name in the form in which names are compared."""
    parts = [part.strip() for part in title.casefold().replace(".", "/").split("/") if part]
    return tuple(parts[1:] if len(parts) > 1 and parts[0] in _WRAPPERS else parts)


def role_of(title: str, named: Named, marked: Role | None = None) -> tuple[Role, Basis]:
    """A folder shares the role of the one that it is in, unless its own name says that it holds no ham."""
    path = path_of(title)
    prefixes = [(path_of(name), role) for role, names in named.items() for name in names]
    if matches := [(len(prefix), role) for prefix, role in prefixes if prefix and path[: len(prefix)] == prefix]:
        return max(matches)[1], Basis.CONFIG
    if marked:
        return marked, Basis.SERVER
    top, *lower = [_ROLES.get(part) for part in path] or [None]
    if top in (None, Role.ARCHIVE):  # `Clients/Bulk` may be anything, so a sample decides
        top = next((None if role is Role.JUNK else role for role in lower if role and role is not Role.ARCHIVE), top)
    elif top is Role.JUNK and _NOT_JUNK.search("/".join(path[1:])):
        top = None
    elif top is Role.ALL and lower:
        top = Role.IGNORE
    return (top, Basis.NAME) if top else (Role.UNCLEAR, Basis.UNSAMPLED)


def telling_role(titles: Iterable[str]) -> Role | None:
    """The role that says most about a message that is in all of these folders, or has all of these labels."""
    roles = {Role.INBOX if path_of(title) == ("inbox",) else role_of(title, {})[0] for title in titles}
    order = (Role.TRASH, Role.DRAFTS, Role.JUNK, Role.SENT, Role.INBOX, Role.ARCHIVE)
    return next((role for role in order if role in roles), None)


def imported_label(given: Label, role: Role | None) -> Label | None:
    """What a message teaches that was kept in a folder of this role, in an import that the user calls `given`."""
    if role is Role.JUNK:
        return SPAM
    return given if role is None or _SIDES.get(role) == given else None


def is_out_of_place(folder: Folder, label: Label) -> bool:
    """Whether a message that the user gives this label should leave the folder."""
    if folder.role is Role.UNCLEAR:  # it is where the user keeps it
        return label == SPAM
    return folder.side != label and folder.role not in (Role.SENT, Role.DRAFTS, Role.TRASH if label == SPAM else None)


def title_for(verdict: Verdict, named: Named) -> str:
    """In a mail account: the title of the folder to make for mail with this verdict, or nothing if it stays."""
    if verdict == SPAM:
        return next(iter(named.get(Role.JUNK, ())), "Junk")
    return next(iter(named.get(Role.UNSURE, ())), "") if verdict == UNSURE else ""


def folder_for(verdict: Verdict, folders: Sequence[Folder], named: Named) -> Folder | None:
    """The folder that spam or unsure mail moves to, if it exists."""
    role = Role.JUNK if verdict == SPAM else Role.UNSURE
    junk = {path_of(folder.title): folder for folder in folders if folder.role is role}
    if names := named.get(role):
        return junk.get(path_of(names[0]))
    tops = [path for path, folder in junk.items() if len(path) == 1 or folder.basis is Basis.SERVER]
    ranked = sorted(tops, key=lambda path: (junk[path].basis is not Basis.SERVER, len(path), _RANKS.get(path[0], 0)))
    return junk[ranked[0]] if ranked else None


def role_by_sample(scores: Sequence[float], elsewhere: int) -> tuple[Role, Basis]:
    """`elsewhere` is how many of the sampled messages are in other folders too."""
    if len(scores) < SMALLEST_SAMPLE:
        return Role.UNCLEAR, Basis.UNSAMPLED
    if 2 * elsewhere > len(scores):
        return Role.IGNORE, Basis.MIRROR
    if sum(score > _LEANS_TO_SPAM for score in scores) > _STRAY_SHARE * len(scores):
        return Role.UNCLEAR, Basis.MIXED
    return Role.ARCHIVE, Basis.LIKE_HAM
