"""When a verdict that spamd gives is recorded."""

import pytest
from support import letter, request

from spamwatch import config
from spamwatch.daemon import backlog
from spamwatch.daemon.metrics import Tally
from spamwatch.daemon.users import ServedUser
from spamwatch.mailbox.inventory import find_mailboxes
from spamwatch.spamd.commands import Commands
from spamwatch.spamd.protocol import Receiver


def serve(home):
    """A mailbox, its backlog, and a function that answers a request and counts the history at the reply."""
    home.configure("block: example.com")
    [mailbox] = find_mailboxes(settings := config.load(home.config), "default", writable=True, create=True)
    waiting = backlog.Backlog(lambda name: mailbox)
    commands = Commands(settings, lambda *_: ServedUser(mailbox, lambda learnt: None), waiting, Tally())

    def answer(*parts):
        counts = []
        commands.answer(Receiver().feed(request(*parts)), lambda _: counts.append(len(mailbox.ledger.history.all())))
        return counts[0]

    return mailbox, waiting, answer


@pytest.mark.parametrize("has_folders", [True, False])
def test_spam_is_recorded_before_the_reply_and_any_verdict_before_its_correction(empty, new_scorer, has_folders):
    mailbox, _, answer = serve(empty if has_folders else new_scorer())
    assert answer("CHECK", letter("spam")) == 1
    answer("CHECK", raw := letter("ham"))
    assert len(mailbox.ledger.history.all()) == 1 + has_folders
    answer("TELL", raw, "Message-class: spam", "Set: local")
    assert mailbox.ledger.labels.totals() == {"ham": 0, "spam": 1, "corrections": 1}


def test_only_so_many_verdicts_wait(new_scorer, monkeypatch):
    monkeypatch.setattr(backlog, "_MOST", 3)
    mailbox, waiting, answer = serve(new_scorer())
    for recorded in (3, 6):
        for _ in range(5):
            answer("CHECK", letter("ham"))
        waiting.work()
        assert len(mailbox.ledger.history.all()) == recorded
