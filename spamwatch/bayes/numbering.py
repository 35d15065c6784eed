"""Numbering the distinct tokens of many messages, as `np.unique` would, but without sorting them all.

Each token is written to the slot that its high bits name. Only those that lose their slot to another are sorted.
The work goes in runs that fit the CPU's cache.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from spamwatch.bayes.model import Tokens

_RUN = 1 << 15
_MAX_BITS = 22


def number_tokens(messages: Sequence[Tokens]) -> tuple[Tokens, list[NDArray[np.uint32]]]:
    """The vocabulary, in no order, and for each message the places of its tokens in it."""
    tokens = np.concatenate([np.zeros(0, np.uint32), *messages])
    runs = [tokens[start : start + _RUN] for start in range(0, len(tokens), _RUN)]
    bits = min(_MAX_BITS, len(tokens).bit_length() + 1)
    shift = 32 - bits
    holders = np.zeros(1 << bits, np.uint32)  # an empty slot holds 0, which belongs in the first
    for run in runs:
        holders[(run >> shift).astype(np.intp)] = run
    is_held = holders != 0
    is_held[0] = True
    held = is_held.nonzero()[0]
    winners = holders.take(held)
    holders[held] = np.arange(len(held), dtype=np.uint32)

    lost = []
    for run in runs:
        numbers = holders.take((run >> shift).astype(np.intp))
        where = (winners.take(numbers) != run).nonzero()[0]
        lost.append((where, run.take(where)))
        run[:] = numbers
    losers, places = np.unique(np.concatenate([tokens[:0], *(values for _, values in lost)]), return_inverse=True)
    for run, (where, _) in zip(runs, lost, strict=True):
        run[where], places = len(winners) + places[: len(where)], places[len(where) :]
    rows = [tokens[start:end] for start, end in pairwise(accumulate(map(len, messages), initial=0))]
    return np.concatenate([winners, losers]), rows
