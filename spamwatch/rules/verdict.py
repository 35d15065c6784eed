"""From a score to a verdict.

The user's own label comes first. Then come the test string, the sender lists, replies, correspondents and the model.
"""

from math import inf
from typing import NamedTuple

from spamwatch.labels import HAM, SPAM, UNSURE, Label, Verdict
from spamwatch.mail.addresses import address
from spamwatch.mail.identity import Identity
from spamwatch.rules.labels import Act, Entry

BY_SCORE = "its score reaches the cut"
A_TEST = "it holds GTUBE, the standard string for testing a spam filter"
OURS = "it is spamwatch's own digest"

_CAUTION_STEP = 0.5
_SURE = 1.5  # this far above the cut, or below zero
_NOMINAL_CUT = 5.0  # orders the scores while there is no real one


class Policy(NamedTuple):
    cut: float
    lack: str = ""  # the training that is missing before anything is junked
    allow: frozenset[str] = frozenset()
    block: frozenset[str] = frozenset()


class Judgement(NamedTuple):
    verdict: Verdict
    score: float  # the model's, moved to the right side of the cut if a rule overrides it
    reason: str
    sure: bool = False
    spared: bool = False  # it is no example: it was kept for the user's sake, or is only a test
    is_in_doubt: bool = False  # it is unsure by its score alone


def with_caution(cut: float, caution: float) -> float:
    return max(0.1, cut + _CAUTION_STEP * caution)


def judge(
    identity: Identity, score: float, policy: Policy, entry: Entry | None, *, is_reply: bool | None, known: str = ""
) -> Judgement:
    """`is_reply` is None where that cannot be known. `known` says why the sender is a correspondent, if they are."""
    cut = policy.cut
    if ruling := _ruling(identity, policy, entry, bool(is_reply)):
        label, reason = ruling
        score = max(score, cut if cut < inf else _NOMINAL_CUT) if label == SPAM else min(score, 0.0)
        return Judgement(label, score, reason, spared=identity.is_test)
    if known and score > 0:
        return Judgement(HAM, 0.0, known, spared=True)
    if policy.lack:
        return Judgement(UNSURE, score, f"too little training: it needs {policy.lack}")
    if score >= cut and is_reply is None:
        return Judgement(UNSURE, score, f"{BY_SCORE}, but it may reply to you", spared=True)
    if score >= cut:
        return Judgement(SPAM, score, BY_SCORE, score > cut + _SURE)
    if score > 0:
        return Judgement(UNSURE, score, "its score leans to spam, but is below the cut", is_in_doubt=True)
    return Judgement(HAM, score, "its score leans to ham", score < -_SURE)


def spared(judgement: Judgement) -> Judgement:
    """Mail that the user has dealt with before we saw it is never junked."""
    if judgement.verdict != SPAM:
        return judgement
    return Judgement(
        UNSURE, judgement.score, f"{judgement.reason}, but you had read, answered or starred it", spared=True
    )


def _ruling(identity: Identity, policy: Policy, entry: Entry | None, is_reply: bool) -> tuple[Label, str] | None:
    if entry and entry.act is Act.OURS:
        return HAM, OURS
    if entry and entry.act is Act.FOUND:
        return entry.label, f"it was among your {entry.label} when spamwatch first saw it"
    if entry and entry.is_label:
        return entry.label, f"you labelled this message {entry.label}"
    if identity.is_test:
        return SPAM, A_TEST
    if (policy.allow or policy.block) and "@" in (sender := address(identity.sender)):
        names = sender.rpartition("@")[2].rstrip(".").split(".")[-10:]
        for listed in (sender, *(".".join(names[start:]) for start in range(len(names)))):
            if listed in policy.allow and not identity.forged:
                return HAM, f"{listed} is on the allow list"
            if listed in policy.block:
                return SPAM, f"{listed} is on the block list"
    return (HAM, "it replies to a message that you sent") if is_reply else None
