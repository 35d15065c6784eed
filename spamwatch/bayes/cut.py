"""The score above which mail is junked. It errs towards keeping mail, the more so the less ham has been seen."""

from math import inf, log, sqrt

import numpy as np

from spamwatch.bayes.model import Scores
from spamwatch.labels import MINIMUM

# Examples of one kind, such as a program's notices, count for no more than so many.
_IN_THE_MINIMUM, _IN_THE_CUT = 8, 30


def choose_cut(ham_scores: Scores, ham_alike: Scores, spam_alike: Scores) -> float:
    """The cut for a model whose ham got these held-out scores. Each example comes with the number that are like it."""
    is_one_kind = np.minimum(1, _IN_THE_MINIMUM / ham_alike).sum() < 2 * _IN_THE_MINIMUM
    if len(ham_alike) < MINIMUM["ham"] or len(spam_alike) < MINIMUM["spam"] or is_one_kind:
        return inf
    ham_worth, spam_worth = np.minimum(1, _IN_THE_CUT / ham_alike), np.minimum(1, _IN_THE_CUT / spam_alike)
    ham, spam = float(ham_worth.sum()), float(spam_worth.sum())
    # Later ham is less like the examples than they are like each other, so their scores alone promise too much.
    for_little_ham = 3 - 0.18 * log(ham)
    # Where spam outnumbers scarce ham by about three to one or more, any unfamiliar message looks like spam.
    for_imbalance = min(3.8, 4.8 * max(0, log(spam / ham) - 1.03)) * min(1, sqrt(110 / ham))
    # A high rank, not the highest: the top few are mostly spam in the wrong folder.
    order = np.argsort(ham_scores)
    rank = ham_worth[order].cumsum().searchsorted(0.8 * ham_worth.sum(), "right")
    return max(for_little_ham + for_imbalance, float(ham_scores[order[rank]]) + 3.1)
