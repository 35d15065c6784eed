"""A host with no folders."""

import signal

import pytest
from postgres import sql
from support import ask, letter, request, wait_until

from spamwatch.rules.names import Names


def test_a_user_gets_a_mailbox_with_their_first_lesson_and_a_stranger_gets_nothing(new_scorer):
    scorer = new_scorer()
    assert "no user has taught" in scorer.run("status").err
    scorer.start()
    assert "already running" in scorer.run("run", code=1).err
    assert scorer.check("ann@example.org", letter("spam")) == "unsure"
    assert scorer.tell("ann@example.org", "nonsense", letter("spam")) == "EX_PROTOCOL"
    assert scorer.tell("../ann", "spam", letter("spam")) == "EX_NOUSER"
    assert b"EX_NOUSER" in ask(scorer.address, request("TELL", letter("spam"), "User: ann", "Remove: local"))
    marked = scorer.run("filter", "--mailbox", "ann", stdin=b"X-Spam-Flag: YES\n" + letter("ham")).out
    assert marked.startswith("X-Spam-Status: No")
    assert "X-Spam-Flag" not in marked
    assert scorer.json("status") == []
    assert not (scorer.path / "state/mailboxes").exists()

    scorer.teach("Ann+news@Example.org")
    wait_until(lambda: scorer.check("ann", letter("spam")) == "spam")
    assert scorer.check("bob@example.org", letter("spam")) == "unsure"
    assert scorer.check("ann", junked := letter("spam")) == "spam"
    assert scorer.tell("ann", "ham", junked) == "EX_OK"
    status = scorer.status()
    assert (status["mailbox"], status["running"], scorer.labels()) == ("ann@example.org", True, (21, 20, 1))
    assert "ann@example.org" in scorer.run("status").out
    assert "you labelled" in scorer.run("explain", "-", stdin=junked).out
    assert "name one with --mailbox" in scorer.run("mark", "spam", "-", code=1).err
    assert "keeps no mail" in scorer.run("evaluate", code=1).err
    assert "(gone)" not in scorer.run("history").out
    scorer.run("mark", "spam", "--mailbox", "ann", scorer.json("history")[0]["id"])
    assert scorer.check("ann", junked) == "spam"


def test_old_mail_can_be_imported_for_a_new_user_while_it_runs(new_scorer, home):
    scorer = new_scorer()
    scorer.start()
    scorer.run("retrain", "--mailbox", "bob", "--ham", home.ham, "--spam", home.spam)
    wait_until(lambda: scorer.check("bob", letter("spam")) == "spam")
    assert "no mailbox" in scorer.run("classify", "--mailbox", "eve", home.ham, code=1).err
    assert "only serves spamd" in scorer.run("run", "--once", code=1).err


def test_a_lesson_that_a_kill_kept_from_the_model_gets_there(new_scorer):
    scorer = new_scorer()
    daemon = scorer.start()
    scorer.teach("ann")
    daemon.wait_for("retrained on 20 ham and 20 spam")
    daemon.stop(signal.SIGKILL)
    (scorer.path / "state/mailboxes/ann/model").unlink()
    if scorer.database:
        sql(scorer.database, "DELETE FROM models; UPDATE mailboxes SET stale_since = now()")
    scorer.start()
    wait_until(lambda: scorer.check("ann", letter("spam", 99)) == "spam")
    wait_until((scorer.path / "state/mailboxes/ann/model").exists)


@pytest.mark.parametrize(
    ("user", "name"),
    [
        ("Joe+tag@Example.com", "joe@example.com"),
        ("example.com/joe", "joe@example.com"),
        ("o'neil", "o'neil"),
        ("李@例子.中国", "李@例子.中国"),
        *((unfit, None) for unfit in ("", ".", "..", "../x", "a@b/../..", "+a@b", "a\0", "a\x1b[0m", "a" * 300, "ann")),
    ],
)
def test_a_new_name_is_never_a_path_nor_one_that_may_mean_another_user(user, name):
    assert Names(["ann@example.org", "ann@example.net"]).new(user) == name
