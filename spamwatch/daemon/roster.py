"""The mailboxes that a daemon serves: those whose folders it watches, or else the users who have taught it."""

from dataclasses import dataclass
from typing import Protocol

from spamwatch.config import Config
from spamwatch.daemon.awake import Awake
from spamwatch.daemon.metrics import Tally
from spamwatch.daemon.observer import FileEvents
from spamwatch.daemon.trainers import Answer, Job, Trainers
from spamwatch.mailbox.filing import Defer
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.spamd.commands import Served


@dataclass(frozen=True)
class Services:
    """What the daemon lends to all of them."""

    config: Config
    events: FileEvents
    trainers: Trainers
    tally: Tally
    awake: Awake
    defer: Defer


class Roster(Protocol):
    def open(self) -> str:
        """Return what it watches, for the log."""

    def close(self) -> None: ...

    @property
    def due(self) -> float:
        """When `step` is next needed."""

    def step(self) -> None: ...

    def find(self, user: str, is_told: bool) -> Served | None:
        """The mailbox for a spamd request."""

    def find_strictly(self, user: str | None) -> Served | None:
        """The one that `--mailbox` would pick, or its absence."""

    def mailbox(self, name: str) -> Mailbox | None: ...

    def own_name(self, shared_name: str) -> str | None:
        """What this host calls a mailbox that is in the database, if it serves it. Another thread may ask."""

    def train(self, name: str) -> None: ...

    def on_trained(self, job: Job, answer: Answer) -> None: ...

    def gauges(self) -> tuple[dict[str, int], dict[str, float]]:
        """By mailbox: how much mail waits, and when it was last trained."""
