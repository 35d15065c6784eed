"""Serving one mailbox, whatever its store: open it, look for changes, and step through them.

The daemon's loop drives a session on disk, a thread drives an IMAP account's, and `run --once` drives either.
"""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf

from spamwatch.batch.reader import FolderBatch, read_fetched, read_folders
from spamwatch.daemon.metrics import Tally
from spamwatch.daemon.queue import Queue
from spamwatch.daemon.reporter import Reporter
from spamwatch.errors import OutageError
from spamwatch.labels import SPAM
from spamwatch.mailbox.file.corrections import correct
from spamwatch.mailbox.file.filing import Filing, file_again, file_mail
from spamwatch.mailbox.file.verdicts import Judged
from spamwatch.mailbox.follow import changes
from spamwatch.mailbox.follow.folders import refresh_folders
from spamwatch.mailbox.follow.intents import recover
from spamwatch.mailbox.follow.setup import set_up
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.mailbox.mailbox import Mailbox, OpenMailbox
from spamwatch.mailbox.report.status import note_trouble
from spamwatch.rules.examples import MAX_VERDICTS
from spamwatch.rules.moves.core import precedence
from spamwatch.rules.roles import Folder, Role
from spamwatch.stores.store import Obstacle

_SLICE = 64  # names
_SLICE_SECONDS = 0.05
_BULK = 2000
_YOUNG = 200  # spam examples
# The first and the longest pause. The event for a closed file comes just before the kernel forgets its writer.
_BUSY_RETRY = 0.002, 0.5
_STUCK_RETRY = 0.5, 5.0
_OUTAGE_RETRY = 0.5, 3.0
_UNREADABLE_RETRY = 1.0, 60.0


@dataclass
class Step:
    """What a step leaves to its caller."""

    has_learnt: bool = False
    has_mbox: bool = False  # which is more than a step has time to learn
    outage: str = ""
    unrecorded: list[Judged] = field(default_factory=list)  # for that cause


class Session:
    def __init__(self, mailbox: Mailbox, tally: Tally, *, lasting: bool) -> None:
        """In a `lasting` session mail can wait for a later step. On disk it shares its thread, so steps are short."""
        self.mailbox, self.queue, self.reporter = mailbox, Queue(), Reporter(mailbox, tally)
        self.claim = mailbox.claim()
        self._lasting, self._takes_turns = lasting, lasting and not mailbox.store.is_remote

    def take_claim(self) -> None:
        store, is_real = self.mailbox.store, not self.mailbox.config.dry_run
        if is_real:
            store.prepare()
        if not self.claim.is_ours:
            self.claim.take(store.address(store.inbox.name), inbox_too=is_real)

    def open(self, box: OpenMailbox) -> None:
        self.take_claim()
        box.ledger.check()
        set_up(box)
        recover(box)
        refresh_folders(box)
        note_trouble(self.mailbox, self.reporter.fault)

    def look(self, box: OpenMailbox, folder: Folder) -> changes.Changes:
        """Queue whatever differs from the ledger."""
        try:
            found = changes.by_listing(box, folder.name)
        except PermissionError:  # the next scan reports it
            if folder.is_inbox:
                raise
            return changes.Changes([], [], [])
        self.queue.add_listed(folder.name, (*found.missing, *found.new, *found.stale))
        return found

    def grant_wishes(self, box: OpenMailbox) -> bool:
        """Make the corrections that wait, and tell whether anything was learnt."""
        if box.config.dry_run or not box.ledger.wishes.all():
            return False
        correct(tracker := Tracker(box))
        self.reporter.learnt(tracker.teacher.learnt)
        return tracker.teacher.learnt.changed

    def judge_again(self, box: OpenMailbox) -> None:
        """Once the model has had a correction."""
        self._report(file_again(box), {}, Step())

    def step(self, box: OpenMailbox) -> Step:
        """Deal with the names that are due. All departures come first, so that each move has both halves."""
        tracker, step, known = Tracker(box), Step(), box.folders()
        until = time.monotonic() + _SLICE_SECONDS if self._takes_turns else inf
        folders = []
        for name in self.queue.folders():
            if name in known and known[name].exists and known[name].role not in (Role.IGNORE, Role.ALL):
                folders.append(known[name])
            else:
                self.queue.take(name, None)
        try:
            unread = {folder: self._note_departures(tracker, folder) for folder in sorted(folders, key=precedence)}
            for folder, (names, taken) in unread.items():
                self._read_or_wait(tracker, folder, {name: taken[name] for name in names}, until, step)
                if (done := self.queue.done(folder.name, taken)) and folder.is_inbox:
                    self.reporter.no_longer_stuck(done)
            tracker.finish_copies()
        finally:
            self.reporter.learnt(tracker.teacher.learnt)
        # Another filter's spam can wait for the next scan, unless the model is young.
        learnt = tracker.teacher.learnt
        step.has_learnt = learnt.changed or bool(learnt.filtered and box.own_model().summary.examples[SPAM] < _YOUNG)
        return step

    def _note_departures(self, tracker: Tracker, folder: Folder) -> tuple[list[str], dict[str, float]]:
        """Take names from the queue. Return those that are to be read, and all that were taken, with their times."""
        taken = self.queue.take(folder.name, _SLICE if self._takes_turns else None)
        try:
            found = changes.by_hints(tracker.box, folder.name, list(taken))
            # Proving that mail has left takes a listing, so one had better serve many.
            if found.missing and (more := self.queue.take(folder.name, _BULK)):
                taken |= more
                found = changes.by_hints(tracker.box, folder.name, list(taken))
            tracker.leave(folder.name, found.missing)
        except PermissionError:
            if folder.is_inbox:
                raise
            return [], taken
        return found.new + found.stale, taken

    def _read_or_wait(
        self, tracker: Tracker, folder: Folder, names: dict[str, float], until: float, step: Step
    ) -> None:
        """During an outage a lesson must wait, but the new mail beside it need not."""
        try:
            for batch in self._read(tracker.box, folder, names, until) if names else ():
                self._deal_with(tracker, batch, names, step)
        except PermissionError:  # the next look finds these again
            if folder.is_inbox:
                raise
        except OutageError as error:
            if not self._takes_turns:
                raise
            step.outage = str(error)
            for number, (name, since) in enumerate(names.items()):
                if folder.is_inbox and len(names) > 1 and number < _SLICE:
                    self._read_or_wait(tracker, folder, {name: since}, inf, step)
                else:
                    self.queue.retry(folder.name, name, *_OUTAGE_RETRY)

    def _read(self, box: OpenMailbox, folder: Folder, names: dict[str, float], until: float) -> Iterable[FolderBatch]:
        model = box.model() if folder.is_inbox else None
        if not self._takes_turns:
            # The ledger keeps the tokens of the latest verdicts only, so the others need not be sent to it.
            return read_folders(box.store, {folder: list(names)}, model, 3 * MAX_VERDICTS if model else inf)
        batch = read_fetched(folder, box.store.fetch(folder.name, list(names)[:_SLICE]), model, until=until)
        reached = {found.sighting.name for found in batch.found} | {name for name, _ in batch.skipped}
        self.queue.put_back(folder.name, {name: since for name, since in names.items() if name not in reached})
        return [batch]

    def _deal_with(self, tracker: Tracker, batch: FolderBatch, since: Mapping[str, float], step: Step) -> None:
        folder, found, skipped = batch
        if folder.is_inbox:
            self._report(file_mail(tracker, found, patient=self._lasting), since, step)
        else:
            tracker.arrive(folder, found, alone=not self.queue.count(folder.name))
            skipped = [(name, why) for name, why in skipped if why.obstacle is not Obstacle.MBOX]
            step.has_mbox |= len(skipped) < len(batch.skipped)
        for name, cause in tracker.skip(folder, skipped):
            self.reporter.log(f"{folder.name}/{name} is left in place: {cause}")
        for name, why in skipped:
            if why.obstacle is Obstacle.BUSY:
                self.queue.retry(folder.name, name, *_BUSY_RETRY)
            elif why.obstacle is Obstacle.FAILED and self._lasting:  # which may pass without a sign
                self.queue.retry(folder.name, name, *_UNREADABLE_RETRY)

    def _report(self, filing: Filing, since: Mapping[str, float], step: Step) -> None:
        inbox = self.mailbox.store.inbox.name
        self.reporter.filed(filing.filed, since)
        if filing.outage:
            step.outage = filing.outage
            step.unrecorded += [filed.judged for filed in filing.filed]
        for name, why in filing.unmoved:
            if why.obstacle is Obstacle.FAILED:
                self.reporter.is_stuck(name, why.cause)
                self.queue.retry(inbox, name, _STUCK_RETRY[0], _STUCK_RETRY[1] * (1 + len(self.reporter.stuck) / 1000))
            else:
                self.queue.retry(inbox, name, *_BUSY_RETRY)
