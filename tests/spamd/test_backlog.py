"""When a verdict that spamd gives is recorded."""

from unittest.mock import Mock

import pytest
from support import letter, request

from spamwatch.config.settings import load
from spamwatch.daemon import backlog
from spamwatch.daemon.mailboxes import Mailboxes
from spamwatch.daemon.metrics import Tally
from spamwatch.spamd.commands import Commands
from spamwatch.spamd.protocol import Receiver


def serve(home):
    """A mailbox, its backlog, and a function that answers a request and counts the history at the reply."""
    home.configure("block: example.com")
    (home.path / "state/mailboxes/default").mkdir(parents=True, exist_ok=True)
    mailboxes = Mailboxes(load(home.config), None, Mock(), Mock(), Tally())
    mailboxes.open()
    mailbox, waiting, commands = (
        mailboxes.find("default", strictly=True, create=True),
        mailboxes._backlog,
        Commands(mailboxes),
    )

    def answer(*parts):
        counts = []
        commands.answer(
            Receiver().feed(request(*parts, "User: default")),
            lambda _: counts.append(len(mailbox.ledger.history.all())),
        )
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
