"""Where each message was last seen. Changes to this record are what tell the user's moves from our own."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from spamwatch.storage.database import Database

# As os.fsencode and os.fsdecode, without a Python call for each name.
_CODEC = sys.getfilesystemencoding(), "surrogateescape"
_KEEP_GONE = 30 * 86400 * 10**9  # for a folder that is unmounted, or a sync that is interrupted, to come back
_FEW_TWINS = 8

Delivery = tuple[bytes, int]  # digest and route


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
    copy_until: int = 0  # it appeared while its twin was elsewhere, and was moved here if that leaves by this time
    gone: int = 0  # when it left, at the latest, in nanoseconds
    noticed: int = 0  # when we saw that it had left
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

    def of(self, deliveries: Sequence[Delivery]) -> dict[Delivery, list[Place]]:
        """The places of these deliveries, apart from our own moves that are under way.

        Of thousands of identical files, only the last to leave and a few of the rest are given, copies first.
        """
        wanted = Counter(deliveries)
        statement = "SELECT DISTINCT digest FROM places WHERE digest IN ({})"
        known = {digest for (digest,) in self._database.run_for(statement, [digest for digest, _ in wanted])}
        statement = """SELECT * FROM places WHERE digest = ? AND route = ? AND gone {} 0 AND source IS NULL
                       ORDER BY gone DESC, copy_until DESC LIMIT ?"""
        return {
            delivery: [
                _place(row)
                for comparison in (">", "=")
                for row in self._database.run(statement.format(comparison), [*delivery, _FEW_TWINS + count])
            ]
            for delivery, count in wanted.items()
            if delivery[0] in known
        }

    def one_of(self, digest: bytes) -> Place | None:
        rows = self._database.run("SELECT * FROM places WHERE digest = ? AND NOT gone LIMIT 1", [digest])
        return _place(rows[0]) if rows else None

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
        statement = "SELECT * FROM places INDEXED BY places_gone WHERE digest IS NULL AND gone > 0"
        return list(map(_place, self._database.run(statement)))

    def any_gone(self) -> bool:
        return bool(self._database.run("SELECT 1 FROM places WHERE gone > 0 LIMIT 1"))

    def in_transit(self) -> list[Place]:
        return list(map(_place, self._database.run("SELECT * FROM places WHERE source IS NOT NULL")))

    def put(self, places: Iterable[Place]) -> None:
        rows = ((*_address(p), p.name.encode(*_CODEC), *p[3:-1], p.source and p.source.encode(*_CODEC)) for p in places)
        self._database.run_many("INSERT OR REPLACE INTO places VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)", rows)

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

    def retire_junk(self, folder: str, role: str) -> None:
        """A former Junk folder's mail is no better for that, and can still be rescued from there."""
        self._database.run("UPDATE places SET role = ?, junked = 1 WHERE folder = ?", [role, folder.encode(*_CODEC)])

    def with_old_tokens(self, tokenizer: int) -> list[Place]:
        statement = """SELECT places.* FROM messages JOIN places USING (digest)
                       WHERE tokenizer != ? AND messages.size AND NOT gone GROUP BY digest"""
        return list(map(_place, self._database.run(statement, [tokenizer])))

    def drop_long_gone(self, now: int) -> None:
        old = self._database.run("SELECT folder, key FROM places WHERE gone > 0 AND noticed < ?", [now - _KEEP_GONE])
        for start in range(0, len(old), 500):
            with self._database.transaction():
                statement = "DELETE FROM places WHERE folder = ? AND key = ? AND gone"
                self._database.run_many(statement, old[start : start + 500])
