"""The name that a message gets in the folder that it moves to."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from secrets import token_hex
from string import ascii_lowercase

from spamwatch.errors import SpamwatchError
from spamwatch.folders.folder import OpenFolder

_SYNC_NUMBERS = re.compile(r",(?:U|FMD5)=[^,:]*")  # valid in one folder only: mbsync deletes the server's copy
_KEYWORDS = "dovecot-keywords"
_LOCK = "dovecot-uidlist.lock"
_MAX_STEM = 200  # bytes; leaves room for a suffix within any file system's limit


def candidate_names(source: OpenFolder, name: str, target: OpenFolder) -> Iterator[str]:
    """The message's own name, then others for when that is taken."""
    if source.folder.is_maildir:
        base, colon, flags = _SYNC_NUMBERS.sub("", name).partition(":2,")
        stem, comma, sizes = base.partition(",")
        ending = comma + sizes + colon + _translate_keywords(flags, source, target)
    else:
        stem, ending = os.path.splitext(name)
        if len(ending) > 10:
            stem, ending = name, ""
    yield stem + ending
    while len(os.fsencode(stem)) > _MAX_STEM:
        stem = stem[:-1]
    for attempt in count(2):
        # Random after a few, or the thousandth `mail.eml` would try a thousand names.
        yield f"{stem}-{attempt if attempt < 10 else token_hex(4)}{ending}"


def _translate_keywords(flags: str, source: OpenFolder, target: OpenFolder) -> str:
    """Dovecot writes keywords as lower-case flags, which each folder numbers in its own way."""
    letters = [flag for flag in flags if flag in ascii_lowercase]
    if not letters:
        return flags
    meanings = _read_keywords(source)
    if not meanings:
        return flags
    wanted = {meanings[letter] for letter in letters if letter in meanings}
    there = _read_keywords(target)
    if not wanted <= set(there.values()):
        there = _add_keywords(target, wanted)
    kept = [flag for flag in flags if flag not in letters]
    return "".join(sorted(kept + [letter for letter, keyword in there.items() if keyword in wanted]))


def _read_keywords(folder: OpenFolder) -> dict[str, bytes]:
    try:
        descriptor = os.open(_KEYWORDS, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder.descriptor(""))
    except FileNotFoundError:
        return {}
    with open(descriptor, "rb") as file:
        lines = re.findall(rb"(?m)^(\d\d?) (.+)$", file.read(65536))
    return {ascii_lowercase[int(number)]: keyword for number, keyword in lines if int(number) < 26}


def _add_keywords(folder: OpenFolder, wanted: set[bytes]) -> dict[str, bytes]:
    """Extend the folder's table as Dovecot does: under its lock, by replacing the file with a newer one."""
    directory = folder.descriptor("")
    try:
        lock = os.open(_LOCK, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
    except FileExistsError:
        raise SpamwatchError(f"{folder.folder.path} is locked by {_LOCK}") from None
    try:
        table = _read_keywords(folder)
        free = (letter for letter in ascii_lowercase if letter not in table)
        table |= dict(zip(free, sorted(wanted - set(table.values())), strict=False))
        os.write(lock, b"".join(b"%d %s\n" % (ord(letter) - ord("a"), table[letter]) for letter in sorted(table)))
        like = os.fstat(directory)
        os.fchmod(lock, like.st_mode & 0o666)
        with suppress(PermissionError):
            os.fchown(lock, like.st_uid, like.st_gid)
        if old := folder.status(_KEYWORDS):  # Dovecot rereads it only when the whole seconds differ
            os.utime(lock, (old.st_atime, max(old.st_mtime + 1, os.fstat(lock).st_mtime)))
        os.fsync(lock)
        os.rename(_LOCK, _KEYWORDS, src_dir_fd=directory, dst_dir_fd=directory)
    except BaseException:
        os.unlink(_LOCK, dir_fd=directory)
        raise
    finally:
        os.close(lock)
    return table
