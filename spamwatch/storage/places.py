"""Where each message was last seen. Changes to this record are what tell the user's moves from our own."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from spamwatch.storage.database import Database

# As os.fsencode and os.fsdecode, at a third of their cost.
_CODEC = sys.getfilesystemencoding(), "surrogateescape"
_KEEP_GONE = 2 * 86400 * 10**9  # a sync program may bring the other half of a move this much later


class Place(NamedTuple):
    folder: str
    key: str
    name: str
    role: str
    size: int
    mtime: int
    inode: int
    digest: bytes | None  # None for a file that has yet to be read
    route: int = 0
    junked: bool = False  # it came here from Junk without teaching anything, so it can still be rescued
    is_copy: bool = False  # it appeared while its twin was elsewhere, and was moved here if that twin leaves
    gone: int = 0  # when it left, at the latest, in nanoseconds
    source: str | None = None  # its name in the inbox, until our move of it is known to be complete


def _place(row: Any) -> Place:
    folder, key, name, *middle, source = row
    return Place._make(
        (folder.decode(*_CODEC), key.decode(*_CODEC), name.decode(*_CODEC), *middle, source and source.decode(*_CODEC))
    )


def _address(place: Place) -> tuple[bytes, bytes]:
    return place.folder.encode(*_CODEC), place.key.encode(*_CODEC)


class Places:
    def __init__(self, database: Database) -> None:
        self._database = database

    def at(self, folder: str, keys: Iterable[str]) -> dict[str, Place]:
        statement = "SELECT * FROM places WHERE folder = ? AND key IN ({})"
        rows = self._database.run_for(statement, [key.encode(*_CODEC) for key in keys], folder.encode(*_CODEC))
        return {place.key: place for place in map(_place, rows)}

    def of(self, digests: Sequence[bytes]) -> defaultdict[bytes, list[Place]]:
        """The places of these messages, apart from our own moves that are under way."""
        found = defaultdict(list)
        for row in self._database.run_for("SELECT * FROM places WHERE digest IN ({}) AND source IS NULL", digests):
            found[row[7]].append(_place(row))
        return found

    def outline(self, folder: str) -> Iterator[tuple[str, str, int, int, bool]]:
        """The key, name, size and time of each file that a folder should hold, and whether it is yet to be read."""
        statement = "SELECT key, name, size, mtime, digest IS NULL FROM places WHERE folder = ? AND NOT gone"
        for key, name, size, mtime, unread in self._database.stream(statement, [folder.encode(*_CODEC)]):
            yield key.decode(*_CODEC), name.decode(*_CODEC), size, mtime, unread

    def folders(self) -> dict[str, str]:
        """The role that each folder had when its files were recorded."""
        found, last = {}, b""
        while rows := self._database.run("SELECT folder, role FROM places WHERE folder > ? ORDER BY 1 LIMIT 1", [last]):
            [(last, role)] = rows
            found[last.decode(*_CODEC)] = role
        return found

    def unread_and_gone(self) -> list[Place]:
        return list(
            map(
                _place,
                self._database.run("SELECT * FROM places INDEXED BY places_gone WHERE digest IS NULL AND gone > 0"),
            )
        )

    def any_gone(self) -> bool:
        return bool(self._database.run("SELECT 1 FROM places WHERE gone > 0 LIMIT 1"))

    def in_transit(self) -> list[Place]:
        return list(map(_place, self._database.run("SELECT * FROM places WHERE source IS NOT NULL")))

    def put(self, places: Iterable[Place]) -> None:
        rows = ((*_address(p), p.name.encode(*_CODEC), *p[3:-1], p.source and p.source.encode(*_CODEC)) for p in places)
        self._database.run_many("INSERT OR REPLACE INTO places VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)", rows)

    def remove(self, places: Iterable[Place]) -> None:
        self._database.run_many("DELETE FROM places WHERE folder = ? AND key = ?", map(_address, places))

    def confirm_moves(self) -> None:
        self._database.run("UPDATE places SET source = NULL WHERE source IS NOT NULL")

    def change_role(self, folder: str, role: str) -> list[bytes]:
        """Mark a folder's files to be read again, and return their digests."""
        name = folder.encode(*_CODEC)
        rows = self._database.run("SELECT digest FROM places WHERE folder = ? AND digest IS NOT NULL", [name])
        self._database.run("UPDATE places SET role = ?, digest = NULL WHERE folder = ?", [role, name])
        return [digest for (digest,) in rows]

    def with_old_tokens(self, tokenizer: int) -> list[Place]:
        statement = """SELECT places.* FROM messages JOIN places USING (digest)
                       WHERE tokenizer != ? AND messages.size AND NOT gone GROUP BY digest"""
        return list(map(_place, self._database.run(statement, [tokenizer])))

    def drop_long_gone(self, now: int) -> None:
        old = self._database.run("SELECT folder, key FROM places WHERE gone > 0 AND gone < ?", [now - _KEEP_GONE])
        for start in range(0, len(old), 500):
            with self._database.transaction():
                statement = "DELETE FROM places WHERE folder = ? AND key = ? AND gone"
                self._database.run_many(statement, old[start : start + 500])
