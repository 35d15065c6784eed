"""A weight for each token, and the score that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from spamwatch.bag import Bag, Tokens

Scores = NDArray[np.float64]

_VOICES = np.array([1, 0.35, 0.45])  # louder headers junk more good mail while the model is young
_SLOTS_PER_TOKEN = 1.6
_PROBES = 24  # then a binary search, so that no cluster can slow it down


def damping(sizes: NDArray[np.intp]) -> Scores:
    """What the sum of so many weights is divided by, since tokens are far from independent."""
    return 0.146 * (sizes + 15.0) ** 0.85


def view_factors(sizes: NDArray[np.intp], pooled: float) -> Scores:
    """What the sum of each view's weights counts for, given a row of sizes for each message.

    Each view is damped by its own size, so that a few facts about the sender are heard beside a thousand words.
    Examples from tokenizer 1 have neither views nor traits, so as far as a model rests on those, it is `pooled` alike.
    """
    apart: Scores = _VOICES / damping(sizes)
    if not pooled:
        return apart
    together: Scores = np.array([1, 1, 0]) / damping(sizes[:, :1] + sizes[:, 1:2])
    return (1 - pooled) * apart + pooled * together


@dataclass(frozen=True)
class Weights:
    """A sorted table that is also a hash table: four times as fast as a binary search alone.

    An entry is a token in its high half and the weight in its low half. Tokens are hashes, so they spread evenly, and
    an entry stands at or just after the slot that its value predicts. A gap repeats the entry that follows it.
    """

    table: NDArray[np.uint64]
    slots: int
    pooled: float = 0

    @classmethod
    def build(cls, tokens: Tokens, weights: NDArray[np.float32], pooled: float = 0) -> Self:
        """`tokens` must be distinct and ascending."""
        slots = int(len(tokens) * _SLOTS_PER_TOKEN) + 1
        entries = tokens.astype(np.uint64) << 32 | weights.view(np.uint32)
        ranks = np.arange(len(tokens))
        places = np.maximum.accumulate(_home(tokens, slots) - ranks) + ranks
        table = entries.repeat(np.diff(places, prepend=-1))
        ending = np.full(max(0, slots - len(table)) + 1, 0xFFFFFFFF << 32, np.uint64)
        return cls(np.concatenate([table, ending]), slots, pooled)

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

    def shares(self, messages: Sequence[Bag]) -> Scores:
        """What each view adds to each message's score."""
        sizes = np.array([message.sizes for message in messages], np.intp).reshape(-1, 3)
        flat, sums = sizes.ravel(), np.zeros(sizes.size)
        if messages:
            weights, filled = self.of(np.concatenate([message.tokens for message in messages])), flat.nonzero()[0]
            sums[filled] = np.add.reduceat(weights, (flat.cumsum() - flat)[filled], dtype=np.float64)
        return sums.reshape(-1, 3) * view_factors(sizes, self.pooled)

    def score(self, messages: Sequence[Bag]) -> Scores:
        scores: Scores = self.shares(messages).sum(1)
        return scores


def _home(tokens: Tokens, slots: int) -> NDArray[np.int64]:
    return tokens.astype(np.int64) * slots >> 32


@dataclass(frozen=True)
class Blend(Weights):
    """These weights for a `share` of each score, and the `other`'s for the rest."""

    other: Weights | None = None
    share: float = 1

    def of(self, tokens: Tokens) -> NDArray[np.float32]:
        assert self.other
        return np.float32(self.share) * super().of(tokens) + np.float32(1 - self.share) * self.other.of(tokens)
