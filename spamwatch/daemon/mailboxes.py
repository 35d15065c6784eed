"""The mailboxes that a daemon serves, as they come and go. None costs memory or time while it is at rest.

One on disk has a `Watcher`, and an IMAP account an `AccountThread`. With no folders, a mailbox is only a name.
"""

import time
from functools import partial
from math import inf

from spamwatch.batch.reader import Reading
from spamwatch.config.settings import Config
from spamwatch.daemon.account import AccountThread
from spamwatch.daemon.backlog import Backlog
from spamwatch.daemon.events import FileEvents, holds_little_else
from spamwatch.daemon.metrics import Tally
from spamwatch.daemon.reporter import Reporter, report_lines
from spamwatch.daemon.schedule import Schedule
from spamwatch.daemon.session import Session
from spamwatch.daemon.trainers import Answer, Job, Trainers
from spamwatch.daemon.watcher import Watcher
from spamwatch.errors import SpamwatchError
from spamwatch.labels import Label
from spamwatch.ledger.ledger import CARRIED, FILE_NAME
from spamwatch.log import log
from spamwatch.mailbox.file.verdicts import Judged
from spamwatch.mailbox.inventory import find_mailboxes, users_in_state
from spamwatch.mailbox.learn.teacher import Teacher
from spamwatch.mailbox.locks import Claim
from spamwatch.mailbox.mailbox import Mailbox, OpenMailbox, Site
from spamwatch.rules.names import Names, is_fit, shared_name
from spamwatch.stores.discovery import fixed_part, is_pattern
from spamwatch.stores.disk.store import DiskStore
from spamwatch.stores.imap.account import ImapAccount
from spamwatch.stores.store import Store

_DISCOVER_SECONDS = 2.0
_FLOOD_SECONDS = 0.2
_MOST_OPEN = 40
_PATIENCE = 0.25  # with another user of a ledger; waiting longer would hold up the other mailboxes


class Mailboxes:
    def __init__(
        self, config: Config, wanted: str | None, events: FileEvents, trainers: Trainers, tally: Tally
    ) -> None:
        self.site = Site(config)
        self._config, self._wanted, self._is_pattern = config, wanted, is_pattern(config.maildir)
        self._events, self._trainers, self._tally = events, trainers, tally
        self._served: dict[str, Watcher | AccountThread] = {}
        self._names, self._own_names = Names(), dict[str, str]()  # the latter by the name in the database
        self._open: dict[str, OpenMailbox] = {}  # least recently used first
        self._asked_about: set[str] = set()  # with no folders: since the last round
        self._schedule, self._backlog, self._claim = Schedule(), Backlog(self._opened), Claim(config.state)
        self._next_round = inf

    def open(self) -> str:
        """Return what it watches, for the log."""
        config = self._config
        if not config.folders:
            self._open_users()
            return "no folders"
        self._discover()
        if self._wanted is not None and not self._served:
            raise SpamwatchError(f"no mailbox is named {self._wanted}; `spamwatch status` lists them")
        watchers = {name: one for name, one in self._served.items() if isinstance(one, Watcher)}
        stores = [one.session.mailbox.store for one in self._served.values()]
        if self._is_pattern and config.maildir and not config.poll_seconds:
            tops = {top for store in stores if isinstance(store, DiskStore) for top in store.tops()}
            if holds_little_else(root := str(fixed_part(config.maildir)), tops):
                self._events.watch(root)  # one thread, where each mailbox would take its own
        for name in watchers if len(watchers) > 1 else ():
            self._work(name)
        if watchers and not any(watcher.is_open for watcher in watchers.values()):
            next(iter(watchers.values())).open()  # raises its fault: a daemon that can serve none should not start
        is_one = len(stores) == 1 and not self._is_pattern
        return stores[0].address(stores[0].inbox.name) if is_one else f"{len(stores)} mailboxes"

    def _open_users(self) -> None:
        self._claim.take(str(self._config.state), inbox_too=False)
        self._next_round = 0
        for name in users_in_state(self._config):
            self._names.add(name)
            state = self.site.states / name
            if self._config.database and (state / FILE_NAME).exists() and not (state / CARRIED).exists():
                self.train(name)  # which carries it over, for the other hosts

    def close(self) -> None:
        while self._backlog.work():
            pass
        for name in list(self._open):
            self._rest(name)
        while self._served:
            self._served.popitem()[1].close()
        self._claim.release()

    def _discover(self) -> None:
        started = time.monotonic()
        found = {mailbox.name: mailbox for mailbox in find_mailboxes(self._config)}
        if self._wanted is not None:
            found = {name: found[name]} if (name := Names(found).match(self._wanted)) else {}
        for name in self._served.keys() - found.keys():
            self._rest(name)
            self._served.pop(name).close()
            log("the mailbox is gone", mailbox=name)
        self._names, self._own_names = Names(found), {shared_name(name): name for name in found}
        for name in sorted(found.keys() - self._served.keys()):
            session, store = Session(found[name], self._tally, lasting=True), found[name].store
            if isinstance(store, ImapAccount):
                self._served[name] = AccountThread(session, store)
            elif isinstance(store, DiskStore):
                self._served[name] = Watcher(session, store, self._events, self._trainers, partial(self._plan, name))
                self._plan(name)
        if self._is_pattern:
            self._next_round = (now := time.monotonic()) + max(_DISCOVER_SECONDS, min(60, 100 * (now - started)))

    @property
    def due(self) -> float:
        return min(self._schedule.due, self._backlog.due, self._next_round)

    def step(self) -> None:
        for name in self._schedule.round():
            self._work(name)
        if self._backlog.due <= time.monotonic():
            self._backlog.work()
        if self._next_round <= time.monotonic() and self._config.folders:
            self._discover()
        elif self._next_round <= time.monotonic():  # verdicts may have become examples, or have outgrown a ledger
            while self._asked_about:
                self._trainers.request(Job(self._config, self._asked_about.pop(), Store(), scan=True))
            self._next_round = time.monotonic() + 60 * self._config.retrain_minutes

    def look_past_a_flood(self) -> float:
        """While one mailbox's events hold up all the others', ask each inbox. Return the pause until the next time."""
        if len(self._served) > 1 and self._events.are_held_up():
            for watcher in self._served.values():
                if isinstance(watcher, Watcher):
                    watcher.check_inbox()
        return _FLOOD_SECONDS if self._is_pattern else inf

    def _work(self, name: str) -> None:
        """A fault pauses this mailbox alone."""
        if not isinstance(watcher := self._served.get(name), Watcher):
            return
        try:
            if watcher.due <= time.monotonic() and not watcher.is_open:
                self._rest(name)
                watcher.open()
            elif watcher.due <= time.monotonic() and (box := self._opened(name)):
                step = watcher.work(box)
                for judged in step.unrecorded:
                    self._backlog.add(name, judged)
                if step.has_learnt:
                    self.train(name)
        except Exception as error:
            self._rest(name)
            watcher.fail(error)
        self._plan(name)

    def _plan(self, name: str) -> None:
        if isinstance(watcher := self._served.get(name), Watcher):
            self._schedule.plan(name, watcher.due, has_mail=not watcher.session.queue.due)
            if watcher.waits_for_trainer:
                self._trainers.hurry(name)

    def _opened(self, name: str) -> OpenMailbox | None:
        """The few that were used last keep their ledger open and their model in memory."""
        served = self._served.get(name)
        if self._config.folders and not served:
            return None
        if not (box := self._open.pop(name, None)):
            # An account's store belongs to its thread.
            mailbox = served.session.mailbox if isinstance(served, Watcher) else Mailbox(name, Store(), self.site)
            box = mailbox.open(patience=_PATIENCE)
        self._open[name] = box
        if len(self._open) > _MOST_OPEN:
            self._rest(next(iter(self._open)))
        return box

    def _rest(self, name: str) -> None:
        if box := self._open.pop(name, None):
            box.close()

    def train(self, name: str) -> None:
        self._trainers.request(Job(self._config, name, Store(), scan=False))

    def on_trained(self, job: Job, answer: Answer) -> None:
        if isinstance(watcher := self._served.get(job.name), Watcher):
            watcher.on_trained(job, answer)
            self._plan(job.name)
        elif isinstance(answer, SpamwatchError):
            log(f"cannot retrain: {answer}", mailbox=job.name)
            self._tally.error(job.name)
            self._asked_about.add(job.name)
        else:
            log(*report_lines(answer), mailbox=job.name)

    def own_name(self, shared: str) -> str | None:
        """What this host calls a mailbox that is in the database, if it serves it. Another thread may ask."""
        if self._config.folders or not is_fit(shared):
            return self._own_names.get(shared)
        self._names.add(shared)
        return shared

    def gauges(self) -> tuple[dict[str, int], dict[str, float]]:
        """By mailbox: how much mail waits, and when it was last trained."""
        sessions = {name: served.session for name, served in self._served.items()}
        waiting = {name: one.queue.count(one.mailbox.store.inbox.name) for name, one in sessions.items()}
        return waiting, {name: one.reporter.trained for name, one in sessions.items() if one.reporter.trained}

    # What spamd asks.

    def find(self, user: str, *, strictly: bool, create: bool) -> OpenMailbox | None:
        """A config's only mailbox is any user's, unless they are to be matched `strictly`, as by `--mailbox`."""
        if not self._config.folders:
            return self._find_user(user, create=create)
        is_any_users = not user if strictly else not self._is_pattern
        name = next(iter(self._served)) if is_any_users and len(self._served) == 1 else self._names.match(user)
        return self._opened(name) if name else None

    def _find_user(self, user: str, *, create: bool) -> OpenMailbox | None:
        """A stranger's mailbox is made when its ledger is first written."""
        name = self._names.match(user)
        if not name and (new := self._names.new(user)):
            if (self.site.states / new / FILE_NAME).exists():  # `retrain` has made it
                self._names.add(new)
            name = new if create else self._names.match(user)
        box = self._opened(name) if name else None
        if box and not create and box.name not in self._asked_about:
            self._asked_about.add(box.name)
            if not self._config.database and box.is_behind():  # we may have been stopped as it trained
                self.train(box.name)
        return box

    def enter(self, box: OpenMailbox, judged: Judged) -> None:
        self._backlog.enter(box, judged)

    def tell(self, box: OpenMailbox, reading: Reading, label: Label | None) -> None:
        self._backlog.settle(box.name)  # or a correction would pass for a first label
        teacher = Teacher(box.ledger)
        with box.ledger.transaction(durable=True):
            if label:
                teacher.teach_one("(told to spamd)", reading, label, is_mark=False)
            else:
                teacher.forget([box.ledger.labels.known_as([reading.identity])[0].digest])
        self._names.add(box.name)
        Reporter(box.mailbox, self._tally).learnt(teacher.learnt)
        if teacher.learnt.changed:
            self.train(box.name)

    def count(self, name: str, verdict: str | None) -> None:
        if verdict:
            self._tally.verdict(name, verdict)
        else:
            self._tally.error(name)
