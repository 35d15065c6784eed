"""A thread that hears from the other hosts, and finds out when the database is back."""

import threading
import time

from spamwatch.config.settings import Config
from spamwatch.daemon.mailboxes import Mailboxes
from spamwatch.errors import describe
from spamwatch.log import log
from spamwatch.mailbox.mailbox import Mailbox, Site
from spamwatch.stores.store import Store

_ROUND = 1.0  # seconds


class Peers:
    def __init__(self, config: Config, mailboxes: Mailboxes) -> None:
        self._config, self._mailboxes, self._postgres = config, mailboxes, Site(config).database
        self._untended: list[str] = []  # as of the last round
        self._stopping, self._has_tried = threading.Event(), threading.Event()
        self._fault = ""
        self._postgres.watcher = threading.Thread(target=self._run, daemon=True)
        self._postgres.watcher.start()
        self._has_tried.wait()

    def close(self) -> None:
        self._stopping.set()
        self._postgres.watcher, self._postgres.fault = None, ""

    def take_over(self) -> float:
        """In the daemon's own thread: train what another host has left. Return the seconds until the next look."""
        untended, self._untended = self._untended, []
        for name in filter(None, map(self._mailboxes.own_name, untended)):
            self._mailboxes.train(name)
        return _ROUND / 4

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._listen()
            except Exception as error:  # if this thread ended, nothing would clear the fault
                if not self._stopping.is_set():
                    if not self._fault:
                        log(describe(error))
                    self._fault = self._postgres.fault = describe(error)
            self._has_tried.set()
            self._postgres.session().close()
            self._stopping.wait(_ROUND / 2)

    def _listen(self) -> None:
        """Until the connection ends. A new one would not have heard what was said in between."""
        postgres = self._postgres
        postgres.listen()
        for name in postgres.names():
            self._mailboxes.own_name(name)
        while not self._stopping.is_set():
            self._untended = postgres.untended()
            if self._fault:
                log("the database is back")
            self._fault = postgres.fault = ""
            self._has_tried.set()
            until = time.monotonic() + _ROUND
            while (left := until - time.monotonic()) > 0:
                for name, has_new_model in postgres.news(left):
                    if (ours := self._mailboxes.own_name(name)) and has_new_model:
                        self._copy_model(ours)

    def _copy_model(self, name: str) -> None:
        """For when the database is away. Whoever uses the model follows its file."""
        with Mailbox(name, Store(), Site(self._config)).open() as box:
            box.model_file.fetch()
