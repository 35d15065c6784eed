"""What plain folders and Maildirs have in common: a message is a file, and a move is a rename."""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from stat import S_ISREG

from spamwatch.errors import SpamwatchError, describe
from spamwatch.rules.places import Sighting, Stamp
from spamwatch.rules.roles import Folder
from spamwatch.stores.disk import rename
from spamwatch.stores.disk.directory import Directory, OpenDirectory, own_like
from spamwatch.stores.store import CHANGED, Fetched, Obstacle, Skipped, Store, failure

_HEADER_END = re.compile(rb"[^\r\n]\r?\n\r?\n")
_SHOWN_HEADERS = re.compile(rb"\n(?i:from|subject|content-type)[ \t]*:.*+(?:\n[ \t].*+)*+")
_COARSE_TIME = 2 * 10**9  # some file systems keep times to two seconds


class DiskStore(Store, ABC):
    _SUBFOLDERS: tuple[str, ...]
    _DELIVERY: tuple[str, str]  # the name of a new message while it is written, and afterwards
    _ARRIVES_WHOLE: bool  # nobody writes to a file once it is in a folder

    def __init__(self, *, leases: bool) -> None:
        self._leases = leases

    @abstractmethod
    def tops(self) -> list[str]:
        """The directories that hold all of the mail between them."""

    @abstractmethod
    def _directory(self, folder: str) -> Directory: ...

    @abstractmethod
    def _is_mail(self, file_name: str) -> bool:
        """Whether a file of this name counts, and is not hidden, half downloaded or marked as deleted."""

    @abstractmethod
    def _read(self, folder: str, opened: OpenDirectory, name: str) -> Fetched | Skipped: ...

    @abstractmethod
    def _create(self, folder: str, opened: OpenDirectory) -> None: ...

    @abstractmethod
    def _new_names(
        self, origin: OpenDirectory, name: str, target: OpenDirectory, is_taken: Callable[[str], bool]
    ) -> Iterator[str]:
        """The message's own name, then others for when that is taken."""

    def _open(self, folder: str) -> OpenDirectory:
        return OpenDirectory(self._directory(folder))

    def version(self, folder: str) -> str:
        with suppress(OSError), self._open(folder) as opened:
            found = [os.fstat(opened.descriptor(subfolder)) for subfolder in self._SUBFOLDERS]
            if time.time_ns() - max(status.st_ctime_ns for status in found) > _COARSE_TIME:
                return " ".join(f"{status.st_ino} {status.st_ctime_ns}" for status in found)
        return ""

    def address(self, folder: str, name: str = "") -> str:
        return self._directory(folder).path + (name and f"/{name}")

    def directories(self, folders: Sequence[Folder]) -> dict[str, tuple[str, str]]:
        """For each directory that holds mail: its folder, and what makes the name of a message of a file's name."""
        return {
            self.address(folder.name, subfolder): (folder.name, subfolder and f"{subfolder}/")
            for folder in folders
            for subfolder in self._SUBFOLDERS
        }

    def is_unlisted(self, name: str) -> bool:
        return not name.startswith("cur/")

    def arrivals(self, names: Sequence[str]) -> list[int]:
        with self._open(self.inbox.name) as inbox:
            return [status.st_ctime_ns for status in map(inbox.status, names) if status and S_ISREG(status.st_mode)]

    def names(self, folder: str) -> dict[str, str]:
        with self._open(folder) as opened:
            names = [
                f"{subfolder}/{file_name}" if subfolder else file_name
                for subfolder in self._SUBFOLDERS
                for file_name in filter(self._is_mail, opened.listing(subfolder))
            ]
        return dict(zip(map(self.key, names), names, strict=True))

    def stamps(self, folder: str, names: Iterable[str]) -> dict[str, Stamp]:
        with self._open(folder) as opened:
            mail = (name for name in names if self._is_mail(name.rpartition("/")[2]))
            return {name: stamp for name in mail if (stamp := opened.stamp(name))}

    def last_change(self, folder: str) -> int:
        with suppress(OSError), self._open(folder) as opened:
            return min(max(os.fstat(opened.descriptor(sub)).st_mtime_ns for sub in self._SUBFOLDERS), time.time_ns())
        return time.time_ns()

    def fetch(self, folder: str, names: Sequence[str]) -> Iterable[tuple[str, Fetched | Skipped]]:
        return _Files(self, folder, names)

    def heads(self, folder: str, names: Sequence[str]) -> dict[str, bytes]:
        fetched = ((name, one.data) for name, one in self.fetch(folder, names) if isinstance(one, Fetched))
        heads = ((name, data[: end.end() if (end := _HEADER_END.search(data)) else None]) for name, data in fetched)
        return {name: b"".join(_SHOWN_HEADERS.findall(b"\n" + head)).lstrip() or head for name, head in heads}

    def add_to_inbox(self, raw: bytes) -> None:
        name = f"{time.time_ns() // 10**9}.R{os.urandom(8).hex()}.spamwatch"
        draft, final = (pattern.format(name) for pattern in self._DELIVERY)
        with self._open(self.inbox.name) as inbox:
            self._create(self.inbox.name, inbox)
            (drafts, draft), (folder, final) = inbox.locate(draft), inbox.locate(final)
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=drafts), "wb") as file:
                own_like(file.fileno(), os.fstat(folder))
                file.write(raw)
                file.flush()
                os.fsync(file.fileno())
            os.rename(draft, final, src_dir_fd=drafts, dst_dir_fd=folder)

    def move(
        self,
        source: str,
        sightings: Sequence[Sighting],
        target: str,
        is_taken: Callable[[str], bool],
        *,
        is_verdict: bool = False,
    ) -> Iterator[tuple[str, Stamp] | Skipped]:
        with self._open(source) as origin, self._open(target) as opened:
            for sighting in sightings:
                try:
                    self._create(target, opened)
                    result = self._move(origin, sighting, opened, is_taken)
                    if is_verdict and not isinstance(result, Skipped):
                        opened.note_filed(result[0])
                    yield result
                except FileNotFoundError, rename.TakenError:
                    yield CHANGED
                except (OSError, SpamwatchError) as error:
                    yield Skipped(Obstacle.FAILED, f"cannot move it to {opened.directory.path}: {describe(error)}")

    def _move(
        self, origin: OpenDirectory, sighting: Sighting, target: OpenDirectory, is_taken: Callable[[str], bool]
    ) -> tuple[str, Stamp] | Skipped:
        new_name = next(n for n in self._new_names(origin, sighting.name, target, is_taken) if not target.status(n))
        if origin.stamp(sighting.name) != sighting.stamp:
            return CHANGED
        rename.move(origin, sighting.name, target, new_name, leases=self._leases, is_whole=self._ARRIVES_WHOLE)
        now = target.stamp(new_name) or sighting.stamp
        return new_name, sighting.stamp._replace(inode=now.inode)

    def sync(self, folders: Iterable[str]) -> None:
        for folder in folders:
            with self._open(folder) as opened:
                for subfolder in self._SUBFOLDERS:
                    opened.sync(subfolder)

    def finish_moves(self, source: str, target: str, new_names: Mapping[str, str]) -> None:
        with self._open(source) as origin, self._open(target) as opened:
            for name, new_name in new_names.items():
                rename.finish_copy(origin, name, opened, new_name)


@dataclass(frozen=True)
class _Files:
    """Files that are read only as they are gone through, by whichever process does that."""

    store: DiskStore
    folder: str
    names: Sequence[str]

    def __iter__(self) -> Iterator[tuple[str, Fetched | Skipped]]:
        with self.store._open(self.folder) as opened:
            for name in self.names:
                try:
                    result = self.store._read(self.folder, opened, name)
                except Exception as error:
                    result = failure(error)
                yield name, result
