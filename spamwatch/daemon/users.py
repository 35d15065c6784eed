"""The mailboxes of a host that has no folders. None takes memory or time unless it is asked about."""

from collections.abc import Callable
from dataclasses import dataclass

from spamwatch.config import Config
from spamwatch.daemon.metrics import Tally
from spamwatch.daemon.reporter import Reporter, report_lines
from spamwatch.daemon.served import PATIENCE
from spamwatch.daemon.trainers import Answer, Job, Trainers
from spamwatch.errors import SpamwatchError
from spamwatch.ledger.ledger import CARRIED, FILE_NAME
from spamwatch.log import log
from spamwatch.mailbox.locks import Claim
from spamwatch.mailbox.mailbox import Mailbox, Site, users_in_state
from spamwatch.mailbox.teacher import Learnt
from spamwatch.rules.names import Names
from spamwatch.stores.absent import NoFolders


@dataclass
class ServedUser:
    mailbox: Mailbox
    note: Callable[[Learnt], None]


class Users:
    def __init__(self, config: Config, wake: Callable[[Mailbox], Mailbox], trainers: Trainers, tally: Tally) -> None:
        self._config, self._wake, self._trainers, self._tally = config, wake, trainers, tally
        self._site, self._claim = Site(config), Claim(config.state)
        self._claim.take(str(config.state), inbox_too=False)
        self.names = Names()
        self._used: set[str] = set()  # since the last round
        for name in users_in_state(config):
            self.names.add(name)
            state = self.mailbox(name).state
            if config.database and (state / FILE_NAME).exists() and not (state / CARRIED).exists():
                self.train(name)  # which carries it over, for the other hosts

    def close(self) -> None:
        self._claim.release()

    def mailbox(self, name: str) -> Mailbox:
        mailbox = Mailbox(name, NoFolders(), self._config, self._site, writable=True)
        mailbox.patience = PATIENCE
        return mailbox

    def find(self, user: str, is_told: bool) -> ServedUser | None:
        """A stranger's mailbox is made when its ledger is first written."""
        if not (name := self.names.match(user)) and not self._config.database:
            self._look_for(self.names.new(user))
            name = self.names.match(user)
        if not (name := name or (self.names.new(user) if is_told else None)):
            return None
        mailbox = self._wake(self.mailbox(name))
        if name not in self._used:
            self._used.add(name)
            if not is_told and not self._config.database and mailbox.is_behind():  # we were stopped as it trained
                self.train(name)
        return ServedUser(mailbox, lambda learnt: self._note(mailbox, learnt))

    def _look_for(self, name: str | None) -> None:
        """`retrain` may have made it."""
        if name and (self.mailbox(name).state / FILE_NAME).exists():
            self.names.add(name)

    def _note(self, mailbox: Mailbox, learnt: Learnt) -> None:
        self.names.add(mailbox.name)
        Reporter(mailbox, self._tally).learnt(learnt)
        if learnt.changed:
            self.train(mailbox.name)

    def train(self, name: str) -> None:
        self._trainers.request(Job(self._config, name, NoFolders(), scan=False))

    def on_trained(self, job: Job, answer: Answer) -> None:
        if isinstance(answer, SpamwatchError):
            log(f"cannot retrain: {answer}", mailbox=job.name)
            self._tally.error(job.name)
            self._used.add(job.name)
        else:
            log(*report_lines(answer), mailbox=job.name)

    def tend(self) -> float:
        """Verdicts may have become examples, or have outgrown a ledger. Return the seconds until the next round."""
        while self._used:
            self._trainers.request(Job(self._config, self._used.pop(), NoFolders(), scan=True))
        return 60 * self._config.retrain_minutes
