"""From messages to their scores. Good mail's words may be filler, and a bounce may be the wrapping of a spam."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

from spamwatch.bag import Bag
from spamwatch.labels import SPAM
from spamwatch.ledger.models import Model
from spamwatch.mail.fields import passages
from spamwatch.mail.message import Message
from spamwatch.mail.tokens import tokenize, tokenize_passages, with_borrowed_name
from spamwatch.rules.correspondents import sender_of
from spamwatch.rules.senders import borrows_a_name

_LEANING = 0.0  # of the headers and the sender together, above which the prose is searched
_DISCOUNT = 0.5  # some passage of any long text looks bad by chance
_FEW_EXAMPLES = 20  # of spam, with which that chance is worth 1 more; newsletters were junked in the first weeks
_FEW_PASSAGES = 12  # with more, the discount grows
_PAST_THE_CUT = 1.5  # a score that is so high needs no second look


class Scored(NamedTuple):
    message: Message  # whose words count: the message itself, or the one that a bounce encloses
    bag: Bag  # those words' tokens
    shares: list[float]  # of each view
    passage: str = ""  # that stands for all the prose, if one does

    @property
    def score(self) -> float:
        return sum(self.shares)


def score_all(messages: Sequence[Message], bags: Sequence[Bag], model: Model) -> list[Scored]:
    names, enough = model.summary.names, model.summary.cut + _PAST_THE_CUT
    bags = (
        [
            with_borrowed_name(bag) if _borrows(message, model) else bag
            for message, bag in zip(messages, bags, strict=True)
        ]
        if names
        else bags
    )
    results = list(map(Scored, messages, bags, model.weights.shares(bags).tolist()))
    for index, (message, _, (prose, *others), _) in enumerate(results):
        if sum(others) > _LEANING and prose + sum(others) < enough:
            results[index] = _by_worst_passage(results[index], model)
        if message.is_bounce and message.enclosed:
            enclosed = score_all([message.enclosed], tokenize([message.enclosed]), model)
            results[index] = max(results[index], *enclosed, key=lambda scored: scored.score)
    return results


def _borrows(message: Message, model: Model) -> bool:
    identity, names = message.identity, model.summary.names
    return str(identity.name) in names and borrows_a_name(identity.name, sender_of(identity), names)


def _by_worst_passage(whole: Scored, model: Model) -> Scored:
    if not (texts := passages(whole.message)):
        return whole
    bags = tokenize_passages(whole.message, texts)
    scores = model.weights.shares(bags)[:, 0]
    worst = int(scores.argmax())
    prose = float(scores[worst]) - _DISCOUNT * max(1, 1 + log(len(texts) / _FEW_PASSAGES))
    prose -= _FEW_EXAMPLES / max(1, model.summary.examples[SPAM])
    if prose <= whole.shares[0]:
        return whole
    return Scored(whole.message, whole.bag.with_prose_of(bags[worst]), [prose, *whole.shares[1:]], texts[worst])
