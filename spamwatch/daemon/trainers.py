"""Retraining in other processes, at low priority, so that it never holds up mail.

A trainer starts when there is work and ends soon after, which gives its memory back. Jobs and answers are pickled over
its standard input and output.
"""

import os
import pickle
import selectors
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

from spamwatch.batch.workers import end_with
from spamwatch.config.settings import Config
from spamwatch.errors import LedgerError, SpamwatchError, describe
from spamwatch.mailbox.mailbox import Mailbox, Site
from spamwatch.mailbox.report.digest import store_digest_if_due
from spamwatch.mailbox.retrain import Report, refresh_model, retrain
from spamwatch.mailbox.site_model import retrain_site
from spamwatch.stores.store import Store

SITE = ""  # the name of the site model's job
_MOST = 2  # so that one long job does not keep other mailboxes from learning
_SECOND_AFTER = 0.3  # seconds that the first must have been busy
_LINGER = 3.0

Answer = Report | SpamwatchError


class Job(NamedTuple):
    config: Config
    name: str
    store: Store | None
    scan: bool  # read the folders first


@dataclass
class _Trainer:
    process: subprocess.Popen[bytes]
    job: Job | None = None
    since: float = 0.0  # when it took or finished a job


class Trainers:
    def __init__(self, selector: selectors.BaseSelector, on_answer: Callable[[Job, Answer], None]) -> None:
        self._selector, self._on_answer = selector, on_answer
        self._trainers: list[_Trainer] = []
        self._jobs: dict[str, Job] = {}  # that wait, in order
        self._urgent: dict[str, None] = {}  # the names of those that go first

    def request(self, job: Job) -> None:
        """A lesson goes before routine scans."""
        old = self._jobs.get(job.name)
        self._jobs[job.name] = job._replace(scan=job.scan or bool(old and old.scan))
        if not job.scan:
            self.hurry(job.name)

    def hurry(self, name: str) -> None:
        """The site model's job stays ahead, since this one may depend on it."""
        self._urgent |= {first: None for first in (SITE, name) if first in self._jobs}

    def tend(self) -> float:
        """Hand out jobs and dismiss idle trainers. Return how long this can wait before it is called again."""
        now = time.monotonic()
        while (name := self._next()) is not None and (trainer := self._free_trainer(now, name)):
            trainer.job, trainer.since = self._take(name), now
            assert trainer.process.stdin
            try:
                pickle.dump(trainer.job, trainer.process.stdin)
                trainer.process.stdin.flush()
            except OSError:
                self._receive(trainer)
        for trainer in [t for t in self._trainers if not t.job and now - t.since > _LINGER]:
            self._dismiss(trainer)
        return _SECOND_AFTER if self._trainers else _LINGER

    def _next(self) -> str | None:
        busy = [trainer.job.name for trainer in self._trainers if trainer.job]
        waiting = () if len(busy) == _MOST else chain(self._urgent, self._jobs)
        return next((name for name in waiting if name not in busy), None)

    def _take(self, name: str) -> Job:
        self._urgent.pop(name, None)
        return self._jobs.pop(name)

    def _free_trainer(self, now: float, name: str) -> _Trainer | None:
        if idle := next((trainer for trainer in self._trainers if not trainer.job), None):
            return idle
        if len(self._trainers) == _MOST or any(now - trainer.since < _SECOND_AFTER for trainer in self._trainers):
            return None
        command = [sys.executable, "-P", "-m", "spamwatch.daemon.trainers", str(os.getpid())]
        try:
            trainer = _Trainer(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
            )
        except OSError as error:
            self._on_answer(self._take(name), SpamwatchError(describe(error)))
            return None
        assert trainer.process.stdout
        self._selector.register(trainer.process.stdout, selectors.EVENT_READ, partial(self._receive, trainer))
        self._trainers.append(trainer)
        return trainer

    def _receive(self, trainer: _Trainer) -> None:
        job, trainer.job, trainer.since = trainer.job, None, time.monotonic()
        assert trainer.process.stdout
        try:
            answer = pickle.load(trainer.process.stdout)
        except EOFError, pickle.UnpicklingError:
            answer = SpamwatchError("the training process was killed")
            self._dismiss(trainer)
        if job:
            self._on_answer(job, answer)

    def _dismiss(self, trainer: _Trainer) -> None:
        assert trainer.process.stdout
        self._trainers.remove(trainer)
        self._selector.unregister(trainer.process.stdout)
        trainer.process.kill()  # safe at any moment: the ledger has transactions, and a model is replaced whole
        trainer.process.communicate()

    def close(self) -> None:
        self._jobs.clear()
        self._urgent.clear()
        while self._trainers:
            self._dismiss(self._trainers[0])


def _do(job: Job) -> Answer:
    try:
        if not job.store:
            return retrain_site(job.config)
        with Mailbox(job.name, job.store, Site(job.config)).open() as box:
            if not job.scan:
                return refresh_model(box)
            report = retrain(box)
            store_digest_if_due(box)
            return report
    except Exception as error:
        return error if isinstance(error, LedgerError) else SpamwatchError(describe(error))


def _serve() -> None:
    end_with(int(sys.argv[1]))
    os.nice(10)
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_do(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
