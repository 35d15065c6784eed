"""Mail that is older than the ledger's knowledge of it: a mailbox that is being copied, and a restored ledger."""

import os
import shutil
import time

import pytest
from support import deliver, fill_maildir, letter, mail_in, make_maildir, move


@pytest.fixture
def _attributes(tmp_path):
    try:
        os.setxattr(tmp_path, "user.test", b"")
    except OSError, AttributeError:
        pytest.skip("needs extended attributes")


def restore(home, backup):
    shutil.rmtree(home.state)
    shutil.copytree(backup, home.state)
    home.run("run", "--once")


@pytest.mark.sqlite
@pytest.mark.usefixtures("_attributes")
def test_what_was_filed_after_a_backup_is_no_label_but_a_correction_since_is(home, tmp_path):
    shutil.copytree(home.state, tmp_path / "backup")
    for name, kind in (("a", "ham"), ("b", "spam"), ("c", "spam")):
        home.drop(name, letter(kind))
    home.run("run", "--once")
    (home.spam / "c").rename(home.ham / "c")
    restore(home, tmp_path / "backup")
    assert home.labels()[:2] == (26, 25)
    (home.spam / "b").rename(home.ham / "b")
    home.run("retrain")
    assert home.labels()[:2] == (27, 25)


@pytest.mark.sqlite
@pytest.mark.usefixtures("_attributes")
def test_the_same_holds_for_junked_mail_that_has_been_read(maildir_home, maildir, tmp_path):
    shutil.copytree(maildir_home.state, tmp_path / "backup")
    name = deliver(maildir, letter("spam")).name
    maildir_home.run("run", "--once")
    move(maildir / ".Junk/new" / name, maildir / ".Junk")
    restore(maildir_home, tmp_path / "backup")
    assert (maildir_home.labels(), maildir_home.status()["other_filters_spam"]) == ((25, 25, 0), 0)


def test_a_mailbox_that_is_still_being_copied_keeps_its_old_mail(new_home, tmp_path):
    fill_maildir(tmp_path / "mail/ann", each=1)
    home = new_home().init("--maildir", tmp_path / "mail/*")
    home.configure("block: [offers.example.com]")
    bob = make_maildir(tmp_path / "mail/bob", ".Junk")
    home.run("run", "--once")
    last_week = int(time.time()) - 7 * 86400
    for name in (f"new/{last_week}.with-its-date", f"cur/{last_week}.without-it:2,"):
        (bob / name).write_bytes(letter("spam"))
    os.utime(mail_in(bob)[-1], (last_week, last_week))
    new = deliver(bob, letter("spam"))
    home.run("run", "--once")
    assert ([path.name for path in mail_in(bob / ".Junk")], len(mail_in(bob))) == ([new.name], 2)
