"""The ledger's SQLite file, which several processes may use: its format, its transactions, and its faults."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from spamwatch.errors import LedgerError, OutageError, SpamwatchError
from spamwatch.ledger.sqlite import schema
from spamwatch.ledger.tables import FORMAT, Rows, Tables
lazy from spamwatch.ledger.sqlite.migrations import STEPS

_OUTAGES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


@lru_cache(maxsize=512)
def _translate(statement: str) -> str:
    return statement.replace(":mine", "TRUE").replace(":mailbox,", "")


class Database(Tables):
    def __init__(self, path: Path, *, writable: bool, patience: float) -> None:
        """Unless it is `writable`, a missing ledger reads as an empty one, and an old one is upgraded in memory."""
        self.path = path
        self._inode = 0
        self._durable: bool | None = None
        with self._faults():
            if writable and not path.exists():
                _create(path)
            if path.exists():
                _check_size(path)
                self._inode = path.stat().st_ino
                uri = f"{path.as_uri()}?mode=rw"
                self._connection = sqlite3.connect(uri, uri=True, timeout=patience, isolation_level=None)
            else:
                self._connection = sqlite3.connect(":memory:", isolation_level=None)
                self._connection.executescript(schema.NEW)
        try:
            if self.run("PRAGMA application_id") != [(schema.APPLICATION,)]:
                raise _damaged(path, "not a spamwatch ledger")
            if self._format() < FORMAT:
                self._upgrade(in_place=writable)
            self.run("PRAGMA cache_size = -8000")
        except SpamwatchError:
            self.close()
            raise

    def _format(self) -> int:
        [(version,)] = self.run("PRAGMA user_version")
        if not 0 < version <= FORMAT:
            raise LedgerError(f"{self.path}: format {version} is from a newer version; upgrade spamwatch")
        return int(version)

    def _upgrade(self, *, in_place: bool) -> None:

        self.check()
        if not in_place:
            with self._faults(), closing(self._connection) as stored:
                self._connection = sqlite3.connect(":memory:", isolation_level=None)
                stored.backup(self._connection)
        with self.transaction(durable=True):
            for version in range(self._format(), FORMAT):  # another process may have been quicker
                for statement in STEPS[version]:
                    self.run(statement)
            self.run(f"PRAGMA user_version = {FORMAT}")

    def was_replaced(self) -> bool:
        return not self.path.exists() or self.path.stat().st_ino != self._inode

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            return self._connection.execute(_translate(statement), values).fetchall()
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def stream(self, statement: str, values: Sequence[object] = ()) -> Iterator[Any]:
        with self._faults():
            yield from self._connection.execute(statement, values)

    def run_many(self, statement: str, rows: Rows) -> None:
        if rows:
            with self._faults():
                self._connection.executemany(_translate(statement), rows)

    def now(self) -> float:
        return time.time()

    def announce_change(self) -> None:
        pass

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        if durable != self._durable:
            self.run(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            self._connection.rollback()

    def check(self) -> None:
        """Read every page, so that damage shows before anything is written on top of it."""
        if self.run("PRAGMA quick_check(1)") != [("ok",)]:
            raise _damaged(self.path, "it fails SQLite's check")

    def shrink(self) -> None:
        """Give free pages back, a few at a time, so that no other writer waits for long."""
        for _ in range(self.run("PRAGMA freelist_count")[0][0] // 256):
            with self._faults():
                self._connection.executescript("PRAGMA incremental_vacuum(256)")

    def copy_to(self, path: Path) -> None:
        path.touch(0o600)
        with self._faults(), closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def _fault(self, error: sqlite3.Error) -> SpamwatchError:
        """Only damage is called damage: a ledger that is moved away takes with it which verdicts were ours."""
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return _damaged(self.path, str(error))
        kind = OutageError if code in _OUTAGES else SpamwatchError
        return kind(f"{self.path}: {error}" + ("; is the disk full?" if code == sqlite3.SQLITE_IOERR else ""))


def _damaged(path: Path, how: str) -> LedgerError:
    return LedgerError(f"{path}: the ledger is damaged ({how}); restore a backup, or move it away to start afresh")


def _check_size(path: Path) -> None:
    """SQLite would take an emptied ledger for a new one, and every old verdict would then look like a label."""
    if path.stat().st_size < 512:
        raise _damaged(path, "it is cut short")


def make_private(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True, parent_mode=0o700)


def _create(path: Path) -> None:
    """A ledger appears whole or not at all."""
    make_private(path.parent)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if path.exists():
            return
        draft = path.with_suffix(".new")
        for leftover in (*path.parent.glob(f"{draft.name}*"), *path.parent.glob(f"{path.name}-*")):
            leftover.unlink()
        draft.touch(0o600)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(schema.NEW)
        draft.rename(path)
    finally:
        os.close(folder)
