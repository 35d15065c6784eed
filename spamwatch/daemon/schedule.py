"""Which mailbox has the next turn. It costs nothing for those that are at rest, however many there are."""

import time
from collections.abc import Iterator
from heapq import heappop, heappush
from math import inf

_CHORE_SECONDS = 0.02  # of one round, for mailboxes in which no mail waits


class Schedule:
    def __init__(self) -> None:
        self._with_mail: dict[str, None] = {}
        self._times: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # an entry that `_times` does not have is void

    def plan(self, name: str, due: float, *, has_mail: bool) -> None:
        if has_mail and due <= time.monotonic():
            self._with_mail[name] = None
        elif due < self._times.get(name, inf):
            self._times[name] = due
            heappush(self._heap, (due, name))

    @property
    def due(self) -> float:
        return 0 if self._with_mail else self._heap[0][0] if self._heap else inf

    def round(self) -> Iterator[str]:
        """Each that has mail, and then some of the others that may be due. The caller plans each anew."""
        with_mail, self._with_mail = self._with_mail, {}
        yield from with_mail
        start = time.monotonic()
        while self._heap and self._heap[0][0] <= start and time.monotonic() < start + _CHORE_SECONDS:
            due, name = heappop(self._heap)
            if self._times.get(name) == due:
                del self._times[name]
                yield name
