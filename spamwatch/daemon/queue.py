"""The names in one mailbox that wait for a look: now, or again after a pause."""

import time
from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from itertools import islice
from math import inf


class Queue:
    def __init__(self) -> None:
        self._waiting: dict[str, dict[str, float]] = {}  # by folder: each name, and since when
        self._retries: list[tuple[float, str, str]] = []  # a heap of time, folder and name
        self._planned: set[tuple[str, str]] = set()  # those in the heap
        self._pauses: dict[tuple[str, str], float] = {}  # the last of each name that is not done with

    def add(self, folder: str, name: str) -> None:
        self._waiting.setdefault(folder, {}).setdefault(name, time.monotonic())

    def add_listed(self, folder: str, names: Iterable[str]) -> None:
        """A listing is no news of a name that is pausing, so that goes on doing so."""
        for name in names:
            if (folder, name) not in self._planned:
                self.add(folder, name)

    def retry(self, folder: str, name: str, first: float, longest: float) -> None:
        """Each pause is twice the last, until the name is `done`."""
        if (key := (folder, name)) not in self._planned:
            pause = self._pauses[key] = longer(self._pauses.get(key, 0), first, longest)
            self._planned.add(key)
            heappush(self._retries, (time.monotonic() + pause, *key))

    @property
    def due(self) -> float:
        return 0 if self._waiting else self._retries[0][0] if self._retries else inf

    def folders(self) -> list[str]:
        """Those in which names wait now."""
        while self._retries and self._retries[0][0] <= time.monotonic():
            _, folder, name = heappop(self._retries)
            self._planned.discard((folder, name))
            self.add(folder, name)
        return list(self._waiting)

    def take(self, folder: str, most: int | None) -> dict[str, float]:
        waiting = self._waiting.get(folder, {})
        taken = {name: waiting.pop(name) for name in list(islice(waiting, most))}
        if not waiting:
            self._waiting.pop(folder, None)
        return taken

    def put_back(self, folder: str, names: Mapping[str, float]) -> None:
        if names:
            self._waiting.setdefault(folder, {}).update(names)

    def done(self, folder: str, names: Iterable[str]) -> list[str]:
        """Return those of the names that had been retried, and now wait no more."""
        waiting = self._waiting.get(folder, {})
        over = [name for name in names if (folder, name) not in self._planned and name not in waiting]
        return [name for name in over if self._pauses.pop((folder, name), 0)]

    def count(self, folder: str) -> int:
        return len(self._waiting.get(folder, ())) + sum(planned == folder for planned, _ in list(self._planned))


def longer(pause: float, first: float, longest: float) -> float:
    """The pause after another failure."""
    return min(max(2 * pause, first), longest)
