"""What a mailbox has learnt and whether its mail flows, as plain data."""

import time
from contextlib import suppress
from math import inf
from typing import Any

from spamwatch.errors import SpamwatchError, describe
from spamwatch.mailbox import changes
from spamwatch.mailbox.folders import current_folders
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.sharing import database_of
from spamwatch.mailbox.verdicts import cut_of
from spamwatch.rules.places import State
from spamwatch.rules.roles import Role

STUCK_SECONDS = 600


def note_trouble(mailbox: Mailbox, cause: str) -> None:
    """Leave word for `status` of why mail is stuck, or clear it. It is a file, as the ledger may be the trouble."""
    path = mailbox.state / "trouble"
    with suppress(OSError):  # on a full disk, the age of the waiting mail will tell
        if cause:
            path.touch(0o600)
            path.write_text(cause, "utf-8", "backslashreplace")
        else:
            path.unlink(missing_ok=True)


def status_of(mailbox: Mailbox) -> dict[str, Any]:
    status: dict[str, Any] = {"mailbox": mailbox.name, "inbox": mailbox.store.address(mailbox.store.inbox.name)}
    try:
        status["running"] = mailbox.claim.is_taken()
        trouble = _trouble(mailbox)
        if trouble and status["running"] and mailbox.store.is_remote:  # another login could only make it worse
            raise SpamwatchError(trouble)
        if mailbox.config.database:  # even if this ledger has not been carried there yet
            database_of(mailbox.config).identity()
        ledger, own, model = mailbox.ledger, mailbox.own_model(), mailbox.model()
        cut, skipped = cut_of(model, mailbox.config), ledger.places.skipped()
        status |= ledger.labels.totals()
        status |= {
            "own_verdicts": own.summary.own_verdicts,
            "retrained": own.summary.trained,
            "model": "own" if model is own else "site",
            "cut": cut if cut < inf else None,
            "needs": model.summary.lack,
            **_backlog(mailbox, trouble),
            "folders": [{"name": f.title, "role": f.role, "reason": f.basis} for f in current_folders(mailbox)],
            "skipped": [{"count": n, "cause": cause} for state, cause, n in skipped if state is State.NOT_MAIL],
            "unreadable": [{"count": n, "cause": cause} for state, cause, n in skipped if state is not State.NOT_MAIL],
        }
        for kind in ("verdict", "correction"):
            status[f"recent_{kind}s"] = [
                {"time": e.time, "name": e.name, "label": e.label} | ({} if e.score is None else {"score": e.score})
                for e in reversed(ledger.history.latest(kind))
            ]
    except (OSError, SpamwatchError) as error:
        status["error"] = describe(error)
    return status


def faults_in(status: dict[str, Any]) -> list[str]:
    if "error" in status:
        return [status["error"]]
    unreadable = [f"{files['count']} neither judged nor learnt: {files['cause']}" for files in status["unreadable"]]
    return [f"mail is stuck: {status['stuck']}", *unreadable] if status["stuck"] else unreadable


def _trouble(mailbox: Mailbox) -> str:
    with suppress(FileNotFoundError):
        return (mailbox.state / "trouble").read_text("utf-8", "replace") or "it cannot be moved; see the log"
    return ""


def _backlog(mailbox: Mailbox, trouble: str) -> dict[str, Any]:
    store, inbox = mailbox.store, mailbox.store.inbox
    is_new = inbox.exists and (inbox.role is Role.DROP or mailbox.ledger.store_facts["set up"])
    arrivals = store.arrivals(changes.by_listing(mailbox, inbox.name).new if is_new else [])
    stuck = ""
    if arrivals and trouble:
        stuck = trouble
    elif arrivals and min(arrivals) / 1e9 < time.time() - STUCK_SECONDS:
        stuck = f"mail has waited in {store.address(inbox.name)} for over {STUCK_SECONDS // 60} minutes"
    return {"waiting": len(arrivals), "stuck": stuck}
