"""A mailbox on disk in the daemon: when it is swept, stepped and scanned, and how it survives a fault.

File events are only hints. A sweep lists the folders that have changed, in case no event came. A scan, which a trainer
makes, reads what is too much for the daemon's own thread.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf

from spamwatch.daemon.events import FileEvents, holds_little_else
from spamwatch.daemon.queue import longer
from spamwatch.daemon.session import Session, Step
from spamwatch.daemon.trainers import Answer, Job, Trainers
from spamwatch.errors import LedgerError, SpamwatchError, describe
from spamwatch.mailbox.file.filing import announce_moves
from spamwatch.mailbox.follow.folders import refresh_folders
from spamwatch.mailbox.follow.setup import is_set_up
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.mailbox.retrain import Report, is_at_rest
from spamwatch.stores.disk.store import DiskStore

# New mail waits this long at most for the model to catch up with what the user did while we were down.
_CATCH_UP_SECONDS = 3.0
_FIRST_MODEL_SECONDS = 120.0
_FAULT_PAUSE = 0.25, 5.0  # the first, and the longest
_RETRAIN_PAUSE = 1.0, 30.0  # likewise, after a trainer has failed
_SWEEP_SECONDS = 5.0
_SWEEP_SECONDS_EACH = 0.1  # for each mailbox of the daemon
_POLL_SECONDS = 1.0
_SOON = 0.05
_COARSE = 0.02  # seconds by which a file's time may lag the clock


class Watcher:
    def __init__(
        self, session: Session, store: DiskStore, events: FileEvents, trainers: Trainers, on_event: Callable[[], None]
    ) -> None:
        """`on_event` is called when a file event may have brought `due` forward."""
        self.session, self.is_open = session, False
        self._mailbox, self._store, self._events, self._trainers = session.mailbox, store, events, trainers
        self._on_event = on_event
        self._directories: dict[str, tuple[str, str]] = {}
        common = os.path.commonpath(store.tops())
        self._roots = [common] if holds_little_else(common, store.tops()) else store.tops()
        self._is_outdated = True  # the folders may not be those on record, so a sweep must come before any step
        self._had_mail = False  # since the last sweep
        self._paused_until = self._pause = self._retrain_pause = self._well_from = 0.0
        self._steps_from = self._next_sweep = self._no_sweep_before = 0.0
        self._next_scan = self._last_sweep = inf
        self._deliveries = next(iter(store.directories([store.inbox])))  # the directory that new mail comes to

    def open(self) -> None:
        with self._mailbox.open() as box:
            self.session.open(box)
            wait = _CATCH_UP_SECONDS if box.model_file.path.exists() else _FIRST_MODEL_SECONDS
            self._steps_from = time.monotonic() + wait
            self._sweep(box)
            can_wait = len(box.site.names) > 1 and is_at_rest(box)  # among thousands, most are
            if can_wait:
                self.session.reporter.retrained(Report(box.own_model().summary, retrained=False))
                self._steps_from, self._next_scan = 0, time.monotonic() + 60 * box.config.retrain_minutes
        self.is_open = True
        if not can_wait:
            self._scan()

    def close(self) -> None:
        self._events.listen(self, (), instead_of=[*self._store.tops(), *self._directories])
        self.session.claim.release()

    def on_file(self, directory: str, name: str) -> None:
        if directory in self._directories:
            folder, prefix = self._directories[directory]
            self._had_mail |= folder == self._store.inbox.name
            self.session.queue.add(folder, prefix + name)
            self._on_event()

    def on_folders_changed(self) -> None:
        self._is_outdated = True
        self._next_sweep = min(self._next_sweep, max(time.monotonic() + _SOON, self._no_sweep_before))
        self._on_event()

    def check_inbox(self) -> None:
        """For when no event can be counted on."""
        with suppress(OSError):
            if self.session.queue.due and os.stat(self._deliveries).st_ctime > self._last_sweep:
                self.on_folders_changed()

    @property
    def due(self) -> float:
        return max(self._paused_until, min(self._next_step, self._next_sweep, self._next_scan) if self.is_open else 0)

    @property
    def _next_step(self) -> float:
        return inf if self._is_outdated else max(self.session.queue.due, self._steps_from)

    @property
    def waits_for_trainer(self) -> bool:
        return not self.session.queue.due and self._steps_from > time.monotonic()

    def work(self, box: OpenMailbox) -> Step:
        """Do a little of whatever is due."""
        session, now, step = self.session, time.monotonic(), Step()
        if self._next_sweep <= now:
            if box.ledger.was_replaced() or not is_set_up(box):
                session.reporter.log("the ledger or the mailbox was replaced; opening it again")
                self.is_open = False
                return step
            self._sweep(box)
            session.judge_again(box)
            step.has_learnt = session.grant_wishes(box) or box.has_lost_its_model()
        if self._next_step <= now:
            had_learnt, step = step.has_learnt, session.step(box)
            step.has_learnt |= had_learnt
        if step.outage and not step.unrecorded:
            session.reporter.failed(step.outage)
            self._well_from = now + _FAULT_PAUSE[1]
        if session.reporter.fault and session.queue.due and not self._is_outdated and self._well_from <= now:
            self._pause, self._next_scan = 0, now  # the fault may have come between the halves of a move
            session.reporter.recovered()
        if step.has_mbox or self._next_scan <= now:
            self._scan()
        return step

    def _sweep(self, box: OpenMailbox) -> None:
        """Refresh the folders and their watches, and queue whatever differs from the ledger."""
        started, poll_seconds, self._last_sweep = time.monotonic(), box.config.poll_seconds, time.time() - _COARSE
        is_watched = not poll_seconds and {self._events.watch(root) for root in self._roots} == {True}
        folders = refresh_folders(box)
        before, self._directories = self._directories, self._store.directories(folders)
        self._events.listen(self, [*self._store.tops(), *self._directories], instead_of=before)
        for folder in folders:
            if folder.is_inbox or self._steps_from <= started:  # until then, the first scan sees to the others
                self.session.look(box, folder)
        if self._had_mail:  # once more, as a delivery may have been under way
            announce_moves(box)
        self._had_mail = self._is_outdated = False
        # However large the folders, sweeps take a small share of the time.
        now = time.monotonic()
        cost, least = now - started, max(_SWEEP_SECONDS, len(box.site.names) * _SWEEP_SECONDS_EACH)
        pause = max(least, min(60, 500 * cost)) if is_watched else max(poll_seconds or _POLL_SECONDS, 5 * cost)
        self._no_sweep_before, self._next_sweep = now + 5 * cost, now + pause

    def _scan(self) -> None:
        config = self._mailbox.config
        self._trainers.request(Job(config, self._mailbox.name, self._store, scan=True))
        self._next_scan = time.monotonic() + 60 * config.retrain_minutes

    def on_trained(self, job: Job, answer: Answer) -> None:
        # A scan may have changed roles, and a new model may junk mail that the old one left.
        self._next_sweep = min(self._next_sweep, self._no_sweep_before)
        if job.scan:
            self._steps_from = 0
        if isinstance(answer, LedgerError):
            self.fail(answer)
        elif isinstance(answer, SpamwatchError):
            self.session.reporter.error(f"cannot retrain: {answer}")
            self._retrain_pause = longer(self._retrain_pause, *_RETRAIN_PAUSE)
            self._next_scan = min(self._next_scan, time.monotonic() + self._retrain_pause)
        else:
            self._retrain_pause = 0
            self.session.reporter.retrained(answer)

    def fail(self, error: Exception) -> None:
        """Pause this mailbox alone. Its mail stays put, and a sweep finds the names that were in hand."""
        self.session.reporter.failed(describe(error), tell_status=self.session.claim.is_ours)
        self.is_open &= not isinstance(error, LedgerError)
        self._pause = longer(self._pause, *_FAULT_PAUSE)
        self._paused_until = time.monotonic() + self._pause
        self.on_folders_changed()
