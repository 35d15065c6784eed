"""The mailboxes of a host that has no folders. None takes memory or time unless it is asked about."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from spamwatch.daemon.reporter import Reporter, report_lines
from spamwatch.daemon.roster import Services
from spamwatch.daemon.served import PATIENCE
from spamwatch.daemon.trainers import Answer, Job
from spamwatch.errors import SpamwatchError
from spamwatch.ledger.ledger import CARRIED, FILE_NAME
from spamwatch.log import log
from spamwatch.mailbox.inventory import users_in_state
from spamwatch.mailbox.locks import Claim
from spamwatch.mailbox.mailbox import Mailbox, Site
from spamwatch.mailbox.teacher import Learnt
from spamwatch.rules.names import Names, is_fit
from spamwatch.stores.absent import NoFolders


@dataclass
class ServedUser:
    mailbox: Mailbox
    note: Callable[[Learnt], None]


class Users:
    def __init__(self, services: Services) -> None:
        self._services, self._config = services, services.config
        self._site, self._claim = Site(self._config), Claim(self._config.state)
        self._names = Names()
        self._used: set[str] = set()  # since the last step
        self.due = 0.0

    def open(self) -> str:
        self._claim.take(str(self._config.state), inbox_too=False)
        for name in users_in_state(self._config):
            self._names.add(name)
            state = self._unopened(name).state
            if self._config.database and (state / FILE_NAME).exists() and not (state / CARRIED).exists():
                self.train(name)  # which carries it over, for the other hosts
        return "no folders"

    def close(self) -> None:
        self._claim.release()

    def step(self) -> None:
        """Verdicts may have become examples, or have outgrown a ledger."""
        while self._used:
            self._services.trainers.request(Job(self._config, self._used.pop(), NoFolders(), scan=True))
        self.due = time.monotonic() + 60 * self._config.retrain_minutes

    def _unopened(self, name: str) -> Mailbox:
        mailbox = Mailbox(name, NoFolders(), self._config, self._site, writable=True)
        mailbox.patience = PATIENCE
        return mailbox

    def mailbox(self, name: str) -> Mailbox:
        return self._services.awake.wake(self._unopened(name))

    def find(self, user: str, is_told: bool) -> ServedUser | None:
        """A stranger's mailbox is made when its ledger is first written."""
        name = self._names.match(user)
        if not name and (new := self._names.new(user)):
            if (self._unopened(new).state / FILE_NAME).exists():  # `retrain` has made it
                self._names.add(new)
                name = new
            elif is_told:
                name = new
        if not name:
            return None
        mailbox = self.mailbox(name)
        if not is_told and name not in self._used:
            self._used.add(name)
            if not self._config.database and mailbox.is_behind():  # we may have been stopped as it trained
                self.train(name)
        return ServedUser(mailbox, lambda learnt: self._note(mailbox, learnt))

    def find_strictly(self, user: str | None) -> ServedUser | None:
        return self.find(user, False) if user else None

    def own_name(self, shared_name: str) -> str | None:
        """Every mailbox in the database is this host's too."""
        if not is_fit(shared_name):
            return None
        self._names.add(shared_name)
        return shared_name

    def _note(self, mailbox: Mailbox, learnt: Learnt) -> None:
        self._names.add(mailbox.name)
        Reporter(mailbox, self._services.tally).learnt(learnt)
        if learnt.changed:
            self.train(mailbox.name)

    def train(self, name: str) -> None:
        self._services.trainers.request(Job(self._config, name, NoFolders(), scan=False))

    def on_trained(self, job: Job, answer: Answer) -> None:
        if isinstance(answer, SpamwatchError):
            log(f"cannot retrain: {answer}", mailbox=job.name)
            self._services.tally.error(job.name)
            self._used.add(job.name)
        else:
            log(*report_lines(answer), mailbox=job.name)

    def gauges(self) -> tuple[dict[str, int], dict[str, float]]:
        return {}, {}
