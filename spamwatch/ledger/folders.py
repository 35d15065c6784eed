"""The folders that places are in, each with the role that it had when we last looked."""

import os
from collections.abc import Iterable

from spamwatch.ledger.sqlite.database import Database
from spamwatch.rules.roles import Basis, Folder, Role

_COLUMNS = ("name", "title", "role", "basis", "since", "sampled", "present")


class Folders:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, Folder]:
        rows = self._database.run(f"SELECT {', '.join(_COLUMNS)} FROM folders")
        return {
            os.fsdecode(name): Folder(
                os.fsdecode(name), os.fsdecode(title), Role(role), Basis[basis], since, sampled, bool(present)
            )
            for name, title, role, basis, since, sampled, present in rows
        }

    def put(self, folders: Iterable[Folder]) -> None:
        rows = [(os.fsencode(f.name), os.fsencode(f.title), f.role, f.basis.name, *f[4:]) for f in folders]
        self._database.insert("folders", (*_COLUMNS, "version"), [(*row, "") for row in rows], keyed=True)

    def version(self, name: str) -> str:
        """The store's word for the contents that the folder's places are known to match, or nothing."""
        rows = self._database.run("SELECT version FROM folders WHERE name = ?", [os.fsencode(name)])
        return rows[0][0] if rows else ""

    def set_version(self, name: str, version: str) -> None:
        self._database.run("UPDATE folders SET version = ? WHERE name = ?", [version, os.fsencode(name)])

    def horizon(self, name: str) -> str:
        """The store's word for where the mail that was there at set-up ends, or nothing."""
        rows = self._database.run("SELECT horizon FROM folders WHERE name = ?", [os.fsencode(name)])
        return rows[0][0] if rows else ""

    def set_horizon(self, name: str, horizon: str) -> None:
        self._database.run("UPDATE folders SET horizon = ? WHERE name = ?", [horizon, os.fsencode(name)])
