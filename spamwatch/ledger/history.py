"""Recent verdicts and corrections, in the order in which they were made."""

import os
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from spamwatch.ledger.tables import Tables

RECENT = 10  # of each kind are kept, however old
_KEEP = 35 * 86400
_MAX_EVENTS = 100_000

Kind = Literal["verdict", "correction"]


class Event(NamedTuple):
    time: float
    kind: Kind
    digest: bytes
    name: str  # of its folder and file then
    label: str
    score: float | None = None
    reason: str = ""


class History:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def add(self, events: Sequence[Event]) -> None:
        rows = [(*event[:3], os.fsencode(event.name), *event[4:]) for event in events]
        self._tables.insert("history", Event._fields, rows)

    def all(self) -> list[Event]:
        return self._select("TRUE ORDER BY id")

    def latest(self, kind: Kind, limit: int = RECENT) -> list[Event]:
        """Newest first."""
        return self._select(f"kind = '{kind}' ORDER BY id DESC LIMIT ?", limit)

    def _select(self, condition: str, *values: object) -> list[Event]:
        rows = self._tables.run(f"SELECT {', '.join(Event._fields)} FROM history WHERE :mine AND {condition}", values)
        return [Event(time, kind, digest, os.fsdecode(name), *rest) for time, kind, digest, name, *rest in rows]

    def verdicts(
        self, kinds: Sequence[str], since: float, *, near: float | None = None, unlabelled: bool = False
    ) -> Iterator[Event]:
        """Newest first, or those whose score is nearest first."""
        condition = f"kind = 'verdict' AND label IN ({','.join('?' * len(kinds))})"
        if unlabelled:
            condition += " AND (SELECT act FROM messages WHERE :mine AND digest = history.digest) = 'verdict'"
        return self._in_pages(since, near, condition, *kinds)

    def corrections(self, since: float) -> Iterator[Event]:
        return self._in_pages(since, None, "kind = 'correction'")

    def of_every_message(self, since: float, *, near: float | None = None) -> Iterator[Event]:
        """The verdicts, and the corrections of mail that had none in that time."""
        judged = "SELECT digest FROM history WHERE :mine AND kind = 'verdict' AND time >= ?"
        return self._in_pages(since, near, f"(kind = 'verdict' OR digest NOT IN ({judged}))", since)

    def _in_pages(self, since: float, near: float | None, condition: str, *values: object) -> Iterator[Event]:
        """The pages grow, and are fetched as they are taken."""
        order = "id DESC" if near is None else f"abs(coalesce(score, 0) - {near!r}), id DESC"
        condition = f"digest != ? AND time >= ? AND {condition} ORDER BY {order} LIMIT ? OFFSET ?"
        start, size = 0, 100
        while events := self._select(condition, b"", since, *values, size, start):
            yield from events
            if len(events) < size:
                break
            start, size = start + size, 32 * size

    def last_verdict(self, digest: bytes) -> Event | None:
        return next(iter(self._select("kind = 'verdict' AND digest = ? ORDER BY id DESC LIMIT 1", digest)), None)

    def by_quarter_hour(self, since: float) -> list[tuple[int, str, int]]:
        """How many there were of each verdict, and of corrections. Every time zone's day starts on a quarter."""
        statement = """SELECT CAST(time AS BIGINT) / 900 * 900,
                       CASE kind WHEN 'verdict' THEN label ELSE kind END, count(*)
                       FROM history WHERE :mine AND time >= ? GROUP BY 1, 2"""
        return self._tables.run(statement, [since])

    def remove_corrections(self, digest: bytes, after: float) -> None:
        self._tables.run(
            "DELETE FROM history WHERE :mine AND kind = 'correction' AND digest = ? AND time > ?", [digest, after]
        )

    def trim(self, now: float) -> None:
        ids = "SELECT id FROM history WHERE :mine"
        recent = self._tables.run(f"{ids} AND time > ? ORDER BY id LIMIT 1", [now - _KEEP]) or [(2**63 - 1,)]
        [first] = max(recent + self._tables.run(f"{ids} ORDER BY id DESC LIMIT 1 OFFSET ?", [_MAX_EVENTS]))
        for kind in ("verdict", "correction"):
            of_kind = f"{ids} AND kind = '{kind}'"
            statement = f"{of_kind} AND id < ? AND id NOT IN ({of_kind} ORDER BY id DESC LIMIT ?)"
            old = self._tables.run(statement, [first, RECENT])
            self._tables.run_in_steps(old, "DELETE FROM history WHERE :mine AND id = ?")
