"""Verdicts that have been given, and wait for a ledger that is busy, full or away. Their mail does not wait."""

import time
from collections.abc import Callable

from spamwatch.errors import SpamwatchError, describe
from spamwatch.log import log
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.verdicts import Judged, record

_MOST = 20_000  # verdicts, of about 4 KB each; later ones go unrecorded
_AT_ONCE = 100
_SLICE_SECONDS = 0.05
_PAUSE = 0.25


class Backlog:
    def __init__(self, find: Callable[[str], Mailbox | None]) -> None:
        self._find = find
        self._waiting: dict[str, list[Judged]] = {}  # by mailbox
        self._count = 0
        self._is_stuck = False

    def enter(self, mailbox: Mailbox, judged: Judged) -> None:
        """Now, if that can be done, and in any case after this mailbox's earlier verdicts."""
        is_first = mailbox.name not in self._waiting
        self.add(mailbox, judged)
        if is_first:
            self.settle(mailbox.name)

    def add(self, mailbox: Mailbox, judged: Judged) -> None:
        if self._count < _MOST:
            self._waiting.setdefault(mailbox.name, []).append(judged)
            self._count += 1

    def settle(self, name: str, most: int = _MOST) -> None:
        """Try to record what waits for one mailbox."""
        if name not in self._waiting:
            return
        judged = self._waiting.pop(name)
        try:
            if mailbox := self._find(name):
                with mailbox.ledger.transaction():
                    record(mailbox.ledger, judged[:most])
        except (OSError, SpamwatchError) as error:
            if not self._is_stuck:
                log(f"verdicts wait to be recorded: {describe(error)}", mailbox=name)
            self._is_stuck = True
        else:
            self._count -= len(judged[:most])
            del judged[:most]
        if judged:
            self._waiting[name] = judged
        elif self._is_stuck and not self._waiting:
            self._is_stuck = False
            log("working again: every verdict is recorded")

    def work(self) -> float:
        """Take a short turn, and return the seconds until the next."""
        until, before = time.monotonic() + _SLICE_SECONDS, self._count
        for name in list(self._waiting):
            self.settle(name, _AT_ONCE)
            if time.monotonic() > until:
                break
        return 0 if 0 < self._count < before else _PAUSE
