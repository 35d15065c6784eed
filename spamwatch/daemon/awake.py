"""The few mailboxes that keep their ledger open and their model in memory."""

from spamwatch.mailbox.mailbox import Mailbox

_MOST = 40


class Awake:
    def __init__(self) -> None:
        self._mailboxes: dict[str, Mailbox] = {}  # least recently used first

    def wake(self, mailbox: Mailbox) -> Mailbox:
        """Return the mailbox of this name that is awake already, or else this one."""
        self._mailboxes[mailbox.name] = mailbox = self._mailboxes.pop(mailbox.name, mailbox)
        if len(self._mailboxes) > _MOST:
            self.forget(next(iter(self._mailboxes)))
        return mailbox

    def forget(self, name: str) -> None:
        if mailbox := self._mailboxes.pop(name, None):
            mailbox.rest()

    def close(self) -> None:
        for name in list(self._mailboxes):
            self.forget(name)
