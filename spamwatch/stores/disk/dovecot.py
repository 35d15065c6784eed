"""What Dovecot keeps beside the mail in a Maildir, and must find in order after we have moved some."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from string import ascii_lowercase

from spamwatch.errors import SpamwatchError
from spamwatch.stores.disk.directory import OpenDirectory, own_like
from spamwatch.stores.disk.files import READ_FLAGS

_KEYWORDS = "dovecot-keywords"
_STALE_LOCK = 120  # seconds, after which Dovecot breaks a lock too


def introduce(root: OpenDirectory, name: str, folder: OpenDirectory) -> None:
    """Mark a new Maildir++ folder as one, and subscribe to it, since many clients show no others."""
    if not name.startswith("."):
        return

    def subscribed(old: bytes) -> bytes:
        entry = os.fsencode(name[1:].replace(".", "\t") if old.startswith(b"V\t2\n") else name[1:])
        return old if entry in old.split(b"\n") else old + b"\n" * (old[-1:] not in b"\n") + entry + b"\n"

    with suppress(OSError, SpamwatchError):  # the mail is safe without them
        _replace(folder, "maildirfolder", "maildirfolder.lock", bytes)
        _replace(root, "subscriptions", "subscriptions.lock", subscribed)


def translate_keywords(flags: str, source: OpenDirectory, target: OpenDirectory) -> str:
    """Dovecot writes keywords as lower-case flags, which each folder numbers in its own way."""
    letters = [flag for flag in flags if flag in ascii_lowercase]
    if not letters:
        return flags
    meanings = _keywords(_read(source, _KEYWORDS))
    if not meanings:  # under CONTROL=, the tables are elsewhere
        return flags
    wanted = {meanings[letter] for letter in letters if letter in meanings}
    there = _keywords(_read(target, _KEYWORDS))
    if not wanted <= set(there.values()):
        _replace(target, _KEYWORDS, "dovecot-uidlist.lock", partial(_with_keywords, wanted))
        there = _keywords(_read(target, _KEYWORDS))
    kept = [flag for flag in flags if flag not in letters]
    return "".join(sorted(kept + [letter for letter, keyword in there.items() if keyword in wanted]))


def _read(folder: OpenDirectory, name: str) -> bytes:
    try:
        with open(os.open(name, READ_FLAGS, dir_fd=folder.descriptor("")), "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def _keywords(data: bytes) -> dict[str, bytes]:
    lines = re.findall(rb"(?m)^(\d\d?) (.+)$", data)
    return {ascii_lowercase[int(number)]: keyword for number, keyword in lines if int(number) < 26}


def _with_keywords(wanted: set[bytes], data: bytes) -> bytes:
    table = _keywords(data)
    free = (letter for letter in ascii_lowercase if letter not in table)
    table |= dict(zip(free, sorted(wanted - set(table.values())), strict=False))
    return b"".join(b"%d %s\n" % (ord(letter) - ord("a"), table[letter]) for letter in sorted(table))


def _replace(folder: OpenDirectory, name: str, lock_name: str, change: Callable[[bytes], bytes]) -> None:
    """Change a file as Dovecot does: under its lock, which then becomes the newer file."""
    directory = folder.descriptor("")
    if (stale := folder.status(lock_name)) and stale.st_mtime < time.time() - _STALE_LOCK:
        os.unlink(lock_name, dir_fd=directory)
    try:
        lock = os.open(lock_name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
    except FileExistsError:
        raise SpamwatchError(f"{folder.directory.path} is locked by {lock_name}") from None
    try:
        os.write(lock, change(_read(folder, name)))
        own_like(lock, os.fstat(directory))
        if old := folder.status(name):  # Dovecot rereads it only when the whole seconds differ
            os.utime(lock, (old.st_atime, max(old.st_mtime + 1, os.fstat(lock).st_mtime)))
        os.fsync(lock)
        os.rename(lock_name, name, src_dir_fd=directory, dst_dir_fd=directory)
    except BaseException:
        os.unlink(lock_name, dir_fd=directory)
        raise
    finally:
        os.close(lock)
