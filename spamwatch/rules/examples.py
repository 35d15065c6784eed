"""Which messages the model learns from, and which give way to keep the ledger bounded."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice, zip_longest
from typing import NamedTuple

from spamwatch.labels import HAM, MINIMUM, SPAM, Strength
from spamwatch.rules.correspondents import SEVERAL
from spamwatch.rules.labels import UNREAD, Act, Entry
from spamwatch.rules.places import DAY, Place

MAX_EXAMPLES = 5000  # of each label
MAX_VERDICTS = 1200  # of each side
BYTES_PER_EXAMPLE = 3300  # on average, so that long mail cannot outgrow memory
SCARCE_HAM = 50
_LARGE = 32_000  # bytes; all larger mail is one kind, or most of a sample would be mail with attachments
_SLACK = 1.05  # choosing what to drop reads all tokens, so it is not done for every new example


class Habits(NamedTuple):
    """What the user has done so far."""

    labelled: Mapping[str, int]  # by label, another filter's spam included; counted as far as SCARCE_HAM
    last_correction: float


def lives_on_verdicts(labelled: Mapping[str, int]) -> bool:
    """A user who only drags spam out has no other ham than what we kept."""
    return labelled[HAM] < MINIMUM[HAM] and labelled[SPAM] > 0


def may_train(entry: Entry, habits: Habits) -> bool:
    """The user's labels, another filter's spam and, with care, some of our own verdicts.

    A model that feeds on its own verdicts decays. So a verdict counts only if the user has corrected something since,
    which shows that they look, and only if it was sure, or is ham while ham labels are scarce.
    """
    if entry.act is not Act.VERDICT:
        return entry.is_label or entry.act is Act.FILTERED
    if entry.label == HAM and lives_on_verdicts(habits.labelled):
        return True
    is_needed = entry.label == HAM and habits.labelled[HAM] < SCARCE_HAM
    return entry.time <= habits.last_correction and (entry.sure or is_needed)


def in_training_order(entries: Iterable[Entry]) -> list[Entry]:
    """By digest, so that the model does not depend on the order of reading, but the user's deliberate acts by time."""
    return sorted(entries, key=lambda entry: (entry.time if entry.is_insisted else 0, entry.digest))


def strengths(entries: Sequence[Entry]) -> list[Strength]:
    """Unread mail in the inbox may be spam that was never tidied away. Newsletters differ from that by coming again."""
    letters_from = Counter(entry.sender for entry in entries if entry.label == HAM and entry.sender)

    def strength(entry: Entry) -> Strength:
        if entry.is_insisted:
            return Strength.INSISTED
        if entry.act not in (Act.VERDICT, Act.FILTERED, Act.FOUND):
            return Strength.USUAL
        if entry.label == HAM and entry.read_on == UNREAD and letters_from[entry.sender] < SEVERAL:
            return Strength.SUSPECT
        return Strength.USUAL if entry.act is Act.VERDICT and not entry.read_on else Strength.DOUBTFUL

    return list(map(strength, entries))


def pools(sized: Sequence[tuple[Entry, int]]) -> Iterator[tuple[list[tuple[Entry, int]], int]]:
    """Each group of entries that has too many tokens, newest first and with their sizes, and how many may stay."""
    groups = defaultdict(list)
    for entry, size in sorted(sized, key=lambda pair: -pair[0].time):
        is_spent = entry.act in (Act.WITHDRAWN, Act.FORGOTTEN)
        room = 0 if is_spent else MAX_VERDICTS if entry.act is Act.VERDICT else MAX_EXAMPLES
        groups[entry.label, room].append((entry, size))
    for (_, room), group in groups.items():
        if len(group) > room * _SLACK or sum(size for _, size in group) > room * BYTES_PER_EXAMPLE * _SLACK:
            yield group, room


def surplus(group: Sequence[tuple[Entry, int]], repetitions: Sequence[float], room: int) -> list[bytes]:
    """The digests of those that must drop their tokens: the most repetitive first, and corrections last."""
    ranked = sorted(zip(group, repetitions, strict=True), key=lambda row: (not row[0][0].is_correction, row[1]))
    sizes = accumulate(size for (_, size), _ in ranked)
    return [
        entry.digest
        for count, (((entry, _), _), size) in enumerate(zip(ranked, sizes, strict=True))
        if count >= room or size > room * BYTES_PER_EXAMPLE
    ]


def worth_fetching(places: Iterable[Place], room: int) -> set[Place]:
    """A sample of old mail across folders, years and sizes, so that no flood of one kind crowds out the rest."""
    kinds = defaultdict(list)
    for place in sorted(places, key=lambda place: (place.stamp.date, place.name), reverse=True):
        kinds[place.folder, place.stamp.date // (365 * DAY), min(place.stamp.size, _LARGE).bit_length()].append(place)
    in_turn = (place for turn in zip_longest(*kinds.values()) for place in turn if place)
    return set(islice(in_turn, max(0, room)))
