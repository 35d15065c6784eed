"""The PostgreSQL database that several hosts share: whether it is there, and what it says of all mailboxes."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from spamwatch.errors import OutageError, ReadOnlyError
from spamwatch.ledger.postgres.schema import NEW_MAILBOX, NEW_MODEL
from spamwatch.ledger.postgres.session import Session
from spamwatch.rules.names import is_fit


class Postgres:
    """Each thread has a session of its own."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.watcher: threading.Thread | None = None  # it clears the fault, so that no other need wait to try
        self.fault = ""
        self._threads = threading.local()

    def session(self, patience: float = 30) -> Session:
        sessions: dict[int, Session] = vars(self._threads).setdefault("sessions", {})
        if (process := os.getpid()) not in sessions:
            sessions[process] = Session(self.url)
        sessions[process].patience = patience
        return sessions[process]

    @contextmanager
    def using(self, patience: float = 30) -> Iterator[Session]:
        if self.fault and threading.current_thread() is not self.watcher:
            raise OutageError(self.fault)
        try:
            yield self.session(patience)
        except ReadOnlyError:  # labels can still be read
            raise
        except OutageError as error:
            self.fault = str(error) if self.watcher else ""
            raise

    def names(self) -> list[str]:
        with self.using() as session:
            return [name for (name,) in session.run("SELECT name FROM mailboxes") if is_fit(name)]

    def identity(self) -> str:
        """This asks the database, so it fails if that is away."""
        with self.using(3) as session:
            session.run("SELECT")
            return session.identity

    def check(self) -> None:
        """Fail unless a verdict could be recorded. Nothing is kept."""
        with self.using(3) as session:
            try:
                session.begin()
                session.queue("INSERT INTO mailboxes VALUES (0, '')")
                session.run("INSERT INTO history VALUES (0, DEFAULT, 0, 0, 'verdict', '', '', 'ham', '')")
            finally:
                session.end(commit=False)

    def listen(self) -> None:
        self.session(1).listen([NEW_MAILBOX, NEW_MODEL])

    def news(self, seconds: float) -> set[tuple[str, bool]]:
        """The mailboxes that are heard of next, within so long, and whether each has a new model."""
        return {(name, channel == NEW_MODEL) for channel, name in self.session(1).notices(seconds)}

    def untended(self) -> list[str]:
        """Some mailboxes whose model has been out of date for a second, and which no host is training."""
        statement = """SELECT name FROM mailboxes WHERE stale_since < now() - interval '1 s' AND id NOT IN
            (SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND database =
                (SELECT oid FROM pg_database WHERE datname = current_database()))
            ORDER BY random() LIMIT 100"""
        return [name for (name,) in self.session(1).run(statement)]


postgres_at = cache(Postgres)
