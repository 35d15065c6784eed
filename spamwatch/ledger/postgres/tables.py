"""One mailbox's rows in PostgreSQL, with its locks for writing and for training."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from itertools import count
from typing import Any

from spamwatch.errors import LedgerError, SpamwatchError
from spamwatch.ledger.postgres.schema import NEW_MODEL
from spamwatch.ledger.postgres.server import Postgres
from spamwatch.ledger.postgres.session import Session
from spamwatch.ledger.tables import Rows, Tables

_STALE = "UPDATE mailboxes SET stale_since = now() WHERE id = $1 AND stale_since IS NULL"
_TRAINING_SECONDS = 60  # after which a silent trainer loses its lock


@lru_cache(maxsize=512)
def _translate(statement: str) -> str:
    """The mailbox's id is the first value of every statement."""
    numbers = count(2)
    statement = statement.replace(":mine", "mailbox = $1").replace(":mailbox,", "mailbox,")
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement)


class SharedTables(Tables):
    """A transaction begins with its first statement, so one that only concerns places needs no database."""

    _KEY_VALUE = "$1,"

    def __init__(self, postgres: Postgres, name: str, patience: float = 30) -> None:
        self.postgres, self.name = postgres, name
        self.patience = patience
        self.home: tuple[str, str] | None = None  # the identity that the database must have, and the error otherwise
        self._id = int.from_bytes(sha256(name.encode()).digest()[:8]) >> 1
        self._wants_lock = self._is_durable = False
        self._locked_at: list[tuple[float]] | None = None  # empty until the server has answered

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        with self._session() as session:
            return session.run(_translate(statement), [self._id, *values])

    def run_many(self, statement: str, rows: Rows) -> None:
        """In a transaction only: the rows go with its next query, or its commit."""
        if rows:
            with self._session() as session:
                for row in rows:
                    session.queue(_translate(statement), (self._id, *row))

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with self.postgres.using(self.patience) as session:
            if self._wants_lock:
                self._wants_lock = False
                session.begin()
                self._locked_at = session.queue("SELECT lock_mailbox($1, $2)", [self._id, self.name])
            self._check_home(session)
            yield session
            self._check_home(session)  # it may have connected again

    def _check_home(self, session: Session) -> None:
        if self.home and self.home[0] != session.identity:
            raise LedgerError(self.home[1])

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        self._wants_lock, self._is_durable = True, durable
        try:
            yield
            if self._locked_at is not None:
                with self._session() as session:
                    if self._is_durable:
                        session.queue("SET LOCAL synchronous_commit = on")
                    session.end(commit=True)
        finally:
            self._wants_lock, self._locked_at = False, None
            with suppress(SpamwatchError):
                self.postgres.session(self.patience).end(commit=False)

    def now(self) -> float:
        with self._session() as session:
            [(now,)] = self._locked_at or session.run("SELECT date_part('epoch', clock_timestamp())")
        return float(now)

    def announce_change(self) -> None:
        """A lesson is always durable: the host that learnt it will not look at the move again."""
        self._is_durable = True
        self.run_many(_STALE, [()])

    def has_model(self) -> bool:
        return bool(self.run("SELECT FROM models WHERE :mine"))

    def model(self, other_than: str | None) -> bytes | None:
        """The stored model, unless it has this mark."""
        rows = self.run("SELECT data FROM models WHERE :mine AND mark IS DISTINCT FROM ?", [other_than])
        return rows[0][0] if rows else None

    def put_model(self, mark: str, data: bytes) -> None:
        with self.transaction():
            self.run(
                """INSERT INTO models VALUES ($1, ?, ?)
                   ON CONFLICT (mailbox) DO UPDATE SET mark = excluded.mark, data = excluded.data""",
                [mark, data],
            )
            self.run_many(_STALE, [()])
            self.run("SELECT pg_notify(?, name) FROM mailboxes WHERE id = $1", [NEW_MODEL])

    @contextmanager
    def training(self) -> Iterator[None]:
        """One host at a time. If it leaves the model out of date, or dies, another will find the mailbox `untended`."""
        deadline = time.monotonic() + 2 * _TRAINING_SECONDS
        while self.run("SELECT pg_try_advisory_lock($1)") != [(True,)]:
            if time.monotonic() > deadline:
                raise SpamwatchError(f"another host is still training {self.name}; try again")
            time.sleep(0.02)
        try:
            self.postgres.session(self.patience).run(f"SET idle_session_timeout = '{_TRAINING_SECONDS}s'")
            yield
            if self.run("SELECT FROM mailboxes WHERE id = $1 AND stale_since IS NOT NULL"):
                with self.transaction():
                    self.run(
                        """UPDATE mailboxes SET stale_since = NULL WHERE id = $1 AND starts_with(
                           coalesce((SELECT mark FROM models WHERE :mine), ''),
                           coalesce((SELECT value FROM facts WHERE :mine AND name = 'change'), ''))"""
                    )
        finally:
            with suppress(SpamwatchError):
                self.run("SELECT pg_advisory_unlock($1), set_config('idle_session_timeout', '0', false)")
