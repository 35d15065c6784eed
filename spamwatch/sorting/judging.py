"""From a score to a verdict. The user's own label comes first, then the sender lists, then replies, then the model."""

import time
from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from spamwatch.config import Config
from spamwatch.labels import HAM, SPAM, UNSURE, Label, Verdict
from spamwatch.mail import TOKENIZER
from spamwatch.mail.addresses import address
from spamwatch.sorting.reading import Reading
from spamwatch.storage.ledger import BY_USER, Entry, Ledger, Origin
from spamwatch.storage.models import Model

_CAUTION_STEP = 0.5
_SURE = 1.5  # this far above the cut, or below zero
_NOMINAL_CUT = 5.0  # orders the scores while there is no real one


class Judgement(NamedTuple):
    verdict: Verdict
    score: float  # the model's, moved to the right side of the cut if a rule overrides it
    reason: str
    sure: bool = False


def cut_of(model: Model, config: Config) -> float:
    return with_caution(model.summary.cut, config)


def with_caution(cut: float, config: Config) -> float:
    return max(0.1, cut + _CAUTION_STEP * config.caution)


def judge(readings: Sequence[Reading], model: Model, config: Config, ledger: Ledger | None) -> list[Judgement]:
    entries = ledger.entries([r.identity.digest for r in readings]) if ledger else {}
    sent = ledger.sent_among([parent for r in readings for parent in r.identity.replies_to]) if ledger else set()
    cut = cut_of(model, config)
    lack = model.summary.lack
    judgements = []
    for reading in readings:
        score = reading.score
        if ruling := _rule(reading, config, entries, sent):
            label, reason = ruling
            score = max(score, cut if cut < inf else _NOMINAL_CUT) if label == SPAM else min(score, 0.0)
            judgements.append(Judgement(label, score, reason))
        elif lack:
            judgements.append(Judgement(UNSURE, score, f"too little training: it needs {lack}"))
        elif score >= cut:
            judgements.append(Judgement(SPAM, score, "its score reaches the cut", score > cut + _SURE))
        elif score > 0:
            judgements.append(Judgement(UNSURE, score, "its score leans to spam, but is below the cut"))
        else:
            judgements.append(Judgement(HAM, score, "its score leans to ham", score < -_SURE))
    return judgements


def _rule(reading: Reading, config: Config, entries: Mapping[bytes, Entry], sent: set[int]) -> tuple[Label, str] | None:
    identity = reading.identity
    if (entry := entries.get(identity.digest)) and entry.origin in BY_USER:
        return entry.label, f"you labelled this message {entry.label}"
    if (config.allow or config.block) and "@" in (sender := address(identity.sender)):
        names = sender.rpartition("@")[2].rstrip(".").split(".")[-10:]
        for listed in (sender, *(".".join(names[start:]) for start in range(len(names)))):
            if listed in config.allow:
                return HAM, f"{listed} is on the allow list"
            if listed in config.block:
                return SPAM, f"{listed} is on the block list"
    if sent and not sent.isdisjoint(identity.replies_to):
        return HAM, "it replies to a message that you sent"
    return None


def record(ledger: Ledger, judged: Sequence[tuple[Reading, Judgement]], *, before_delivery: bool = False) -> None:
    """Enter verdicts as our own, in the caller's transaction. They never replace what the user has said."""
    entries = ledger.entries([reading.identity.digest for reading, _ in judged])
    now = time.time()
    written = {}
    for reading, judgement in judged:
        digest = reading.identity.digest
        label: Label = SPAM if judgement.verdict == SPAM else HAM
        marked = before_delivery and label == SPAM
        old = entries.get(digest)
        if not old or (old.origin == Origin.VERDICT and old.label != label):
            entry = Entry(digest, label, Origin.VERDICT, label, now, judgement.sure, marked or bool(old and old.marked))
            written[digest] = entry, reading.tokens
        elif marked and not old.marked:
            written[digest] = old._replace(marked=True), b"" if old.origin == Origin.FORGOTTEN else reading.tokens
    ledger.write(list(written.values()), TOKENIZER)
