"""Keeping up with one mailbox's folders: watching each, and listing them in case no event came."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from spamwatch.folders.folder import Folder, OpenFolder, Role
from spamwatch.service.watching import Watcher
from spamwatch.sorting.looking import compare
from spamwatch.sorting.mailbox import Mailbox

_BACKUP_SECONDS = 5.0
_FALLBACK_POLL_SECONDS = 1.0
_SOON = 0.1
_COARSE_TIME = 2 * 10**9  # within it, a directory can change again and keep the same time


class Sweeper:
    def __init__(self, mailbox: Mailbox, watcher: Watcher | None, hint: Callable[[Folder, str], None]) -> None:
        self.folders: list[Folder] = []
        self.due = 0.0
        self._mailbox, self._hint = mailbox, hint
        self._watcher = watcher if mailbox.local else None
        self._watched: set[str] = set()
        self._listed: dict[str, int] = {}  # when each folder had last changed, as of its last listing
        self.has_lost_track = False
        self._not_before = 0.0

    def soon(self) -> None:
        self.due = min(self.due, max(time.monotonic() + _SOON, self._not_before))

    def lose_track(self) -> None:
        """Events were lost, so list every folder."""
        self.has_lost_track = True
        self.soon()

    def sweep(self) -> None:
        """Refresh the folders and their watches, and hint at whatever differs from the ledger.

        The first sweep lists only the inbox, as the trainer catches up with the rest.
        """
        started, first = time.monotonic(), not self.folders
        self.due = started + _BACKUP_SECONDS
        self._mailbox.follow_ledger()
        self.folders = self._mailbox.layout.folders()
        watched_before, self._watched = self._watched, set()
        polling = False
        for folder in self.folders:
            is_watched, is_new = self._watch(folder)
            polling |= not is_watched
            if self.has_lost_track or (is_new and not first):
                self._listed.pop(folder.name, None)
            elif is_watched and folder.role is not Role.INBOX:
                continue
            try:
                self._list(folder)
            except PermissionError:  # the trainer reports it
                if folder.role is Role.INBOX:
                    raise
        self.has_lost_track = False
        self._unwatch(watched_before - self._watched)
        # However large the folders, sweeps take a small share of the time.
        now = time.monotonic()
        cost = now - started
        self._not_before = now + 5 * cost
        interval = self._mailbox.config.poll_seconds or _FALLBACK_POLL_SECONDS
        self.due = now + (max(interval, 5 * cost) if polling else max(_BACKUP_SECONDS, min(60, 500 * cost)))

    def _watch(self, folder: Folder) -> tuple[bool, bool]:
        """Whether the folder is watched, and whether only since now."""
        if not self._watcher:
            return False, False
        is_new = False
        for subfolder in folder.subfolders:
            path = os.path.join(folder.path, subfolder).rstrip("/")
            hint = partial(self._on_event, folder, subfolder and subfolder + "/")
            departures = folder.is_maildir or folder.role is not Role.INBOX
            try:
                is_new |= self._watcher.watch(path, hint, self.lose_track, departures=departures)
            except OSError:  # it is missing, or the system has no more watches
                return False, is_new
            self._watched.add(path)
        return True, is_new

    def _on_event(self, folder: Folder, prefix: str, name: str | None) -> None:
        if name is None:
            self.soon()
        elif not name.startswith("."):
            self._hint(folder, prefix + name)

    def _list(self, folder: Folder) -> None:
        changed = 0
        with suppress(OSError), OpenFolder(folder) as opened:
            changed = opened.last_change()
        if self._listed.get(folder.name) != changed:
            settled = abs(time.time_ns() - changed) > _COARSE_TIME
            differences = compare(self._mailbox, folder, contents=False)
            for name in differences.missing + differences.new:
                self._hint(folder, name)
            self._listed[folder.name] = changed if settled else -1

    def close(self) -> None:
        self._unwatch(self._watched)

    def _unwatch(self, paths: set[str]) -> None:
        for path in paths:
            if self._watcher:
                self._watcher.unwatch(path)
