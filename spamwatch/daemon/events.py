"""File events from watchdog's Observer, as hints to look.

After a file leaves a watched tree, the Observer holds that tree's events back for half a second. So one recursive
watch covers all of a mailbox's folders, and both halves of each move pair up in it.
"""

import os
import selectors
import socket
import sys
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from spamwatch.stores.disk.directory import birthmark, subdirectories
from spamwatch.stores.disk.files import is_remote

_EVENTS: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileMovedEvent, events.FileDeletedEvent, events.FileClosedEvent),
    *(events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent, events.EventsLostEvent),
]
_MAX_WATCHES = 500  # each is a thread
_LITTLE_ELSE = 100  # directories


class Listener(Protocol):
    def on_file(self, directory: str, name: str) -> None: ...

    def on_folders_changed(self) -> None:
        """Or events were lost."""


class _Watch(NamedTuple):
    handle: ObservedWatch
    birthmark: str  # of its root


class FileEvents(events.FileSystemEventHandler):
    def __init__(self, selector: selectors.BaseSelector) -> None:
        sys.setswitchinterval(0.0002)  # or, while the Observer is busy, each of our system calls would cost 5 ms
        self._observer, self._last_look = Observer(), (time.monotonic(), _time_in_other_threads())
        self._observer.start()
        self._watches: dict[str, _Watch] = {}  # by root
        self._listeners: dict[str, Listener] = {}  # by each directory that holds a mailbox or its mail
        self._queue: deque[events.FileSystemEvent] = deque()
        self._wake, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        selector.register(self._wake, selectors.EVENT_READ, self._pass_on)

    def dispatch(self, event: events.FileSystemEvent) -> None:
        """Runs in the Observer's thread, which an exception would end."""
        self._queue.append(event)
        if len(self._queue) == 1:
            with suppress(OSError):
                self._waker.send(b"!")

    def _pass_on(self) -> None:
        self._wake.recv(4096)
        while self._queue:
            event = self._queue.popleft()
            if isinstance(event, events.EventsLostEvent):
                for listener in set(self._listeners.values()):
                    listener.on_folders_changed()
                continue
            for path in filter(None, map(os.fsdecode, (event.src_path, event.dest_path))):
                directory, _, name = path.rpartition("/")
                if directory in self._listeners and not name.startswith("."):
                    self._listeners[directory].on_file(directory, name)
                if event.is_directory and (above := _first_of(self._listeners, path)):
                    self._listeners[above].on_folders_changed()

    def listen(self, listener: Listener, directories: Collection[str], instead_of: Collection[str]) -> None:
        for directory in instead_of:
            self._listeners.pop(directory, None)
        self._listeners.update(dict.fromkeys(directories, listener))

    def watch(self, root: str) -> bool:
        """Make sure that what is now at `root` is watched, and tell whether it can be."""
        root = _first_of(self._watches, root) or root
        try:
            mark, old = birthmark(root), self._watches.get(root)
            if (
                old
                and old.birthmark == mark
                and any(e.watch == old.handle and e.is_alive() for e in self._observer.emitters)
            ):
                return True
            if old:  # the Observer goes on without a root that was removed or renamed, and says nothing
                self._observer.unschedule(self._watches.pop(root).handle)
            if is_remote(os.stat(root).st_dev) or len(self._watches) >= _MAX_WATCHES:
                return False
            self._watches[root] = _Watch(
                self._observer.schedule(self, root, recursive=True, event_filter=_EVENTS), mark
            )
        except OSError:  # it is missing, or the system has no more watches
            return False
        return True

    def are_held_up(self) -> bool:
        """Whether the Observer has been busy since the last call. A flood of renames keeps it so for seconds."""
        before, self._last_look = self._last_look, (time.monotonic(), _time_in_other_threads())
        return self._last_look[1] - before[1] > (self._last_look[0] - before[0]) / 4

    def forget_all(self) -> None:
        self._observer.unschedule_all()
        self._watches.clear()


def _time_in_other_threads() -> float:
    return time.process_time() - time.thread_time()


def _first_of(directories: Collection[str], path: str) -> str | None:
    """The nearest of the directories that is this path or holds it."""
    while path and path not in directories:
        path = path.rpartition("/")[0]
    return path or None


def holds_little_else(root: str, wanted: Collection[str]) -> bool:
    """Whether watching all of `root` costs little more than watching the wanted directories in it."""
    unlisted, allowed = [root], _LITTLE_ELSE + 5 * len(wanted)
    while unlisted and allowed > 0:
        if (path := unlisted.pop()) not in wanted:
            allowed -= len(names := subdirectories(path))
            unlisted += (os.path.join(path, name) for name in names)
    return allowed > 0 and not Path.home().is_relative_to(root)
