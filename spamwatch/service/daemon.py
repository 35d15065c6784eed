"""The daemon's loop: one thread that gives each mailbox, and each spamd client, a short turn."""

import resource
import selectors
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf

from spamwatch.config import Config
from spamwatch.errors import SpamwatchError, describe
from spamwatch.folders.layouts import ONLY_MAILBOX, is_pattern
from spamwatch.service import journal, systemd
from spamwatch.service.answering import Answerer
from spamwatch.service.metrics import Metrics, Tally
from spamwatch.service.spamd import Server
from spamwatch.service.tending import Tended
from spamwatch.service.trainer import SITE, Answer, Job, Trainers
from spamwatch.service.watching import Watcher
from spamwatch.sorting.mailbox import find_mailboxes, match_name, site_model_file
from spamwatch.sorting.reading import load_reader

_AWAKE = 40  # mailboxes that keep their ledger open and their model in memory
_DISCOVER_SECONDS = 2.0
_METRICS_SECONDS = 2.0


class Daemon:
    def __init__(self, load_config: Callable[[], Config], wanted: str | None, *, dry_run: bool) -> None:
        self._load_config, self._wanted, self._dry_run = load_config, wanted, dry_run
        self._config = load_config()
        self._selector = selectors.DefaultSelector()
        self._trainers = Trainers(self._selector, self._on_trained)
        self._watcher: Watcher | None = None
        self._server: Server | None = None
        self._tally = Tally()
        self._tended: dict[str, Tended] = {}
        self._awake: dict[Tended, None] = {}  # least recently used first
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
        with suppress(ValueError, OSError):  # two locks for each mailbox
            hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        try:
            self._watcher = Watcher()
            self._selector.register(self._watcher, selectors.EVENT_READ, self._watcher.dispatch)
        except OSError as error:
            journal.log(f"no file events ({describe(error)}); polling instead")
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
            journal.log("stopped")
        finally:
            self._stop()
            if self._server:
                self._server.close()

    def _turn(self) -> None:
        wait = self._trainers.tend()
        now = time.monotonic()
        due = min([*self._timers.values(), *(tended.due for tended in self._tended.values())], default=inf)
        for key, _ in self._selector.select(max(0, min(wait, due - now))):
            if self._selector.get_map().get(key.fd) is key:  # an earlier callback may have closed it
                key.data()
        for tended in self._tended.values():
            if tended.due <= (now := time.monotonic()):
                self._wake(tended).step()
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
        self._discover()
        many = bool(config.maildir and is_pattern(config.maildir))
        if many:
            self._timers[self._discover] = time.monotonic() + _DISCOVER_SECONDS
        for tended in self._tended.values():
            if len(self._tended) == 1:
                tended.open()
            else:
                self._wake(tended).step()
        if (errors := [t for t in self._tended.values() if not t.is_open]) and len(errors) == len(self._tended):
            errors[0].open()  # raises its fault: a daemon that can serve no mailbox should not start
        self._serve(many)
        where = (
            f"{len(self._tended)} mailboxes" if many else next(iter(self._tended.values())).mailbox.layout.inbox.path
        )
        journal.log(f"watching {where}" + (" (dry run: nothing will move)" if self._dry_run else ""))

    def _serve(self, many: bool) -> None:
        config = self._config
        if self._server and (self._server.address, self._server.group) != (config.spamd, config.spamd_group):
            self._server.close()
            self._server = None
        if config.spamd:
            find = self._find_user if many else lambda _: self._find_user(ONLY_MAILBOX)
            answerer = Answerer(config, find, site_model_file(config), self._tally)
            self._server = self._server or Server(self._selector, config.spamd, config.spamd_group, answerer)
            self._server.answerer = answerer

    def _stop(self) -> None:
        self._trainers.close()
        self._awake.clear()
        while self._tended:
            self._tended.popitem()[1].close()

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
            journal.log("reloaded the config")
        except (OSError, SpamwatchError) as error:
            journal.log(f"keeping the old config: {describe(error)}")
            if self._config is not old:
                with suppress(OSError, SpamwatchError):  # each mailbox goes on trying by itself
                    self._restart(old)
        systemd.notify("READY=1")

    def _discover(self) -> float:
        started = time.monotonic()
        found = {mailbox.name: mailbox for mailbox in find_mailboxes(self._config, writable=True)}
        if self._wanted is not None:
            if not (name := match_name(self._wanted, list(found))) and self._discover not in self._timers:
                raise SpamwatchError(f"no mailbox is named {self._wanted}; `spamwatch status` lists them")
            found = {name: found[name]} if name else {}
        for name in self._tended.keys() - found.keys():
            self._awake.pop(self._tended[name], None)
            self._tended.pop(name).close()
            journal.log("the mailbox is gone", mailbox=name)
        for name in sorted(found.keys() - self._tended.keys()):
            self._tended[name] = Tended(found[name], self._watcher, self._trainers, self._tally, self._dry_run)
        return max(_DISCOVER_SECONDS, 100 * (time.monotonic() - started))

    def _wake(self, tended: Tended) -> Tended:
        self._awake.pop(tended, None)
        self._awake[tended] = None
        if len(self._awake) > _AWAKE:
            idlest = next(iter(self._awake))
            del self._awake[idlest]
            idlest.mailbox.rest()
        return tended

    def _find_user(self, user: str) -> Tended | None:
        name = match_name(user, list(self._tended))
        return self._wake(self._tended[name]) if name else None

    def _on_trained(self, job: Job, answer: Answer) -> None:
        if job.name == SITE:
            lines = [str(answer)] if isinstance(answer, SpamwatchError) else journal.report_lines(answer)
            journal.log(*(f"site model: {line}" for line in lines))
        elif tended := self._tended.get(job.name):
            tended.on_trained(job, answer)

    def _retrain_site(self) -> float:
        self._trainers.request(Job(self._config, SITE, None, look=True))
        return 60 * self._config.retrain_minutes

    def _feed_watchdog(self) -> float:
        if (interval := systemd.watchdog_interval()) < inf:
            systemd.notify("WATCHDOG=1")
        return interval

    def _expire_clients(self) -> float:
        return self._server.expire() if self._server else inf

    def _write_metrics(self) -> float:
        started = time.monotonic()
        tended = self._tended.items()
        try:
            self._tally.write({n: t.station.backlog for n, t in tended}, {n: t.trained for n, t in tended if t.trained})
        except OSError as error:
            if error.strerror != self._metrics_fault:
                self._metrics_fault = error.strerror or ""
                journal.log(f"cannot write {self._config.metrics}: {error.strerror}")
        return max(_METRICS_SECONDS, 100 * (time.monotonic() - started)) if self._config.metrics else inf
