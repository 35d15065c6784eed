"""The messages behind paths that a user names: files, mbox files, folders, Maildirs and mail clients' own folders."""

import atexit
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import IO, NamedTuple
lazy from shutil import copyfileobj
lazy from tempfile import NamedTemporaryFile

from spamwatch.errors import SpamwatchError
from spamwatch.mail import MAX_SIZE
from spamwatch.rules.roles import Role, telling_role
from spamwatch.stores import forms, mbox
from spamwatch.stores.disk import maildir, plain
from spamwatch.stores.disk.files import read_up_to
from spamwatch.stores.store import Obstacle, Skipped, failure

_SPLIT_FROM = 1024 * 1024  # a smaller mbox is read whole
_THUNDERBIRD_MAIL = ("Mail", "ImapMail")
_CLIENT_ENDING = re.compile(r"\.(sbd|mbox|mbx)(\.\w{2,3})?(?=/|$)", re.IGNORECASE)
_SPOOLS: dict[str, IO[bytes]] = {}  # standard input, as files that last as long as the process


class Source(NamedTuple):
    """A run of bytes that holds one message or, if it is part of an mbox, several."""

    path: str
    start: int
    size: int
    mtime: float
    kind: str  # "message", "mbox", "either" until it is read, or "clutter"
    below: str = ""  # its path from the folder that was named

    @property
    def shown(self) -> str:
        return "-" if self.path in _SPOOLS else self.path


class Imported(NamedTuple):
    data: bytes
    in_mbox: bool
    role: Role | None = None  # of the folder that its owner kept it in, where the import tells


def named_sources(paths: Iterable[str]) -> list[Source]:
    return [source for path in paths for source in find_sources(path)]


def one_message(path: str) -> bytes:
    """`PATH#3` is the third message of an mbox."""
    numbered = None if os.path.lexists(path) else re.fullmatch(r"(.+)#([1-9][0-9]{0,9})", path, re.DOTALL)
    file, number = (numbered[1], int(numbered[2])) if numbered else (path, 1)
    if os.path.isdir(file):
        raise SpamwatchError(f"{path}: a folder; give one message, or - for standard input")
    for source in find_sources(file):
        if isinstance(messages := read_source(source), Skipped):
            raise SpamwatchError(f"{path}: {messages.cause}")
        if not numbered and (len(messages) > 1 or source.kind == "mbox"):
            raise SpamwatchError(f"{path}: an mbox of several messages; name one, as in {path}#1")
        if number <= len(messages):
            return messages[number - 1].data
        number -= len(messages)
    raise SpamwatchError(f"{path}: there are not so many messages in it")


def find_sources(path: str) -> Iterator[Source]:
    """`-` is standard input, which is spooled so that it can be read like any file."""
    if path == "-":
        spool = NamedTemporaryFile()  # noqa: SIM115
        atexit.register(spool.close)
        copyfileobj(sys.stdin.buffer, spool)
        spool.flush()
        _SPOOLS[path := spool.name] = spool
    if not path:
        raise SpamwatchError("a path is empty")
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        yield from _in_folder(path, "", in_client=path.rstrip("/").endswith(".mbox"))
    elif stat.S_ISREG(status.st_mode):
        yield from _in_file(path, status, "")
    else:
        raise SpamwatchError(f"{path}: a pipe or device; give a file, a folder, or - for standard input")


def _in_folder(path: str, below: str, *, in_client: bool) -> Iterator[Source]:
    """Everything below a plain folder, but of a Maildir only its own mail: its subfolders include Junk."""
    if os.path.isdir(f"{path}/cur") and (os.path.isdir(f"{path}/new") or os.path.isdir(f"{path}/tmp")):
        for subfolder in filter(os.path.isdir, (os.path.join(path, "new"), os.path.join(path, "cur"))):
            for entry in _entries(subfolder):
                if entry.is_file(follow_symlinks=False) and maildir.is_mail(entry.name) and (status := _status(entry)):
                    yield Source(entry.path, 0, status.st_size, status.st_mtime, "message", below + entry.name)
        return
    entries = _entries(path)
    is_profile = any(entry.name == "prefs.js" for entry in entries)
    in_client |= is_profile or any(entry.name.endswith(".msf") for entry in entries)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            is_aside = entry.name == "Attachments" and "/Data/" in entry.path and ".mbox/" in entry.path
            if not is_aside and (not is_profile or entry.name in _THUNDERBIRD_MAIL):
                is_apple = entry.name.endswith(".mbox")
                yield from _in_folder(entry.path, f"{below}{entry.name}/", in_client=in_client or is_apple)
        elif entry.is_file() and (status := _status(entry)):
            if not plain.is_mail(entry.name) or (in_client and not _holds_mail(entry.path)):
                yield Source(entry.path, 0, 0, 0, "clutter", below + entry.name)
            else:
                yield from _in_file(entry.path, status, below + entry.name)


def _holds_mail(path: str) -> bool:
    """Among a client's own files, mail is in an mbox or has a telling name."""
    with open(path, "rb") as file:
        return path.endswith((".eml", ".emlx")) or mbox.may_be_mbox(path, file.read(64))


def _entries(path: str) -> list[os.DirEntry[str]]:
    with os.scandir(path) as entries:
        return sorted((entry for entry in entries if not entry.name.startswith(".")), key=lambda entry: entry.name)


def _status(entry: os.DirEntry[str]) -> os.stat_result | None:
    try:
        return entry.stat()
    except FileNotFoundError:
        return None


def _in_file(path: str, status: os.stat_result, below: str) -> list[Source]:
    if status.st_size > _SPLIT_FROM:
        with open(path, "rb") as file:
            if mbox.may_be_mbox(path, file.read(64)) and len(spans := list(mbox.spans(file))) > 1:
                return [Source(path, start, end - start, status.st_mtime, "mbox", below) for start, end in spans]
    return [Source(path, 0, status.st_size, status.st_mtime, "either", below)]


def read_source(source: Source) -> list[Imported] | Skipped:
    if source.kind == "clutter":
        return forms.INDEX
    try:
        descriptor = os.open(source.path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if source.start:
                os.lseek(descriptor, source.start, os.SEEK_SET)
            data = read_up_to(descriptor, min(source.size, MAX_SIZE + 1))
        finally:
            os.close(descriptor)
        return _split(source, data)
    except Exception as error:
        return failure(error)


def _split(source: Source, stored: bytes) -> list[Imported] | Skipped:
    data = stored if source.kind == "mbox" else forms.unwrap(source.path, stored)
    if isinstance(data, Skipped):
        return data
    folder = source.below.rpartition("/")[0]
    if source.kind == "message" or not (source.kind == "mbox" or mbox.may_be_mbox(source.path, data)):
        return [Imported(data, False, _role(folder))]
    messages = mbox.split(data)
    if len(messages) == 1 and source.kind != "mbox" and not mbox.role_in(data):
        is_folder = os.path.exists(f"{source.path}.msf")
        return [Imported(data, False, _role(source.below if is_folder else folder))]
    if len(data) > MAX_SIZE and source.kind != "mbox":
        return Skipped(Obstacle.NOT_MAIL, f"a compressed mbox of over {MAX_SIZE >> 20} MB; unpack it first")
    role = _role(source.below)
    return [Imported(mbox.unescape(message), True, mbox.role_in(message) or role) for message in messages]


@lru_cache(maxsize=256)
def _role(below: str) -> Role | None:
    """Only the names of folders below the one that the user named count."""
    role = telling_role(_CLIENT_ENDING.sub("", below).split("/"))
    return None if role is Role.ARCHIVE else role  # people keep archives of spam too
