"""What is known of each message: its label, who gave it, and its token hashes. Never its text."""

import os
from collections.abc import Sequence
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

from spamwatch.labels import HAM, SPAM, Label
from spamwatch.storage.database import Database
from spamwatch.storage.places import Places

RECENT_EVENTS = 10  # of each kind


class Origin(StrEnum):
    VERDICT = auto()  # our own, which is not a label
    PLACED = auto()  # the user put it in a labelled folder, or named it
    SINGLED = auto()  # the same, but by itself, so it is no slip among many
    CORRECTED = auto()  # the user moved it to the other side
    FORGOTTEN = auto()


BY_USER = (Origin.PLACED, Origin.SINGLED, Origin.CORRECTED)


class Entry(NamedTuple):
    digest: bytes
    label: Label
    origin: str
    first_label: Label
    time: float
    sure: bool = False
    marked: bool = False


class Event(NamedTuple):
    time: float
    kind: str  # "verdict" or "correction"
    name: str
    label: str
    score: float | None


class Ledger:
    def __init__(self, path: Path, *, create: bool, patience: float) -> None:
        self.database = Database(path, create=create, patience=patience)
        self.transaction = self.database.transaction
        self.places = Places(self.database)

    def entries(self, digests: Sequence[bytes]) -> dict[bytes, Entry]:
        statement = f"SELECT {', '.join(Entry._fields)} FROM messages WHERE digest IN ({{}})"
        return {row[0]: Entry._make(row) for row in self.database.run_for(statement, digests)}

    def write(self, entries: Sequence[tuple[Entry, bytes]], tokenizer: int) -> None:
        """Add or replace entries, each with its tokens, which may be empty."""
        self.database.run_many(
            f"""INSERT INTO messages ({", ".join(Entry._fields)}, tokenizer, size) VALUES (?,?,?,?,?,?,?,?,?)
                ON CONFLICT (digest) DO UPDATE SET label = ?2, origin = ?3, first_label = ?4, time = ?5, sure = ?6,
                marked = ?7, tokenizer = ?8, size = ?9""",
            [(*entry, tokenizer, len(tokens)) for entry, tokens in entries],
        )
        self.database.run_many(
            "INSERT OR REPLACE INTO tokens SELECT id, ? FROM messages WHERE digest = ?",
            [(tokens, entry.digest) for entry, tokens in entries if tokens],
        )
        self.database.run_many(
            "DELETE FROM tokens WHERE id = (SELECT id FROM messages WHERE digest = ?)",
            [(entry.digest,) for entry, tokens in entries if not tokens],
        )

    def note_change(self) -> None:
        """Record that the model is out of date."""
        self.database.set_fact("change", os.urandom(8).hex())

    def unlabel_placed(self, digests: Sequence[bytes]) -> None:
        self.database.run_for(
            "UPDATE messages SET origin = 'forgotten' WHERE origin = 'placed' AND digest IN ({})", digests
        )
        self.note_change()

    def totals(self) -> dict[str, int]:
        """How many messages the user has labelled ham and spam, and how many of those were corrections."""
        statement = "SELECT label, origin, count(*) FROM messages WHERE origin IN (?,?,?) GROUP BY 1, 2"
        totals = {HAM: 0, SPAM: 0, "corrections": 0}
        for label, origin, count in self.database.run(statement, BY_USER):
            totals[label] += count
            totals["corrections"] += count * (origin == Origin.CORRECTED)
        return totals

    def add_sent(self, message_ids: Sequence[int]) -> None:
        self.database.run_many("INSERT OR IGNORE INTO sent VALUES (?)", zip(message_ids))

    def sent_among(self, message_ids: Sequence[int]) -> set[int]:
        if not message_ids or not self.database.run("SELECT 1 FROM sent LIMIT 1"):
            return set()
        return {row[0] for row in self.database.run_for("SELECT * FROM sent WHERE message_id IN ({})", message_ids)}

    def add_events(self, events: Sequence[Event]) -> None:
        """Record events of one kind. Only the last few are kept."""
        if not events:
            return
        rows = [(e.time, e.kind, os.fsencode(e.name), e.label, e.score) for e in events[-RECENT_EVENTS:]]
        self.database.run_many("INSERT INTO events VALUES (NULL,?,?,?,?,?)", rows)
        self.database.run(
            "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
            [events[0].kind, RECENT_EVENTS],
        )

    def events(self, kind: str) -> list[Event]:
        rows = self.database.run("SELECT time, name, label, score FROM events WHERE kind = ? ORDER BY id", [kind])
        return [Event(time, kind, os.fsdecode(name), label, score) for time, name, label, score in rows]
