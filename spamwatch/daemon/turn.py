"""One mailbox's turn: a slice of its agenda, short enough to keep no other mailbox waiting."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf

from spamwatch.batch.reader import FolderBatch, read_fetched
from spamwatch.daemon.agenda import Agenda
from spamwatch.daemon.reporter import Reporter
from spamwatch.errors import DatabaseAwayError
from spamwatch.mailbox import changes
from spamwatch.mailbox.filing import Defer, file_mail
from spamwatch.mailbox.tracker import Tracker
from spamwatch.rules.moves import precedence
from spamwatch.rules.roles import Folder, Role
from spamwatch.stores.store import Obstacle, Skipped

_SLICE = 64  # names
_SLICE_SECONDS = 0.05
_BULK = 2000
# The first and the longest pause. The event for a closed file comes just before the kernel forgets its writer.
_BUSY_RETRY = 0.002, 0.5
_STUCK_RETRY = 0.5, 5.0
_AWAY_RETRY = 0.5, 3.0
_UNREADABLE_RETRY = 1.0, 60.0


@dataclass
class Turn:
    tracker: Tracker
    agenda: Agenda
    reporter: Reporter
    patient: bool  # there will be more turns, so mail that may be half of a rescue can wait
    defer: Defer | None = None  # takes verdicts while the database is away

    def take(self) -> bool:
        """Return whether there is an mbox to learn, which is more than a turn has time for."""
        known, until = self.tracker.mailbox.folders, time.monotonic() + _SLICE_SECONDS
        if self.tracker.mailbox.store.is_remote:  # it has its own thread, and what was downloaded should be used
            until = inf
        folders = []
        for name in self.agenda.folders():
            if name in known and known[name].exists and known[name].role is not Role.IGNORE:
                folders.append(known[name])
            else:
                self.agenda.take(name, _BULK)
        # Departures in every folder come first, so that each move has both its halves.
        folders.sort(key=precedence)
        slices = [(folder, *self._note_departures(folder)) for folder in folders]
        has_mbox = [self._read_or_wait(folder, names, taken, until) for folder, names, taken in slices]
        self.tracker.finish_copies()
        return any(has_mbox)

    def _read_or_wait(self, folder: Folder, names: list[str], taken: dict[str, float], until: float) -> bool:
        """While the database is away, a lesson must wait, but the new mail beside it need not."""
        try:
            return self._read(folder, names, taken, until)
        except DatabaseAwayError:
            if not self.defer:
                raise
        for number, name in enumerate(names):
            if folder.is_inbox and len(names) > 1 and number < _SLICE:
                self._read_or_wait(folder, [name], {name: taken[name]}, inf)
            else:
                self.agenda.retry(folder.name, name, *_AWAY_RETRY)
        return False

    def _note_departures(self, folder: Folder) -> tuple[list[str], dict[str, float]]:
        """Take names from the agenda. Return those that are to be read, and all that were taken."""
        mailbox = self.tracker.mailbox
        taken = self.agenda.take(folder.name, _SLICE)
        found = changes.by_hints(mailbox, folder.name, list(taken))
        if found.missing and (
            more := self.agenda.take(folder.name, _BULK)
        ):  # proving that mail has left takes a listing
            taken |= more
            found = changes.by_hints(mailbox, folder.name, list(taken))
        self.tracker.leave(folder.name, found.missing)
        return found.new + found.stale, taken

    def _read(self, folder: Folder, names: list[str], taken: dict[str, float], until: float) -> bool:
        mailbox, skipped = self.tracker.mailbox, []
        if names:
            model = mailbox.model() if folder.is_inbox else None
            batch = read_fetched(folder, mailbox.store.fetch(folder.name, names[:_SLICE]), model, until=until)
            reached = {found.sighting.name for found in batch.found} | {name for name, _ in batch.skipped}
            self.agenda.put_back(folder.name, {name: taken[name] for name in names if name not in reached})
            if folder.is_inbox:
                self.file(batch, taken)
            else:
                self.tracker.arrive(folder, batch.found, alone=not self.agenda.count(folder.name))
                skipped = [why for _, why in batch.skipped]
                self._skip(folder, [pair for pair in batch.skipped if pair[1].obstacle is not Obstacle.MBOX])
        if (done := self.agenda.done(folder.name, taken)) and folder.is_inbox:
            self.reporter.no_longer_stuck(done)
        return any(why.obstacle is Obstacle.MBOX for why in skipped)

    def file(self, batch: FolderBatch, since: Mapping[str, float]) -> None:
        inbox = batch.folder
        outcome = file_mail(
            self.tracker, batch.found, self.tracker.mailbox.model(), patient=self.patient, defer=self.defer
        )
        self.reporter.filed(outcome.filed, since)
        self._skip(inbox, batch.skipped)
        for name, why in outcome.unmoved:
            if why.obstacle is Obstacle.FAILED:
                self.reporter.is_stuck(name, why.cause)
                self.agenda.retry(
                    inbox.name, name, _STUCK_RETRY[0], _STUCK_RETRY[1] * (1 + len(self.reporter.stuck) / 1000)
                )
            else:
                self.agenda.retry(inbox.name, name, *_BUSY_RETRY)

    def _skip(self, folder: Folder, skipped: Sequence[tuple[str, Skipped]]) -> None:
        for name, cause in self.tracker.skip(folder, skipped):
            self.reporter.log(f"{folder.name}/{name} is left in place: {cause}")
        for name, why in skipped:
            if why.obstacle is Obstacle.BUSY:
                self.agenda.retry(folder.name, name, *_BUSY_RETRY)
            elif why.obstacle is Obstacle.FAILED and self.patient:  # which may pass without a sign
                self.agenda.retry(folder.name, name, *_UNREADABLE_RETRY)
