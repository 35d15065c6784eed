"""An IMAP account in the daemon. It has a thread of its own, so that a slow server holds up nothing else."""

import threading
import time

from spamwatch.daemon.queue import longer
from spamwatch.daemon.session import Session
from spamwatch.errors import LoginRefusedError, OutageError, describe
from spamwatch.mailbox.follow.folders import refresh_folders
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.mailbox.report.digest import store_digest_if_due
from spamwatch.mailbox.report.status import note_refusals, trouble_file
from spamwatch.mailbox.retrain import refresh_model, retrain
from spamwatch.rules.roles import Folder, Role
from spamwatch.stores.imap.account import ImapAccount
from spamwatch.stores.store import ThrottledError

_ROUND = 20.0  # seconds between looks at every folder; IDLE watches only the inbox
_POLL = 5.0  # between looks at the inbox, without IDLE
_SLICE = 0.5  # of looking at other folders, before the inbox has its turn again
_FAULT_PAUSE = 1.0, 120.0  # the first, and the longest
_REFUSED_PAUSE = 60.0  # the login itself waits longer, unless the password has changed


class AccountThread:
    def __init__(self, session: Session, store: ImapAccount) -> None:
        self.session, self._store, self._config = session, store, session.mailbox.config
        self._pause = 0.0
        self._stopping = threading.Event()
        session.take_claim()
        session.claim.note_look()
        store.forget_refused_login()  # a start or a reload says that something was put right
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._store.interrupt()
        self._thread.join(2)  # it may be waiting for a server that is not there; any step of it can be cut short
        self.session.claim.release()

    def _run(self) -> None:
        while self._outlasts_pause():
            try:
                with self.session.mailbox.open() as box:
                    self.session.open(box)
                    self._serve(box)
            except Exception as error:
                self._pause = longer(self._pause, *_FAULT_PAUSE)
                if isinstance(error, LoginRefusedError):
                    self._pause = _REFUSED_PAUSE
                elif isinstance(error, ThrottledError):
                    self._pause = max(self._pause, min(error.seconds, 3600))
                if not self._stopping.is_set():
                    self.session.reporter.failed(describe(error))

    def _outlasts_pause(self) -> bool:
        """False if it is to stop. `spamwatch login` ends a pause, by clearing the trouble that caused it."""
        until, trouble = time.monotonic() + self._pause, trouble_file(self.session.mailbox)
        had_trouble = trouble.exists()
        while (left := until - time.monotonic()) > 0 and trouble.exists() == had_trouble:
            if self._stopping.wait(min(left, 0.5)):
                break
        return not self._stopping.is_set()

    def _serve(self, box: OpenMailbox) -> None:
        session, reporter = self.session, self.session.reporter
        next_scan = next_round = 0.0
        unchecked: list[Folder] = []
        while not self._stopping.is_set() and not box.ledger.was_replaced():
            now = time.monotonic()
            if has_scanned := next_scan <= now:
                reporter.retrained(report := retrain(box))
                pause = 60 * self._config.retrain_minutes  # but what was refused is tried again sooner
                next_scan = time.monotonic() + (min(pause, 3 * _ROUND) if report.left else pause)
            if next_round <= now and not unchecked:
                session.grant_wishes(box)
                unchecked, next_round = refresh_folders(box)[1:], now + max(_ROUND, self._config.poll_seconds)
            while unchecked and time.monotonic() < now + _SLICE:
                session.look(box, unchecked.pop())
            self._take_steps(box)
            reporter.recovered()
            note_refusals(box)
            if has_scanned:
                store_digest_if_due(box)
            if box.is_behind():
                reporter.retrained(refresh_model(box))
            session.judge_again(box)
            if not unchecked:
                due = min(next_scan, next_round, session.queue.due) - time.monotonic()
                self._wait(max(0, due))
                self._pause = 0

    def _take_steps(self, box: OpenMailbox) -> None:
        """Deal with the inbox and whatever else is queued."""
        session = self.session
        session.claim.note_look()
        if session.look(box, self._store.inbox).missing:  # most likely to Junk
            for folder in box.folders().values():
                if folder.exists and folder.role is Role.JUNK:
                    session.look(box, folder)
        while session.queue.due <= time.monotonic() and not self._stopping.is_set():
            if outage := session.step(box).outage:
                raise OutageError(outage)

    def _wait(self, seconds: float) -> None:
        if self._config.poll_seconds or not self._store.wait(seconds, to_move=not self._config.dry_run):
            self._stopping.wait(min(seconds, self._config.poll_seconds or _POLL))
