"""How well scores tell ham from spam."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spamwatch.bayes.model import Scores


@dataclass(frozen=True)
class Outcome:
    """The scores of held-out mail, and the cut from which it was junked."""

    ham: Scores
    spam: Scores
    cut: float

    @property
    def ham_junked(self) -> int:
        return int((self.ham >= self.cut).sum())

    @property
    def spam_missed(self) -> int:
        return int((self.spam < self.cut).sum())

    @property
    def roc_error(self) -> float:
        """(1-ROCA)%: the percentage of ham and spam pairs that are ranked the wrong way round. A tie counts half."""
        ham = np.sort(self.ham)
        right = (ham.searchsorted(self.spam, "left") + ham.searchsorted(self.spam, "right")).sum() / 2
        return float(100 * (1 - right / len(ham) / len(self.spam)))

    def trade_off(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The percentages of ham junked and of spam missed, at every possible cut."""
        cuts = np.sort(np.concatenate([self.ham, self.spam]))
        junked = 1 - np.sort(self.ham).searchsorted(cuts) / len(self.ham)
        return 100 * junked, 100 * np.sort(self.spam).searchsorted(cuts) / len(self.spam)
