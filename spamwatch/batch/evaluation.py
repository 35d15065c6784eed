"""How well the filter does on mail that it has not seen, beside textbook naive Bayes. Nothing is written."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import nsmallest
from typing import NamedTuple

import numpy as np

from spamwatch.bag import Bag
from spamwatch.batch.parser import parse_safely
from spamwatch.batch.reader import source_batches, weigh
from spamwatch.batch.workers import spread
from spamwatch.bayes.metrics import Outcome
from spamwatch.bayes.textbook import Textbook, words_of
from spamwatch.bayes.training import Example, train
from spamwatch.errors import SpamwatchError
from spamwatch.labels import HAM, LABELS, SPAM, Label
from spamwatch.rules.examples import MAX_EXAMPLES
from spamwatch.rules.roles import imported_label
from spamwatch.rules.verdict import with_caution
from spamwatch.stores.imports import Source, read_source
from spamwatch.stores.store import Skipped

FOLDS = 4
_TEXT = 20_000  # characters that the textbook classifier reads


class Sample(NamedTuple):
    digest: bytes
    tokens: bytes
    words: str


@dataclass(frozen=True)
class Evaluation:
    ours: Outcome
    textbook: Outcome


def evaluate(labelled: Callable[[Label], Iterable[Sample]], caution: float) -> Evaluation:
    """Cross-validate."""
    seen: set[bytes] = set()

    def distinct(label: Label) -> Iterator[Sample]:
        for sample in labelled(label):
            if sample.digest not in seen:
                seen.add(sample.digest)
                yield sample

    samples = {label: nsmallest(MAX_EXAMPLES, distinct(label)) for label in LABELS}
    if short := [label for label in LABELS if len(samples[label]) < FOLDS]:
        raise SpamwatchError(
            f"too little labelled {' and '.join(short)} to hold any out; name more with --{short[0]} PATH"
        )
    folds = list(spread(partial(_test_fold, samples), range(2 * FOLDS)))
    return Evaluation(_pool(folds[:FOLDS], caution), _pool(folds[FOLDS:], None))


def sample_sources(sources: Sequence[Source], label: Label) -> Iterator[Sample]:
    def read(batch: list[Source]) -> list[Sample]:
        results = (result for result in map(read_source, batch) if not isinstance(result, Skipped))
        return samples_of([m.data for result in results for m in result if imported_label(label, m.role) == label])

    return (sample for batch in spread(read, source_batches(sources)) for sample in batch)


def samples_of(raws: Iterable[bytes]) -> list[Sample]:
    messages = list(map(parse_safely, raws))
    return [
        Sample(m.identity.digest, reading.tokens, " ".join(words_of(f"{m.subject} {m.text[:_TEXT]}", repeats=True)))
        for m, reading in zip(messages, weigh(messages, None), strict=True)
    ]


def _test_fold(samples: Mapping[Label, list[Sample]], job: int) -> Outcome:
    """The first jobs test our model on each fold, and the rest the textbook's."""
    fold = job % FOLDS
    known = {label: [s for i, s in enumerate(samples[label]) if i % FOLDS != fold] for label in LABELS}
    ham, spam = (samples[label][fold::FOLDS] for label in LABELS)
    if job < FOLDS:
        trained = train([Example(Bag.from_stored(s.tokens), label == SPAM) for label in LABELS for s in known[label]])
        scores = [trained.weights.score([Bag.from_stored(s.tokens) for s in held]) for held in (ham, spam)]
        return Outcome(scores[0], scores[1], trained.cut)
    textbook = Textbook({label: (s.words.split() for s in known[label]) for label in LABELS})
    logs = [[textbook.log_probabilities(s.words.split()) for s in held] for held in (ham, spam)]
    odds = [np.array([log[SPAM] - log[HAM] for log in side]) for side in logs]
    return Outcome(odds[0], odds[1], 1e-9)


def _pool(folds: Sequence[Outcome], caution: float | None) -> Outcome:
    cut = float(np.median([fold.cut for fold in folds]))
    ham, spam = np.concatenate([fold.ham for fold in folds]), np.concatenate([fold.spam for fold in folds])
    return Outcome(ham, spam, cut if caution is None else with_caution(cut, caution))
