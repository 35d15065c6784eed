"""The page's views, and its two actions."""

import time
from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice
from math import inf
from typing import Any

from flask import Flask, Response, abort, g, redirect, render_template, request, url_for
from werkzeug.wrappers import Response as Reply

from spamwatch.batch.evidence import highlighted
from spamwatch.errors import SpamwatchError, describe, printable
from spamwatch.labels import HAM, SPAM, UNSURE, Label
from spamwatch.ledger.history import Event
from spamwatch.mail.identity import is_id
from spamwatch.mailbox.file import corrections
from spamwatch.mailbox.file.verdicts import cut_of
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.report import history
from spamwatch.mailbox.report.explanation import explain
from spamwatch.mailbox.report.status import faults_in, status_of
from spamwatch.review.chart import chart

LISTS = {"check": "To check", "junked": "Junked", "unsure": "Unsure", "misplaced": "Misplaced", "all": "All"}
DAYS = {1: "Last day", 7: "Last week", 30: "Last month"}

_VERDICTS = {"check": [UNSURE, SPAM], "junked": [SPAM], "unsure": [UNSURE], "all": [HAM, UNSURE, SPAM]}
_PAGE = 50
_KEPT_ARGUMENTS = ("box", "list", "days", "order", "q", "page")
_FRESH = 20.0  # seconds for which a status, or an idle connection to a server, is used again
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def make_app(mailboxes: Sequence[Mailbox], on_marked: Callable[[str], None]) -> Flask:
    app, pages = Flask(__name__), _Pages(mailboxes, on_marked)
    app.add_url_rule("/", "lines", pages.lines)
    app.add_url_rule("/message/<message>", "message", pages.message)
    app.add_url_rule("/overview", "overview", pages.overview)
    app.add_url_rule("/mark", "mark", pages.mark, methods=["POST"])
    app.add_url_rule("/undo", "undo", pages.undo, methods=["POST"])
    app.before_request(pages.choose_mailbox)
    app.after_request(_with_headers)
    for kind in (OSError, SpamwatchError):
        app.register_error_handler(kind, lambda error: (render_template("page.html", faults=[describe(error)]), 500))
    app.jinja_env.globals |= {"LISTS": LISTS, "DAYS": DAYS, "boxes": [box.name for box in mailboxes], "link": _link}
    app.jinja_env.filters |= {
        "printable": printable,
        "when": lambda when: time.strftime("%-d %b %H:%M", time.localtime(when)),
    }
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    return app


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _link(endpoint: str, **changes: Any) -> str:
    """A link that keeps the mailbox, the list and its filters. None drops one."""
    kept: dict[str, Any] = {name: request.args.get(name) or None for name in _KEPT_ARGUMENTS}
    return url_for(endpoint, **kept | changes)


def _days() -> int:
    return days if (days := request.args.get("days", 7, int)) in DAYS else 7


class _Pages:
    def __init__(self, mailboxes: Sequence[Mailbox], on_marked: Callable[[str], None]) -> None:
        self._mailboxes, self._on_marked = {printable(mailbox.name): mailbox for mailbox in mailboxes}, on_marked
        self._mailbox, self._last_used = mailboxes[0].open(), 0.0
        self._status: tuple[float, dict[str, Any]] = 0, {}
        self._done: dict[int, tuple[Mailbox, Label, list[corrections.Corrected], list[str]]] = {}  # with what failed
        self._numbers = count(1)
        self._not_undone: list[str] = []  # until it is shown

    def choose_mailbox(self) -> None:
        if request.endpoint == "static":
            return
        g.box = request.args.get("box") or next(iter(self._mailboxes))
        mailbox = self._mailboxes.get(g.box) or abort(404)
        is_stale = time.monotonic() > self._last_used + _FRESH or self._mailbox.ledger_was_replaced()
        if mailbox is not self._mailbox.mailbox or is_stale:
            self._mailbox.close()
            self._mailbox, self._status = mailbox.open(), (0, {})
        self._last_used = time.monotonic()

    def _render(self, template: str, **values: Any) -> str:
        if time.monotonic() > self._status[0] + _FRESH or template == "overview.html" or not self._status[1]:
            self._status = time.monotonic(), status_of(self._mailbox)
        status, done = self._status[1], self._done.get(request.args.get("done", 0, int))
        faults = faults_in(status) + (done[3] if done else []) + self._not_undone
        self._not_undone = []
        return render_template(template, status=status, faults=faults, done=done, days=_days(), **values)

    def lines(self) -> str:
        mailbox, arguments = self._mailbox, request.args
        shown = name if (name := arguments.get("list", "")) in LISTS else "check"
        order = arguments.get("order") or ("newest" if shown == "all" else "closest")
        cut = cut_of(mailbox.model(), mailbox.config)
        events: Iterable[Event] = (
            history.misplaced(mailbox)
            if shown == "misplaced"
            else mailbox.ledger.history.verdicts(
                _VERDICTS[shown],
                history.since(_days()),
                near=cut if order == "closest" and cut < inf else None,
                unlabelled=shown == "check",
            )
        )
        start = _PAGE * min(max(0, arguments.get("page", 0, int)), 10**6)
        if words := arguments.get("q", "").casefold().split():
            found = history.lines(mailbox, events, 500)
            matches = (
                line for line in found if all(word in f"{line.sender} {line.subject}".casefold() for word in words)
            )
            lines = list(islice(matches, start, start + _PAGE + 1))
        else:
            lines = list(history.lines(mailbox, islice(events, start, start + _PAGE + 1), _PAGE + 1))
        at = min(arguments.get("at", -1, int), len(lines[:_PAGE]) - 1)
        return self._render(
            "lines.html",
            shown=shown,
            order=order,
            lines=lines[:_PAGE],
            more=len(lines) > _PAGE,
            page=start // _PAGE,
            at=at,
        )

    def message(self, message: str) -> str:
        mailbox = self._mailbox
        try:
            digest = mailbox.ledger.labels.with_id(message) or abort(404)
        except SpamwatchError as error:
            abort(404, describe(error))
        then = mailbox.ledger.history.last_verdict(digest)
        [line] = history.lines(mailbox, [then or Event(0, "verdict", digest, "", "")])
        explanation = explain(mailbox, line.id) if line.folder else None
        text = explanation and highlighted(explanation.message, explanation.scored, mailbox.model())
        return self._render(
            "message.html", line=line, explanation=explanation, text=text, has_cut=explanation and explanation.cut < inf
        )

    def overview(self) -> str:
        return self._render("overview.html", chart=chart(self._mailbox.ledger.history, max(DAYS)))

    def mark(self) -> Reply:
        """The button's value is a label and, if it belongs to one message, its ID."""
        word, _, one = request.form.get("as", "").partition(" ")
        label: Label = HAM if word == HAM else SPAM if word == SPAM else abort(400)
        box, wishes, errors = self._mailbox, [], []
        for message in [one] if one else request.form.getlist("id"):
            try:
                wishes.append(corrections.wish_for(box, label, message if is_id(message) else abort(400)))
            except (OSError, SpamwatchError) as error:
                errors.append(describe(error))
        given = {wish.digest for wish in wishes}
        results = [result for result in corrections.correct(Tracker(box), wishes) if result.wish.digest in given]
        marked, self._status = [result for result in results if not result.wish.cause], (0, {})
        self._done[number := next(self._numbers)] = box.mailbox, label, marked, errors
        self._on_marked(self._mailbox.name)
        return redirect(_link("lines", done=number, at=request.args.get("at")), 303)

    def undo(self) -> Reply:
        number = request.form.get("done", 0, int)
        if number in self._done and self._done[number][0] is self._mailbox.mailbox:
            for marked in self._done.pop(number)[2]:
                try:
                    corrections.undo(Tracker(self._mailbox), marked)
                except (OSError, SpamwatchError) as error:
                    self._not_undone.append(f"Not undone: {describe(error)}")
            self._on_marked(self._mailbox.name)
        earlier = [
            other for other, (mailbox, *_) in self._done.items() if mailbox is self._mailbox.mailbox and other < number
        ]
        return redirect(_link("lines", done=max(earlier, default=None), undone=None if self._not_undone else 1), 303)
