"""A weight for each token, and the score that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.uint32]
Scores = NDArray[np.float64]

_SLOTS_PER_TOKEN = 1.6
_PROBES = 24  # then a binary search, so that no cluster can slow it down


def damping(sizes: NDArray[np.intp]) -> Scores:
    """What the sum of a message's weights is divided by, since its tokens are far from independent."""
    return 0.266 * (sizes + 15.0) ** 0.75


@dataclass(frozen=True)
class Weights:
    """A sorted table that is also a hash table: four times as fast as a binary search alone.

    An entry is a token in its high half and the weight in its low half. Tokens are hashes, so they spread evenly, and
    an entry stands at or just after the slot that its value predicts. A gap repeats the entry that follows it.
    """

    table: NDArray[np.uint64]
    slots: int

    @classmethod
    def build(cls, tokens: Tokens, weights: NDArray[np.float32]) -> Self:
        """`tokens` must be distinct and ascending."""
        slots = int(len(tokens) * _SLOTS_PER_TOKEN) + 1
        entries = tokens.astype(np.uint64) << 32 | weights.view(np.uint32)
        ranks = np.arange(len(tokens))
        places = np.maximum.accumulate(_home(tokens, slots) - ranks) + ranks
        table = entries.repeat(np.diff(places, prepend=-1))
        ending = np.full(max(0, slots - len(table)) + 1, 0xFFFFFFFF << 32, np.uint64)
        return cls(np.concatenate([table, ending]), slots)

    def of(self, tokens: Tokens) -> NDArray[np.float32]:
        """The weight of each token, which is 0 for one never seen."""
        wanted = tokens.astype(np.uint64) << 32
        places = _home(tokens, self.slots)
        entries = self.table.take(places)
        early = np.flatnonzero(entries < wanted)
        for step in range(1, _PROBES):
            if len(early) < 16:
                break
            entries[early] = found = self.table.take(places[early] + step)
            early = early[found < wanted[early]]
        entries[early] = self.table.take(self.table.searchsorted(wanted[early]))
        entries ^= wanted
        entries *= entries <= 0xFFFFFFFF
        return entries.astype(np.uint32).view(np.float32)

    def score(self, messages: Sequence[Tokens]) -> Scores:
        """Each message must have a token."""
        if not messages:
            return np.zeros(0)
        sizes = np.fromiter(map(len, messages), np.intp, len(messages))
        sums: Scores = np.add.reduceat(self.of(np.concatenate(messages)), sizes.cumsum() - sizes, dtype=np.float64)
        return sums / damping(sizes)


def _home(tokens: Tokens, slots: int) -> NDArray[np.int64]:
    return tokens.astype(np.int64) * slots >> 32
