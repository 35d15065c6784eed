"""One mailbox's life in the daemon: when to sweep, file and retrain it, and how it comes back from a fault."""

import time
from collections import deque
from math import inf

from spamwatch.errors import LedgerError, SpamwatchError, describe
from spamwatch.folders.folder import Folder
from spamwatch.service import journal
from spamwatch.service.metrics import Tally
from spamwatch.service.opening import open_for_filing
from spamwatch.service.station import Station
from spamwatch.service.sweeping import Sweeper
from spamwatch.service.trainer import Answer, Job, Trainers
from spamwatch.service.watching import Watcher
from spamwatch.sorting.delivery import Check, remember
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.sorting.status import note_trouble

# New mail waits this long at most for the model to catch up with what the user did while we were down.
_CATCH_UP_SECONDS = 3.0
_FIRST_MODEL_SECONDS = 120.0
_FAULT_PAUSE = 0.25, 5.0  # the first, and the longest
_PATIENCE = 0.25  # with another writer of the ledger; waiting longer would hold up the other mailboxes


class Tended:
    def __init__(
        self, mailbox: Mailbox, watcher: Watcher | None, trainers: Trainers, tally: Tally, dry_run: bool
    ) -> None:
        self.mailbox = mailbox
        self.station = Station(mailbox, tally, dry_run=dry_run)
        self.trained: float | None = None
        self.is_open = False
        self._sweeper = Sweeper(mailbox, watcher, self._hint)
        self._trainers, self._tally, self._dry_run = trainers, tally, dry_run
        self._paused_until = self._pause = self._catch_up_until = 0.0
        self._next_look = inf
        self._unrecorded: deque[Check] = deque(maxlen=1000)
        self._fault = self._lack = ""

    def open(self) -> None:
        self.mailbox.release()
        open_for_filing(self.mailbox, dry_run=self._dry_run)
        self.mailbox.rest()
        self.mailbox.patience = _PATIENCE
        self.is_open = True
        wait = _CATCH_UP_SECONDS if self.mailbox.model_file.path.exists() else _FIRST_MODEL_SECONDS
        self._catch_up_until = time.monotonic() + wait
        self._request(look=True)
        self._sweeper.sweep()

    def _hint(self, folder: Folder, name: str) -> None:
        if self._catch_up_until and not self.station.hints:  # mail is now waiting for the trainer
            self._trainers.hurry(self.mailbox.name)
        self.station.hint(folder, name)

    def close(self) -> None:
        self._sweeper.close()
        self.mailbox.release()

    @property
    def due(self) -> float:
        station = self.station
        if not self.is_open:
            return self._paused_until
        work = 0 if station.hints or station.taught or self._unrecorded else station.next_retry
        return max(self._paused_until, min(max(work, self._catch_up_until), self._sweeper.due, self._next_look))

    def step(self) -> None:
        """Do a little of whatever is due. A fault pauses this mailbox alone."""
        try:
            if self.is_open:
                self._step()
            else:
                self.open()
        except Exception as error:
            self.fail(error)

    def _step(self) -> None:
        station, now = self.station, time.monotonic()
        self._record()
        if self._sweeper.due <= now:
            self._sweeper.sweep()
        if self._catch_up_until <= now and (station.hints or station.next_retry <= now):
            station.work(self._sweeper.folders)
        if self._fault and not station.hints and not self._sweeper.has_lost_track:
            self._fault, self._pause = "", 0
            station.log("working again")
            note_trouble(self.mailbox, next(iter(station.stuck.values()), ""))
        if station.saw_departure:  # perhaps to a folder that is new
            self._sweeper.soon()
        look = station.wants_look or self._next_look <= now
        if look or station.taught or self.mailbox.needs_model:
            self._request(look=look)
        station.taught = station.wants_look = station.saw_departure = self.mailbox.needs_model = False

    def remember(self, check: Check) -> None:
        """Enter a verdict that spamd gave. While the ledger is busy or full it waits, and the client does not."""
        self._unrecorded.append(check)
        if self._paused_until <= time.monotonic():
            try:
                self._record()
            except SpamwatchError as error:
                self.fail(error)

    def _record(self) -> None:
        while self._unrecorded:
            remember(self.mailbox, self._unrecorded[0])
            self._unrecorded.popleft()

    def _request(self, *, look: bool) -> None:
        mailbox = self.mailbox
        self._trainers.request(Job(mailbox.config, mailbox.name, mailbox.layout, look))
        if look:
            self._next_look = time.monotonic() + 60 * mailbox.config.retrain_minutes

    def on_trained(self, job: Job, answer: Answer) -> None:
        if job.look:
            self._catch_up_until = 0
        if isinstance(answer, LedgerError):
            self.fail(answer)
        elif isinstance(answer, SpamwatchError):
            self.station.log(f"cannot retrain: {answer}")
            self._tally.error(self.mailbox.name)
            self._next_look = min(self._next_look, time.monotonic() + 30)
        else:
            self.trained = answer.summary.trained
            self.station.log(*journal.report_lines(answer))
            self._tally.corrections(self.mailbox.name, len(answer.corrections))
            lack = "" if self.mailbox.config.site_ham else answer.summary.lack
            if lack and lack != self._lack:
                self.station.log(journal.lack_line(lack))
            self._lack = lack

    def fail(self, error: Exception) -> None:
        """The mail stays put. Hints that were in hand are found again by a full sweep."""
        if (cause := describe(error)) != self._fault:
            self._fault = cause
            self.station.log(f"mail stays where it is for now: {cause}")
            self._tally.error(self.mailbox.name)
        if self.is_open:
            note_trouble(self.mailbox, cause)
        self.is_open &= not isinstance(error, LedgerError)
        self.mailbox.rest()
        self._pause = min(max(2 * self._pause, _FAULT_PAUSE[0]), _FAULT_PAUSE[1])
        self._paused_until = time.monotonic() + self._pause
        self._sweeper.lose_track()
        if not self.is_open:
            self.station.hints.clear()
