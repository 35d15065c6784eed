"""Training: naive Bayes counts, to which each message adds in proportion to how wrong the model is about it.

This is discriminative frequency estimation (Su, Zhang, Ling and Matwin, ICML 2008), with one change: on each visit
a message is scored with its own counts taken out. So every score is a held-out score, which sets the cut and
shows misplaced mail, and a wrongly labelled message can never vouch for itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from math import exp
from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamwatch.bag import Bag
from spamwatch.bayes.cut import choose_cut
from spamwatch.bayes.model import Scores, Weights, damping, view_factors
from spamwatch.bayes.numbering import number_tokens
from spamwatch.bayes.smoothing import laplace
from spamwatch.labels import Strength

ALPHA = 0.4
PASSES = 3  # two ranked 7% worse, and five no better
_SMALLEST_STEP = 0.01
_USUAL_OF = 10  # examples in the moving average of a class's margins
_SETTLED = 5.0  # an example this far on its own side has nothing to teach, and is not visited again
_APART = 0.5  # how far a view learns from its own mistakes, not the sum's; 0 ranked 10% worse, and 1 about 5%
# Smaller ratios are dropped, by the number of examples. A large model halves at no cost, but a young one needs them.
_SMALLEST_RATIO = (2000, 5000), (0.1, 0.25)
_INSIST_MARGIN = 1.5  # how far past the cut a correction is pushed, so that its near copies get past too
_MOST_INSISTED = 20  # counts; two corrections that contradict each other would otherwise outbid all other mail
# The margins below which an example is left out. Stricter ones catch more spam, and junk more unusual good mail.
_DOUBTFUL_HAM, _SUSPECT_HAM = -0.5, 1.5
# Another filter's spam is believed the less, the greater the share of it that looks like ham.
_DOUBTFUL_SPAM = (0.03, 0.15), (-1.0, 0.25)
_SAMPLED = np.arange(48)  # of an example's tokens

_Column = NDArray[np.float32]


class Example(NamedTuple):
    bag: Bag
    is_spam: bool
    strength: Strength = Strength.USUAL


@dataclass(frozen=True)
class Trained:
    weights: Weights
    cut: float  # infinite when there is too little to go on
    held_out: Scores  # of each example


def train(examples: Sequence[Example]) -> Trained:
    """The same examples give the same model. Of two insisted ones that disagree, the later prevails.

    A first model, made without the suspects, says which doubtful and suspect examples to leave out of the second.
    """
    strengths = [example.strength for example in examples]
    is_suspect = np.array([strength is Strength.SUSPECT for strength in strengths], np.bool_)
    first = _fit(list(compress(examples, ~is_suspect)))
    if first.cut == np.inf:  # too little to tell by
        doubtful = [e._replace(strength=Strength.DOUBTFUL) if e.strength is Strength.SUSPECT else e for e in examples]
        return train(doubtful) if is_suspect.any() else first
    scores = np.empty(len(examples))
    scores[~is_suspect] = first.held_out
    scores[is_suspect] = first.weights.score([example.bag for example in compress(examples, is_suspect)])
    is_spam = np.array([example.is_spam for example in examples], np.bool_)
    is_doubtful = np.array([strength is Strength.DOUBTFUL for strength in strengths], np.bool_)
    mistaken = np.count_nonzero(scores[is_doubtful & is_spam] < 0) / max(1, int((is_doubtful & is_spam).sum()))
    least = np.where(is_suspect, _SUSPECT_HAM, np.where(is_spam, np.interp(mistaken, *_DOUBTFUL_SPAM), _DOUBTFUL_HAM))
    is_kept = ~(is_doubtful | is_suspect) | (np.where(is_spam, scores, -scores) >= least)
    second = first if (is_kept == ~is_suspect).all() else _fit(list(compress(examples, is_kept)))
    if second.cut == np.inf:
        return Trained(first.weights, first.cut, scores)
    scores[is_kept] = second.held_out
    # Leaving out the ham that looks like spam must not lower the cut.
    return Trained(second.weights, max(first.cut, second.cut), scores)


def _fit(examples: Sequence[Example]) -> Trained:
    counts = _Counts(examples)
    is_spam = np.array([example.is_spam for example in examples], np.bool_)
    insisted = np.array([example.strength is Strength.INSISTED for example in examples], np.bool_)
    alike = counts.alike()
    margins = [0.0] * len(examples)
    for seed in range(PASSES):
        usual = {False: 0.0, True: 0.0}  # a moving average of each class's margins
        for index in _mixed_order(is_spam, seed):
            side = examples[index].is_spam
            if margins[index] < _SETTLED:
                margins[index] = counts.visit(index, usual[side])
            usual[side] += (margins[index] - usual[side]) / _USUAL_OF
        held_out = np.where(is_spam, 1, -1) * margins
        cut = choose_cut(held_out[~is_spam], alike[~is_spam], alike[is_spam])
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


def _weights(log_ratios: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each ratio counts by the square root of its strength, which ranked 9% better: weak ones are mostly chance."""
    weights: NDArray[np.float32] = log_ratios * np.sqrt(np.abs(log_ratios))
    return weights


class _Views(NamedTuple):
    """The views that one example has tokens in."""

    sizes: NDArray[np.intp]
    starts: NDArray[np.intp]
    factors: list[float]  # for the message's score
    own_factors: list[float]  # for the view's, as if it were alone


class _Counts:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = examples
        self._vocabulary, self._rows = number_tokens([example.bag.tokens for example in examples])
        sides = ([not e.bag.has_views for e in examples if e.is_spam == side] for side in (False, True))
        self._pooled = max(sum(side) / max(1, len(side)) for side in sides)
        self._apart = _APART * (1 - self._pooled)
        sizes = np.array([example.bag.sizes for example in examples], np.intp).reshape(-1, 3)
        starts, counts = sizes.cumsum(1) - sizes, (3 - (sizes[:, ::-1] > 0).argmax(1)).tolist()
        factors, own = (
            (view_factors(sizes, self._pooled) * (sizes > 0)).tolist(),
            ((sizes > 0) / damping(sizes)).tolist(),
        )
        self._views = [_Views(sizes[i, :n], starts[i, :n], factors[i][:n], own[i][:n]) for i, n in enumerate(counts)]
        self._pace: list[float] = (
            (300 / (sizes.sum(1) + 15)) ** 0.3
        ).tolist()  # each word of a short message says more
        self._added: list[NDArray[np.float32] | None] = [None] * len(examples)  # to each view
        self._insisted = [0.0] * len(examples)
        # Smoothed ham and spam counts side by side, as one complex number, so that one lookup fetches both.
        self._table = laplace(np.zeros(2 * len(self._vocabulary), np.float32), ALPHA).view(np.complex64)

    def alike(self) -> Scores:
        """For each example, how many are like it: three quarters of its tokens are in at least so many."""
        if not self._rows:
            return np.ones(0)
        holders = np.bincount(np.concatenate(self._rows))
        samples = np.stack([row.take(_SAMPLED * len(row) // len(_SAMPLED)) for row in self._rows])
        return np.sort(holders.take(samples))[:, len(_SAMPLED) // 4].astype(np.float64)

    def _fetch(self, index: int) -> tuple[NDArray[np.intp], NDArray[np.complex64], _Column, _Column]:
        """Where an example's counts are, both of them, and of those its own side's and the other's."""
        row = self._rows[index].astype(np.intp)
        both = self._table.take(row)
        return (row, both, both.imag, both.real) if self._examples[index].is_spam else (row, both, both.real, both.imag)

    def _add(self, index: int, steps: list[float], own: _Column) -> None:
        amounts, before = np.array(steps, np.float32), self._added[index]
        own += amounts.repeat(self._views[index].sizes)
        self._added[index] = amounts if before is None else before + amounts

    def visit(self, index: int, usual: float) -> float:
        """Learn from one example, and return its held-out margin: how far it scores on its own side."""
        row, both, own, other = self._fetch(index)
        views, added = self._views[index], self._added[index]
        # The floor is for two views that share a hash, of which only one was counted.
        ratios = (own if added is None else np.maximum(own - added.repeat(views.sizes), ALPHA)) / other
        sums = np.add.reduceat(np.log(ratios, out=ratios), views.starts).tolist()
        margin: float = sum(map(mul, sums, views.factors))
        # Mail far on the wrong side is muted, as misplaced, unless its class usually is: then the model is wrong.
        trust = 0.5 if self._examples[index].strength is Strength.INSISTED else _sigmoid(margin + 1.2 - min(0, usual))
        pace, shared = trust * self._pace[index], (1 - self._apart) * margin
        steps = [pace * _sigmoid(-shared - self._apart * alone) for alone in map(mul, sums, views.own_factors)]
        if max(steps) > _SMALLEST_STEP:
            self._add(index, steps, own)
            self._table[row] = both
        return margin

    def insist(self, index: int, cut: float) -> None:
        """Count an example again until it is well on its own side of the cut. Its rarest tokens move the most."""
        cut = cut if cut < np.inf else 0
        wanted = _INSIST_MARGIN + (cut if self._examples[index].is_spam else -cut)
        row, both, own, other = self._fetch(index)
        views = self._views[index]
        while self._insisted[index] < _MOST_INSISTED:
            sums = np.add.reduceat(_weights(np.log(own / other)), views.starts).tolist()
            if sum(map(mul, sums, views.factors)) >= wanted:
                break
            step = 0.1 + self._insisted[index] / 4
            self._insisted[index] += step
            self._add(index, [step] * len(sums), own)
        self._table[row] = both

    def weights(self) -> Weights:
        ratios = np.log(self._table.imag / self._table.real)
        matters = (np.abs(ratios) >= np.interp(len(self._examples), *_SMALLEST_RATIO)).nonzero()[0]
        matters = matters[self._vocabulary[matters].argsort(kind="stable")]
        return Weights.build(self._vocabulary[matters], _weights(ratios[matters]), self._pooled)
