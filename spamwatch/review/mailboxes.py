"""The mailboxes that the page offers, as they come and go, and what it remembers of each."""

import threading
import time
from concurrent import futures
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

from spamwatch.config.settings import load
from spamwatch.errors import SpamwatchError, describe, printable
from spamwatch.mailbox.inventory import find_mailboxes, why_no_mailbox
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.review.steps import Steps
from spamwatch.review.worker import Worker

DAYS = {1: "Last day", 7: "Last week", 30: "Last month"}
_FRESH = 3.0  # seconds for which a view that nobody has collected is still true enough


@dataclass
class Pending:
    """A view that a worker is making."""

    answer: futures.Future[dict[str, Any]] = field(init=False)
    so_far: dict[str, Any] = field(default_factory=dict)
    finished: float = inf

    @property
    def is_stale(self) -> bool:
        return time.monotonic() > self.finished + _FRESH

    def is_ready(self, patience: float | None) -> bool:
        return bool(futures.wait([self.answer], patience).done)


class Visited:
    def __init__(self, mailbox: Mailbox) -> None:
        self.worker = Worker(mailbox, max(DAYS))
        self.steps = Steps(self.worker.heads)
        self.pending: dict[str, Pending] = {}  # by URL


class Mailboxes:
    def __init__(self, path: Path, wanted: str | None) -> None:
        self._path, self._wanted, self._lock = path, wanted, threading.Lock()
        self.visited: dict[str, Visited] = {}
        self.found: dict[str, Mailbox] = {}
        self.fault = ""  # why they are as they were last found
        self._find()
        if not self.found:
            raise SpamwatchError(why_no_mailbox(load(path)))

    def _find(self) -> None:
        self.found = {printable(one.name): one for one in find_mailboxes(load(self._path), self._wanted)}

    def refresh(self) -> None:
        try:
            self._find()
            self.fault = ""
        except (OSError, SpamwatchError) as error:
            self.fault = describe(error)

    def visit(self, name: str) -> Visited:
        if not (mailbox := self.found.get(name)):
            raise SpamwatchError(f"{name}: no such mailbox is there now")
        with self._lock:
            visited = self.visited[name] = self.visited.get(name) or Visited(mailbox)
            if visited.worker.mailbox.config != mailbox.config:
                visited.worker.mailbox = mailbox
        return visited
