"""The words that every layer shares. The values are stored in the ledger."""

from enum import Enum, auto
from typing import Final, Literal

Label = Literal["ham", "spam"]
Verdict = Literal["ham", "unsure", "spam"]

HAM: Final = "ham"
UNSURE: Final = "unsure"
SPAM: Final = "spam"
LABELS: Final[tuple[Label, Label]] = (HAM, SPAM)

MINIMUM: Final = {HAM: 20, SPAM: 10}  # examples without which nothing is junked by its score

ONLY_MAILBOX: Final = "default"  # the name of a config's mailbox, if it has just one


class Strength(Enum):
    """How far an example is believed."""

    INSISTED = auto()  # the user singled it out, so it is never taken for misplaced
    USUAL = auto()
    DOUBTFUL = auto()  # nobody chose its label, so it is left out if the rest speak against it
    SUSPECT = auto()  # it may be one of many that vouch for each other, so the rest must speak for it
