"""One IMAP account's life in the daemon. It has a thread of its own, so that a slow server holds up nothing else."""

import threading
import time

from spamwatch.daemon.agenda import Agenda
from spamwatch.daemon.metrics import Tally
from spamwatch.daemon.reporter import Reporter
from spamwatch.daemon.turn import Turn
from spamwatch.errors import LoginRefusedError, describe
from spamwatch.mailbox import changes
from spamwatch.mailbox.folders import refresh_folders
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.retrain import Report, refresh_model, retrain
from spamwatch.mailbox.startup import open_for_filing
from spamwatch.mailbox.status import note_trouble
from spamwatch.mailbox.teacher import Learnt
from spamwatch.mailbox.tracker import Tracker
from spamwatch.rules.roles import Folder, Role
from spamwatch.stores.store import RemoteStore

_ROUND = 20.0  # seconds between looks at every folder; IDLE watches only the inbox
_POLL = 5.0  # between looks at the inbox, without IDLE
_SLICE = 0.5  # of looking at other folders, before the inbox has its turn again
_AFTER_NEWS = 1.0  # news that comes as IDLE starts can go unheard, and news comes in bursts
_FAULT_PAUSE = 1.0, 120.0  # the first, and the longest
_REFUSED_PAUSE = 60.0, 3600.0  # servers lock an account after a few wrong passwords


class ServedAccount:
    def __init__(self, mailbox: Mailbox, store: RemoteStore, tally: Tally) -> None:
        self.mailbox = mailbox  # for the daemon's own thread, which never asks the store
        self.agenda = Agenda()
        self.trained: float | None = None
        self._own = Mailbox(mailbox.name, store, mailbox.config, mailbox.site, writable=True)
        self._store, self._reporter = store, Reporter(mailbox, tally)
        self._pause = 0.0
        self._stopping = threading.Event()
        self._own.claim.take(store.address(store.inbox.name), inbox_too=False)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._store.interrupt()
        self._thread.join(2)  # it may be waiting for a server that is not there; any step of it can be cut short
        self._own.claim.release()
        self.mailbox.rest()

    def note(self, learnt: Learnt) -> None:
        self._reporter.learnt(learnt)

    def _run(self) -> None:
        while not self._stopping.wait(self._pause):
            try:
                open_for_filing(self._own)
                self._serve()
            except Exception as error:
                if not self._stopping.is_set():
                    self._reporter.failed(describe(error))
                    note_trouble(self._own, self._reporter.fault)
                first, longest = _REFUSED_PAUSE if isinstance(error, LoginRefusedError) else _FAULT_PAUSE
                self._pause = min(max(2 * self._pause, first), longest)
            finally:
                self._own.rest()
                self._store.close()

    def _serve(self) -> None:
        mailbox, config = self._own, self._own.config
        next_scan = next_round = 0.0
        unchecked: list[Folder] = []
        while not self._stopping.is_set() and not mailbox.ledger_was_replaced():
            now = time.monotonic()
            if next_scan <= now:
                self._report(retrain(mailbox))
                next_scan, next_round = time.monotonic() + 60 * config.retrain_minutes, time.monotonic() + _ROUND
            elif next_round <= now and not unchecked:
                unchecked, next_round = refresh_folders(mailbox)[1:], now + max(_ROUND, config.poll_seconds)
            while unchecked and time.monotonic() < now + _SLICE:
                self._look(unchecked.pop())
            had_news = self._take_turns()
            if self._reporter.fault:
                self._reporter.recovered()
            if mailbox.is_behind():
                self._report(refresh_model(mailbox))
            if not unchecked:
                due = min(next_scan, next_round, self.agenda.due) - time.monotonic()
                self._wait(max(0, min(due, _AFTER_NEWS) if had_news else due))
                self._pause = 0

    def _report(self, report: Report) -> None:
        self.trained = report.summary.trained
        self._reporter.retrained(report)

    def _look(self, folder: Folder) -> changes.Changes:
        try:
            found = changes.by_listing(self._own, folder.name)
        except PermissionError:  # the next scan reports it
            if folder.is_inbox:
                raise
            return changes.Changes([], [], [])
        self.agenda.add_new(folder.name, (*found.missing, *found.new, *found.stale))
        return found

    def _take_turns(self) -> bool:
        """Deal with the inbox and whatever else is on the agenda, and tell whether there was anything."""
        if self._look(self._store.inbox).missing:  # most likely to Junk
            for folder in list(self._own.folders.values()):
                if folder.exists and folder.role is Role.JUNK:
                    self._look(folder)
        had_news = self.agenda.due <= time.monotonic()
        while self.agenda.due <= time.monotonic() and not self._stopping.is_set():
            tracker = Tracker(self._own)
            try:
                Turn(tracker, self.agenda, self._reporter, patient=True).take()
            finally:
                self.note(tracker.teacher.learnt)
        return had_news

    def _wait(self, seconds: float) -> None:
        if self._own.config.poll_seconds or not self._store.wait(seconds):
            self._stopping.wait(min(seconds, self._own.config.poll_seconds or _POLL))
