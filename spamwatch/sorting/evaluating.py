"""How well the filter does on mail that it has not seen, beside textbook naive Bayes. Nothing is written."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import nsmallest
from typing import NamedTuple

import numpy as np

from spamwatch.bayes.metrics import Outcome
from spamwatch.bayes.textbook import Textbook, words_of
from spamwatch.bayes.training import Example, train
from spamwatch.config import Config
from spamwatch.errors import SpamwatchError
from spamwatch.folders.folder import OpenFolder, Role
from spamwatch.folders.sources import Source, find_sources, read_source
from spamwatch.labels import HAM, LABELS, SPAM, Label
from spamwatch.mail import MAX_SIZE
from spamwatch.mail.message import parse
from spamwatch.sorting.judging import with_caution
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.sorting.reading import source_batches, weigh
from spamwatch.sorting.workers import spread
from spamwatch.storage.examples import MAX_EXAMPLES
from spamwatch.storage.ledger import BY_USER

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
    own_verdicts: int  # left out, since they would only measure the filter against itself


def labelled_sources(mailbox: Mailbox) -> dict[Label, list[Source]]:
    sources: dict[Label, list[Source]] = {HAM: [], SPAM: []}
    for folder in mailbox.layout.folders():
        if folder.role in (Role.HAM, Role.ARCHIVE, Role.JUNK) or (folder.role is Role.INBOX and folder.is_maildir):
            with OpenFolder(folder) as opened:
                names = [name for name in opened.names().values() if opened.stamp(name)]
            sources[SPAM if folder.role is Role.JUNK else HAM] += (
                source._replace(kind="message") if folder.is_maildir else source
                for name in names
                for source in find_sources(f"{folder.path}/{name}")
            )
    return sources


def evaluate(sources: Mapping[Label, Sequence[Source]], config: Config | None, mailbox: Mailbox | None) -> Evaluation:
    """Cross-validate. With a mailbox, its ledger says which messages are our own verdicts, and so are no test."""
    left_out = 0

    def distinct(label: Label, seen: set[bytes]) -> Iterator[Sample]:
        nonlocal left_out
        for batch in spread(_read, source_batches(sources[label])):
            entries = mailbox.ledger.entries([sample.digest for sample in batch]) if mailbox else {}
            for sample in batch:
                entry = entries.get(sample.digest)
                if entry and (entry.origin not in BY_USER or entry.label != label):
                    left_out += entry.origin not in BY_USER
                elif sample.digest not in seen:
                    seen.add(sample.digest)
                    yield sample

    seen: set[bytes] = set()
    samples = {label: nsmallest(MAX_EXAMPLES, distinct(label, seen)) for label in LABELS}
    if short := [label for label in LABELS if len(samples[label]) < FOLDS]:
        raise SpamwatchError(
            f"too little labelled {' and '.join(short)} to hold any out; name more with --{short[0]} PATH"
        )
    folds = list(spread(partial(_test_fold, samples), range(2 * FOLDS)))
    return Evaluation(_pool(folds[:FOLDS], config), _pool(folds[FOLDS:], None), left_out)


def _read(sources: list[Source]) -> list[Sample]:
    messages = [parse(raw) for source in sources for raw in read_source(source, MAX_SIZE + 1)[0]]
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
        trained = train(
            [Example(np.frombuffer(s.tokens, "<u4"), label == SPAM) for label in LABELS for s in known[label]]
        )
        scores = [trained.weights.score([np.frombuffer(s.tokens, "<u4") for s in held]) for held in (ham, spam)]
        return Outcome(scores[0], scores[1], trained.cut)
    textbook = Textbook({label: (s.words.split() for s in known[label]) for label in LABELS})
    logs = [[textbook.log_probabilities(s.words.split()) for s in held] for held in (ham, spam)]
    odds = [np.array([log[SPAM] - log[HAM] for log in side]) for side in logs]
    return Outcome(odds[0], odds[1], 1e-9)


def _pool(folds: Sequence[Outcome], config: Config | None) -> Outcome:
    cut = float(np.median([fold.cut for fold in folds]))
    ham, spam = np.concatenate([fold.ham for fold in folds]), np.concatenate([fold.spam for fold in folds])
    return Outcome(ham, spam, with_caution(cut, config) if config else cut)
