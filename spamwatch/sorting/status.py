"""What a mailbox has learnt and whether its mail flows, as plain data."""

import time
from math import inf
from typing import Any

from spamwatch.errors import SpamwatchError, describe
from spamwatch.folders.folder import OpenFolder
from spamwatch.sorting.judging import cut_of
from spamwatch.sorting.looking import compare
from spamwatch.sorting.mailbox import Mailbox

STUCK_SECONDS = 600


def note_trouble(mailbox: Mailbox, cause: str) -> None:
    """Leave word for `status` of why mail is stuck, or clear it. It is a file, as the ledger may be the trouble."""
    path = mailbox.state / "trouble"
    try:
        if cause:
            path.touch(0o600)
            path.write_text(cause, "utf-8", "backslashreplace")
        else:
            path.unlink(missing_ok=True)
    except OSError:
        pass  # on a full disk; the age of the waiting mail will tell


def status_of(mailbox: Mailbox) -> dict[str, Any]:
    status: dict[str, Any] = {"mailbox": mailbox.name, "inbox": mailbox.layout.inbox.path}
    try:
        status["running"] = mailbox.is_claimed()
        ledger, own, model = mailbox.ledger, mailbox.own_model(), mailbox.model()
        cut = cut_of(model, mailbox.config)
        status |= ledger.totals()
        status |= {
            "own_verdicts": own.summary.own_verdicts,
            "retrained": own.summary.trained,
            "model": "own" if model is own else "site",
            "cut": cut if cut < inf else None,
            "needs": model.summary.lack,
            **_backlog(mailbox),
        }
        for kind in ("verdict", "correction"):
            events = ledger.events(kind)
            status[f"recent_{kind}s"] = [
                {"time": e.time, "name": e.name, "label": e.label} | ({} if e.score is None else {"score": e.score})
                for e in events
            ]
    except (OSError, SpamwatchError) as error:
        status["error"] = describe(error)
    return status


def _backlog(mailbox: Mailbox) -> dict[str, Any]:
    inbox = mailbox.layout.inbox
    names = compare(mailbox, inbox, contents=False).new
    if inbox.is_maildir and not mailbox.ledger.database.fact("set up"):
        names = []
    with OpenFolder(inbox) as opened:
        since = [status.st_ctime for name in names if opened.stamp(name) and (status := opened.status(name))]
    stuck = ""
    if since and (trouble := mailbox.state / "trouble").exists():
        stuck = trouble.read_text("utf-8", "replace") or "it cannot be moved; see the log"
    elif since and min(since) < time.time() - STUCK_SECONDS:
        stuck = f"mail has waited in {inbox.path} for over {STUCK_SECONDS // 60} minutes"
    return {"waiting": len(since), "stuck": stuck}
