"""A message that overruns or kills its reader stops nothing else."""

import os

import pytest
from support import ask, letter, request

# No known message does either, so every Python that the test starts has this fault put into it.
FAULT = """
import email.feedparser, os, signal
setitimer, feed = signal.setitimer, email.feedparser.FeedParser.feed

def faulty(parser, text):
    if "overruns" in text:
        setitimer(signal.ITIMER_REAL, min(0.05, signal.getitimer(signal.ITIMER_REAL)[0]))
        signal.pause()
    if "crashes" in text:
        os.kill(os.getpid(), signal.SIGKILL)
    feed(parser, text)

email.feedparser.FeedParser.feed = faulty
"""


@pytest.fixture
def faulty(home, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULT)
    home.env["PYTHONPATH"] = str(tmp_path)
    for name in ("overruns", "crashes"):
        home.drop(name, letter("spam", Subject=name))
    return home


def test_the_daemon_leaves_and_reports_it_once(faulty, address):
    daemon = faulty.start("--spamd", address)
    daemon.wait_for("left in place", 2)
    assert b"EX_TEMPFAIL" in ask(address, request("CHECK", letter("spam", Subject="overruns")))
    assert b"Spam: True" in ask(address, request("CHECK", letter("spam")))
    faulty.drop("next", letter("spam"))
    daemon.wait_for("next -> spam/")
    said = faulty.run("status", code=1).err
    assert ("over 5 seconds" in said, "crashes the program" in said, daemon.stop()) == (True, True, 0)
    assert "left in place" not in faulty.run("run", "--once").err


def test_workers_that_it_kills_lose_no_other_message(faulty):
    raw = letter("spam")
    for number in range(700):
        faulty.drop(f"n{number}", raw + b"%d" % number)
    faulty.run("run", "--once")
    assert sorted(os.listdir(faulty.inbox)) == ["crashes", "overruns"]


def test_filter_passes_it_on(faulty):
    assert faulty.run("filter", stdin=(raw := letter("spam", Subject="overruns"))).stdout == raw
