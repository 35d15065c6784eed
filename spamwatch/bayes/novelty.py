"""Which examples to keep when there are too many: those that are least like the newer ones."""

from collections.abc import Iterable

import numpy as np

from spamwatch.bag import Bag

_BITS = 22


def repetitions(newest_first: Iterable[Bag]) -> list[float]:
    """For each example, how often its tokens have come before, as the mean of the logarithms.

    Of 5,000 like notices the first few score low and the rest high, while a letter scores low however old it is.
    """
    seen, scores = np.ones(1 << _BITS, np.float32), []
    for bag in newest_first:
        slots = bag.tokens >> 32 - _BITS
        counts = seen.take(slots)
        scores.append(float(np.log(counts).mean()))
        seen[slots] = counts + 1
    return scores
