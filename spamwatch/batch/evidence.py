"""The tokens behind a score."""

import re
from collections import defaultdict
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from spamwatch.bag import VIEWS
from spamwatch.batch.scoring import Scored
from spamwatch.errors import printable
from spamwatch.labels import HAM, SPAM
from spamwatch.ledger.models import Model
from spamwatch.mail.folding import PADDING, UNSPACED, fold
from spamwatch.mail.message import Message
from spamwatch.mail.tokens import spell_out

_MOST = (10, 5, 5)  # tokens of each view, on each side
_HIGHLIGHTED = 20  # words
_TELLS = 0.5
_SHOWN = 50_000  # characters
_WORD = re.compile(f"({UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})[\\w'\u0300-\u036f\u0900-\u0dff])+|[!?%$])")


class View(NamedTuple):
    name: str
    share: float  # of the score
    spam: list[tuple[str, float]]  # token and weight, strongest first
    ham: list[tuple[str, float]]


def evidence(scored: Scored, model: Model) -> list[View]:
    weighed, bounds = _weighed(scored, model), pairwise(accumulate(scored.bag.sizes, initial=0))
    views = []
    for name, share, (start, end), most in zip(VIEWS, scored.shares, bounds, _MOST, strict=True):
        ranked = _telling(weighed[start:end])
        views.append(View(name, share, [p for p in ranked if p[1] > 0][:most], [p for p in ranked if p[1] < 0][:most]))
    return views


def highlighted(message: Message, scored: Scored, model: Model) -> list[tuple[str, str]]:
    """The text in pieces, each with the label that it speaks for, if it is among the most telling words."""
    strengths: dict[str, float] = defaultdict(float)
    for token, weight in _weighed(scored, model)[: scored.bag.sizes[0]]:
        if ":" not in token and "…" not in token and len(words := _WORD.findall(token)) <= 2:
            for word in words:
                strengths[word] += weight / len(words)
    strongest = sorted(strengths.items(), key=lambda pair: -abs(pair[1]))[:_HIGHLIGHTED]
    sides = {word: SPAM if weight > 0 else HAM for word, weight in strongest if abs(weight) > _TELLS}
    lines = (printable(" ".join(line.split())) for line in PADDING.sub("", message.text)[:_SHOWN].splitlines())
    text = re.sub("\n\n+", "\n\n", "\n".join(lines))
    pieces = [(piece, sides.get(fold(piece).strip().lower(), "")) for piece in _WORD.split(text) if piece]
    return [("".join(piece for piece, _ in run), side) for side, run in groupby(pieces, key=lambda pair: pair[1])]


def _weighed(scored: Scored, model: Model) -> list[tuple[str, float]]:
    words, tokens = spell_out(scored.message, scored.passage), scored.bag.tokens
    return list(zip(map(words.__getitem__, tokens.tolist()), model.weights.of(tokens).tolist(), strict=True))


def _telling(weighed: list[tuple[str, float]]) -> list[tuple[str, float]]:
    """Strongest first. A prefix is shown only where it says more than the word that it came from."""
    whole = {
        (text[:size], round(weight, 2)) for text, weight in weighed if text[-1] != "…" for size in range(len(text))
    }
    kept = [(text, weight) for text, weight in weighed if text[-1] != "…" or (text[:-1], round(weight, 2)) not in whole]
    return sorted(kept, key=lambda pair: -abs(pair[1]))
