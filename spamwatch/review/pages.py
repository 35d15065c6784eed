"""The page's views and actions. Each is a job for the mailbox's worker.

A view on disk is waited for. One that needs a server, or a long search, is drawn as far as it goes, with the status
202, and the page's script asks until the rest is there.
"""

import time
from collections.abc import Callable
from concurrent import futures
from math import inf
from typing import Any

from flask import Flask, Response, abort, g, redirect, render_template, request, url_for
from werkzeug.wrappers import Response as Reply

from spamwatch.errors import SpamwatchError, UnknownIdError, describe, visible
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.ledger.history import Event
from spamwatch.mail.identity import is_id
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.mailbox.report import history
from spamwatch.mailbox.report.explanation import explain
from spamwatch.mailbox.report.lists import Page, Query, page_of
from spamwatch.mailbox.report.status import faults_in, status_of, waiting_corrections
from spamwatch.review.chart import chart
from spamwatch.review.mailboxes import DAYS, Mailboxes, Pending, Visited
from spamwatch.review.worker import Job
from spamwatch.stores.discovery import is_pattern

LISTS = {
    "check": "To check",
    "junked": "Junked",
    "unsure": "Unsure",
    "misplaced": "Misplaced",
    "corrected": "Corrected",
    "all": "All",
}
_KEPT_ARGUMENTS = ("list", "days", "order", "q", "page")
_DRAW_AFTER = 0.35  # seconds
_ACT_PATIENCE = 3.0  # seconds that an action waits for a server, before the page says that it does
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

type Values = dict[str, Any]
type View = Callable[[OpenMailbox, SpamwatchError | None, Values], Values]  # it may put what it has so far in the last


def make_app(mailboxes: Mailboxes) -> Flask:
    app = Flask(__name__)
    app.add_url_rule("/", "lines", _lines)
    app.add_url_rule("/message/<message>", "message", _message)
    app.add_url_rule("/overview", "overview", _overview)
    app.add_url_rule("/mark", "mark", _mark, methods=["POST"])
    app.add_url_rule("/sender/<message>", "sender", _sender, methods=["POST"])
    app.add_url_rule("/undo", "undo", _undo, methods=["POST"])
    app.before_request(lambda: _choose_mailbox(mailboxes))
    app.after_request(_with_headers)
    for kind in (OSError, SpamwatchError):
        app.register_error_handler(kind, lambda error: (render_template("page.html", faults=[describe(error)]), 500))
    app.jinja_env.globals |= {"LISTS": LISTS, "DAYS": DAYS, "mailboxes": mailboxes, "link": _link}
    app.jinja_env.filters |= {
        "visible": visible,
        "when": lambda when: time.strftime("%-d %b %H:%M", time.localtime(when)),
    }
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    return app


def _choose_mailbox(mailboxes: Mailboxes) -> None:
    if request.endpoint not in ("static", None):
        mailboxes.refresh()
        g.box = request.args.get("box") or next(iter(mailboxes.found), "")
        g.visited = mailboxes.visit(g.box)


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _link(endpoint: str, **changes: Any) -> str:
    """A link that keeps the mailbox, the list and its filters. None drops one."""
    kept: Values = {name: request.args.get(name) or None for name in _KEPT_ARGUMENTS}
    return url_for(endpoint, **kept | {"box": g.box} | changes)


def _show(template: str, view: View, *, is_long: bool = False, **values: Any) -> tuple[str, int]:
    visited: Visited = g.visited
    if not (pending := visited.pending.get(request.url)) or pending.is_stale:
        pending = _start(visited, view)
        visited.pending = {url: one for url, one in visited.pending.items() if not one.is_stale} | {
            request.url: pending
        }
    is_remote = visited.worker.mailbox.store.is_remote
    if not pending.is_ready(_DRAW_AFTER if is_remote or is_long else None):
        return render_template(template, is_waiting=True, is_remote=is_remote, **values | pending.so_far), 202
    if request.method == "HEAD":  # the script, which now loads the page
        return "", 200
    visited.pending.pop(request.url, None)
    return render_template(template, **values | pending.answer.result()), 200


def _start(visited: Visited, view: View) -> Pending:
    pending, steps = Pending(), visited.steps

    def job(box: OpenMailbox, outage: SpamwatchError | None) -> Values:
        values = view(box, outage, pending.so_far)
        status = {"error": describe(outage)} if outage else status_of(box)
        waiting = {wish["id"]: wish for wish in waiting_corrections(box)}
        last = {"outcome": steps.outcome(box), "step": steps.last, "restored": steps.restored}
        return (
            values
            | last
            | {"is_offline": bool(outage), "status": status, "faults": faults_in(status), "waiting": waiting}
        )

    pending.answer = visited.worker.submit(job)
    pending.answer.add_done_callback(lambda _: setattr(pending, "finished", time.monotonic()))
    return pending


def _lines() -> tuple[str, int]:
    arguments, heads = request.args, g.visited.worker.heads
    name = name if (name := arguments.get("list", "")) in LISTS else "check"
    days = days if (days := arguments.get("days", 7, int)) in DAYS else 7
    order = arguments.get("order") or ("newest" if name == "all" else "closest")
    query = Query(name, days, order == "closest", arguments.get("q", ""), max(0, arguments.get("page", 0, int)))

    def view(box: OpenMailbox, outage: SpamwatchError | None, so_far: Values) -> Values:
        return {"page": page_of(box, query, heads, lambda page: so_far.update(page=page), offline=bool(outage))}

    return _show("lines.html", view, is_long=bool(query.words), query=query, page=Page([], 0, False))


def _message(message: str) -> tuple[str, int]:
    def view(box: OpenMailbox, outage: SpamwatchError | None, _: Values) -> Values:
        try:
            digest = box.ledger.labels.with_id(message) or abort(404)
        except UnknownIdError as error:
            abort(404, describe(error))
        then = box.ledger.history.last_verdict(digest) or Event(0, "verdict", digest, "", "")
        [line] = history.lines(box, [then], heads, offline=bool(outage))
        explanation = explain(box, line.id, with_text=True) if line.folder and not outage else None
        return {
            "line": line,
            "explanation": explanation,
            "has_cut": explanation and explanation.cut < inf,
            "is_shared": len(box.site.names) > 1 or is_pattern(box.config.maildir),
        }

    heads = g.visited.worker.heads
    return _show("message.html", view)


def _overview() -> tuple[str, int]:
    return _show("overview.html", lambda box, *_: {"chart": chart(box.ledger.history, max(DAYS))})


def _act(failure: str, act: Job[None], **target: Any) -> Reply:
    """Do it, and go to the list or, given a `message`, to that."""
    visited: Visited = g.visited

    def job(box: OpenMailbox, outage: SpamwatchError | None) -> None:
        visited.steps.restored = []
        act(box, outage)
        visited.worker.retrain_soon()

    def note_failure(done: futures.Future[None]) -> None:
        if error := done.exception():
            visited.steps.fail(failure, error)

    visited.pending = {}
    (done := visited.worker.submit(job)).add_done_callback(note_failure)
    futures.wait([done], _ACT_PATIENCE if visited.worker.mailbox.store.is_remote else None)
    at = request.args.get("at") or request.form.get("at") or None
    return redirect(_link("message" if target.get("message") else "lines", at=at, done=1, **target), 303)


def _mark() -> Reply:
    """The button's value is a label and, if it belongs to one message, its ID."""
    word, _, one = request.form.get("as", "").partition(" ")
    label: Label = HAM if word == HAM else SPAM if word == SPAM else abort(400)
    ids, steps = [one] if one else request.form.getlist("id"), g.visited.steps
    if not all(map(is_id, ids)):
        abort(400)
    return _act("Nothing was marked", lambda box, outage: steps.mark(box, outage, label, ids))


def _sender(message: str) -> Reply:
    if (name := request.form.get("list")) not in ("allow", "block") or not is_id(message):
        abort(400)
    steps = g.visited.steps
    return _act("The list is unchanged", lambda box, _: steps.put_on_list(box, name, message), message=message)


def _undo() -> Reply:
    number, steps = request.form.get("step", 0, int), g.visited.steps
    return _act(
        "Not undone yet, so try again",
        lambda box, outage: steps.undo_last(box, outage, number),
        message=request.args.get("message"),
    )
