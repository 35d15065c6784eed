"""A crash at each step of filing, and the order of those steps."""

import os
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support import COMMAND, deliver, letter, mail_in, move

from spamwatch.batch import reader
from spamwatch.batch.reader import read_fetched
from spamwatch.daemon.once import file_once
from spamwatch.ledger.sqlite.database import Database
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.stores.disk import rename


def spy_on_steps(monkeypatch, before_step):
    """Every commit, rename, unlink and sync is a step."""

    def spy(owner, name, describe):
        def spying(*arguments, real=getattr(owner, name), **options):  # noqa: B008
            if step := describe(*arguments):
                before_step(step)
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, spying)

    def commit(database, statement, *_):
        return statement == "COMMIT" and (
            "durable commit" if database.run("PRAGMA synchronous") == [(2,)] else "commit"
        )

    spy(Database, "run", commit)
    spy(rename, "_rename", lambda *_: "rename")
    spy(os, "unlink", lambda path: not os.path.isabs(path) and "unlink")
    spy(os, "fsync", lambda _: "sync")


def crashes_at(home, monkeypatch, number):
    """File the inbox in a child that dies before this step. Tell whether there was such a step."""
    if not (child := os.fork()):
        steps = iter(range(number, -1, -1))
        spy_on_steps(monkeypatch, lambda _: next(steps) or os._exit(9))
        try:
            file_once(home.mailbox())
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 9


def once(home):
    file_once(mailbox := home.mailbox())
    totals = mailbox.ledger.labels.totals()
    mailbox.close()
    return tuple(totals.values())


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("store", ["plain", "across file systems", "maildir"])
def test_a_crash_at_any_step_loses_doubles_and_teaches_nothing(request, monkeypatch, store):
    home = request.getfixturevalue("maildir_home" if store == "maildir" else "home")
    if store == "across file systems":
        home.use_inbox(request.getfixturevalue("elsewhere"))
    inbox, junk = home.inbox, home.spam
    if store == "maildir":
        inbox = request.getfixturevalue("maildir")
        junk = inbox / ".Junk"
    for step in range(99):
        spam = [letter("spam"), *[letter("spam")] * 2]
        for number, raw in enumerate(spam):
            deliver(inbox, raw) if store == "maildir" else home.drop(f"{step}-{number}", raw)
        crashed = crashes_at(home, monkeypatch, step)
        assert once(home) == (25, 25, 0)
        assert sorted(path.read_bytes() for path in mail_in(junk) if path.read_bytes() in spam) == sorted(spam)
        assert not [path for path in mail_in(inbox) if path.read_bytes() in spam]
        if not crashed:
            break
    assert 7 <= step < 98


@pytest.mark.filterwarnings("ignore:.*fork")
def test_mail_that_is_rescued_after_a_crash_stays(maildir_home, maildir, monkeypatch):
    for step in range(99):
        path = deliver(maildir, letter("spam"))
        assert crashes_at(maildir_home, monkeypatch, step)
        if not path.exists():
            break
        path.unlink()
    rescued = move(maildir / ".Junk/new" / path.name, maildir, subfolder="new")
    assert (once(maildir_home), rescued.exists()) == ((25, 25, 0), True)


def test_the_intent_comes_before_the_move_and_the_ledger_is_synced_before_the_folders(home, monkeypatch):
    home.drop("a", letter("spam"))
    steps = []
    spy_on_steps(monkeypatch, steps.append)
    once(home)
    assert steps[steps.index("rename") - 1 :][:6] == ["commit", "rename", "durable commit", "sync", "sync", "commit"]


@pytest.mark.parametrize("step", ["parse_safely", "tokenize"])
def test_one_message_blocks_no_other_whatever_it_raises(home, monkeypatch, step):
    real = getattr(reader, step)
    with monkeypatch.context() as patch:
        patch.setattr(reader, step, lambda *given: 1 / 0 if "cursed" in repr(given) else real(*given))
        for name in "abc":
            home.drop(name, letter("spam", Subject="cursed" if name == "b" else "cash"))
        once(home)
    assert os.listdir(home.inbox) == ["b"]
    assert "ZeroDivisionError" in home.run("status", code=1).err
    once(home)
    assert (home.spam / "b").exists()


def test_a_message_too_large_for_memory_blocks_no_other(home):
    home.drop("a", letter("spam") + b"cash\r\n" * 15_000_000)
    home.drop("b", letter("spam"))
    used = subprocess.check_output(
        [COMMAND[0], "-c", "import spamwatch.mail.tokens; print(open('/proc/self/statm').read().split()[0])"],
        env=home.env | {"OPENBLAS_NUM_THREADS": "1"},
    )
    cap = int(used) * resource.getpagesize() + 80_000_000
    done = subprocess.run(
        [*COMMAND, "run", "--once"],
        env=home.env,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)),
    )
    assert b"out of memory" in done.stderr
    assert os.listdir(home.inbox) == ["a"]


def crash_after_the_rename(home, monkeypatch, has_moved):
    for step in range(99):
        assert crashes_at(home, monkeypatch, step)
        if has_moved():
            return
        with closing(sqlite3.connect(home.state / "ledger.sqlite", isolation_level=None)) as ledger:
            ledger.execute("DELETE FROM places WHERE state = 'moving'")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_any_process_that_sees_a_half_made_move_knows_it_for_ours(home, monkeypatch):
    home.drop("a", letter("spam"))
    crash_after_the_rename(home, monkeypatch, (home.spam / "a").exists)
    mailbox = home.mailbox()
    batch = read_fetched(mailbox.folders()["spam"], mailbox.store.fetch("spam", ["a"]), None)
    Tracker(mailbox).arrive(batch.folder, batch.found)
    assert mailbox.ledger.labels.totals()["spam"] == 25


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_dry_run_does_not_finish_a_half_made_move(home, monkeypatch, elsewhere):
    home.use_inbox(elsewhere)
    original = home.drop("a", letter("spam"))
    crash_after_the_rename(home, monkeypatch, (home.spam / "a").exists)
    home.run("run", "--once", "--dry-run")
    assert original.exists()
