"""A thread that hears from the other hosts, and finds out when the database is back."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from spamwatch.errors import SpamwatchError, describe
from spamwatch.ledger.postgres import CHANNELS, Postgres
from spamwatch.log import log

_ROUND = 1.0  # seconds


class Listener:
    """The callbacks get a mailbox's name in the database, and run in this thread."""

    def __init__(self, postgres: Postgres, on_mailbox: Callable[[str], None], on_model: Callable[[str], None]) -> None:
        self.untended: list[str] = []  # as of the last round
        self._postgres, self._callbacks = postgres, dict(zip(CHANNELS, (on_mailbox, on_model), strict=True))
        self._on_mailbox = on_mailbox
        self._stopping, self._has_tried = threading.Event(), threading.Event()
        self._fault = ""
        postgres.watcher = threading.Thread(target=self._run, daemon=True)
        postgres.watcher.start()
        self._has_tried.wait()

    def close(self) -> None:
        self._stopping.set()
        self._postgres.watcher, self._postgres.fault = None, ""

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._listen()
            except SpamwatchError as error:
                if not self._stopping.is_set():
                    if not self._fault:
                        log(describe(error))
                    self._fault = self._postgres.fault = describe(error)
            self._has_tried.set()
            self._postgres.session().close()
            self._stopping.wait(_ROUND / 2)

    def _listen(self) -> None:
        """Until the connection ends. A new one would not have heard what was said in between."""
        postgres, session = self._postgres, self._postgres.session(_ROUND)
        session.listen(self._callbacks)
        for name in postgres.names():
            self._on_mailbox(name)
        while not self._stopping.is_set():
            self.untended = postgres.untended()
            if self._fault:
                log("the database is back")
            self._fault = postgres.fault = ""
            self._has_tried.set()
            until = time.monotonic() + _ROUND
            while (left := until - time.monotonic()) > 0:
                for channel, name in dict.fromkeys(session.notices(left)):
                    with suppress(OSError):
                        self._callbacks[channel](name)
