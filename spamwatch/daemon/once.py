"""`run --once`: catch up with the user's moves, file the inbox on every CPU, and return."""

import time

from spamwatch.daemon.metrics import Tally
from spamwatch.daemon.session import Session
from spamwatch.errors import OutageError, SpamwatchError
from spamwatch.mailbox.follow.folders import refresh_folders
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.mailbox.report.digest import store_digest_if_due
from spamwatch.mailbox.report.status import note_refusals
from spamwatch.mailbox.retrain import refresh_model, retrain
from spamwatch.stores.disk.files import SETTLE_SECONDS


def file_once(box: OpenMailbox) -> None:
    """Raises an error if mail is stuck. Mail that is still being written is left for the next run."""
    session, inbox = Session(box.mailbox, Tally(), lasting=False), box.store.inbox
    queue, reporter = session.queue, session.reporter
    try:
        session.open(box)
        session.grant_wishes(box)
        reporter.retrained(retrain(box))
        if not session.look(box, inbox).new and box.config.dry_run:
            reporter.log("there is no new mail, so nothing would move")
        _step(session, box)
        deadline = time.monotonic() + SETTLE_SECONDS + 1
        while max(queue.due, time.monotonic()) < deadline and queue.count(inbox.name) > len(reporter.stuck):
            time.sleep(max(0, queue.due - time.monotonic()))
            session.look(box, inbox)  # Dovecot may have renamed what we were to move
            _step(session, box)
        if unfinished := queue.count(inbox.name) - len(reporter.stuck):
            reporter.log(f"{unfinished} left in the inbox: still being written")
        refresh_model(box)
        session.judge_again(box)
        for folder in refresh_folders(box) if box.store.is_remote else ():
            session.look(box, folder)  # which notes that it matches, and spares the next run a listing
        note_refusals(box)
        store_digest_if_due(box)
    finally:
        session.claim.release()
    if stuck := reporter.stuck:
        raise SpamwatchError(f"{len(stuck)} left in {box.store.address(inbox.name)}: {next(iter(stuck.values()))}")


def _step(session: Session, box: OpenMailbox) -> None:
    if outage := session.step(box).outage:
        raise OutageError(outage)
