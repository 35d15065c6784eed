"""Verdicts that have been given, and wait for company, or for a ledger that is busy, full or away."""

import time
from collections.abc import Callable
from math import inf

from spamwatch.errors import describe
from spamwatch.labels import SPAM
from spamwatch.log import log
from spamwatch.mailbox.file.verdicts import Judged, record
from spamwatch.mailbox.mailbox import OpenMailbox

_MOST = 20_000  # verdicts, of about 4 KB each; later ones go unrecorded
_AT_ONCE = 100
_SLICE_SECONDS = 0.05
_PAUSE = 0.25
_COMPANY = 0.003, 0.05  # seconds that verdicts wait for one more, and in all


class Backlog:
    def __init__(self, find: Callable[[str], OpenMailbox | None]) -> None:
        self._find = find
        self._waiting: dict[str, list[Judged]] = {}  # by mailbox
        self._count = 0
        self._stuck: set[str] = set()
        self._latest = self.due = inf

    def enter(self, box: OpenMailbox, judged: Judged) -> None:
        """Now, before its mail is delivered. Good mail for another host is no danger, so those share a commit."""
        self.add(box.name, judged)
        if box.name not in self._stuck and (box.config.folders or judged.judgement.verdict == SPAM):
            self.settle(box.name)

    def add(self, name: str, judged: Judged) -> None:
        if self._count < _MOST:
            self._waiting.setdefault(name, []).append(judged)
            self._count += 1
        if name not in self._stuck:
            self._latest = min(self._latest, (now := time.monotonic()) + _COMPANY[1])
            self.due = min(self._latest, now + _COMPANY[0])

    def settle(self, name: str, most: int = _MOST) -> None:
        """Try to record what waits for one mailbox."""
        if name not in self._waiting:
            return
        judged = self._waiting.pop(name)
        try:
            if box := self._find(name):
                record(box.ledger, judged[:most])
        except Exception as error:
            if not self._stuck:
                log(f"verdicts wait to be recorded: {describe(error)}", mailbox=name)
            self._stuck.add(name)
        else:
            self._count -= len(judged[:most])
            del judged[:most]
            if self._stuck == {name}:
                log("working again: verdicts are recorded", mailbox=name)
            self._stuck.discard(name)
        if judged:
            self._waiting[name] = judged

    def work(self) -> bool:
        """Take a short turn, and tell whether another could do more at once."""
        until, before = time.monotonic() + _SLICE_SECONDS, self._count
        for name in list(self._waiting):
            self.settle(name, _AT_ONCE)
            if time.monotonic() > until:
                break
        has_more = 0 < self._count < before
        self._latest = self.due = inf
        if self._count:
            self.due = 0 if has_more else time.monotonic() + _PAUSE
        return has_more
