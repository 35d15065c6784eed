"""One mailbox at work: the names that wait for a look, and what becomes of each."""

import time
from collections import defaultdict
from heapq import heappop, heappush
from itertools import islice
from math import inf

from spamwatch.errors import printable
from spamwatch.folders.files import A_FOLDER, UNREADABLE, VANISHED, Skipped
from spamwatch.folders.folder import Folder, OpenFolder, Role
from spamwatch.folders.layouts import ONLY_MAILBOX
from spamwatch.service import journal
from spamwatch.service.metrics import Tally
from spamwatch.sorting.filing import file_mail
from spamwatch.sorting.looking import Look
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.sorting.reading import AN_MBOX, OUT_OF_TIME, FolderBatch, read_names
from spamwatch.sorting.status import note_trouble

_SLICE = 64  # names, before the next mailbox has its turn
_BULK = 2000
_SLICE_SECONDS = 0.05
_FIRST_RETRY = 0.002  # the event for a closed file comes just before the kernel forgets its writer
_UNFINISHED_RETRY = 0.5
_STUCK_RETRY = 5.0
_UNREADABLE_RETRY = 10.0

_Name = tuple[Folder, str]


class Station:
    def __init__(self, mailbox: Mailbox, tally: Tally, *, dry_run: bool) -> None:
        self.mailbox = mailbox
        self.hints: defaultdict[Folder, dict[str, float]] = defaultdict(dict)  # each name, and since when
        self.stuck: dict[str, str] = {}  # name in the inbox, and cause
        self.taught = False  # the model is out of date
        self.wants_look = False  # there is more to read than the loop has time for
        self.saw_departure = False
        self._tally, self._dry_run = tally, dry_run
        self._retries: list[tuple[float, int, _Name]] = []
        self._delays: dict[_Name, float] = {}  # of the names in `_retries`, and those just taken from it
        self._emptying: set[Folder] = set()
        self._planned: set[_Name] = set()
        self._reported: dict[_Name, int] = {}  # names that are left in place, and their ctime then

    def log(self, *lines: str) -> None:
        journal.log(*lines, mailbox=self.mailbox.name)

    def hint(self, folder: Folder, name: str) -> None:
        self.hints[folder].setdefault(name, time.monotonic())

    @property
    def next_retry(self) -> float:
        return self._retries[0][0] if self._retries else inf

    @property
    def unfinished(self) -> int:
        """How many files in the inbox are still being written."""
        inbox = self.mailbox.layout.inbox
        return sum(key[0] == inbox and key[1] not in self.stuck and key not in self._reported for key in self._planned)

    @property
    def backlog(self) -> int:
        inbox = self.mailbox.layout.inbox
        return len(self.hints.get(inbox, ())) + sum(folder == inbox for folder, _ in self._planned)

    def work(self, folders: list[Folder]) -> None:
        """Deal with one slice of the hints: lessons first, since they may decide a verdict."""
        while self.next_retry <= time.monotonic():
            name = heappop(self._retries)[2]
            self._planned.discard(name)
            self.hint(*name)
        look = Look(self.mailbox, folders)
        until = time.monotonic() + _SLICE_SECONDS
        try:
            # Departures in every folder come first, so that each move has both its halves.
            turns = [self._notice(look, f) for f in sorted(self.hints, key=lambda folder: folder.role is Role.INBOX)]
            for folder, names, taken in turns:
                self._read(look, folder, names, taken, until)
        finally:
            self.conclude(look)

    def _notice(self, look: Look, folder: Folder) -> tuple[Folder, list[str], dict[str, float]]:
        """Take hints for a folder. Return the names to read now, and all that were taken."""
        waiting = self.hints[folder]
        # Proving that a file has left a Maildir takes a listing, so departures are dealt with in bulk.
        size = _BULK if folder in self._emptying else _SLICE
        taken = {name: waiting.pop(name) for name in list(islice(waiting, size))}
        before = look.departures
        names = [name for name in look.notice(folder, list(taken)) if not self._is_reported(folder, name)]
        waiting |= {name: taken.pop(name) for name in names[_SLICE:]}
        (self._emptying.add if look.departures > before and waiting else self._emptying.discard)(folder)
        if not waiting:
            del self.hints[folder]
        return folder, names[:_SLICE], taken

    def _read(self, look: Look, folder: Folder, names: list[str], taken: dict[str, float], until: float) -> None:
        if names and folder.role is Role.INBOX:
            self.file(look, read_names(folder, self.mailbox.model(), self.mailbox.local, names, until), taken)
        elif names:
            batch = read_names(folder, None, self.mailbox.local, names, until)
            look.learn(folder, batch.found, alone=folder not in self.hints)
            for name, why in batch.skipped:
                self._skip(folder, name, why)
        if self._delays or self._reported or self.stuck:
            self._drop_settled(folder, list(taken))

    def file(self, look: Look, batch: FolderBatch, since: dict[str, float] | None = None) -> None:
        """File a batch from the inbox. Without `since`, this is no daemon, and nothing is waited for."""
        inbox = self.mailbox.layout.inbox
        outcome = file_mail(look, batch.found, self.mailbox.model(), dry_run=self._dry_run, patient=bool(since))
        for name, why in batch.skipped + outcome.again:
            self._skip(inbox, name, why)
        if self._dry_run:
            for filed in outcome.filed:
                self._note_reported(inbox, filed.found.name)
                prefix = f"[{self.mailbox.name}] " if self.mailbox.name != ONLY_MAILBOX else ""
                print(printable(prefix + journal.dry_run_line(filed)), flush=True)
        else:
            self.log(*map(journal.filed_line, outcome.filed))
        for filed in outcome.filed:
            self._tally.verdict(self.mailbox.name, filed.judgement.verdict, (since or {}).get(filed.found.name))
        for name, cause in outcome.stuck:
            if self.stuck.get(name) != cause:
                self.log(f"{name} stays in the inbox for now: {cause}")
                self._tally.error(self.mailbox.name)
                if not self.stuck:
                    note_trouble(self.mailbox, cause)
                self.stuck[name] = cause
            self._retry(inbox, name, _STUCK_RETRY * (1 + len(self.stuck) / 1000), first=0.5)

    def conclude(self, look: Look) -> None:
        teacher = look.teacher
        self.log(*(f"learnt {event.label}: {event.name}" for event in teacher.corrections))
        self._tally.corrections(self.mailbox.name, len(teacher.corrections))
        self.taught |= any(teacher.learnt.values())
        self.saw_departure |= look.departures > 0

    def _skip(self, folder: Folder, name: str, why: Skipped) -> None:
        in_inbox = folder.role is Role.INBOX
        if why == OUT_OF_TIME:
            self.hint(folder, name)
        elif why.unfinished:
            self._retry(folder, name, _UNFINISHED_RETRY)
        elif why == AN_MBOX and not in_inbox:
            self.wants_look = True
        elif why != VANISHED and (in_inbox or why != A_FOLDER):
            if (folder, name) not in self._reported:
                self.log(f"{folder.name}/{name} is left in place: {why.why}")
            self._note_reported(folder, name)
            if why.why.startswith(UNREADABLE):  # which may pass without a sign
                self._reported[folder, name] = -1
                self._retry(folder, name, _UNREADABLE_RETRY, first=1)

    def _retry(self, folder: Folder, name: str, longest: float, first: float = _FIRST_RETRY) -> None:
        key = folder, name
        if key not in self._planned:
            delay = self._delays[key] = min(longest, max(first, 2 * self._delays.get(key, 0)))
            self._planned.add(key)
            heappush(self._retries, (time.monotonic() + delay, id(key), key))

    def _note_reported(self, folder: Folder, name: str) -> None:
        self._reported[folder, name] = _ctime(folder, name)

    def _is_reported(self, folder: Folder, name: str) -> bool:
        return (
            bool(self._reported)
            and (folder, name) in self._reported
            and self._reported[folder, name] == _ctime(folder, name)
        )

    def _drop_settled(self, folder: Folder, names: list[str]) -> None:
        was_stuck = bool(self.stuck)
        for name in names:
            key = folder, name
            if key not in self._planned and name not in self.hints.get(folder, ()):
                self._delays.pop(key, None)
                if folder.role is Role.INBOX:
                    self.stuck.pop(name, None)
            if key in self._reported and not _ctime(folder, name):
                del self._reported[key]
        if was_stuck and not self.stuck:
            note_trouble(self.mailbox, "")


def _ctime(folder: Folder, name: str) -> int:
    with OpenFolder(folder) as opened:
        status = opened.status(name)
    return status.st_ctime_ns if status else 0
