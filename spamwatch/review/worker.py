"""A thread for each mailbox that is being looked at, so that a silent server holds up no other.

It keeps the mailbox open while it is in use. Between jobs it reads ahead for searches, tries the corrections that
wait, and retrains.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue
from typing import Any

from spamwatch.errors import SpamwatchError, describe
from spamwatch.log import log
from spamwatch.mailbox.file.corrections import correct
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.mailbox.mailbox import Mailbox, OpenMailbox
from spamwatch.mailbox.report.history import Heads
from spamwatch.mailbox.report.lists import read_ahead
from spamwatch.mailbox.report.status import note_server_is_back
from spamwatch.mailbox.retrain import refresh_model
from spamwatch.stores.store import Store

_IDLE = 20.0  # seconds, after which the mailbox is closed, or its waiting corrections are tried again
_RETRAIN_AFTER = 3.0  # seconds without another mark

type Job[Result] = Callable[[OpenMailbox, SpamwatchError | None], Result]  # given why the server is out of reach


class Worker:
    def __init__(self, mailbox: Mailbox, days: float) -> None:
        self.mailbox, self._days = mailbox, days
        self.heads: Heads = {}  # in memory only
        self._jobs: SimpleQueue[tuple[Job[Any], Future[Any]]] = SimpleQueue()
        self._box: OpenMailbox | None = None
        self._reading: Iterator[None] | None = None
        self._retrain_at = inf
        self._lock, self._is_running = threading.Lock(), False

    def submit[Result](self, job: Job[Result]) -> Future[Result]:
        answer: Future[Result] = Future()
        with self._lock:
            self._jobs.put((job, answer))
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, daemon=True).start()  # any step of it can be cut short
        return answer

    def retrain_soon(self) -> None:
        self._retrain_at = time.monotonic() + _RETRAIN_AFTER

    def retrain_if_needed(self) -> None:
        """From any thread."""
        if self._retrain_at < inf:
            self._retrain_at = inf
            try:
                with Mailbox(self.mailbox.name, Store(), self.mailbox.site).open() as box:
                    refresh_model(box)
            except (OSError, SpamwatchError) as error:
                log(f"cannot retrain: {describe(error)}", mailbox=self.mailbox.name)

    def _run(self) -> None:
        while True:
            pause = 0 if self._reading else min(_IDLE, max(0, self._retrain_at - time.monotonic()))
            try:
                job, answer = self._jobs.get(timeout=pause)
            except Empty:
                if not self._do_a_chore():
                    return
            else:
                try:
                    answer.set_result(job(*self._prepare()))
                except Exception as error:
                    answer.set_exception(error)

    def _do_a_chore(self) -> bool:
        """False once there is none left, and the thread is to end."""
        if self._retrain_at <= time.monotonic():
            self.retrain_if_needed()
        elif self._reading:
            reading, self._reading = self._reading, None
            with suppress(Exception):  # at its end, or at a fault that the next view will show
                next(reading)
                self._reading = reading
        elif self._any_wishes():
            self.submit(lambda box, outage: None)
        else:
            self._close()
            with self._lock:
                self._is_running = not self._jobs.empty()
                return self._is_running
        return True

    def _prepare(self) -> tuple[OpenMailbox, SpamwatchError | None]:
        if self._box and (self._box.mailbox is not self.mailbox or self._box.ledger_was_replaced()):
            self._close()
        if not (box := self._box):
            self._box = box = self.mailbox.open()
            self._reading = None if box.store.is_remote else read_ahead(box, self._days, self.heads)
        try:
            box.store.connect()
        except SpamwatchError as error:
            return box, error
        if box.store.is_remote:
            note_server_is_back(box)
        if self._any_wishes() and not all(result.wish.cause for result in correct(Tracker(box))):
            self.retrain_soon()
        return box, None

    def _any_wishes(self) -> bool:
        with suppress(OSError, SpamwatchError):
            return bool(self._box and self._box.config.folders and self._box.ledger.wishes.all())
        return False

    def _close(self) -> None:
        box, self._box, self._reading = self._box, None, None
        if box:
            box.close()
