"""The mailboxes whose folders the daemon watches, as they come and go."""

import time
from functools import partial
from math import inf

from spamwatch.daemon.account import ServedAccount
from spamwatch.daemon.observer import holds_little_else
from spamwatch.daemon.roster import Services
from spamwatch.daemon.schedule import Schedule
from spamwatch.daemon.served import ServedMailbox
from spamwatch.daemon.trainers import Answer, Job
from spamwatch.errors import SpamwatchError
from spamwatch.log import log
from spamwatch.mailbox.inventory import find_mailboxes
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.sharing import shared_name
from spamwatch.rules.names import Names
from spamwatch.stores.discovery import fixed_part, is_pattern
from spamwatch.stores.store import LocalStore, RemoteStore

_DISCOVER_SECONDS = 2.0


class Watched:
    def __init__(self, services: Services, wanted: str | None) -> None:
        self._services, self._config, self._wanted = services, services.config, wanted
        self._is_pattern = is_pattern(self._config.maildir)
        self._served: dict[str, ServedMailbox] = {}
        self._accounts: dict[str, ServedAccount] = {}
        self._names = Names()
        self._own_names: dict[str, str] = {}  # by the name in the database
        self._schedule = Schedule()
        self._next_discovery = inf

    def open(self) -> str:
        config = self._config
        self._discover()
        if self._wanted is not None and not self._all():
            raise SpamwatchError(f"no mailbox is named {self._wanted}; `spamwatch status` lists them")
        if self._is_pattern and config.maildir:
            tops = {top for served in self._served.values() for top in served.store.tops()}
            if not config.poll_seconds and holds_little_else(root := str(fixed_part(config.maildir)), tops):
                self._services.events.watch(root, lambda: None)  # one thread, where each mailbox would take its own
        for name, served in self._served.items():
            if len(self._served) == 1:
                served.open()
            else:
                self._step(name)
        if self._served and not any(served.is_open for served in self._served.values()):
            next(iter(self._served.values())).open()  # raises its fault: a daemon that can serve none should not start
        stores = [served.mailbox.store for served in self._all().values()]
        is_one = len(stores) == 1 and not self._is_pattern
        return stores[0].address(stores[0].inbox.name) if is_one else f"{len(stores)} mailboxes"

    def close(self) -> None:
        while self._served:
            self._served.popitem()[1].close()
        while self._accounts:
            self._accounts.popitem()[1].close()

    def _all(self) -> dict[str, ServedMailbox | ServedAccount]:
        return {**self._served, **self._accounts}

    def _discover(self) -> None:
        started, services = time.monotonic(), self._services
        found = {mailbox.name: mailbox for mailbox in find_mailboxes(self._config, writable=True)}
        if self._wanted is not None:
            found = {name: found[name]} if (name := Names(found).match(self._wanted)) else {}
        for name in self._served.keys() - found.keys():
            services.awake.forget(name)
            self._served.pop(name).close()
            log("the mailbox is gone", mailbox=name)
        self._names, self._own_names = Names(found), {shared_name(name): name for name in found}
        for name in sorted(found.keys() - self._served.keys()):
            if isinstance(store := found[name].store, RemoteStore):
                self._accounts[name] = ServedAccount(found[name], store, services.tally)
            elif isinstance(store, LocalStore):
                self._served[name] = ServedMailbox(found[name], store, services, partial(self._plan, name), len(found))
                self._plan(name)
        if self._is_pattern:
            self._next_discovery = (now := time.monotonic()) + max(_DISCOVER_SECONDS, min(60, 100 * (now - started)))

    @property
    def due(self) -> float:
        return min(self._schedule.due, self._next_discovery)

    def step(self) -> None:
        for name in self._schedule.round():
            self._step(name)
        if self._next_discovery <= time.monotonic():
            self._discover()

    def _step(self, name: str) -> None:
        if served := self._served.get(name):
            if served.due <= time.monotonic():
                self._services.awake.wake(served.mailbox)
                served.step()
            self._plan(name)

    def _plan(self, name: str) -> None:
        served = self._served[name]
        self._schedule.plan(name, served.due, has_mail=not served.agenda.due)
        if served.waits_for_trainer:
            self._services.trainers.hurry(name)

    def find(self, user: str, is_told: bool) -> ServedMailbox | ServedAccount | None:
        """With a single mailbox, any user means that one."""
        return self.find_strictly(user if self._is_pattern or len(self._config.accounts) > 1 else None)

    def find_strictly(self, user: str | None) -> ServedMailbox | ServedAccount | None:
        if user is None:
            return self._wake(next(iter(served))) if len(served := self._all()) == 1 else None
        return self._wake(self._names.match(user) or "")

    def _wake(self, name: str) -> ServedMailbox | ServedAccount | None:
        if served := self._served.get(name) or self._accounts.get(name):
            self._services.awake.wake(served.mailbox)
        return served

    def mailbox(self, name: str) -> Mailbox | None:
        return served.mailbox if (served := self._wake(name)) else None

    def own_name(self, shared_name: str) -> str | None:
        return self._own_names.get(shared_name)

    def train(self, name: str) -> None:
        if served := self._served.get(name):
            served.retrain(scan=False)

    def on_trained(self, job: Job, answer: Answer) -> None:
        if served := self._served.get(job.name):
            served.on_trained(job, answer)
            self._plan(job.name)

    def gauges(self) -> tuple[dict[str, int], dict[str, float]]:
        served = self._all().items()
        waiting = {name: one.agenda.count(one.mailbox.store.inbox.name) for name, one in served}
        return waiting, {name: one.trained for name, one in served if one.trained}
