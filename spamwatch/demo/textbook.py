"""The classroom mail classifier, on a folder that has ham/ and spam/, and perhaps test/."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from spamwatch.bayes.textbook import Textbook, words_of
from spamwatch.config.paths import shipped
from spamwatch.errors import SpamwatchError
from spamwatch.labels import HAM, LABELS, SPAM, Label
from spamwatch.mail.message import parse
from spamwatch.stores.imports import find_sources, read_source
from spamwatch.stores.store import Skipped

HELD_OUT = 5
ROUNDS = 10


class Result(NamedTuple):
    path: str
    logs: dict[Label, float]
    verdict: Label


class _Document(NamedTuple):
    path: str
    words: list[str]
    label: Label


def classify_folder(folder: Path | None, *, repeats: bool, alpha: float = 1) -> list[Result]:
    root = folder or shipped("sample_mail")
    classifier = _train(_labelled(root, repeats), alpha)
    return [_judge(classifier, path, words) for path, words in _documents(root / "test", repeats)]


def hold_out(folder: Path, *, repeats: bool, alpha: float, seed: int) -> Iterator[list[tuple[Result, Label]]]:
    """For each round, a few random messages with their labels, judged by a classifier that has learnt the rest."""
    documents, chance = _labelled(folder, repeats), random.Random(seed)
    for label in LABELS:
        if sum(document.label == label for document in documents) <= HELD_OUT:
            raise SpamwatchError(f"{folder / label}: too few to hold {HELD_OUT} out; add more, or a test/ folder")
    for _ in range(ROUNDS):
        chance.shuffle(documents)
        classifier = _train(documents[HELD_OUT:], alpha)
        yield [(_judge(classifier, path, words), label) for path, words, label in documents[:HELD_OUT]]


def _train(documents: Sequence[_Document], alpha: float) -> Textbook:
    if not 0 <= alpha <= 1e6 or 0 < alpha < 1e-100:
        raise SpamwatchError("--alpha must be 0, or from 1e-100 to 1000000")
    return Textbook({label: [one.words for one in documents if one.label == label] for label in LABELS}, alpha)


def _judge(classifier: Textbook, path: str, words: list[str]) -> Result:
    logs = classifier.log_probabilities(words)
    return Result(path, logs, SPAM if logs[SPAM] > logs[HAM] else HAM)


def _labelled(root: Path, repeats: bool) -> list[_Document]:
    return [_Document(path, words, label) for label in LABELS for path, words in _documents(root / label, repeats)]


def _documents(folder: Path, repeats: bool) -> list[tuple[str, list[str]]]:
    sources = find_sources(str(folder)) if folder.is_dir() else []
    results = ((source.path, read_source(source)) for source in sources)
    messages = ((path, parse(m.data)) for path, result in results if not isinstance(result, Skipped) for m in result)
    documents = [(path, words_of(f"{m.subject} {m.text}", repeats=repeats)) for path, m in messages]
    if not documents:
        raise SpamwatchError(
            f"{folder}: no messages there; the demo needs some in ham/ and in spam/, and in test/ if that exists"
        )
    return documents
