"""One thread's talk with PostgreSQL. Statements queue until rows are wanted, and a lost connection comes back."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from spamwatch.errors import OutageError
from spamwatch.ledger.postgres.pipeline import ANSWER_SECONDS, Pipeline, Statement, away

_LEAST_PATIENCE = 1.0  # with a lock; another host may hold one while its commit reaches the disk


class Session:
    def __init__(self, url: str) -> None:
        self._url = url
        self.patience = 30.0
        self._pipeline: Pipeline | None = None
        self._queue: list[Statement] = []
        self._in_transaction = False
        self._is_tied = False  # to this connection, by a transaction that is under way, or by LISTEN

    @property
    def identity(self) -> str:
        """Of the database. It stays the same under any URL."""
        return self._connected().identity

    def queue(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Return a list that will get the rows."""
        self._queue.append((statement, values, []))
        return self._queue[-1][2]

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Outside a transaction, it must be safe to run twice: a restart may have ended the connection long ago."""
        rows = self.queue(statement, values)
        batch, self._queue, started = self._queue, [], time.monotonic()
        may_retry = self._pipeline and not self._is_tied and statement != "COMMIT"
        try:
            self._send(batch)
        except OutageError:
            if not may_retry or time.monotonic() - started > ANSWER_SECONDS:
                raise
            self._send(batch)
        finally:
            self._is_tied |= self._in_transaction
        return rows

    def begin(self) -> None:
        self.queue("BEGIN")
        self._in_transaction = True

    def end(self, *, commit: bool) -> None:
        try:
            if commit:
                self.run("COMMIT")
            elif self._in_transaction and self._is_tied and self._pipeline:
                self._queue.clear()
                self.run("ROLLBACK")
        finally:
            self._queue.clear()
            self._in_transaction = self._is_tied = False

    def listen(self, channels: Iterable[str]) -> None:
        for channel in channels:
            self.run(f"LISTEN {channel}")
        self._is_tied = True

    def notices(self, seconds: float) -> list[tuple[str, str]]:
        """The channel and the text of the next notifications, if any come within so long."""
        return self._connected().notices(seconds)

    def close(self) -> None:
        self._drop()
        self._is_tied = False

    def _drop(self) -> None:
        if self._pipeline:
            self._pipeline.close()
        self._pipeline = None

    def _send(self, batch: list[Statement]) -> None:
        """Any fault ends the connection, and so the transaction."""
        try:
            self._connected().exchange(batch, max(_LEAST_PATIENCE, self.patience))
        except BaseException:
            self._drop()
            raise

    def _connected(self) -> Pipeline:
        if not self._pipeline:
            if self._is_tied:  # the rest of a transaction must not land without its start
                raise away("the connection was lost")
            self._pipeline = Pipeline(self._url)
        return self._pipeline
