import os
import random
import resource
import signal
import time
from collections import Counter

import pytest
from support import deliver, letter, mail_in, wait_until

KILLS = int(os.environ.get("KILLS", 4))  # for each kind of mailbox


def kill_repeatedly(home, add, waiting):
    """Kill the daemon at random moments while it files, and return all the mail that was added."""
    chance, sent = random.Random(5), []
    mail = {kind: letter(kind) for kind in ("ham", "spam")}
    for _ in range(KILLS):
        for _ in range(max(100, 400 - waiting())):
            sent.append(mail[chance.choice(["ham", "spam"])] + b"%d\n" % len(sent))
            add(len(sent), sent[-1])
        before = waiting()
        daemon = home.start()
        while waiting() == before and "stays" not in daemon.log:
            assert daemon.process.poll() is None
        time.sleep(chance.random() * 0.03)
        daemon.stop(signal.SIGKILL)
    home.run("run", "--once")
    return sent


def assert_nothing_lost_or_learnt(home, sent, folders):
    found = Counter(path.read_bytes() for folder in folders for path in mail_in(folder))
    assert found.total() == len(sent) + 50
    assert all(found[raw] == 1 for raw in sent)
    home.run("retrain")
    status = home.status()
    assert (status["ham"], status["spam"], status["corrections"], status["waiting"]) == (25, 25, 0, 0)


@pytest.mark.parametrize("across_file_systems", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_kills_lose_nothing_in_plain_folders(home, request, across_file_systems):
    if across_file_systems:
        home.use_inbox(request.getfixturevalue("elsewhere"))
    sent = kill_repeatedly(home, lambda number, raw: home.drop(f"m{number}", raw), lambda: len(os.listdir(home.inbox)))
    assert_nothing_lost_or_learnt(home, sent, [home.ham, home.spam])


def test_kills_lose_nothing_in_a_maildir(maildir_home, maildir):
    sent = kill_repeatedly(maildir_home, lambda _, raw: deliver(maildir, raw), lambda: len(os.listdir(maildir / "new")))
    assert_nothing_lost_or_learnt(maildir_home, sent, [maildir, maildir / ".Junk"])
    assert not any(b"<spam." in path.read_bytes() for path in mail_in(maildir))


def test_mail_waits_while_the_ledger_cannot_grow(home):
    """A limit on file size makes writes fail as a full disk does. The log is too small to meet it."""
    daemon = home.start()
    home.drop("a", letter("ham"))
    daemon.wait_for("a -> ham/")
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4000, limits[1]))
    waiting = home.drop("b", letter("spam"))
    daemon.wait_for("mail stays where it is")
    assert waiting.exists()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
    wait_until((home.spam / "b").exists)
    assert home.status()["spam"] == 25
