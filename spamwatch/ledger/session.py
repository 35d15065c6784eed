"""One connection to PostgreSQL: it comes back by itself, never waits for long, and has one-line errors.

No error quotes the URL, which may hold a password.
"""

import os
import socket
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from spamwatch.errors import DatabaseAwayError, LedgerError, SpamwatchError
from spamwatch.ledger import schema
from spamwatch.ledger.tables import Rows

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise SpamwatchError("`database` needs psycopg; install spamwatch with its extra: spamwatch[postgres]") from None

_DEFAULTS = {"connect_timeout": "3", "fallback_application_name": "spamwatch"}
_LEAST_PATIENCE = 1.0  # with a lock; another host may hold one while its commit reaches the disk
_ANSWER_SECONDS = 1.0  # on top of the patience, before the server counts as away
# The server drops a dead host's locks within seconds. Its statistics cannot know which mailbox a plan is for.
_SETTINGS = """SET search_path = spamwatch; SET synchronous_commit = off; SET enable_seqscan = off; SET jit = off;
    SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '30s';
    SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = '5s'"""


class Session:
    def __init__(self, url: str) -> None:
        try:
            self._parameters: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            raise SpamwatchError("database is not a URL that PostgreSQL takes; percent-encode any signs") from None
        self.patience = 30.0
        self.identity = ""  # of the database, which stays the same under any URL
        self._connection: psycopg.Connection[Any] | None = None
        self._cursor: psycopg.RawCursor[Any]
        self._lock_timeout = 0.0
        self._in_transaction = self._is_listening = False

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Outside a transaction, it must be safe to run twice: a restart may have ended the connection long ago."""
        if self._connection and not self._in_transaction and not self._is_listening:
            started = time.monotonic()
            try:
                return self._send(statement, [values])
            except DatabaseAwayError:
                if time.monotonic() - started > _ANSWER_SECONDS:
                    raise
        return self._send(statement, [values])

    def run_many(self, statement: str, rows: Rows) -> None:
        if rows:
            self._send(statement, rows)

    def begin(self) -> None:
        self.run("BEGIN")
        self._in_transaction = True

    def end(self, *, commit: bool) -> None:
        try:
            if self._in_transaction and (commit or self._connection):
                self.run("COMMIT" if commit else "ROLLBACK")
        finally:
            self._in_transaction = False

    def listen(self, channels: Iterable[str]) -> None:
        for channel in channels:
            self.run(f"LISTEN {channel}")
        self._is_listening = True

    def notices(self, seconds: float) -> list[tuple[str, str]]:
        """The channel and the text of the next notifications, if any come within so long."""
        try:
            return [(n.channel, n.payload) for n in self._connected().notifies(timeout=seconds, stop_after=1)]
        except psycopg.Error as error:
            raise self._fault(error) from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._is_listening = None, False

    def _send(self, statement: str, rows: Rows) -> list[Any]:
        patience = max(_LEAST_PATIENCE, self.patience)
        deadlines = _deadlines(os.getpid())
        try:
            connection = self._connected()
            deadlines[self] = time.monotonic() + patience + _ANSWER_SECONDS, connection.fileno()
            if patience != self._lock_timeout and not self._in_transaction:
                self._cursor.execute(f"SET lock_timeout = {patience * 1000:.0f}")
                self._lock_timeout = patience
            if len(rows) > 1:
                self._cursor.executemany(statement, rows)
                return []
            self._cursor.execute(statement, rows[0], binary=True)
            return self._cursor.fetchall() if self._cursor.rownumber is not None else []
        except psycopg.Error as error:
            raise self._fault(error) from None
        finally:
            deadlines.pop(self, None)

    def _connected(self) -> "psycopg.Connection[Any]":
        if self._connection:
            return self._connection
        if self._in_transaction:  # the rest of it must not land without its start
            raise DatabaseAwayError("the database is away: the connection was lost")
        connection = psycopg.connect(autocommit=True, **self._parameters)
        _deadlines(os.getpid())[self] = time.monotonic() + 10, connection.fileno()
        try:
            connection.execute(_SETTINGS)
            self.identity = _set_up(connection)
        except BaseException:
            connection.close()
            raise
        finally:
            _deadlines(os.getpid()).pop(self, None)
        self._connection, self._cursor, self._lock_timeout = connection, psycopg.RawCursor(connection), 0
        return connection

    def _fault(self, error: "psycopg.Error") -> SpamwatchError:
        cause = (error.diag.message_primary or str(error)).partition("\n")[0].removeprefix("connection failed: ")
        if self._connection and not self._connection.closed:
            return SpamwatchError(f"the database says: {cause}")
        self.close()
        return DatabaseAwayError(f"the database is away: {cause}")


def _set_up(connection: "psycopg.Connection[Any]") -> str:
    """Make the tables if this is the first host to connect, and return the database's identity."""
    is_there = "SELECT FROM pg_tables WHERE schemaname = 'spamwatch' AND tablename = 'format'"
    if not connection.execute(is_there).rowcount:
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [schema.APPLICATION])
            if not connection.execute(is_there).rowcount:
                if not connection.execute("SELECT FROM pg_namespace WHERE nspname = 'spamwatch'").rowcount:
                    connection.execute("CREATE SCHEMA spamwatch")
                connection.execute(schema.NEW_IN_POSTGRESQL)
    [(version, identity)] = connection.execute("SELECT version, identity::text FROM format").fetchall()
    if version != schema.FORMAT:
        raise LedgerError(f"the database has format {version}, from a newer version; upgrade spamwatch")
    return str(identity)


@cache
def _deadlines(process: int) -> dict[Session, tuple[float, int]]:
    """When each waiting session's socket will be shut. libpq itself would wait for a frozen server for ever."""
    deadlines: dict[Session, tuple[float, int]] = {}

    def watch() -> None:
        while True:
            time.sleep(0.25)
            for deadline, descriptor in list(deadlines.values()):
                if deadline < time.monotonic():
                    with suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as stuck:
                        stuck.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=watch, daemon=True).start()
    return deadlines
