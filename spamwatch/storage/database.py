"""The ledger's file: its format, its transactions, and its faults as one-line errors.

Several processes may use one ledger. A transaction takes the write lock at once, so what it reads stays true.
"""

import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from spamwatch.errors import LedgerError, SpamwatchError

FORMAT = 1
_APPLICATION = 0x7370616D  # "spam"
_SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    label TEXT NOT NULL,        -- ham or spam; an unsure verdict is ham
    origin TEXT NOT NULL,       -- who gave the label: see Origin
    first_label TEXT NOT NULL,  -- a move back to it is an undo, not another correction
    time REAL NOT NULL,
    sure INTEGER NOT NULL DEFAULT 0,    -- a verdict far from the cut
    marked INTEGER NOT NULL DEFAULT 0,  -- called spam before delivery, so Sieve will put it in Junk
    tokenizer INTEGER NOT NULL,
    size INTEGER NOT NULL       -- bytes of tokens, or 0 once they are dropped
);
CREATE TABLE tokens (id INTEGER PRIMARY KEY, hashes BLOB NOT NULL);  -- little-endian 32-bit
CREATE TABLE places (          -- see Place
    folder BLOB NOT NULL, key BLOB NOT NULL, name BLOB NOT NULL, role TEXT NOT NULL,
    size INTEGER NOT NULL, mtime INTEGER NOT NULL, inode INTEGER NOT NULL,
    digest BLOB, route INTEGER NOT NULL, junked INTEGER NOT NULL, copy_until INTEGER NOT NULL,
    gone INTEGER NOT NULL, noticed INTEGER NOT NULL, source BLOB,
    PRIMARY KEY (folder, key)
) WITHOUT ROWID;
CREATE INDEX places_by_digest ON places (digest, route, gone, copy_until);
CREATE INDEX places_gone ON places (digest) WHERE gone > 0;
CREATE INDEX places_in_transit ON places (folder) WHERE source IS NOT NULL;
CREATE TABLE sent (message_id INTEGER PRIMARY KEY);  -- hashes
CREATE TABLE events (id INTEGER PRIMARY KEY, time REAL, kind TEXT, name BLOB, label TEXT, score REAL);
COMMIT;
PRAGMA journal_mode = WAL;
"""


class Database:
    def __init__(self, path: Path, *, create: bool, patience: float) -> None:
        """Without `create`, a ledger that does not exist reads as an empty one."""
        self.path = path
        self._inode = 0
        self._durable: bool | None = None
        try:
            if create and not path.exists():
                _create(path)
            if path.exists():
                _check_size(path)
                self._inode = path.stat().st_ino
                uri = f"{path.as_uri()}?mode=rw"
                self._connection = sqlite3.connect(uri, uri=True, timeout=patience, isolation_level=None)
            else:
                self._connection = sqlite3.connect(":memory:", isolation_level=None)
                self._connection.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise self._fault(error) from None
        try:
            [(application, version)] = self.run("SELECT * FROM pragma_application_id, pragma_user_version")
            self.run("PRAGMA cache_size = -8000")
            if application != _APPLICATION:
                raise _damaged(path, "not a spamwatch ledger")
            if version != FORMAT:
                raise LedgerError(f"{path}: format {version} is from a newer version; upgrade spamwatch")
        except SpamwatchError:
            self.close()
            raise

    def was_replaced(self) -> bool:
        return not self.path.exists() or self.path.stat().st_ino != self._inode

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def stream(self, statement: str, values: Sequence[object] = ()) -> Iterator[Any]:
        try:
            yield from self._connection.execute(statement, values)
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection.executemany(statement, rows)
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def run_for(self, statement: str, values: Sequence[object], *before: object) -> list[Any]:
        """Run a statement in which `{}` stands for a list of any length."""
        chunks = (values[start : start + 500] for start in range(0, len(values), 500))
        return [row for c in chunks for row in self.run(statement.format(",".join("?" * len(c))), [*before, *c])]

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Any commit survives the death of the process. A durable one survives a power cut too."""
        if durable != self._durable:
            self.run(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            self._connection.rollback()

    def fact(self, name: str) -> Any:
        rows = self.run("SELECT value FROM facts WHERE name = ?", [name])
        return rows[0][0] if rows else None

    def set_fact(self, name: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", [name, value])

    def check(self) -> None:
        """Read every page, so that damage shows before anything is written on top of it."""
        if self.run("PRAGMA quick_check(1)") != [("ok",)]:
            raise _damaged(self.path, "it fails SQLite's check")

    def shrink(self) -> None:
        """Give free pages back, a few at a time, so that no other writer waits for long."""
        for _ in range(self.run("PRAGMA freelist_count")[0][0] // 256):
            try:
                self._connection.executescript("PRAGMA incremental_vacuum(256)")
            except sqlite3.Error as error:
                raise self._fault(error) from None

    def copy_to(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    def _fault(self, error: sqlite3.Error) -> SpamwatchError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, 0):
            return _damaged(self.path, str(error))
        return SpamwatchError(f"{self.path}: {error}" + ("; is the disk full?" if code == sqlite3.SQLITE_IOERR else ""))


def _damaged(path: Path, how: str) -> LedgerError:
    return LedgerError(f"{path}: the ledger is damaged ({how}); restore a backup, or move it away to start afresh")


def _check_size(path: Path) -> None:
    """SQLite would take an emptied ledger for a new one, and every old verdict would then look like a label."""
    if path.stat().st_size < 512:
        raise _damaged(path, "it is cut short")


def make_private(folder: Path) -> None:
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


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
            connection.executescript(_SCHEMA)
        draft.rename(path)
    finally:
        os.close(folder)
