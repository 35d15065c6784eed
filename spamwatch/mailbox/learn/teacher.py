"""Entering labels in the ledger, however they were given: by a move, an import, a mark or spamd's TELL."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from spamwatch.batch.reader import Reading
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.ledger.history import Event
from spamwatch.ledger.ledger import Ledger
from spamwatch.rules.correspondents import with_sender
from spamwatch.rules.labels import IN_BULK, Act, Entry, Lesson, forgotten, relabel, taken_back

FEW = 3  # lessons that count as singled out, if none came just before them
_PAUSE = 0.3  # seconds; the daemon sees a bulk copy as single files in quick succession


class Taught(NamedTuple):
    name: str  # for the log
    reading: Reading
    lesson: Lesson
    date: float = inf  # old mail gives way first when the ledger is full
    read_on: int = 0


@dataclass
class Learnt:
    counts: dict[str, int] = field(default_factory=lambda: {HAM: 0, SPAM: 0})
    corrections: list[Event] = field(default_factory=list)
    in_both: list[str] = field(default_factory=list)
    forgotten: int = 0  # were not learnt again
    overruled: int = 0  # kept the other label, which the user had given more deliberately
    filtered: int = 0  # examples from another filter
    changed: bool = False  # the user has given a label that the model has not had


class Teacher:
    """One round of lessons, each in the caller's transaction.

    A message that is given both labels in one round is ham, the safer mistake.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.learnt = Learnt()
        self._ledger, self._labels = ledger, ledger.labels
        self._ham: set[bytes] = set()

    def next_round(self) -> None:
        self._ham.clear()

    def teach(self, taught: Sequence[Taught], *, alone: bool = False) -> None:
        """`alone` says that no others came with these, as far as the caller can tell."""
        if not (taught := [one for one in taught if not one.reading.identity.is_test]):
            return
        now = self._labels.now()
        digests = [identity.digest for identity in self._labels.known_as([one.reading.identity for one in taught])]
        entries, among_many = self._labels.of(digests), not (alone and self._is_a_few(taught, now))
        written, confirmed, corrections = {}, [], []
        for digest, (name, reading, lesson, date, read_on) in zip(digests, taught, strict=True):
            if lesson.act is Act.SINGLED and among_many:
                lesson = lesson._replace(act=Act.BULK)
            old = entries.get(digest)
            if not (new := self._relabel(digest, old, lesson, name, now)):
                continue
            if new.act in IN_BULK and not old:
                new = new._replace(time=min(now, date))
            entries[digest] = new = with_sender(new, reading.identity, old, read_on)
            if old and old.is_label and (old.label, old.is_insisted) == (new.label, new.is_insisted):
                confirmed.append(new)
                continue
            written[digest] = new, reading.tokens_as(new.label)
            self.learnt.counts[new.label] += new.is_label
            self.learnt.filtered += not new.is_label
            if new.is_correction or (old and old.is_correction):
                corrections.append(Event(now, "correction", digest, name, new.label))
        self._labels.write(list(written.values()))
        self._labels.update(confirmed)
        self._ledger.history.add(corrections)
        self.learnt.corrections += corrections
        if written:
            self._labels.note_change()
            self.learnt.changed |= any(entry.is_label for entry, _ in written.values())

    def _is_a_few(self, taught: Sequence[Taught], now: float) -> bool:
        if not any(one.lesson.act is Act.SINGLED for one in taught):
            return False
        last, self._labels.facts["last singled"] = float(self._labels.facts["last singled"] or 0), now
        return len(taught) <= FEW and not 0 <= now - last < _PAUSE

    def _relabel(self, digest: bytes, old: Entry | None, lesson: Lesson, name: str, now: float) -> Entry | None:
        if lesson.label == HAM:
            self._ham.add(digest)
        elif digest in self._ham and lesson.act in (Act.FOUND, Act.BULK, Act.SINGLED):
            self.learnt.in_both.append(name)
            return None
        new = relabel(digest, old, lesson, now)
        if old and not new:
            self.learnt.forgotten += old.act is Act.FORGOTTEN
            self.learnt.overruled += old.is_label and old.label != lesson.label
        return new

    def teach_one(self, name: str, reading: Reading, label: Label, *, is_mark: bool) -> None:
        """As if the user had moved it from the side that it is on. Many TELLs in a row may be a script's."""
        [identity] = self._labels.known_as([reading.identity])
        old = self._labels.of([identity.digest]).get(identity.digest)
        side = old.label if old and old.act not in (Act.FORGOTTEN, Act.WITHDRAWN) else None
        act = Act.MARKED if is_mark else Act.SINGLED if side in (label, None) and not _is_forgotten(old) else Act.MOVED
        self.teach([Taught(name, reading, Lesson(label, act, side))], alone=True)

    def take_back(self, digests: Sequence[bytes]) -> None:
        """These came from Junk to a folder that has turned out to be a Trash, so the user never corrected them."""
        for old in self._labels.of(digests).values():
            if entry := taken_back(old):
                self._labels.update([entry])
                self._ledger.history.remove_corrections(old.digest, old.time - 1)
                self._note_change()

    def forget(self, digests: Sequence[bytes], *, in_bulk: bool = False) -> int:
        """Remove these messages' influence, and return how many had any."""
        entries, now = self._labels.of(digests), self._labels.now()
        self._labels.write([(forgotten(d, entries.get(d), now, in_bulk=in_bulk), b"") for d in set(digests)])
        if known := sum(not _is_forgotten(entry) for entry in entries.values()):
            self._note_change()
        return known

    def _note_change(self) -> None:
        self._labels.note_change()
        self.learnt.changed = True


def _is_forgotten(entry: Entry | None) -> bool:
    return bool(entry and entry.act is Act.FORGOTTEN)
