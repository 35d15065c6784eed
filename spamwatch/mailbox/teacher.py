"""Entering the user's labels in the ledger, however they were given: by a move, an import or spamd's TELL."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from spamwatch.batch.reader import Reading
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.ledger.history import Event
from spamwatch.ledger.ledger import Ledger
from spamwatch.rules.labels import (
    BY_USER,
    IN_BULK,
    Act,
    Lesson,
    Origin,
    forgotten,
    is_correction,
    relabel,
    without_rescue,
)
from spamwatch.rules.places import Place

FEW = 3  # lessons that count as singled out, if none came just before them
_PAUSE = 0.3  # seconds; the daemon sees a bulk copy as single files in quick succession


class Example(NamedTuple):
    name: str  # for the log
    reading: Reading
    lesson: Lesson
    date: float  # old mail gives way first when the ledger is full


@dataclass
class Learnt:
    counts: dict[str, int] = field(default_factory=lambda: {HAM: 0, SPAM: 0})
    corrections: list[Event] = field(default_factory=list)
    in_both: list[str] = field(default_factory=list)
    forgotten: int = 0  # were not learnt again
    changed: bool = False  # the model is out of date


class Teacher:
    """One round of lessons, each in the caller's transaction.

    A message that is given both labels in one round is ham, the safer mistake.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.learnt = Learnt()
        self._ledger = ledger
        self._ham: set[bytes] = set()

    def next_round(self) -> None:
        self._ham.clear()

    def teach(self, examples: Sequence[Example], *, alone: bool = False) -> None:
        """`alone` says that no others came with these, as far as the caller can tell."""
        if not examples:
            return
        labels, now = self._ledger.labels, self._ledger.labels.now()
        entries = labels.of([example.reading.identity.digest for example in examples])
        singled = alone and len(examples) <= FEW and not 0 <= now - float(labels.facts["last singled"] or 0) < _PAUSE
        written, corrections = {}, []
        for name, reading, lesson, date in examples:
            digest = reading.identity.digest
            if lesson.label == HAM:
                self._ham.add(digest)
            elif digest in self._ham and lesson.act is not Act.MOVED:
                self.learnt.in_both.append(name)
                continue
            old = entries.get(digest)
            new = relabel(digest, old, lesson, now, singled=singled)
            if not new:
                self.learnt.forgotten += bool(old and old.origin is Origin.FORGOTTEN)
                continue
            entries[digest] = new._replace(time=min(now, date)) if new.origin in IN_BULK and not old else new
            written[digest] = entries[digest], reading.tokens_as(lesson.label)
            self.learnt.counts[lesson.label] += 1
            if is_correction(old, new):
                corrections.append(Event(now, "correction", digest, name, lesson.label))
        if written:
            labels.write(list(written.values()))
            if alone:
                labels.facts["last singled"] = now
            self._conclude(corrections)

    def take_back(self, rescues: Sequence[Place]) -> None:
        """These came from Junk to a folder that has turned out to be a Trash."""
        if entries := self._ledger.labels.of([place.digest for place in rescues]):
            self._ledger.labels.update(map(without_rescue, entries.values()))
            now = self._ledger.labels.now()
            self._conclude([Event(now, "correction", p.digest, f"{p.folder}/{p.name}", SPAM) for p in rescues])

    def _conclude(self, corrections: list[Event]) -> None:
        self._ledger.history.add(corrections)
        self._ledger.labels.note_change()
        self.learnt.corrections += corrections
        self.learnt.changed = True


def correct(ledger: Ledger, name: str, reading: Reading, label: Label, *, deliberate: bool = False) -> Learnt:
    """Teach one message as if the user had moved it from the side that it is on."""
    teacher, digest = Teacher(ledger), reading.identity.digest
    with ledger.transaction(durable=True):
        old = ledger.labels.of([digest]).get(digest)
        side = old.label if old and old.origin in (Origin.VERDICT, *BY_USER) else None
        teacher.teach(
            [Example(name, reading, Lesson(label, Act.MARKED if deliberate else Act.MOVED, side), inf)],
            alone=True,
        )
    return teacher.learnt


def forget(ledger: Ledger, digests: Sequence[bytes]) -> int:
    """Remove these messages' influence, and return how many had any."""
    with ledger.transaction(durable=True):
        entries, now = ledger.labels.of(digests), ledger.labels.now()
        ledger.labels.write([(forgotten(digest, entries.get(digest), now), b"") for digest in set(digests)])
        if known := sum(entry.origin is not Origin.FORGOTTEN for entry in entries.values()):
            ledger.labels.note_change()
    return known
