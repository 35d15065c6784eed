"""Every change of a place's state. A place starts as UNFETCHED at set-up, and otherwise as PRESENT."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

from spamwatch.rules.places import COPIES, HELD, Place, State


class Change(Enum):
    SPARE = auto()  # there is more old mail than is worth a download
    WANT = auto()  # its folder has turned out to teach, so it is to be read again
    IDENTIFY = auto()  # spared mail was fetched after all, since it may be the original of a copy
    MIRROR = auto()  # it is in All Mail
    ADOPT = auto()  # and in no other folder
    COPY = auto()
    DOUBT = auto()  # it is a copy, but perhaps not the user's
    SETTLE = auto()  # the message has been moved since, so this copy is no half of a move any more
    LEAVE = auto()
    TRACE = auto()  # it has turned up elsewhere
    INTEND = auto()  # we are about to move it
    FILE = auto()  # we have moved it, for its verdict
    CORRECT = auto()  # we have moved it, for the user
    STAY = auto()  # our move has failed
    LOSE = auto()  # after a crash, it is at neither end of our move
    REJECT = auto()  # it is no mail
    SEAL = auto()  # it is mail that cannot be read
    FAIL = auto()  # it cannot be read now


# The states in which each change can happen, and the state after it.
_CHANGES: frozendict[Change, tuple[tuple[State, ...], State]] = frozendict(
    {
        Change.SPARE: ((State.UNFETCHED, State.MIRRORED), State.SPARED),
        Change.WANT: (HELD, State.UNFETCHED),
        Change.IDENTIFY: ((State.SPARED,), State.PRESENT),
        Change.MIRROR: ((State.PRESENT,), State.MIRRORED),
        Change.ADOPT: ((State.MIRRORED,), State.PRESENT),
        Change.COPY: ((State.PRESENT,), State.COPY),
        Change.DOUBT: ((State.PRESENT,), State.MAYBE_COPY),
        Change.SETTLE: (COPIES, State.PRESENT),
        Change.LEAVE: (HELD, State.GONE),
        Change.TRACE: ((State.GONE, State.MOVED), State.MOVED),
        Change.INTEND: (HELD, State.MOVING),
        Change.FILE: ((State.MOVING,), State.FILED),
        Change.CORRECT: ((State.MOVING,), State.MOVED),
        Change.STAY: ((State.MOVING,), State.PRESENT),
        Change.LOSE: ((State.MOVING,), State.GONE),
        Change.REJECT: ((State.PRESENT,), State.NOT_MAIL),
        Change.SEAL: ((State.PRESENT,), State.SEALED),
        Change.FAIL: ((State.PRESENT,), State.FAILED),
    }
)


def after(change: Change, place: Place, **fields: Any) -> Place:
    allowed, state = _CHANGES[change]
    assert place.state in allowed, f"{change.name} cannot happen to a place that is {place.state}"
    return place._replace(state=state, **fields)


def after_each(change: Change, places: Iterable[Place], **fields: Any) -> list[Place]:
    """Of those to which it can happen."""
    return [after(change, place, **fields) for place in places if place.state in _CHANGES[change][0]]
