"""Training: naive Bayes counts, to which each message adds in proportion to how wrong the model is about it.

This is discriminative frequency estimation (Su, Zhang, Ling and Matwin, ICML 2008), with one change: on each visit
a message is scored with its own counts taken out. So every score is a held-out score, which sets the cut and
shows misplaced mail, and a wrongly labelled message can never vouch for itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamwatch.bayes.cut import choose_cut
from spamwatch.bayes.model import Scores, Tokens, Weights, damping
from spamwatch.bayes.numbering import number_tokens
from spamwatch.bayes.smoothing import laplace

ALPHA = 0.3
PASSES = 3  # two ranked 7% worse, and five no better
_SMALLEST_STEP = 0.01
_USUAL_OF = 10  # examples in the moving average of a class's margins
_SETTLED = 5.0  # an example this far on its own side has nothing to teach, and is not visited again
_SMALLEST_WEIGHT = 0.05  # dropping smaller ones shrinks the model and changes no figure
_INSIST_MARGIN = 1.5  # how far past the cut a correction is pushed, so that its near copies get past too
_MOST_INSISTED = 20  # counts; two corrections that contradict each other would otherwise outbid all other mail


class Example(NamedTuple):
    tokens: Tokens
    is_spam: bool
    insisted: bool = False  # the user singled it out, so it is never taken for misplaced


@dataclass(frozen=True)
class Trained:
    weights: Weights
    cut: float  # infinite when there is too little to go on
    held_out: Scores  # of each example


def train(examples: Sequence[Example]) -> Trained:
    """The same examples give the same model. Of two insisted ones that disagree, the later prevails."""
    counts = _Counts(examples)
    is_spam = np.array([example.is_spam for example in examples], np.bool_)
    insisted = np.array([example.insisted for example in examples], np.bool_)
    margins = [0.0] * len(examples)
    for seed in range(PASSES):
        usual = {False: 0.0, True: 0.0}  # a moving average of each class's margins
        for index in _mixed_order(is_spam, seed):
            side = examples[index].is_spam
            if margins[index] < _SETTLED:
                margins[index] = counts.visit(index, usual[side])
            usual[side] += (margins[index] - usual[side]) / _USUAL_OF
        held_out = np.where(is_spam, 1, -1) * margins
        cut = choose_cut(held_out[~is_spam], held_out[is_spam])
        for index in np.flatnonzero(insisted).tolist():
            counts.insist(index, cut)
    return Trained(counts.weights(), cut, held_out)


def _mixed_order(is_spam: NDArray[np.bool_], seed: int) -> list[int]:
    """A shuffle with both classes spread evenly, since a run of one class would make all mail look like it."""
    places = np.zeros(len(is_spam))
    for members in (np.flatnonzero(is_spam), np.flatnonzero(~is_spam)):
        scrambled = (np.arange(len(members), dtype=np.uint64) + (seed * 1_000_003 + 1)) * 0x9E3779B97F4A7C15
        scrambled = (scrambled ^ scrambled >> 32) * 0xD6E8FEB86659FD93
        places[members[scrambled.argsort()]] = (np.arange(len(members)) + 0.5) / max(1, len(members))
    order: list[int] = places.argsort(kind="stable").tolist()
    return order


def _sigmoid(x: float) -> float:
    return 1 / (1 + exp(min(-x, 50)))


class _Counts:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = examples
        sizes = np.array([len(example.tokens) for example in examples], np.intp)
        self._vocabulary, self._rows = number_tokens([example.tokens for example in examples])
        self._damping: list[float] = damping(sizes).tolist()
        self._pace: list[float] = ((300 / (sizes + 15)) ** 0.3).tolist()  # each word of a short message says more
        self._added = [0.0] * len(examples)
        # Smoothed ham and spam counts side by side, as one complex number, so that one lookup fetches both.
        self._table = laplace(np.zeros(2 * len(self._vocabulary), np.float32), ALPHA).view(np.complex64)

    def _margin(self, index: int, without: float) -> tuple[float, NDArray[np.intp], NDArray[np.complex64]]:
        """How far the example scores on its own side, less `without` of its counts."""
        row = self._rows[index].astype(np.intp)
        both = self._table.take(row)
        own, other = (both.imag, both.real) if self._examples[index].is_spam else (both.real, both.imag)
        ratios = (own - without if without else own) / other
        return float(np.add.reduce(np.log(ratios, out=ratios))) / self._damping[index], row, both

    def _add(self, index: int, amount: float, row: NDArray[np.intp], both: NDArray[np.complex64]) -> None:
        both += amount * 1j if self._examples[index].is_spam else amount
        self._table[row] = both
        self._added[index] += amount

    def visit(self, index: int, usual: float) -> float:
        """Learn from one example, and return its held-out margin."""
        margin, row, both = self._margin(index, self._added[index])
        step = _sigmoid(-margin) * self._pace[index]
        # Mail far on the wrong side is muted, as misplaced, unless its class usually is: then the model is wrong.
        step *= 0.5 if self._examples[index].insisted else _sigmoid(margin + 1 - min(0, usual))
        if step > _SMALLEST_STEP:
            self._add(index, step, row, both)
        return margin

    def insist(self, index: int, cut: float) -> None:
        """Count an example again until it is well on its own side of the cut. Its rarest tokens move the most."""
        cut = cut if cut < np.inf else 0
        wanted = _INSIST_MARGIN + (cut if self._examples[index].is_spam else -cut)
        while self._added[index] < _MOST_INSISTED:
            margin, row, both = self._margin(index, 0)
            if margin >= wanted:
                return
            self._add(index, 0.1 + self._added[index] / 4, row, both)

    def weights(self) -> Weights:
        values = np.log(self._table.imag / self._table.real)
        matters = (np.abs(values) >= _SMALLEST_WEIGHT).nonzero()[0]
        matters = matters[self._vocabulary[matters].argsort(kind="stable")]
        return Weights.build(self._vocabulary[matters], values[matters])
