"""Which messages the model learns from, and which give way to keep the ledger bounded."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from spamwatch.labels import HAM, MINIMUM, SPAM
from spamwatch.rules.labels import Act, Entry

MAX_EXAMPLES = 5000  # of each label
MAX_VERDICTS = 1200  # of each side
BYTES_PER_EXAMPLE = 3300  # on average, so that long mail cannot outgrow memory
SCARCE_HAM = 50


class Habits(NamedTuple):
    """What the user has done so far."""

    labelled: Mapping[str, int]  # by label; counted as far as SCARCE_HAM
    last_correction: float


def lives_on_verdicts(labelled: Mapping[str, int]) -> bool:
    """A user who only drags spam out has no other ham than what we kept."""
    return labelled[HAM] < MINIMUM[HAM] and labelled[SPAM] > 0


def may_train(entry: Entry, habits: Habits) -> bool:
    """The user's labels and, with care, some of our own verdicts.

    A model that feeds on its own verdicts decays. So a verdict counts only if the user has corrected something since,
    which shows that they look, and only if it was sure, or is ham while ham labels are scarce.
    """
    if entry.act is not Act.VERDICT:
        return entry.is_label
    if entry.label == HAM and lives_on_verdicts(habits.labelled):
        return True
    is_needed = entry.label == HAM and habits.labelled[HAM] < SCARCE_HAM
    return entry.time <= habits.last_correction and (entry.sure or is_needed)


def in_training_order(entries: Iterable[Entry]) -> list[Entry]:
    """By digest, so that the model does not depend on the order of reading, but the user's deliberate acts by time."""
    return sorted(entries, key=lambda entry: (entry.time if entry.is_insisted else 0, entry.digest))


def surplus(sized: Sequence[tuple[Entry, int]]) -> list[bytes]:
    """Of entries with so many bytes of tokens, the digests of those that must drop them: corrections go last."""
    counts: Counter[tuple[str, int]] = Counter()
    sizes: Counter[tuple[str, int]] = Counter()
    dropped = []
    for entry, size in sorted(sized, key=lambda pair: (pair[0].is_correction, pair[0].time))[::-1]:
        room = MAX_EXAMPLES if entry.is_label else MAX_VERDICTS if entry.act is Act.VERDICT else 0
        counts[entry.label, room] += 1
        sizes[entry.label, room] += size
        if counts[entry.label, room] > room or sizes[entry.label, room] > room * BYTES_PER_EXAMPLE:
            dropped.append(entry.digest)
    return dropped
