"""What the user's moves mean in a Maildir."""

import os
import re
import selectors

import pytest
from support import deliver, letter, link, mail_in, make_maildir, move

from spamwatch.daemon.events import FileEvents
from spamwatch.daemon.metrics import Tally
from spamwatch.daemon.session import Session
from spamwatch.daemon.watcher import Watcher


@pytest.fixture
def box(maildir_home, maildir):
    make_maildir(maildir, ".Trash", ".Sent", ".Archive", ".Junk.Old")
    return maildir_home


def catch_up(home):
    home.run("run", "--once")
    status = home.status()
    return status["ham"] - 25, status["spam"] - 25, status["corrections"]


def junked(home, maildir, raw=None):
    path = deliver(maildir, raw or letter("spam", Received="by mx id 1"))
    assert catch_up(home) == (0, 0, 0)
    return maildir / ".Junk/new" / path.name


def test_old_mail_stays_and_new_spam_moves(new_home, maildir):
    old_spam = deliver(maildir, letter("spam"))
    home = new_home().init("--maildir", maildir)
    old_spam = old_spam.rename(maildir / "cur" / f"{old_spam.name}:2,S")
    raw = letter("spam")
    ham, spam = deliver(maildir, letter("ham")), deliver(maildir, raw, "cur", ",U=5:2,")
    assert catch_up(home) == (1, 0, 0)
    assert old_spam.exists()
    assert ham.exists()
    assert (maildir / ".Junk/cur" / spam.name.replace(",U=5", "")).read_bytes() == raw


def test_old_mail_that_moves_before_it_is_first_read_is_not_taken_for_new(new_home, maildir):
    home = new_home().init("--maildir", maildir)
    rescued = move(mail_in(maildir / ".Junk")[0], maildir, subfolder="new")
    assert catch_up(home) == (1, -1, 1)
    assert rescued.exists()


@pytest.mark.parametrize(("folder", "learnt"), [("", (1, 0, 1)), (".Archive", (1, 0, 1)), (".Trash", (0, 0, 0))])
def test_a_move_out_of_junk(box, maildir, folder, learnt):
    moved = move(junked(box, maildir), maildir / folder, subfolder="new")
    assert catch_up(box) == learnt
    assert moved.exists()


@pytest.mark.parametrize(
    ("folder", "learnt"), [(".Junk.Old", (0, 1, 1)), (".Archive", (1, 0, 0)), (".Trash", (0, 0, 0))]
)
def test_a_move_out_of_the_inbox(box, maildir, folder, learnt):
    path = deliver(maildir, letter("ham"))
    catch_up(box)
    move(path, maildir / folder)
    assert catch_up(box) == learnt


def test_junk_to_trash_to_inbox_is_a_rescue(box, maildir):
    trashed = move(junked(box, maildir), maildir / ".Trash")
    catch_up(box)
    rescued = move(trashed, maildir, subfolder="new")
    assert catch_up(box) == (1, 0, 1)
    assert rescued.exists()


def test_a_copy_becomes_a_rescue_when_the_original_is_deleted(box, maildir):
    original = junked(box, maildir)
    os.link(original, maildir / "cur/copy:2,")
    assert catch_up(box) == (0, 0, 0)
    original.rename(maildir / ".Junk/cur" / f"{original.name}:2,T")
    assert catch_up(box) == (1, 0, 1)
    assert (maildir / "cur/copy:2,").exists()


@pytest.mark.parametrize(("purged", "received"), [(False, "by mx id 1"), (True, "by mx id 2")])
def test_a_second_delivery_is_no_rescue(box, maildir, purged, received):
    first = junked(box, maildir, letter("spam", 700, Received="by mx id 1"))
    if purged:
        first.unlink()
    assert junked(box, maildir, letter("spam", 700, Received=received)).exists()


def test_what_sieve_delivers_to_a_folder_is_no_label(box, maildir):
    delivered = [
        deliver(maildir / ".Archive", letter("spam")),
        deliver(maildir / ".Junk", letter("ham", X_Spam_Flag="YES")),
    ]
    assert catch_up(box) == (0, 0, 0)
    assert all(path.exists() for path in delivered)


def test_a_reply_to_sent_mail_is_kept(box, maildir):
    deliver(maildir / ".Sent", letter("ham", Message_ID="<mine@example.org>"), "cur", ":2,S")
    reply = deliver(maildir, letter("spam", In_Reply_To="<mine@example.org>"))
    catch_up(box)
    assert reply.exists()
    assert "replies to" in box.json("explain", reply)[0]["reason"]


def test_naming_the_junk_folder_later_relabels_it(new_home, maildir):
    (maildir / ".Junk").rename(maildir / ".Rubbish")
    home = new_home().init("--maildir", maildir)
    assert catch_up(home) == (0, -25, 0)
    home.configure("junk: Rubbish")
    assert catch_up(home) == (0, 0, 0)


def test_a_dry_run_shows_and_changes_nothing(new_home, maildir):
    home = new_home().init("--maildir", maildir)
    spam = deliver(maildir, letter("spam", Subject="cheap pills"))

    def snapshot():
        return {path: path.read_bytes() for root in (maildir, home.state) for path in root.rglob("*") if path.is_file()}

    before = snapshot()
    out = home.run("run", "--once", "--dry-run").out
    assert f"would move to .Junk: new/{spam.name}" in out
    assert "cheap pills" in out
    daemon = home.start("--dry-run")
    daemon.wait_for("would move")
    assert daemon.stop() == 0
    assert snapshot() == before


def test_emptying_junk_does_not_make_a_sieve_copy_a_rescue(box, maildir):
    raw = letter("spam", Received="by mx id 1")
    original = junked(box, maildir, raw)
    deliver(maildir / ".Archive", raw)
    catch_up(box)
    original.unlink()
    assert catch_up(box) == (0, 0, 0)


def test_a_delivery_that_is_linked_into_two_folders_is_judged(box, maildir):
    filed = deliver(maildir / ".Archive", letter("spam"))
    catch_up(box)
    os.link(filed, maildir / "new/linked")
    assert catch_up(box) == (0, 0, 0)
    assert (maildir / ".Junk/new/linked").exists()


def test_renaming_or_replacing_junk_teaches_nothing(new_home, maildir):
    (maildir / ".Junk").rename(maildir / ".Spam")
    home = new_home().init("--maildir", maildir)
    deliver(maildir, letter("spam"))
    catch_up(home)
    (maildir / ".Spam").rename(maildir / ".Rubbish")
    home.configure("junk: Rubbish")
    assert catch_up(home) == (0, 0, 0)
    home.config.write_text(home.config.read_text().replace("junk: Rubbish", ""))
    assert catch_up(home) == (0, 0, 0)


def test_another_maildir_under_the_same_config_is_set_up_anew(box, maildir):
    maildir.rename(maildir.with_name("Old"))
    old_mail = deliver(make_maildir(maildir), letter("spam"), "cur", ":2,S")
    box.run("run", "--once")
    assert old_mail.exists()


def test_one_of_many_identical_messages_can_be_rescued(box, maildir):
    raw = letter("spam")
    copies = [deliver(maildir, raw) for _ in range(200)]
    assert catch_up(box) == (0, 0, 0)
    rescued = move(maildir / ".Junk/new" / copies[77].name, maildir, subfolder="new")
    assert catch_up(box) == (1, 0, 1)
    assert rescued.exists()


def test_old_mail_stays_under_a_config_written_by_hand(new_home, maildir):
    old_spam, home = deliver(maildir, letter("spam")), new_home()
    home.path.mkdir()
    home.config.write_text(f"maildir: {maildir}")
    assert catch_up(home) == (1, 0, 0)
    assert old_spam.exists()


def test_a_role_that_the_user_sets_takes_back_what_the_wrong_one_taught(new_home, maildir):
    for _ in range(5):
        deliver(make_maildir(maildir / ".Bulk"), letter("ham"), "cur", ":2,S")
    make_maildir(maildir, ".&Xn9USg-")
    home = new_home()
    assert re.search(r"Bulk +junk +by its name", home.run("init", home.path, "--maildir", maildir).out)
    assert catch_up(home) == (0, 5, 0)
    home.configure("archive: [Bulk, 广告]")
    assert catch_up(home) == (5, 0, 0)
    assert re.search(r"广告 +archive +named in the config", home.run("status").out)
    home.config.write_text(home.config.read_text().replace("archive: [Bulk", "ignore: [Bulk"))
    assert catch_up(home) == (0, 0, 0)


def test_junked_mail_is_announced_again_after_a_delivery_that_was_under_way(new_home, maildir):
    home = new_home().init("--maildir", maildir)
    deliver(maildir, letter("spam"))
    home.run("run", "--once")
    mailbox = home.mailbox()
    with selectors.DefaultSelector() as selector:
        events = FileEvents(selector)
        watcher = Watcher(Session(mailbox.mailbox, Tally(), lasting=True), mailbox.store, events, None, lambda: None)
        watcher._sweep(mailbox)
        os.utime(maildir / "cur", (5, 5))
        watcher.on_file(str(maildir / "new"), "another")
        watcher._sweep(mailbox)
        events.forget_all()
    assert (maildir / "cur").stat().st_mtime > 5


def test_ignoring_a_folder_leaves_the_labels_of_mail_that_another_folder_holds_too(new_home, maildir):
    link(mail_in(maildir)[0], maildir / ".Archive")
    deliver(maildir / ".Archive", letter("ham"), "cur", ":2,S")
    home = new_home().init("--maildir", maildir)
    assert catch_up(home) == (1, 0, 0)
    home.configure("ignore: Archive")
    assert catch_up(home) == (0, 0, 0)
