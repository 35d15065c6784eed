"""The daemon's loop: one thread that gives each mailbox, and each spamd client, a short turn."""

import resource
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from math import inf
from pathlib import Path

from spamwatch.batch.parser import start_helper
from spamwatch.batch.reader import load_reader
from spamwatch.config.settings import Config
from spamwatch.daemon import systemd
from spamwatch.daemon.events import FileEvents
from spamwatch.daemon.mailboxes import Mailboxes
from spamwatch.daemon.metrics import Metrics, Tally
from spamwatch.daemon.peers import Peers
from spamwatch.daemon.reporter import report_lines
from spamwatch.daemon.trainers import SITE, Answer, Job, Trainers
from spamwatch.errors import SpamwatchError, describe
from spamwatch.log import log
from spamwatch.mail.addresses import public_suffixes
from spamwatch.mailbox.inventory import find_mailboxes
from spamwatch.mailbox.mailbox import Site
from spamwatch.mailbox.report.status import note_refused_config
from spamwatch.spamd.commands import Commands
from spamwatch.spamd.server import Server
from spamwatch.spamd.shortcut import name_for

_METRICS_SECONDS = 2.0
_CONFIG_SECONDS = 0.7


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
        self._mailboxes: Mailboxes
        self._held = ExitStack()  # what lasts as long as one config
        self._timers: dict[Callable[[], float], float] = {}  # each returns the seconds until its next turn
        self._signals: set[int] = set()
        self._metrics_fault = ""
        self._last_seen = self._last_tried = self._config.changed  # the config file's times of change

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
            start_helper()
            load_reader()
            public_suffixes()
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
        due = min(self._mailboxes.due, *self._timers.values())
        for key, _ in self._selector.select(max(0, min(wait, due - time.monotonic()))):
            if self._selector.get_map().get(key.fd) is key:  # an earlier callback may have closed it
                key.data()
        now = time.monotonic()
        self._mailboxes.step()
        for timer, due in self._timers.items():
            if due <= now:
                self._timers[timer] = timer() + time.monotonic()

    def _start(self) -> None:
        config = self._config
        if config.metrics != getattr(self._tally, "path", None):
            self._tally = Metrics(config.metrics) if config.metrics else Tally()
        timers = self._feed_watchdog, self._write_metrics, self._expire_clients, self._look_at_config
        self._timers = dict.fromkeys(timers, 0)
        if config.site_ham:
            self._timers[self._retrain_site] = self._retrain_site() + time.monotonic()
        mailboxes = Mailboxes(config, self._wanted, self._events, self._trainers, self._tally)
        self._mailboxes = self._held.enter_context(closing(mailboxes))
        if config.database:
            self._timers[self._held.enter_context(closing(Peers(config, mailboxes))).take_over] = 0
        self._timers[mailboxes.look_past_a_flood] = 0
        watched = mailboxes.open()
        self._serve_spamd()
        self._serve_filters()
        note_refused_config(config, "")
        log(f"watching {watched}" + (" (dry run: nothing will move)" if config.dry_run else ""))

    def _serve_spamd(self) -> None:
        """Its clients outlast a reload."""
        config = self._config
        if self._server and (self._server.address, self._server.group) != (config.spamd, config.spamd_group):
            self._server.close()
            self._server = None
        if config.spamd:
            commands = Commands(self._mailboxes)
            self._server = self._server or Server(self._selector, config.spamd, config.spamd_group, commands)
            self._server.commands = commands

    def _serve_filters(self) -> None:
        config = self._config
        if self._wanted is None and not config.dry_run and sys.platform == "linux":
            commands = Commands(self._mailboxes, for_filter=True)
            with suppress(OSError, SpamwatchError):  # it is only a shortcut
                if _time_of_change(config.path) == config.changed:
                    self._filters = Server(self._selector, name_for(str(config.path)), "", commands)

    def _stop(self) -> None:
        self._trainers.close()
        if self._filters:
            self._filters.close()
            self._filters = None
        self._held.close()
        self._events.forget_all()

    def _restart(self, config: Config) -> None:
        self._stop()
        self._config = config
        self._start()

    def _look_at_config(self) -> float:
        """An editor may take several steps to save a file, so it must be the same at two looks."""
        before, self._last_seen = self._last_seen, _time_of_change(self._config.path)
        if before == self._last_seen != self._last_tried:
            self._signals.add(signal.SIGHUP)
        return _CONFIG_SECONDS

    def _reload(self) -> None:
        systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        old, self._last_tried = self._config, _time_of_change(self._config.path)
        try:
            config = self._load_config()
            if not config.path.stat().st_size:  # as a full disk leaves it
                raise SpamwatchError(f"{config.path}: it is empty")
            if config.database not in ("", old.database):
                Site(config).database.identity()
            if config.folders:
                find_mailboxes(config, self._wanted)
            self._restart(config)
            log("reloaded the config")
        except (OSError, SpamwatchError) as error:
            log(f"keeping the old config: {describe(error)}")
            if self._config is not old:
                with suppress(OSError, SpamwatchError):  # each mailbox goes on trying by itself
                    self._restart(old)
            note_refused_config(old, describe(error))
        systemd.notify("READY=1")

    def _on_trained(self, job: Job, answer: Answer) -> None:
        if job.name == SITE:
            lines = [str(answer)] if isinstance(answer, SpamwatchError) else report_lines(answer)
            log(*(f"site model: {line}" for line in lines))
        else:
            self._mailboxes.on_trained(job, answer)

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
        try:
            self._tally.write(*self._mailboxes.gauges())
        except OSError as error:
            if error.strerror != self._metrics_fault:
                self._metrics_fault = error.strerror or ""
                log(f"cannot write {self._config.metrics}: {error.strerror}")
        return max(_METRICS_SECONDS, 100 * (time.monotonic() - started)) if self._config.metrics else inf


def _time_of_change(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_ctime_ns
    return 0
