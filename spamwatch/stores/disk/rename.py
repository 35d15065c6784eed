"""Moving a message without overwriting, changing or losing anything.

A crash leaves the message at its source, at its target or, between file systems, whole at both. `finish_copy` then
removes the source.
"""

import ctypes
import errno
import os
import shutil
from contextlib import suppress

from spamwatch.errors import SpamwatchError
from spamwatch.stores.disk.directory import OpenDirectory, own_like, stamp_of
from spamwatch.stores.disk.files import READ_FLAGS, has_writer

_RENAME_NOREPLACE = 1
_COPY_NAME = ".spamwatch-copy"  # fixed, so that what a crash leaves is replaced by the next copy
_renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)


class TakenError(OSError):
    """The new name was taken at the last moment."""


def move(
    source: OpenDirectory, name: str, target: OpenDirectory, new_name: str, *, leases: bool, is_whole: bool
) -> None:
    """`is_whole` promises that nobody writes to the file any more."""
    try:
        _rename(*source.locate(name), *target.locate(new_name))
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_across(source, name, target, new_name, leases, is_whole)


def _rename(directory: int, name: str, new_directory: int, new_name: str) -> None:
    if _renameat2:
        if not _renameat2(directory, os.fsencode(name), new_directory, os.fsencode(new_name), _RENAME_NOREPLACE):
            return
        if (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise (TakenError if code == errno.EEXIST else OSError)(code, os.strerror(code))
    # Link-then-unlink would close this small gap, but doubles a message that a mail client renames in between.
    try:
        os.stat(new_name, dir_fd=new_directory, follow_symlinks=False)
    except FileNotFoundError:
        os.rename(name, new_name, src_dir_fd=directory, dst_dir_fd=new_directory)
    else:
        raise TakenError(errno.EEXIST, os.strerror(errno.EEXIST))


def _copy_across(
    source: OpenDirectory, name: str, target: OpenDirectory, new_name: str, leases: bool, is_whole: bool
) -> None:
    directory, file_name = source.locate(name)
    new_directory, new_file_name = target.locate(new_name)
    with open(os.open(file_name, READ_FLAGS, dir_fd=directory), "rb") as original:
        if not is_whole and not (leases and has_writer(original.fileno()) is False):
            raise SpamwatchError("that is another file system, and a copy could miss a late write; use the same one")
        status = os.fstat(original.fileno())
        _remove(new_directory, _COPY_NAME)
        try:
            with open(
                os.open(_COPY_NAME, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=new_directory), "wb"
            ) as copy:
                shutil.copyfileobj(original, copy)
                copy.flush()
                own_like(copy.fileno(), status)
                os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
                os.fsync(copy.fileno())
            _rename(new_directory, _COPY_NAME, new_directory, new_file_name)
        finally:
            _remove(new_directory, _COPY_NAME)
        target.sync(new_name.rpartition("/")[0])
        try:
            if (leases and has_writer(original.fileno())) or source.stamp(name) != stamp_of(status):
                raise SpamwatchError("it changed while it was copied")
            os.unlink(file_name, dir_fd=directory)
        except OSError, SpamwatchError:
            os.unlink(new_file_name, dir_fd=new_directory)
            raise


def finish_copy(source: OpenDirectory, name: str, target: OpenDirectory, new_name: str) -> None:
    """After a crash, remove the source of a move if the target is its finished copy."""
    old, new = source.stamp(name), target.stamp(new_name)
    alike = old and new and (old.size, old.date // 10**9) == (new.size, new.date // 10**9)
    if alike and _content(source, name) == _content(target, new_name):
        _remove(*source.locate(name))


def _content(folder: OpenDirectory, name: str) -> bytes:
    directory, file_name = folder.locate(name)
    with open(os.open(file_name, READ_FLAGS, dir_fd=directory), "rb") as file:
        return file.read()


def _remove(directory: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=directory)
