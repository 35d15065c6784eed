"""The daemon's loop: one thread that gives each mailbox, and each spamd client, a short turn."""

import os
import resource
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING

from spamwatch.batch.reader import load_reader
from spamwatch.config import Config
from spamwatch.daemon import systemd
from spamwatch.daemon.account import ServedAccount
from spamwatch.daemon.awake import Awake
from spamwatch.daemon.backlog import Backlog
from spamwatch.daemon.metrics import Metrics, Tally
from spamwatch.daemon.observer import FileEvents, holds_little_else
from spamwatch.daemon.reporter import report_lines
from spamwatch.daemon.served import ServedMailbox
from spamwatch.daemon.trainers import SITE, Answer, Job, Trainers
from spamwatch.daemon.users import ServedUser, Users
from spamwatch.errors import SpamwatchError, describe
from spamwatch.ledger.models import SharedModel
from spamwatch.log import log
from spamwatch.mailbox.mailbox import Mailbox, Site, database_of, find_mailboxes, shared_name
from spamwatch.rules.names import Names, is_fit
from spamwatch.shortcut import name_for
from spamwatch.spamd.commands import Commands, FilterCommands
from spamwatch.spamd.server import Server
from spamwatch.stores.absent import NoFolders
from spamwatch.stores.discovery import fixed_part, is_pattern
from spamwatch.stores.store import LocalStore, RemoteStore

if TYPE_CHECKING:
    from spamwatch.daemon.listener import Listener

_DISCOVER_SECONDS = 2.0
_METRICS_SECONDS = 2.0


class Daemon:
    def __init__(self, load_config: Callable[[], Config], wanted: str | None) -> None:
        self._load_config, self._wanted = load_config, wanted
        self._config = load_config()
        self._selector = selectors.DefaultSelector()
        self._trainers = Trainers(self._selector, self._on_trained)
        self._events = FileEvents(self._selector)
        self._server: Server | None = None
        self._filters: Server | None = None
        self._tally = Tally()
        self._served: dict[str, ServedMailbox] = {}
        self._accounts: dict[str, ServedAccount] = {}
        self._names = Names()  # of those two
        self._shared_names: dict[str, str] = {}  # each of theirs, by its name in the database
        self._users: Users | None = None
        self._listener: Listener | None = None
        self._awake = Awake()
        self._backlog = Backlog(self._find_mailbox)
        self._timers: dict[Callable[[], float], float] = {}  # each returns the seconds until its next turn
        self._signals: set[int] = set()
        self._metrics_fault = ""

    def run(self) -> None:
        wake, waker = socket.socketpair()
        waker.setblocking(False)
        signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
        self._selector.register(wake, selectors.EVENT_READ, lambda: wake.recv(4096))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._signals.add(number))
        with suppress(ValueError, OSError):  # locks for each mailbox
            hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        try:
            load_reader()
            self._start()
            systemd.notify("READY=1")
            while self._signals <= {signal.SIGHUP}:
                if self._signals:
                    self._signals.discard(signal.SIGHUP)
                    self._reload()
                self._turn()
            systemd.notify("STOPPING=1")
            self._write_metrics()
            log("stopped")
        finally:
            self._stop()
            if self._server:
                self._server.close()

    def _turn(self) -> None:
        wait = self._trainers.tend()
        now = time.monotonic()
        due = min(self._backlog.due, *self._timers.values(), *(served.due for served in self._served.values()))
        for key, _ in self._selector.select(max(0, min(wait, due - now))):
            if self._selector.get_map().get(key.fd) is key:  # an earlier callback may have closed it
                key.data()
        for served in self._served.values():
            if served.due <= (now := time.monotonic()):
                self._wake(served).step()
            elif served.waits_for_trainer:
                self._trainers.hurry(served.mailbox.name)
        if self._backlog.due <= time.monotonic():
            self._backlog.work()
        for timer, due in self._timers.items():
            if due <= now:
                self._timers[timer] = timer() + time.monotonic()

    def _start(self) -> None:
        config = self._config
        if config.metrics != getattr(self._tally, "path", None):
            self._tally = Metrics(config.metrics) if config.metrics else Tally()
        self._timers = dict.fromkeys([self._feed_watchdog, self._write_metrics, self._expire_clients], 0)
        if config.site_ham:
            self._timers[self._retrain_site] = self._retrain_site() + time.monotonic()
        if not config.folders:
            self._users = Users(config, self._awake.wake, self._trainers, self._tally)
            self._timers[self._users.tend] = 0
        if config.database:
            from spamwatch.daemon.listener import Listener

            self._listener = Listener(database_of(config), self._on_new_mailbox, self._on_new_model)
            self._timers[self._take_over] = 0
        if config.folders:
            self._watch()
        else:
            self._serve(many=True)
            log("watching no folders")

    def _watch(self) -> None:
        config = self._config
        self._discover()
        many = is_pattern(config.maildir)
        if many and config.maildir:
            tops = {top for served in self._served.values() for top in served.store.tops()}
            if not config.poll_seconds and holds_little_else(root := str(fixed_part(config.maildir)), tops):
                self._events.watch(root, lambda: None)  # one thread, where each mailbox would take its own
            self._timers[self._discover] = time.monotonic() + _DISCOVER_SECONDS
        for served in self._served.values():
            if len(self._served) == 1:
                served.open()
            else:
                self._wake(served).step()
        if (errors := [one for one in self._served.values() if not one.is_open]) and len(errors) == len(self._served):
            errors[0].open()  # raises its fault: a daemon that can serve no mailbox should not start
        self._serve(many or len(config.accounts) > 1)
        stores = [served.mailbox.store for served in self._all().values()]
        where = f"{len(stores)} mailboxes" if many or len(stores) > 1 else stores[0].address(stores[0].inbox.name)
        log(f"watching {where}" + (" (dry run: nothing will move)" if config.dry_run else ""))

    def _all(self) -> dict[str, ServedMailbox | ServedAccount]:
        return {**self._served, **self._accounts}

    def _serve(self, many: bool) -> None:
        config = self._config
        if self._server and (self._server.address, self._server.group) != (config.spamd, config.spamd_group):
            self._server.close()
            self._server = None
        if config.spamd:
            find = self._find_user if many else lambda _, told: self._find_user(next(iter(self._all())), told)
            commands = Commands(config, find, self._backlog, self._tally)
            self._server = self._server or Server(self._selector, config.spamd, config.spamd_group, commands)
            self._server.commands = commands
        if self._wanted is None and not config.dry_run and sys.platform == "linux":
            commands = FilterCommands(config, self._find_for_filter, self._backlog, self._tally)
            with suppress(OSError, SpamwatchError):  # it is only a shortcut
                if os.stat(config.path).st_ctime_ns == config.changed:
                    self._filters = Server(self._selector, name_for(str(config.path)), "", commands)

    def _stop(self) -> None:
        self._trainers.close()
        while self._backlog.work():
            pass
        for held in (self._filters, self._listener, self._users, self._awake):
            if held:
                held.close()
        self._filters = self._listener = self._users = None
        while self._served:
            self._served.popitem()[1].close()
        while self._accounts:
            self._accounts.popitem()[1].close()
        self._events.forget_all()

    def _restart(self, config: Config) -> None:
        self._stop()
        self._config = config
        self._start()

    def _reload(self) -> None:
        systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        old = self._config
        try:
            config = self._load_config()
            find_mailboxes(config, self._wanted, writable=True)
            self._restart(config)
            log("reloaded the config")
        except (OSError, SpamwatchError) as error:
            log(f"keeping the old config: {describe(error)}")
            if self._config is not old:
                with suppress(OSError, SpamwatchError):  # each mailbox goes on trying by itself
                    self._restart(old)
        systemd.notify("READY=1")

    def _discover(self) -> float:
        started = time.monotonic()
        found = {mailbox.name: mailbox for mailbox in find_mailboxes(self._config, writable=True)}
        if self._wanted is not None:
            if not (name := Names(found).match(self._wanted)) and self._discover not in self._timers:
                raise SpamwatchError(f"no mailbox is named {self._wanted}; `spamwatch status` lists them")
            found = {name: found[name]} if name else {}
        for name in self._served.keys() - found.keys():
            self._awake.forget(name)
            self._served.pop(name).close()
            log("the mailbox is gone", mailbox=name)
        self._names = Names(found)
        self._shared_names = {shared_name(name): name for name in found}
        for name in sorted(found.keys() - self._served.keys()):
            if isinstance(store := found[name].store, RemoteStore):
                self._accounts[name] = ServedAccount(found[name], store, self._tally)
            elif isinstance(store, LocalStore):
                self._served[name] = ServedMailbox(
                    found[name], store, self._events, self._trainers, self._tally, self._backlog.add
                )
        return max(_DISCOVER_SECONDS, 100 * (time.monotonic() - started))

    def _wake(self, served: ServedMailbox) -> ServedMailbox:
        self._awake.wake(served.mailbox)
        return served

    def _find_user(self, user: str, is_told: bool) -> ServedMailbox | ServedAccount | ServedUser | None:
        if self._users:
            return self._users.find(user, is_told)
        name = self._names.match(user) or ""
        return self._wake(self._served[name]) if name in self._served else self._accounts.get(name)

    def _find_for_filter(self, user: str, is_told: bool) -> ServedMailbox | ServedAccount | ServedUser | None:
        is_alone = len(self._served) + len(self._accounts) == 1
        return self._find_user(next(iter(self._all())) if is_alone and not user else user, is_told)

    def _find_mailbox(self, name: str) -> Mailbox | None:
        if self._users:
            return self._awake.wake(self._users.mailbox(name))
        served = self._served.get(name) or self._accounts.get(name)
        return self._awake.wake(served.mailbox) if served else None

    def _on_new_mailbox(self, name: str) -> None:
        if (users := self._users) and is_fit(name):
            users.names.add(name)

    def _on_new_model(self, name: str) -> None:
        """Keep a copy, for when the database is away. Whoever uses the model follows its file."""
        if ours := (name if self._users and is_fit(name) else self._shared_names.get(name)):
            mailbox = Mailbox(ours, NoFolders(), self._config, Site(self._config), writable=True)
            assert isinstance(mailbox.model_file, SharedModel)
            mailbox.model_file.fetch()

    def _take_over(self) -> float:
        """Train what another host has left out of date."""
        assert self._listener
        untended, self._listener.untended = self._listener.untended, []
        for name in untended:
            if self._users and is_fit(name):
                self._users.train(name)
            elif served := self._served.get(self._shared_names.get(name, "")):
                served.retrain(scan=False)
        return 0.25

    def _on_trained(self, job: Job, answer: Answer) -> None:
        if job.name == SITE:
            lines = [str(answer)] if isinstance(answer, SpamwatchError) else report_lines(answer)
            log(*(f"site model: {line}" for line in lines))
        elif self._users:
            self._users.on_trained(job, answer)
        elif served := self._served.get(job.name):
            served.on_trained(job, answer)

    def _retrain_site(self) -> float:
        self._trainers.request(Job(self._config, SITE, None, scan=True))
        return 60 * self._config.retrain_minutes

    def _feed_watchdog(self) -> float:
        if (interval := systemd.watchdog_interval()) < inf:
            systemd.notify("WATCHDOG=1")
        return interval

    def _expire_clients(self) -> float:
        return min((server.expire() for server in (self._server, self._filters) if server), default=inf)

    def _write_metrics(self) -> float:
        started = time.monotonic()
        served = self._all().items()
        backlogs = {name: one.agenda.count(one.mailbox.store.inbox.name) for name, one in served}
        try:
            self._tally.write(backlogs, {name: one.trained for name, one in served if one.trained})
        except OSError as error:
            if error.strerror != self._metrics_fault:
                self._metrics_fault = error.strerror or ""
                log(f"cannot write {self._config.metrics}: {error.strerror}")
        return max(_METRICS_SECONDS, 100 * (time.monotonic() - started)) if self._config.metrics else inf
