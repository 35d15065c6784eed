"""What the ledger asks of a database, so that each query is written once for SQLite and PostgreSQL.

An SQLite file holds one mailbox, and PostgreSQL holds them all, under a `mailbox` column. So a statement on a shareable
table says `:mine` for the condition that picks this mailbox's rows, and `:mailbox,` where that column would be listed.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import batched
from typing import Any

FORMAT = 3

Rows = Sequence[Sequence[object]]


class Tables(ABC):
    _KEY_VALUE = ""  # what an INSERT gives for `:mailbox,`

    @abstractmethod
    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]: ...

    @abstractmethod
    def run_many(self, statement: str, rows: Rows) -> None: ...

    @abstractmethod
    def transaction(self, *, durable: bool = False) -> AbstractContextManager[None]:
        """It holds the mailbox's write lock, so what it reads stays true.

        Any commit survives the death of this process. A durable one survives a power cut too.
        """

    @abstractmethod
    def now(self) -> float:
        """The time by the one clock that all who write these tables go by."""

    @abstractmethod
    def announce_change(self) -> None:
        """Let other hosts know, when the transaction commits, that the model is out of date."""

    def insert(self, table: str, columns: Sequence[str], rows: Rows, *, keyed: bool = False) -> None:
        """If `keyed`, a row replaces the one that has the same first column."""
        statement = f"INSERT INTO {table} (:mailbox, {', '.join(columns)})"
        statement += f" VALUES ({self._KEY_VALUE}{','.join('?' * len(columns))})"
        if keyed:
            changes = ", ".join(f"{column} = excluded.{column}" for column in columns[1:])
            statement += f" ON CONFLICT (:mailbox, {columns[0]}) DO {f'UPDATE SET {changes}' if changes else 'NOTHING'}"
        self.run_many(statement, rows)

    def run_in_steps(self, rows: Rows, *statements: str) -> None:
        """Run statements on many rows in short transactions, so that no other writer waits for long."""
        for some in batched(rows, 256):
            with self.transaction():
                for statement in statements:
                    self.run_many(statement, some)

    def run_for(self, statement: str, values: Sequence[object], *before: object) -> list[Any]:
        """Run a statement in which `{}` stands for a list of any length."""
        chunks = batched(values, 500)
        return [row for c in chunks for row in self.run(statement.format(",".join("?" * len(c))), [*before, *c])]


class Facts:
    """A table of single values. PostgreSQL gives a number back as text."""

    def __init__(self, tables: Tables, table: str) -> None:
        self._tables, self._table = tables, table

    def __getitem__(self, name: str) -> Any:
        rows = self._tables.run(f"SELECT value FROM {self._table} WHERE :mine AND name = ?", [name])
        return rows[0][0] if rows else None

    def __setitem__(self, name: str, value: object) -> None:
        self._tables.insert(self._table, ("name", "value"), [(name, value)], keyed=True)
