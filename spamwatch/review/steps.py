"""What the user has done in one mailbox, a step for each act, and the words for what came of it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from spamwatch.config.lists import ListName, list_of, put_on
from spamwatch.config.settings import load
from spamwatch.errors import SpamwatchError, describe
from spamwatch.labels import SPAM, Label
from spamwatch.ledger.wishes import Wish
from spamwatch.mail.identity import id_of
from spamwatch.mailbox.file.corrections import Corrected, correct, postpone, wish_for
from spamwatch.mailbox.file.undo import undo
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.mailbox.report.history import Heads, sender_of
from spamwatch.rules.labels import Act

_numbers = count(1)


@dataclass
class Marking:
    title: str
    label: Label
    results: list[Corrected]
    replaced: list[Wish]
    number: int = field(default_factory=_numbers.__next__)


@dataclass
class Listing:
    title: str
    sender: str
    name: ListName
    former: ListName | None
    number: int = field(default_factory=_numbers.__next__)


class Steps:
    """Only the mailbox's worker calls these. An act that is repeated, as by a double click, stays one step."""

    def __init__(self, heads: Heads) -> None:
        self._heads = heads
        self._steps: list[Marking | Listing] = []
        self._said = ""  # of the last act, unless that is a marking, whose outcome may yet change
        self.restored: list[str] = []  # the IDs of the messages whose marks were last undone

    @property
    def last(self) -> Marking | Listing | None:
        return self._steps[-1] if self._steps else None

    def outcome(self, box: OpenMailbox) -> str:
        return self._said or (
            _outcome_of(box, step.label, step.results) if isinstance(step := self.last, Marking) else ""
        )

    def fail(self, words: str, error: BaseException) -> None:
        self._said = f"{words}: {describe(error)}"

    def mark(self, box: OpenMailbox, outage: Exception | None, label: Label, ids: Sequence[str]) -> None:
        wishes = [wish_for(box, label, one) for one in dict.fromkeys(ids)]
        if not (digests := {wish.digest for wish in wishes}):
            raise SpamwatchError("no message is ticked")
        replaced = [wish for wish in _waiting(box) if wish.digest in digests]
        results = postpone(box, wishes, outage) if outage else correct(Tracker(box), wishes)
        results = sorted((one for one in results if one.wish.digest in digests), key=lambda one: one.wish.digest)
        self._said = ""
        if isinstance(self.last, Marking) and _repeats(self.last, label, results):
            if not all(_is_where_it_was_left(*pair) for pair in zip(self.last.results, results, strict=True)):
                self._said = _outcome_of(box, label, results)
        else:
            subject = self._heads[wishes[0].digest].subject if wishes[0].digest in self._heads else ""
            named = f"“{_short(subject)}”" if subject and len(wishes) == 1 else _messages(len(wishes))
            self._steps.append(Marking(f"marking {named} as {_words(label)}", label, results, replaced))

    def put_on_list(self, box: OpenMailbox, name: ListName, message_id: str) -> None:
        sender = sender_of(box, message_id)
        if (former := put_on(box.config.path, sender, name)) != name:
            self._steps.append(Listing(f"{name}ing {sender}", sender, name, former))
        self._said = f"{sender} is on the {name} list, for its mail from now on."

    def undo_last(self, box: OpenMailbox, outage: Exception | None, number: int) -> None:
        """`number` is the step that the page offered. If that is undone already, this is a double click."""
        if not (step := self.last) or number not in (one.number for one in self._steps):
            return
        if isinstance(step, Marking):
            obstacles = undo(box, step.results, step.replaced, outage)
            self.restored = [id_of(result.wish.digest) for result in step.results]
        elif list_of(load(box.config.path), step.sender) == step.name:
            put_on(box.config.path, step.sender, step.former)
            obstacles = []
        else:
            obstacles = ["the list has been changed again since"]
        self._steps.pop()
        self._said = f"Undone: {step.title}."
        if obstacles:
            reasons = (f"{_messages(times)}: {obstacle}." for obstacle, times in Counter(obstacles).items())
            self._said = " ".join([f"Could not wholly undo {step.title}.", *reasons])
        if isinstance(step, Marking) and step.replaced:
            self._said += " The mark that was waiting before it holds again."


def _repeats(step: Marking, label: Label, results: Sequence[Corrected]) -> bool:
    """Whether this is the same act again, and it has changed nothing."""
    same = {result.wish.digest for result in step.results} == {result.wish.digest for result in results}
    was_so = all(
        result.wish.cause or (not result.moved_to and result.earlier.entry and result.earlier.entry.label == label)
        for result in results
    )
    return same and step.label == label and was_so


def _is_where_it_was_left(first: Corrected, again: Corrected) -> bool:
    expected = {first.moved_to.name} if first.moved_to else {place.folder for place in first.earlier.places}
    return bool(again.wish.cause) or expected <= {place.folder for place in again.earlier.places}


def _waiting(box: OpenMailbox) -> list[Wish]:
    return box.ledger.wishes.all() if box.config.folders else []


def _outcome_of(box: OpenMailbox, label: Label, results: Sequence[Corrected]) -> str:
    waiting = {wish.digest: wish.cause for wish in _waiting(box)}
    entries = box.ledger.labels.of([result.wish.digest for result in results])
    marked, sentences = f"as {_words(label)}", []
    for wish, earlier, moved_to in results:
        entry = entries.get(wish.digest)
        if wish.digest in waiting:
            sentences.append(
                f"{{}} waiting to be marked {marked}, and neither moved nor learnt yet: {waiting[wish.digest]}."
            )
        elif wish.cause and entry and entry.is_label and entry.label == label:
            sentences.append(f"Marked {{}} {marked}, after a wait.")
        elif wish.cause:
            sentences.append("{} not marked, as you have said otherwise since.")
        elif entry and entry.act is Act.VERDICT:
            sentences.append(
                "{} not learnt, being a test message" + (f", but moved to {moved_to.title}." if moved_to else ".")
            )
        elif moved_to:
            sentences.append(f"Marked {{}} {marked}, and moved to {moved_to.title}.")
        elif earlier.places or not box.config.folders:
            sentences.append(f"Marked {{}} {marked}, with no need to move.")
        else:
            sentences.append(f"{{}} learnt {marked}, but gone from the mailbox, so not moved.")
    return " ".join(sentence.replace("{}", str(number), 1) for sentence, number in Counter(sentences).items())


def _messages(number: int) -> str:
    return f"{number} message{'s' * (number != 1)}"


def _words(label: Label) -> str:
    return "spam" if label == SPAM else "not spam"


def _short(subject: str) -> str:
    subject = re.sub("[\u200e\u200f\u202a-\u202c]", "", subject)  # which would reorder our words around it
    return subject if len(subject) <= 40 else subject[:39] + "…"
