"""Where each message is, or lately was. Changes to this record are what tell the user's moves from our own."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from spamwatch.ledger.sqlite.database import Database
from spamwatch.rules.places import Delivery, Place, Stamp, State, Via

# As os.fsencode and os.fsdecode, without a Python call for each name.
_CODEC = sys.getfilesystemencoding(), "surrogateescape"
_KEEP_ABSENT = 30 * 86400 * 10**9  # for a folder that is unmounted, or a sync that is interrupted, to come back
_FEW_TWINS = 16
_STATES = {state.value: state for state in State}
_VIAS = {via.value: via for via in Via}
_THERE = "state NOT IN ('gone', 'moved', 'filed')"
_IN_STATE = "state != 'present' AND state"  # as the index has it


def _place(row: Sequence[Any]) -> Place:
    folder, key, name, state, via, size, date, inode, since, digest, route, alias, left, target, cause = row
    return Place(
        folder.decode(*_CODEC), key.decode(*_CODEC), name.decode(*_CODEC), _STATES[state], _VIAS[via],
        Stamp(size, date, inode), since, digest, route, alias, left, target.decode(*_CODEC), cause,
    )  # fmt: skip


def _row(place: Place) -> tuple[object, ...]:
    folder, key, name, state, via, stamp, since, digest, route, alias, left, target, cause = place
    return (
        folder.encode(*_CODEC), key.encode(*_CODEC), name.encode(*_CODEC), str(state), str(via),
        *stamp, since, digest, route, alias, left, target.encode(*_CODEC), cause,
    )  # fmt: skip


class Places:
    def __init__(self, database: Database) -> None:
        self._database = database

    def _select(self, condition: str, *values: object) -> list[Place]:
        return list(map(_place, self._database.run(f"SELECT * FROM places WHERE {condition}", values)))

    def at(self, folder: str, keys: Iterable[str]) -> dict[str, Place]:
        statement = "SELECT * FROM places WHERE folder = ? AND key IN ({})"
        rows = self._database.run_for(statement, [key.encode(*_CODEC) for key in keys], folder.encode(*_CODEC))
        return {place.key: place for place in map(_place, rows)}

    def twins[Mark: (bytes, int)](
        self, column: str, deliveries: Sequence[tuple[Mark, int]]
    ) -> dict[tuple[Mark, int], list[Place]]:
        """The places of deliveries, each given as a `digest` or `alias` and a route.

        Of thousands of identical files, only those that came or left last are given.
        """
        indexed = "alias != 0 AND alias" if column == "alias" else column
        statement = f"SELECT DISTINCT {column} FROM places WHERE {indexed} IN ({{}})"
        known = {mark for (mark,) in self._database.run_for(statement, [mark for mark, _ in deliveries])}
        condition = f"{indexed} = ? AND route = ? AND state NOT IN ('moving', 'mirrored') ORDER BY since DESC LIMIT ?"
        wanted = Counter(delivery for delivery in deliveries if delivery[0] in known)
        return {key: self._select(condition, *key, _FEW_TWINS + 2 * count) for key, count in wanted.items()}

    def holding(self, digests: Sequence[bytes]) -> list[Place]:
        """The places that these messages are in now."""
        statement = f"SELECT * FROM places WHERE {_THERE} AND state != 'mirrored' AND digest IN ({{}})"
        return list(map(_place, self._database.run_for(statement, digests)))

    def of(self, digests: Sequence[bytes]) -> list[Place]:
        """Also those that they have left."""
        return list(map(_place, self._database.run_for("SELECT * FROM places WHERE digest IN ({})", digests)))

    def deliveries(self, *, held: bool) -> list[tuple[Delivery, str]]:
        """Of the mail that has been read, each with its folder. Unless only the `held`, also what has lately gone."""
        condition = _THERE if held else "state NOT IN ('moved', 'filed')"
        rows = self._database.run(f"SELECT digest, route, folder FROM places WHERE {condition} AND digest != ?", [b""])
        return [((digest, route), folder.decode(*_CODEC)) for digest, route, folder in rows]

    def in_folder(self, folder: str) -> list[Place]:
        return self._select(f"folder = ? AND {_THERE}", folder.encode(*_CODEC))

    def ever_in(self, folder: str) -> list[Place]:
        """Also what has lately left it."""
        return self._select("folder = ?", folder.encode(*_CODEC))

    def outline(self, folder: str) -> Iterator[tuple[str, str, str, tuple[int, int, int]]]:
        """The key, name, state and stamp of each message that a folder should hold."""
        statement = f"SELECT key, name, state, size, date, inode FROM places WHERE folder = ? AND {_THERE}"
        for key, name, state, size, date, inode in self._database.stream(statement, [folder.encode(*_CODEC)]):
            yield key.decode(*_CODEC), name.decode(*_CODEC), state, (size, date, inode)

    def in_state(self, state: State, limit: int = 2**31) -> list[Place]:
        return self._select(f"{_IN_STATE} = ? LIMIT ?", str(state), limit)

    def unfetched(self, state: State, sizes: Sequence[int]) -> list[Place]:
        statement = f"SELECT * FROM places WHERE {_IN_STATE} = ? AND digest = ? AND size IN ({{}})"
        return list(map(_place, self._database.run_for(statement, sizes, str(state), b"")))

    def from_junk(self, folder: str, since: int) -> list[Place]:
        """What has come to a folder from Junk, whether or not it is still there."""
        return self._select("folder = ? AND via = 'junk' AND since > ?", folder.encode(*_CODEC), since)

    def is_emptied(self, folder: str, since: int) -> bool:
        """Whether more mail has left a folder since then than it holds."""
        statement = f"SELECT sum(CASE WHEN {_THERE} THEN -1 WHEN since > ? THEN 1 END) FROM places WHERE folder = ?"
        return bool((self._database.run(statement, [since, folder.encode(*_CODEC)])[0][0] or 0) > 0)

    def skipped(self) -> list[tuple[State, str, int]]:
        """Each state and cause for which files were skipped, and their number."""
        statement = f"""SELECT state, cause, count(*) FROM places
                        WHERE {_IN_STATE} IN ('not_mail', 'sealed', 'failed') AND cause != '' GROUP BY 1, 2"""
        return [(_STATES[state], cause, count) for state, cause, count in self._database.run(statement)]

    def put(self, places: Iterable[Place]) -> None:
        self._database.run_many(f"INSERT OR REPLACE INTO places VALUES ({','.join('?' * 15)})", list(map(_row, places)))

    def remove(self, places: Iterable[Place]) -> None:
        rows = [(place.folder.encode(*_CODEC), place.key.encode(*_CODEC)) for place in places]
        self._database.run_many("DELETE FROM places WHERE folder = ? AND key = ?", rows)

    def copies(self, digests: Sequence[bytes]) -> list[Place]:
        statement = f"SELECT * FROM places WHERE {_IN_STATE} IN ('copy', 'maybe_copy') AND digest IN ({{}})"
        return list(map(_place, self._database.run_for(statement, digests)))

    def drop_long_absent(self, now: int) -> None:
        """Where the user has moved a message from is kept as long as the message, since a backup may be that old."""
        is_kept = f"SELECT 1 FROM places AS other WHERE digest = places.digest AND route = places.route AND {_THERE}"
        condition = f"{_IN_STATE} IN ('gone', 'moved', 'filed') AND since < ?"
        condition += f" AND NOT (state = 'moved' AND target != folder AND EXISTS ({is_kept}))"
        old = self._database.run(f"SELECT folder, key, ? FROM places WHERE {condition}", [now - _KEEP_ABSENT] * 2)
        self._database.run_in_steps(old, f"DELETE FROM places WHERE folder = ? AND key = ? AND {condition}")
