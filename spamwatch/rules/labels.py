"""Whose label wins. A known message keeps its label, and who gave it, until a person says otherwise."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from spamwatch.labels import HAM, SPAM, Label


class Origin(StrEnum):
    VERDICT = auto()  # a filter's, which is no label
    FOUND = auto()  # it lay in a folder before we looked
    PLACED = auto()  # the user put it in a labelled folder, or named it
    SINGLED = auto()  # the same, but by itself, so it is no slip among many
    CORRECTED = auto()  # the user moved it to the other side
    FORGOTTEN = auto()  # at the user's wish
    WITHDRAWN = auto()  # the folder that taught it has been given another role


IN_BULK = (Origin.FOUND, Origin.PLACED)  # labels that may be slips
BY_USER = (*IN_BULK, Origin.SINGLED, Origin.CORRECTED)


class Entry(NamedTuple):
    """What is known of one message, wherever its copies are."""

    digest: bytes
    label: Label  # an unsure verdict is ham
    origin: Origin
    first_label: Label  # a move back to it is an undo, not another correction
    time: float
    sure: bool = False  # a verdict far from the cut
    marked: bool = False  # called spam before delivery, so Sieve will put it in Junk
    prior: Origin = Origin.VERDICT  # of the label that this one replaced


class Act(Enum):
    FOUND = auto()  # it lay in a folder before we looked
    IMPORTED = auto()  # with a folder or an mbox that the user named
    PUT = auto()  # in a plain folder, or named by itself
    MOVED = auto()
    MARKED = auto()  # by itself, with the message before their eyes


class Lesson(NamedTuple):
    label: Label
    act: Act
    left_side: Label | None = None  # the side that a move came from


def relabel(digest: bytes, old: Entry | None, lesson: Lesson, now: float, *, singled: bool = False) -> Entry | None:
    """The entry after a lesson, or None if the old one stands."""
    label = lesson.label
    if old and _stands(old, lesson):
        return None
    if old and old.origin in (Origin.FORGOTTEN, Origin.WITHDRAWN):
        old = None
    reverses = lesson.left_side not in (None, label) or bool(
        old and old.origin is Origin.VERDICT and old.label != label
    )
    first = (old.first_label if old else lesson.left_side or label) if reverses else label
    if label != first:
        origin = Origin.CORRECTED
    elif lesson.act is Act.FOUND:
        origin = Origin.FOUND
    elif (singled or lesson.act is Act.MARKED) and not reverses:
        origin = Origin.SINGLED
    else:
        origin = Origin.PLACED
    return Entry(digest, label, origin, first, now, prior=old.origin if old else Origin.VERDICT)


def _stands(old: Entry, lesson: Lesson) -> bool:
    if old.origin is Origin.WITHDRAWN:
        return False
    if lesson.act is Act.FOUND:  # but no filter of ours puts mail that it called ham in Junk
        return (old.origin, old.label, old.marked, lesson.label) != (Origin.VERDICT, HAM, False, SPAM)
    if old.origin is Origin.FORGOTTEN:  # the import that taught it must not bring it back, but the opposite one may
        return lesson.act is Act.IMPORTED and lesson.label in (old.label, old.first_label)
    return (
        old.origin in BY_USER and old.label == lesson.label and not (lesson.act is Act.MARKED and old.origin in IN_BULK)
    )


def outranks(there: Entry, coming: Entry) -> bool:
    """Where two hosts' ledgers merge, whether an entry stands. Their clocks say nothing, so the plainer act wins."""
    ranks = {Origin.FOUND: 1, Origin.PLACED: 2, Origin.SINGLED: 2, Origin.CORRECTED: 3, Origin.FORGOTTEN: 3}
    return there.origin in ranks and ranks[there.origin] >= ranks.get(coming.origin, 0)


def is_correction(old: Entry | None, new: Entry) -> bool:
    """Whether the change is one, or the undoing of one."""
    return new.origin is Origin.CORRECTED or bool(old and old.origin is Origin.CORRECTED)


def with_verdict(
    digest: bytes, old: Entry | None, label: Label, now: float, *, sure: bool = False, marked: bool = False
) -> Entry | None:
    """The entry after a filter's verdict, which never replaces what the user has said."""
    if not old or (old.origin is Origin.VERDICT and old.label != label):
        return Entry(digest, label, Origin.VERDICT, label, now, sure, marked or bool(old and old.marked))
    return old._replace(marked=True) if marked and not old.marked else None


def forgotten(digest: bytes, old: Entry | None, now: float) -> Entry:
    """It remembers which label was forgotten: both, if it had none of the user's."""
    if old and old.origin is Origin.FORGOTTEN:
        return old
    label, other = (old.label, old.label) if old and old.origin in BY_USER else (HAM, SPAM)
    return Entry(digest, label, Origin.FORGOTTEN, other, now, marked=bool(old and old.marked))


def without_rescue(entry: Entry) -> Entry:
    """The entry as it was before a move from Junk that turns out to have been a deletion."""
    return entry._replace(label=SPAM, origin=entry.prior) if entry.label == HAM else entry
