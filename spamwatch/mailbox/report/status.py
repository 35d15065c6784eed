"""What a mailbox has learnt and whether its mail flows, as plain data."""

import json
import time
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any

from spamwatch.config.settings import Config
from spamwatch.errors import SpamwatchError, describe
from spamwatch.ledger.models import Blended
from spamwatch.mail.identity import id_of
from spamwatch.mailbox.file.verdicts import cut_of
from spamwatch.mailbox.follow import changes
from spamwatch.mailbox.follow.folders import current_folders
from spamwatch.mailbox.mailbox import Mailbox, OpenMailbox
from spamwatch.rules.places import State
from spamwatch.rules.roles import Role
from spamwatch.stores.store import CONNECTION_FAILED

STUCK_SECONDS = 600
_REFUSED_CONFIG = "refused-config"


def trouble_file(mailbox: Mailbox) -> Path:
    """It is a file, as the ledger may be the trouble."""
    return mailbox.state / "trouble"


def note_trouble(mailbox: Mailbox, cause: str) -> None:
    """Leave word for `status` of why mail is stuck, or clear it."""
    _note(trouble_file(mailbox), cause)


def note_server_is_back(box: OpenMailbox) -> None:
    """If the daemon's trouble is with the connection, clear it, which makes the daemon try again at once."""
    if CONNECTION_FAILED in _trouble(box):
        note_trouble(box.mailbox, "")


def note_refused_config(config: Config, cause: str) -> None:
    """The same, of why the daemon keeps this config though the file has changed."""
    _note(config.state / _REFUSED_CONFIG, cause)


def refused_config(config: Config) -> str:
    with suppress(FileNotFoundError):
        cause = (config.state / _REFUSED_CONFIG).read_text("utf-8", "replace")
        return f"{cause}; until that is put right, the daemon keeps its old settings"
    return ""


def _note(path: Path, cause: str) -> None:
    with suppress(OSError):  # on a full disk, the age of the waiting mail will tell
        if cause and not (path.exists() and path.read_text("utf-8", "replace") == cause):  # its time says since when
            path.touch(0o600)
            path.write_text(cause, "utf-8", "backslashreplace")
        elif not cause:
            path.unlink(missing_ok=True)


def note_refusals(box: OpenMailbox) -> None:
    """Keep what the server refuses, each with the time when that began."""
    old = _refusals(box)
    if (new := {what: old.get(what, time.time()) for what in box.store.refusals()}) != old:
        with box.ledger.transaction():
            box.ledger.store_facts["refusals"] = json.dumps(new)


def _refusals(box: OpenMailbox) -> dict[str, float]:
    return dict(json.loads(box.ledger.store_facts["refusals"] or "{}")) if box.store.is_remote else {}


def _when(seconds: float) -> str:
    return time.strftime("%F %R", time.localtime(seconds))


def status_of(box: OpenMailbox) -> dict[str, Any]:
    status: dict[str, Any] = {"mailbox": box.name, "inbox": box.store.address(box.store.inbox.name)}
    try:
        status["running"] = box.mailbox.claim().is_taken()
        status["refused_config"] = refused_config(box.config) if status["running"] else ""
        trouble = _trouble(box)
        if trouble and status["running"] and box.store.is_remote:  # another login could only make it worse
            raise SpamwatchError(trouble)
        box.store.identity()  # which fails if the mailbox has gone
        if box.config.database:  # even if this ledger has not been carried there yet
            box.site.database.check()
        ledger, own, model = box.ledger, box.own_model(), box.model()
        cut, skipped = cut_of(model, box.config), ledger.places.skipped()
        status |= ledger.labels.totals()
        status |= {
            "other_filters_spam": ledger.labels.count_filtered(),
            "own_verdicts": own.summary.own_verdicts,
            "retrained": own.summary.trained,
            "model": "site" if model is box.site.model() else "own",
            "site_share": 1 - model.share if isinstance(model, Blended) else float(model is not own),
            "cut": cut if cut < inf else None,
            "needs": model.summary.lack,
            **_backlog(box, trouble, is_running=status["running"]),
            "corrections_waiting": waiting_corrections(box),
            "refusals": [f"since {_when(since)} the server refuses {what}" for what, since in _refusals(box).items()],
            "folders": [{"name": f.title, "role": f.role, "reason": f.basis} for f in current_folders(box)],
            "skipped": [{"count": n, "cause": cause} for state, cause, n in skipped if state is State.NOT_MAIL],
            "unreadable": [{"count": n, "cause": cause} for state, cause, n in skipped if state is not State.NOT_MAIL],
        }
        for kind in ("verdict", "correction"):
            status[f"recent_{kind}s"] = [
                {"id": id_of(e.digest), "time": e.time, "name": e.name, "label": e.label}
                | ({} if e.score is None else {"score": e.score})
                for e in reversed(ledger.history.latest(kind))
            ]
    except (OSError, SpamwatchError) as error:
        status["error"] = describe(error)
    return status


def waiting_corrections(box: OpenMailbox) -> list[dict[str, str]]:
    wishes = box.ledger.wishes.all() if box.config.folders else ()
    return [{"id": id_of(wish.digest), "label": wish.label, "cause": wish.cause} for wish in wishes]


def faults_in(status: dict[str, Any]) -> list[str]:
    if "error" in status:
        return [status["error"]]
    return [
        *([status["refused_config"]] if status["refused_config"] else []),
        *([f"mail is stuck: {status['stuck']}"] if status["stuck"] else []),
        *("{id} waits to be marked {label}: {cause}".format(**wish) for wish in status["corrections_waiting"]),
        *("{count} neither judged nor learnt: {cause}".format(**files) for files in status["unreadable"]),
    ]


def lasting_faults(box: OpenMailbox) -> list[str]:
    """Without trouble that has only just begun, and may pass."""
    status = status_of(box)
    if status.get("running") and not _trouble(box):  # it has just started, and is about to file what has waited
        status["stuck"] = ""
    faults = [*faults_in(status), *status.get("refusals", ())]
    with suppress(FileNotFoundError):
        if trouble_file(box.mailbox).stat().st_mtime > time.time() - STUCK_SECONDS:
            return [fault for fault in faults if _trouble(box) not in fault]
    return faults


def _trouble(box: OpenMailbox) -> str:
    with suppress(FileNotFoundError):
        cause = (path := trouble_file(box.mailbox)).read_text("utf-8", "replace") or "it cannot be moved; see the log"
        return f"{cause}; since {_when(path.stat().st_mtime)}, and spamwatch tries again by itself while it runs"
    return ""


def _backlog(box: OpenMailbox, trouble: str, *, is_running: bool) -> dict[str, Any]:
    store, inbox = box.store, box.store.inbox
    is_new = inbox.exists and (inbox.role is Role.DROP or box.ledger.store_facts["set up"])
    arrivals = store.arrivals(changes.by_listing(box, inbox.name).new if is_new else [])
    # A server gives only a message's date, and one that was rescued a moment ago keeps its old one.
    last_look = box.mailbox.claim().last_look() if is_running and store.is_remote else 0
    stuck = ""
    if arrivals and trouble:
        stuck = trouble
    elif arrivals and max(min(arrivals) / 1e9, last_look) < time.time() - STUCK_SECONDS:
        stuck = f"mail has waited in {store.address(inbox.name)} for over {STUCK_SECONDS // 60} minutes"
        stuck += "; see the daemon's log" if is_running else "; run `spamwatch start`"
    return {"waiting": len(arrivals), "stuck": stuck}
