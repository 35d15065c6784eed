"""Entering the user's labels in the ledger, however they were given."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spamwatch.labels import HAM, SPAM, Label
from spamwatch.mail import TOKENIZER
from spamwatch.sorting.reading import Reading
from spamwatch.storage.ledger import BY_USER, Entry, Event, Ledger, Origin

FEW = 3  # lessons that count as singled out, if none came just before them
_PAUSE = 0.3  # seconds; the daemon sees a bulk copy as single files in quick succession


class Lesson(NamedTuple):
    name: str
    reading: Reading
    label: Label
    mtime: float
    moved_from: Label | None = None  # the side that it left
    alone: bool = False  # given by itself, as far as the caller can tell


class Teacher:
    """One round of lessons. A message that is given both labels in one round is ham, the safer mistake."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._ham: set[bytes] = set()
        self.learnt = {HAM: 0, SPAM: 0}
        self.corrections: list[Event] = []
        self.in_both: list[str] = []

    def next_round(self) -> None:
        self._ham.clear()

    def teach(self, lessons: Sequence[Lesson], *, keep: Iterable[str] = ()) -> None:
        """Write lessons, ham before spam, in the caller's transaction. Entries of an origin in `keep` stand."""
        if not lessons:
            return
        ledger, now = self._ledger, time.time()
        entries = ledger.entries([lesson.reading.identity.digest for lesson in lessons])
        after_pause = len(lessons) <= FEW and not 0 <= now - (ledger.database.fact("last singled") or 0) < _PAUSE
        written = {}
        corrections = []
        for lesson in lessons:
            digest, label = lesson.reading.identity.digest, lesson.label
            old = entries.get(digest)
            if old and old.origin in keep:
                continue
            if label == HAM:
                self._ham.add(digest)
            elif digest in self._ham and not lesson.moved_from:
                self.in_both.append(lesson.name)
                continue
            if old and old.origin in BY_USER and old.label == label:
                continue
            first = old.first_label if old and old.origin != Origin.FORGOTTEN else lesson.moved_from or label
            reverses = lesson.moved_from not in (None, label) or bool(
                old and old.origin == Origin.VERDICT and old.label != label
            )
            if reverses and label != first:
                origin = Origin.CORRECTED
            else:
                origin = Origin.SINGLED if lesson.alone and after_pause and not reverses else Origin.PLACED
            when = min(now, lesson.mtime) if origin == Origin.PLACED and not old else now
            entries[digest] = Entry(digest, label, origin, first if reverses else label, when)
            written[digest] = entries[digest], lesson.reading.tokens
            self.learnt[label] += 1
            if reverses or (old and old.origin == Origin.CORRECTED):
                corrections.append(Event(now, "correction", lesson.name, label, None))
        if written:
            ledger.write(list(written.values()), TOKENIZER)
            ledger.add_events(corrections)
            if lessons[0].alone:
                ledger.database.set_fact("last singled", now)
            ledger.note_change()
            self.corrections += corrections


def forget(ledger: Ledger, readings: Sequence[Reading]) -> int:
    """Remove these messages' influence, and return how many had any."""
    digests = list({reading.identity.digest for reading in readings})
    with ledger.transaction():
        entries = ledger.entries(digests)
        known = sum(entry.origin != Origin.FORGOTTEN for entry in entries.values())
        now = time.time()
        marked = {digest for digest, entry in entries.items() if entry.marked}
        ledger.write([(Entry(d, HAM, Origin.FORGOTTEN, HAM, now, marked=d in marked), b"") for d in digests], TOKENIZER)
        if known:
            ledger.note_change()
    return known
