"""File events, as hints to look. One inotify instance serves every folder of every mailbox.

This uses watchdog's inotify layer without its observer threads. They would cost a thread for each folder, and they
hold every event back for half a second after a file leaves a folder, which is what filing does all day.
"""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from watchdog.observers.inotify_c import InotifyEvent, WatchDescriptor

Hint = Callable[[str | None], None]  # a file's name, or None when the folder itself needs a look


class _Watch:
    def __init__(self, hint: Hint, on_overflow: Callable[[], None], inode: int) -> None:
        self.hint, self.on_events_lost, self.inode = hint, on_overflow, inode
        self.descriptor: WatchDescriptor | None = None

    def on_event(self, event: "InotifyEvent") -> None:
        if event.name:
            self.hint(os.fsdecode(event.name))
        if event.is_directory or not event.name:
            self.hint(None)

    def on_watch_deleted(self, wd: "WatchDescriptor") -> None:
        self.descriptor = None
        self.hint(None)

    def on_queue_overflow(self) -> None:
        pass


class Watcher:
    def __init__(self) -> None:
        """Raises OSError where there is no inotify."""
        if sys.platform != "linux":
            raise OSError("this system has no inotify")
        from watchdog.observers.inotify_c import InotifyFD

        self._inotify = InotifyFD()
        self._watches: dict[str, _Watch] = {}

    def fileno(self) -> int:
        return self._inotify._inotify_fd

    def dispatch(self) -> None:
        """Pass on the events that are waiting. Call it only when `fileno` is readable."""
        for event in self._inotify.read_events():
            self._inotify.handle_event(event)

    def watch(self, path: str, hint: Hint, on_overflow: Callable[[], None], *, departures: bool) -> bool:
        """Make sure that the directory now at `path` is watched, and tell whether that watch is new."""
        from watchdog.observers.inotify_c import CallbackId, InotifyConstants, Mask

        inode = os.stat(path).st_ino
        if (old := self._watches.get(path)) and old.descriptor is not None and old.inode == inode:
            return False
        self.unwatch(path)
        names = ["CREATE", "MOVED_TO", "CLOSE_WRITE", "MOVE_SELF", "ONLYDIR", "DONT_FOLLOW"]
        names += ["MOVED_FROM", "DELETE"] if departures else ["ATTRIB"]
        mask = Mask(sum(getattr(InotifyConstants, f"IN_{name}") for name in names))
        watch = _Watch(hint, on_overflow, inode)
        watch.descriptor = self._inotify.add_callback(os.fsencode(path), mask, watch, CallbackId(id(watch)))
        self._watches[path] = watch
        return True

    def unwatch(self, path: str) -> None:
        from watchdog.observers.inotify_c import CallbackId

        if (watch := self._watches.pop(path, None)) and watch.descriptor is not None:
            try:
                self._inotify.remove_callbacks([(watch.descriptor, CallbackId(id(watch)))])
            except OSError:  # the directory is gone, and the watch with it
                return
