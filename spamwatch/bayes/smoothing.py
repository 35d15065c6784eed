"""Laplace smoothing, for the filter and the demos alike."""

import numpy as np
from numpy.typing import NDArray


def laplace[Count: (float, NDArray[np.float32])](
    count: Count, alpha: float, total: float | None = None, outcomes: int = 0
) -> Count:
    """The share of `total` that `count` has once each of the outcomes has been seen `alpha` more times.

    With no total it is the smoothed count itself, for a ratio in which the totals are taken to be equal.
    """
    smoothed = count + alpha
    return smoothed if total is None else smoothed / (total + alpha * outcomes)
