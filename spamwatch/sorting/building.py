"""From stored examples to a model."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from spamwatch.labels import HAM, SPAM
from spamwatch.storage import examples
from spamwatch.storage.examples import Stored
from spamwatch.storage.ledger import Ledger, Origin
from spamwatch.storage.models import Model, Summary

if TYPE_CHECKING:
    from spamwatch.bayes.training import Example

_MISPLACED = 5
_MISPLACED_MARGIN = 2.0


def build_from_ledger(ledger: Ledger) -> Model:
    mark = examples.mark(ledger)  # first: a label that comes in between then leaves the model stale, not wrong
    return build(examples.select(ledger), mark)


def as_examples(stored: Sequence[Stored]) -> list["Example"]:
    import numpy as np

    from spamwatch.bayes.training import Example

    return [
        Example(np.frombuffer(s.tokens, "<u4"), s.label == SPAM, s.origin in (Origin.SINGLED, Origin.CORRECTED))
        for s in stored
    ]


def build(stored: Sequence[Stored], mark: str) -> Model:
    from spamwatch.bayes.training import train

    trained = train(as_examples(stored))
    doubts = [
        (wrongness, s.digest.hex(), str(s.label))
        for s, score in zip(stored, trained.held_out.tolist(), strict=True)
        if s.origin == Origin.PLACED and (wrongness := score if s.label == HAM else -score) > _MISPLACED_MARGIN
    ]
    spam = sum(s.label == SPAM for s in stored)
    summary = Summary(
        mark,
        time.time(),
        trained.cut,
        {HAM: len(stored) - spam, SPAM: spam},
        sum(s.origin == Origin.VERDICT for s in stored),
        [(digest, label) for _, digest, label in sorted(doubts, reverse=True)[:_MISPLACED]],
        trained.weights.slots,
    )
    return Model(summary, trained.weights.table.astype("<u8", copy=False).tobytes())
