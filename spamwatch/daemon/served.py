"""One mailbox's life in the daemon: when it is swept, given a turn and retrained, and how it survives a fault."""

import time
from collections.abc import Callable
from math import inf

from spamwatch.daemon.agenda import Agenda
from spamwatch.daemon.reporter import Reporter
from spamwatch.daemon.roster import Services
from spamwatch.daemon.sweeper import Sweeper
from spamwatch.daemon.trainers import Answer, Job
from spamwatch.daemon.turn import Turn
from spamwatch.errors import LedgerError, SpamwatchError, describe
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.setup import is_set_up
from spamwatch.mailbox.startup import open_for_filing
from spamwatch.mailbox.status import note_trouble
from spamwatch.mailbox.teacher import Learnt
from spamwatch.mailbox.tracker import Tracker
from spamwatch.stores.store import LocalStore

# New mail waits this long at most for the model to catch up with what the user did while we were down.
_CATCH_UP_SECONDS = 3.0
_FIRST_MODEL_SECONDS = 120.0
_FAULT_PAUSE = 0.25, 5.0  # the first, and the longest
_RETRAIN_PAUSE = 1.0, 30.0  # likewise, after a trainer has failed
PATIENCE = 0.25  # with another user of the ledger; waiting longer would hold up the other mailboxes


class ServedMailbox:
    def __init__(
        self, mailbox: Mailbox, store: LocalStore, services: Services, on_news: Callable[[], None], among: int
    ) -> None:
        """`on_news` is called when a file event may have brought `due` forward. It is one `among` so many."""
        self.mailbox, self.store = mailbox, store
        self.agenda = Agenda()
        self.reporter = Reporter(mailbox, services.tally)
        self.trained: float | None = None
        self.is_open = False
        self._sweeper = Sweeper(mailbox, store, services.events, self.agenda, on_news, among)
        self._trainers, self._defer = services.trainers, services.defer
        self._paused_until = self._pause = self._retrain_pause = 0.0
        self._turns_from = 0.0
        self._next_scan = inf

    def open(self) -> None:
        self.mailbox.release()
        self.mailbox.patience = 30
        open_for_filing(self.mailbox)
        self._sweeper.sweep(inbox_only=True)  # the scan catches up with the rest
        self.mailbox.rest()
        self.mailbox.patience = PATIENCE
        self.is_open = True
        wait = _CATCH_UP_SECONDS if self.mailbox.model_file.path.exists() else _FIRST_MODEL_SECONDS
        self._turns_from = time.monotonic() + wait
        self.retrain(scan=True)

    def close(self) -> None:
        self._sweeper.close()
        self.mailbox.release()

    @property
    def due(self) -> float:
        if not self.is_open:
            return self._paused_until
        return max(self._paused_until, min(self._turn_due, self._sweeper.due, self._next_scan))

    @property
    def _turn_due(self) -> float:
        return inf if self._sweeper.is_urgent else max(self.agenda.due, self._turns_from)

    @property
    def waits_for_trainer(self) -> bool:
        return not self.agenda.due and self._turns_from > time.monotonic()

    def step(self) -> None:
        """Do a little of whatever is due. A fault pauses this mailbox alone."""
        try:
            if self.is_open:
                self._step()
            else:
                self.open()
        except Exception as error:
            self._fail(error)

    def _step(self) -> None:
        mailbox, now = self.mailbox, time.monotonic()
        if self._sweeper.due <= now:
            if mailbox.ledger_was_replaced() or not is_set_up(mailbox):
                self.reporter.log("the ledger or the mailbox was replaced; opening it again")
                self.is_open = False
                return
            self._sweeper.sweep()
            if mailbox.has_stale_model():
                self.retrain(scan=False)
        if self._turn_due <= now:
            tracker = Tracker(mailbox)
            try:
                if Turn(tracker, self.agenda, self.reporter, patient=True, defer=self._defer).take():
                    self._next_scan = now
            finally:
                self.note(tracker.teacher.learnt)
        if self.reporter.fault and self.agenda.due and not self._sweeper.is_urgent:
            self._pause, self._next_scan = 0, now  # the fault may have come between the halves of a move
            self.reporter.recovered()
        if self._next_scan <= now:
            self.retrain(scan=True)

    def note(self, learnt: Learnt) -> None:
        self.reporter.learnt(learnt)
        if learnt.changed:
            self.retrain(scan=False)

    def retrain(self, *, scan: bool) -> None:
        mailbox = self.mailbox
        self._trainers.request(Job(mailbox.config, mailbox.name, mailbox.store, scan))
        if scan:
            self._next_scan = time.monotonic() + 60 * mailbox.config.retrain_minutes

    def on_trained(self, job: Job, answer: Answer) -> None:
        if job.scan:
            self._turns_from = 0
            self._sweeper.look_again()
        if isinstance(answer, LedgerError):
            self._fail(answer)
        elif isinstance(answer, SpamwatchError):
            self.reporter.error(f"cannot retrain: {answer}")
            self._retrain_pause = _longer(self._retrain_pause, *_RETRAIN_PAUSE)
            self._next_scan = min(self._next_scan, time.monotonic() + self._retrain_pause)
        else:
            self.trained, self._retrain_pause = answer.summary.trained, 0
            self.reporter.retrained(answer)

    def _fail(self, error: Exception) -> None:
        """The mail stays put. Names that were in hand are found again by a full sweep."""
        self.reporter.failed(describe(error))
        if self.mailbox.claim.is_ours:
            note_trouble(self.mailbox, self.reporter.fault)
        self.is_open &= not isinstance(error, LedgerError)
        self.mailbox.rest()
        self._pause = _longer(self._pause, *_FAULT_PAUSE)
        self._paused_until = time.monotonic() + self._pause
        self._sweeper.on_events_lost()


def _longer(pause: float, first: float, longest: float) -> float:
    return min(max(2 * pause, first), longest)
