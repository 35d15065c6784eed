"""Whose label wins. Each entry records the act that it rests on, and no act replaces one of a higher rank."""

from enum import StrEnum, auto
from typing import NamedTuple

from spamwatch.labels import HAM, SPAM, UNSURE, Label, Verdict


class Act(StrEnum):
    VERDICT = auto()  # spamwatch judged it
    FILTERED = auto()  # another filter put it in Junk
    FOUND = auto()  # it lay in a folder before we looked
    GUESSED = auto()  # the user moved it to a folder that looks like an archive, but may be a Trash
    BULK = auto()  # the user imported, copied or archived it, among many
    WITHDRAWN = auto()  # the user gave another role to the folder that taught it
    SINGLED = auto()  # the user put it in a labelled folder, or named its file, by itself
    MOVED = auto()  # the user moved it to the other side
    MARKED = auto()  # with `mark`, or on the review page
    FORGOTTEN = auto()  # with `forget`
    OURS = auto()  # spamwatch wrote it: a digest


# Of two acts with the same rank, the later wins.
RANKS = frozendict(
    {
        Act.VERDICT: 1,
        Act.FILTERED: 2,
        Act.FOUND: 3,
        Act.GUESSED: 4,
        Act.BULK: 5,
        Act.WITHDRAWN: 5,
        Act.SINGLED: 6,
        Act.MOVED: 6,
        Act.MARKED: 6,
        Act.FORGOTTEN: 6,
        Act.OURS: 7,
    }
)
UNREAD = -1
IN_BULK = (Act.FOUND, Act.GUESSED, Act.BULK)  # labels that may be slips
BY_USER = (*IN_BULK, Act.SINGLED, Act.MOVED, Act.MARKED)


class Entry(NamedTuple):
    """What is known of one message, wherever its copies are."""

    digest: bytes
    label: Label  # an unsure verdict is ham
    act: Act
    first_label: Label  # a move back to it is an undo, not another correction
    time: float
    sure: bool = False  # a verdict far from the cut
    marked: bool = False  # called spam before delivery, so Sieve will put it in Junk
    prior: Act = Act.VERDICT  # that this act replaced
    unsure: bool = False  # the verdict was
    sender: int = 0  # see `correspondents.sender_of`
    authenticated: bool = False
    read_on: int = 0  # the day of its date if it was read and kept; UNREAD; or 0 where nothing tells
    server: int = 0  # as in `Identity`, like `authenticated`
    name: int = 0

    @property
    def is_label(self) -> bool:
        """Whether it is the user's word, and not a filter's."""
        return self.act in BY_USER

    @property
    def is_correction(self) -> bool:
        return self.is_label and self.label != self.first_label

    @property
    def is_insisted(self) -> bool:
        """Whether the model must follow it, even against the rest of the mail."""
        return self.is_correction or self.act in (Act.SINGLED, Act.MARKED)


class Lesson(NamedTuple):
    label: Label
    act: Act
    left_side: Label | None = None  # the side that a move came from


def may_replace(old: Entry | None, act: Act) -> bool:
    return old is None or old.act is Act.WITHDRAWN or RANKS[act] >= RANKS[old.act]


def relabel(digest: bytes, old: Entry | None, lesson: Lesson, now: float) -> Entry | None:
    """The entry after a lesson, or None if the old one stands."""
    label, act, _ = lesson
    if not may_replace(old, act) and not _brings_back(old, lesson):
        return None
    if old is None or old.act in (Act.FORGOTTEN, Act.WITHDRAWN):
        return Entry(digest, label, act, lesson.left_side or label, now)
    if old.label == label:  # a confirmation, which only a higher rank makes worth recording
        return old._replace(act=act, time=now, prior=old.act) if RANKS[act] > RANKS[old.act] else None
    reverses_a_filter = not old.is_label and RANKS[act] > RANKS[Act.FOUND]
    first_label = old.first_label if reverses_a_filter or lesson.left_side not in (None, label) else label
    return Entry(digest, label, act, first_label, now, prior=old.act)


def _brings_back(old: Entry | None, lesson: Lesson) -> bool:
    """Any import undoes the forgetting of a whole folder.

    One that was forgotten by itself must not come back with the import that taught it, but may with the opposite one.
    """
    if not old or old.act is not Act.FORGOTTEN or lesson.act is not Act.BULK:
        return False
    return old.prior is Act.BULK or lesson.label not in (old.label, old.first_label)


def with_verdict(
    digest: bytes, old: Entry | None, verdict: Verdict, now: float, *, sure: bool = False, marked: bool = False
) -> Entry | None:
    """The entry after a verdict of ours, or None if the old one stands."""
    label: Label = SPAM if verdict == SPAM else HAM
    if old is None or (may_replace(old, Act.VERDICT) and old.label != label):
        marked |= bool(old and old.marked)
        return Entry(digest, label, Act.VERDICT, label, now, sure, marked, unsure=verdict == UNSURE)
    return old._replace(marked=True) if marked and not old.marked else None


def forgotten(digest: bytes, old: Entry | None, now: float, *, in_bulk: bool = False) -> Entry:
    """It remembers which label was forgotten (both, if it had none of the user's) and, as its `prior`, how."""
    prior = Act.BULK if in_bulk else Act.VERDICT
    if old and old.act in (Act.FORGOTTEN, Act.OURS):
        return old if in_bulk else old._replace(prior=prior)
    label, other = (old.label, old.label) if old and old.is_label else (HAM, SPAM)
    return Entry(digest, label, Act.FORGOTTEN, other, now, marked=bool(old and old.marked), prior=prior)


def own_message(digest: bytes, now: float) -> Entry:
    return Entry(digest, HAM, Act.OURS, HAM, now)


def withdrawn(old: Entry, side: Label) -> Entry | None:
    """The entry after its folder, which taught `side`, is given another role. None if it stands."""
    was_taught = old.label == side and old.act is not Act.VERDICT
    return old._replace(act=Act.WITHDRAWN) if was_taught and may_replace(old, Act.WITHDRAWN) else None


def taken_back(old: Entry) -> Entry | None:
    """The entry as it was before a rescue into a folder that has turned out to be a Trash. None if it stands."""
    is_a_guess = old.is_correction and may_replace(old, Act.GUESSED)
    return old._replace(label=old.first_label, act=old.prior) if is_a_guess else None


def is_only_marked_since(earlier: Entry | None, now: Entry | None, label: Label) -> bool:
    """Whether nothing but a mark with this label lies between two entries, so that it can be undone."""
    if not now or (now.act, now.label) == (Act.MARKED, label):
        return True
    return earlier is not None and (now.act, now.label) == (earlier.act, earlier.label)


def outranks(there: Entry, coming: Entry) -> bool:
    """Where two ledgers merge, whether an entry stands. Their clocks say nothing, so the plainer act wins."""
    if there.act in (Act.VERDICT, Act.WITHDRAWN):
        return False
    return (RANKS[there.act], there.is_correction) >= (RANKS[coming.act], coming.is_correction)


_HOW = {
    Act.VERDICT: "it has only spamwatch's own verdict, and no label of yours",
    Act.FILTERED: "as an example of spam, since another filter put it in Junk; your other mail can outvote it",
    Act.FOUND: "as {}, since it lay there when spamwatch first looked; your other mail can outvote it",
    Act.GUESSED: "as {}, since you moved it to a folder that looks like an archive",
    Act.BULK: "as {}, since you imported, copied or archived it; your other mail can outvote it",
    Act.WITHDRAWN: "not any more, since you gave its folder another role",
    Act.SINGLED: "as {}, since you gave it that label by itself",
    Act.MOVED: "as {}, since you moved it",
    Act.MARKED: "as {}, since you marked it",
    Act.FORGOTTEN: "not any more, since you had it forgotten",
    Act.OURS: "not at all, since it is spamwatch's own digest",
}


def how_learnt(entry: Entry | None) -> str:
    return _HOW[entry.act].format(entry.label) if entry else "not at all"
