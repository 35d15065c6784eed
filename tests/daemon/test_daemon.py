import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from support import deliver, letter, mail_in, make_maildir, require, wait_until


def test_it_files_what_is_there_and_what_arrives(home):
    early, late = letter("spam"), letter("ham")
    home.drop("s1.eml", early)
    daemon = home.start()
    (home.inbox / "晚 到.eml").write_bytes(late)
    daemon.wait_for("->", 2)
    assert (home.spam / "s1-2.eml").read_bytes() == early
    assert (home.ham / "晚 到.eml").read_bytes() == late
    status = home.status()
    assert status["running"]
    assert {event["label"] for event in status["recent_verdicts"]} == {"ham", "spam"}
    assert daemon.stop() == 0
    assert not home.status()["running"]


def test_a_move_teaches_the_running_daemon(home):
    daemon = home.start()
    raw = letter("ham")
    home.drop("a", raw)
    daemon.wait_for("a -> ham/")
    (home.ham / "a").rename(home.spam / "a")
    daemon.wait_for("learnt spam: spam/a")
    daemon.wait_for("retrained")
    home.drop("b", raw)
    daemon.wait_for("b -> spam/")
    assert [event["name"] for event in home.status()["recent_corrections"]] == ["spam/a"]


def test_it_uses_a_model_that_retrain_makes_beside_it(empty, new_home):
    daemon = empty.start()
    daemon.wait_for("to train it")
    other = new_home("other").init().fill()
    empty.run("retrain", "--ham", other.ham, "--spam", other.spam)
    empty.drop("a", letter("spam"))
    daemon.wait_for("a -> spam/")


def test_it_retrains_periodically(empty):
    empty.configure("retrain_minutes: 0.01")
    (empty.spam / "s").write_bytes(letter("spam"))
    daemon = empty.start()
    daemon.wait_for("retrained on 0 ham and 1 spam")
    empty.drop("a", letter("ham"))
    daemon.wait_for("retrained on 1 ham and 1 spam")


def test_a_second_daemon_is_refused_whatever_its_config(home, new_home):
    home.start()
    other = new_home("other").init()
    other.config.write_text(f"inbox: {home.inbox}\n")
    for second in (home, other):
        assert "already running" in second.run("run", "--once", code=1).err


def test_sighup_reloads_and_a_bad_config_keeps_the_old_one(home):
    daemon = home.start()
    home.configure("block: example.org")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("reloaded")
    home.configure("nonsense: 1")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("keeping the old config")
    home.drop("a", letter("ham"))
    daemon.wait_for("a -> spam/")


def test_a_file_is_left_alone_while_it_is_written(home):
    daemon = home.start()
    raw = letter("spam")
    with (home.inbox / "slow").open("wb", buffering=0) as file:
        file.write(raw[:100])
        home.drop("next", letter("ham"))
        daemon.wait_for("next ->")
        assert (home.inbox / "slow").exists()
        file.write(raw[100:])
    daemon.wait_for("slow -> spam/")
    assert (home.spam / "slow").read_bytes() == raw


def test_links_rsync_and_downloads_all_arrive(home, tmp_path):
    [rsync] = require("rsync")
    daemon = home.start()
    for name in ("linked", "synced"):
        (tmp_path / name).write_bytes(letter("spam"))
    (home.inbox / "fetched.crdownload").write_bytes(letter("spam"))
    os.link(tmp_path / "linked", home.inbox / "linked")
    subprocess.run([rsync, "-a", tmp_path / "synced", home.inbox], check=True)
    daemon.wait_for("-> spam/", 2)
    (home.inbox / "fetched.crdownload").rename(home.inbox / "fetched")
    daemon.wait_for("fetched -> spam/")
    assert not os.listdir(home.inbox)


def test_what_is_not_a_message_is_reported_once_and_left(home):
    (home.inbox / "link").symlink_to(home.ham / "h1.eml")
    os.mkfifo(home.inbox / "pipe")
    (home.inbox / "folder").mkdir()
    home.drop("mbox", b"".join(b"From - Mon Jan  4 10:00:00 2027\n" + letter("spam") for _ in range(2)))
    daemon = home.start()
    daemon.wait_for("left in place", 4)
    for name in ("link", "pipe", "folder", "mbox"):
        os.utime(home.inbox / name, follow_symlinks=False)
    home.drop("a", letter("ham"))
    daemon.wait_for("a -> ham/")
    assert daemon.log.count("left in place") == len(os.listdir(home.inbox)) == 4


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda path: path.rename(path.with_name("old"))])
def test_the_inbox_can_be_replaced(home, remove):
    daemon = home.start()
    remove(home.inbox)
    home.inbox.mkdir()
    home.drop("a", letter("ham"))
    daemon.wait_for("a -> ham/")


def test_mail_that_cannot_move_waits_and_shows_as_stuck(home):
    daemon = home.start()
    home.spam.rename(home.path / "away")
    home.spam.write_text("in the way")
    home.drop("a", letter("spam"))
    home.drop("b", letter("ham"))
    daemon.wait_for("a stays in the inbox")
    daemon.wait_for("b -> ham/")
    assert "stuck" in home.run("status", code=1).err
    home.spam.unlink()
    daemon.wait_for("a -> spam/")
    assert home.status()["spam"] == 25


def test_lost_events_are_made_up_for(home):
    daemon = home.start()
    home.drop("first", letter("ham"))
    daemon.wait_for("first ->")
    daemon.process.send_signal(signal.SIGSTOP)
    for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 1):
        (home.inbox / ".a").touch()
        (home.inbox / ".b").touch()
    home.drop("a", letter("spam"))
    (home.ham / "h1.eml").rename(home.spam / "h1.eml")
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_for("a -> spam/")
    daemon.wait_for("learnt spam")


def test_when_polling_a_late_write_is_kept_and_is_no_label(home):
    home.configure("poll_seconds: 0.1")
    daemon = home.start()
    raw = letter("spam")
    with (home.inbox / "slow").open("wb", buffering=0) as file:
        file.write(raw)
        daemon.wait_for("slow -> spam/")
        file.write(b"late\n")
    assert (home.spam / "slow").read_bytes() == raw + b"late\n"
    (home.spam / "s1.eml").rename(home.ham / "s1.eml")
    daemon.wait_for("learnt ham")
    home.run("retrain")
    assert home.status()["spam"] == 24


def test_a_maildir_move_to_a_new_folder_is_learnt(maildir_home, maildir):
    daemon = maildir_home.start()
    path = deliver(maildir, letter("spam"))
    daemon.wait_for("-> .Junk/")
    make_maildir(maildir / ".Archive")
    (maildir / ".Junk/new" / path.name).rename(maildir / ".Archive/cur" / f"{path.name}:2,S")
    daemon.wait_for("learnt ham")


def test_names_and_subjects_cannot_act_on_a_terminal(home):
    name = os.fsdecode(b"a\x1b[2J\nforged\xff")
    raw = b"Subject: =?utf-8?q?=1B]0;x=07=C2=9B=0Aforged?=\n\n\x1b[31m pills"
    path = home.drop(name, raw)
    shown = [home.run(*c) for c in (["explain", path], ["classify", path], ["run", "--once", "--dry-run"])]
    shown += [home.run("run", "--once"), home.run("status")]
    for text in (done.out + done.err for done in shown):
        assert "forged" in text
        assert not any(bad in text for bad in ("\x1b", "\x07", "\x9b", "\nforged"))
    assert name in {path.name for path in mail_in(home.ham) + mail_in(home.spam)}


def test_systemd_hears_of_every_state(home):
    address = f"spamwatch-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + address)
        systemd.settimeout(30)

        def hear(state):
            wait_until(lambda: systemd.recv(999).startswith(state))

        daemon = home.start(env={"NOTIFY_SOCKET": "@" + address, "WATCHDOG_USEC": "200000"}, wait=False)
        for state in (b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"):
            hear(state)
        daemon.process.send_signal(signal.SIGHUP)
        hear(b"RELOADING=1")
        hear(b"READY=1")
        daemon.process.terminate()
        hear(b"STOPPING=1")
    assert daemon.process.wait(30) == 0


def test_a_second_delivery_is_no_rescue_when_the_daemon_has_just_made_junk(maildir_home, maildir):
    shutil.rmtree(maildir / ".Junk")
    daemon = maildir_home.start()
    raw = letter("spam", Received="by mx id 1")
    for times in (1, 2):
        deliver(maildir, raw)
        daemon.wait_for("-> .Junk/", times)


def test_sighup_while_the_maildir_is_missing_does_not_stop_the_daemon(maildir_home, maildir):
    daemon = maildir_home.start()
    away = maildir.rename(maildir.with_name("away"))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("keeping the old config")
    away.rename(maildir)
    deliver(maildir, letter("spam"))
    daemon.wait_for("-> .Junk/")


@pytest.mark.sqlite
def test_a_ledger_that_is_restored_while_it_runs_is_the_one_that_it_uses(home):
    shutil.copytree(home.state, backup := home.path / "backup")
    daemon = home.start()
    home.drop("a", letter("ham"))
    daemon.wait_for("a -> ham/")
    for path in home.state.glob("ledger.sqlite*"):
        path.unlink()
    (backup / "ledger.sqlite").rename(home.state / "ledger.sqlite")
    daemon.wait_for("was replaced")
    home.drop("b", letter("spam"))
    daemon.wait_for("b -> spam/")
    assert [event["name"] for event in home.status()["recent_verdicts"]] == ["spam/b"]


def test_it_goes_on_learning_after_a_trainer_is_killed(home):
    daemon = home.start()
    children = Path(f"/proc/{daemon.process.pid}/task/{daemon.process.pid}/children")
    wait_until(lambda: len(children.read_text().split()) > 1)
    for child in children.read_text().split():  # the trainer, and the parser's helper
        os.kill(int(child), signal.SIGKILL)
    daemon.wait_for("the training process was killed")
    (home.ham / "h1.eml").rename(home.spam / "h1.eml")
    daemon.wait_for("retrained on 24 ham and 26 spam")


def test_folders_that_lie_among_much_else_are_watched_one_by_one(home):
    for number in range(200):
        (home.path / f"other{number}").mkdir()
    daemon = home.start()
    home.drop("a", letter("spam"))
    daemon.wait_for("a -> spam/")
    watches = "".join(
        path.read_text() for path in Path(f"/proc/{daemon.process.pid}/fdinfo").iterdir() if path.exists()
    )
    assert watches.count("inotify wd") == 3
