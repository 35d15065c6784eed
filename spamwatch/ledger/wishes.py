"""Corrections that the user has asked for, and that are not yet made."""

import os
from typing import NamedTuple

from spamwatch.labels import Label
from spamwatch.ledger.sqlite.database import Database


class Wish(NamedTuple):
    digest: bytes
    label: Label
    time: float
    name: str  # as the user gave it
    tokens: bytes = b""  # if they gave a file, which no folder may hold
    cause: str = ""  # why it waits


class Wishes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Wish]:
        rows = self._database.run("SELECT * FROM wishes ORDER BY time")
        return [Wish(*row)._replace(name=os.fsdecode(row[3])) for row in rows]

    def put(self, wish: Wish) -> None:
        row = (*wish[:3], os.fsencode(wish.name), *wish[4:])
        self._database.run("INSERT OR REPLACE INTO wishes VALUES (?,?,?,?,?,?)", row)

    def remove(self, digest: bytes) -> None:
        self._database.run("DELETE FROM wishes WHERE digest = ?", [digest])
