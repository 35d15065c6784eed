"""The lists of mail that the review page shows, a page at a time, and the search in them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from math import inf
from typing import NamedTuple

from spamwatch.labels import SPAM, UNSURE
from spamwatch.ledger.history import Event
from spamwatch.mailbox.file.verdicts import cut_of
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.mailbox.report import history
from spamwatch.mailbox.report.history import Head, Heads, Line
from spamwatch.rules.verdict import A_TEST

PAGE = 50
_AT_ONCE = 250


class Query(NamedTuple):
    name: str  # "check", "junked", "unsure", "misplaced", "corrected" or "all"
    days: float
    closest_first: bool = False
    words: str = ""
    page: int = 0


class Page(NamedTuple):
    lines: list[Line]
    number: int  # the last that has any lines, if the one that was asked for has none
    has_more: bool


def page_of(
    box: OpenMailbox, query: Query, heads: Heads, on_found: Callable[[Page], None], *, offline: bool = False
) -> Page:
    """A search gives `on_found` the page so far, whenever that has grown."""
    events: dict[bytes, Event] = {}  # a message may have been judged twice
    start, words = PAGE * query.page, query.words.casefold().split()

    def page(number: int) -> Page:
        shown = list(events.values())[PAGE * number : PAGE * (number + 1)]
        return Page(history.lines(box, shown, heads, offline=offline), number, len(events) > PAGE * (number + 1))

    for batch in batched(_events(box, query), _AT_ONCE if words else PAGE + 1):
        if words and not offline:
            _read_missing(box, batch, heads)
        found = [event for event in batch if _matches(heads.get(event.digest), words)] if words else batch
        for event in found:
            events.setdefault(event.digest, event)
        if len(events) > start + PAGE:
            break
        if words and found and len(events) > start:
            on_found(page(query.page))
    return page(min(query.page, max(0, len(events) - 1) // PAGE))


def read_ahead(box: OpenMailbox, days: float, heads: Heads) -> Iterator[None]:
    """Read what a search would need, a little at each step."""
    for batch in batched(_events(box, Query("all", days)), _AT_ONCE):
        _read_missing(box, batch, heads)
        yield


def _read_missing(box: OpenMailbox, events: Iterable[Event], heads: Heads) -> None:
    if missing := [event.digest for event in events if event.digest not in heads]:
        history.read_heads(box, history.locate(box, missing), heads)


def _matches(head: Head | None, words: list[str]) -> bool:
    return head is not None and all(map(" ".join(head).casefold().__contains__, words))


def _events(box: OpenMailbox, query: Query) -> Iterable[Event]:
    past, since, cut = box.ledger.history, history.since(query.days), cut_of(box.model(), box.config)
    near = cut if query.closest_first and cut < inf else None
    match query.name:
        case "misplaced":
            return history.misplaced(box)
        case "corrected":
            return past.corrections(since)
        case "all":
            return past.of_every_message(since, near=near)
        case "check":  # a test message can get no label, so it would never leave this list
            unlabelled = past.verdicts([UNSURE, SPAM], since, near=near, unlabelled=True)
            return (event for event in unlabelled if event.reason != A_TEST)
        case name:
            return past.verdicts([SPAM if name == "junked" else UNSURE], since, near=near)
