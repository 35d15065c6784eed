"""Filling one mailbox's agenda: from file events, and by listing its folders in case none came."""

import os
import time
from collections.abc import Callable

from spamwatch.daemon.agenda import Agenda
from spamwatch.daemon.observer import FileEvents, holds_little_else
from spamwatch.mailbox import changes
from spamwatch.mailbox.filing import announce_moves
from spamwatch.mailbox.folders import refresh_folders
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.rules.roles import Folder
from spamwatch.stores.store import LocalStore, is_settled

_BACKUP_SECONDS = 5.0
_BACKUP_SECONDS_EACH = 0.1  # for each mailbox of the daemon
_POLL_SECONDS = 1.0
_SOON = 0.05


class Sweeper:
    def __init__(
        self,
        mailbox: Mailbox,
        store: LocalStore,
        events: FileEvents,
        agenda: Agenda,
        on_news: Callable[[], None],
        among: int,
    ) -> None:
        self.due = 0.0
        self.is_urgent = True  # the folders may not be those on record, so no turn should come first
        self._mailbox, self._events, self._agenda = mailbox, events, agenda
        self._on_news = on_news
        self._least_pause = max(_BACKUP_SECONDS, among * _BACKUP_SECONDS_EACH)
        self._store, self._tops = store, store.tops()
        self._directories: dict[str, tuple[str, str]] = {}
        self._listed: dict[str, int] = {}  # when each folder had last changed, as of its last listing
        self._heard_from: set[str] = set()  # the folders with events since the last sweep
        self._not_before = 0.0
        common = os.path.commonpath(self._tops)
        self._roots = [common] if holds_little_else(common, self._tops) else self._tops

    def on_file(self, directory: str, name: str) -> None:
        if directory in self._directories:
            folder, prefix = self._directories[directory]
            self._heard_from.add(folder)
            self._agenda.add(folder, prefix + name)
            self._on_news()

    def on_folders_changed(self) -> None:
        self.is_urgent = True
        self._heard_from.clear()
        self.due = min(self.due, max(time.monotonic() + _SOON, self._not_before))
        self._on_news()

    def on_events_lost(self) -> None:
        self._listed.clear()
        self.on_folders_changed()

    def look_again(self) -> None:
        """After a scan, which may have changed roles, or found mail in the inbox that can now be read."""
        self._listed.pop(self._mailbox.store.inbox.name, None)
        self.due = min(self.due, self._not_before)

    def sweep(self, *, inbox_only: bool = False) -> None:
        """Refresh the folders and their watches, and add whatever differs from the ledger to the agenda."""
        started, mailbox = time.monotonic(), self._mailbox
        roots = () if mailbox.config.poll_seconds else self._roots
        is_watched = {self._events.watch(root, self._listed.clear) for root in roots} == {True}
        folders = refresh_folders(mailbox)
        before, self._directories = self._directories, self._store.directories(folders)
        self._events.listen(self, [*self._tops, *self._directories], instead_of=before)
        for folder in folders:
            if inbox_only and not folder.is_inbox:
                self._listed[folder.name] = mailbox.store.last_change(folder.name)
            elif folder.name not in self._listed or folder.name not in self._heard_from or folder.is_inbox:
                self._list(folder)
        if mailbox.store.inbox.name in self._heard_from:  # once more, as a delivery may have been under way
            announce_moves(mailbox)
        self._heard_from.clear()
        self.is_urgent = False
        # However large the folders, sweeps take a small share of the time.
        now = time.monotonic()
        cost = now - started
        self._not_before = now + 5 * cost
        interval = mailbox.config.poll_seconds or _POLL_SECONDS
        self.due = now + (max(self._least_pause, min(60, 500 * cost)) if is_watched else max(interval, 5 * cost))

    def _list(self, folder: Folder) -> None:
        changed = self._mailbox.store.last_change(folder.name)
        if self._listed.get(folder.name) != changed:
            try:
                found = changes.by_listing(self._mailbox, folder.name)
            except PermissionError:  # the next scan reports it
                if folder.is_inbox:
                    raise
                return
            for name in (*found.missing, *found.new, *found.stale):
                self._agenda.add(folder.name, name)
            self._listed[folder.name] = changed if is_settled(changed) else 0

    def close(self) -> None:
        self._events.listen(self, (), instead_of=[*self._tops, *self._directories])
