"""The tokens behind a score."""

import re
from collections import defaultdict
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from spamwatch.bag import VIEWS
from spamwatch.batch.scoring import Scored
from spamwatch.errors import visible
from spamwatch.labels import HAM, SPAM
from spamwatch.ledger.models import Model
from spamwatch.mail.folding import UNSPACED, fold
from spamwatch.mail.message import Message
from spamwatch.mail.tokens import spell_out

_MOST = (10, 5, 5)  # tokens of each view, on each side
_HIGHLIGHTED = 20  # words
_TELLS = 0.5
_SHOWN = 300_000  # characters
_WORD = re.compile(
    f"({UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})[\\w'\u0300-\u036f\u0900-\u0dff\xad\u200b-\u200d])+|[!?%$])"
)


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


class Text(NamedTuple):
    paragraphs: list[list[tuple[str, str]]]  # in pieces, each with the label that it speaks for, if it tells much
    is_cut: bool


def highlighted(message: Message, scored: Scored, model: Model) -> Text:
    strengths: dict[str, float] = defaultdict(float)
    for token, weight in _weighed(scored, model)[: scored.bag.sizes[0]]:
        if ":" not in token and "…" not in token and len(words := _WORD.findall(token)) <= 2:
            for word in words:
                strengths[word] += weight / len(words)
    strongest = sorted(strengths.items(), key=lambda pair: -abs(pair[1]))[:_HIGHLIGHTED]
    sides = {word: SPAM if weight > 0 else HAM for word, weight in strongest if abs(weight) > _TELLS}
    text = visible("\n".join(line.rstrip() for line in message.text.splitlines()))
    if is_cut := len(text) > _SHOWN or message.contents.is_cut or bool(message.contents.limit):
        text = re.sub(r"\s\S{0,100}\Z", "", text[:_SHOWN])  # not in mid-word
    return Text([_in_pieces(paragraph, sides) for paragraph in re.split("\n\n+", text)], is_cut)


def _in_pieces(text: str, sides: dict[str, str]) -> list[tuple[str, str]]:
    runs = groupby(filter(None, _WORD.split(text)), key=lambda piece: sides.get(fold(piece).strip().lower(), ""))
    return [("".join(pieces), side) for side, pieces in runs]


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
