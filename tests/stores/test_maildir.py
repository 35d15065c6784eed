import os

import pytest
from support import deliver, letter, make_maildir

from spamwatch.config import settings as config
from spamwatch.stores.discovery import find_stores


def store_of(tmp_path, settings=""):
    (tmp_path / "c.yaml").write_text(f"maildir: M\n{settings}")
    return find_stores(config.load(tmp_path / "c.yaml"))["default"]


def roles(store):
    return {folder.name: folder.role for folder in store.folders()}


def junk(store, name):
    """Move a message to Junk, and return its name there."""
    [(_, fetched)] = store.fetch("INBOX", [name])
    [result] = store.move("INBOX", [fetched.sighting], store.destination("spam").name, lambda key: False)
    return result[0]


def test_maildir_plus_plus_folders_are_known_by_their_usual_names(tmp_path):
    expected = {
        ".&V4NXPpCuTvY-": "junk",
        ".INBOX.Spam": "junk",
        ".INBOX.Spam.Old": "junk",
        ".Deleted Items": "trash",
        ".Trash.Junk": "trash",
        ".Sent": "sent",
        ".Drafts": "drafts",
        ".Archives.2026": "archive",
        ".Archives.Spam": "unclear",
        ".Spam.NotSpam": "unclear",
        ".Work": "unclear",
        ".Junkyard": "unclear",
    }
    make_maildir(tmp_path / "M", *expected)
    store = store_of(tmp_path)
    assert roles(store) == expected | {"INBOX": "inbox"}
    assert store.destination("spam").name == ".INBOX.Spam"
    assert store.folders()[1].title == "垃圾邮件"


def test_nested_folders_with_the_inbox_beside_them(tmp_path):
    for name in ("Inbox", "[Gmail]/Spam", "Work/2026", "垃圾桶"):
        make_maildir(tmp_path / "M" / name)
    store = store_of(tmp_path, "archive: [work, home]")
    assert roles(store) == {"INBOX": "inbox", "[Gmail]/Spam": "junk", "Work/2026": "archive", "垃圾桶": "trash"}
    assert store.address("INBOX") == str(tmp_path / "M/Inbox")


@pytest.mark.parametrize(
    ("existing", "settings", "name"),
    [
        ([], "", ".Junk"),
        (["Work"], "", "Junk"),
        ([".Junk"], "junk: 广告", ".&Xn9USg-"),
        ([".Junk"], "junk: Ads & co", ".Ads &- co"),
        ([".Junk", ".Q", ".R"], "junk: [r, q]", ".R"),
    ],
)
def test_where_spam_goes(tmp_path, existing, settings, name):
    make_maildir(tmp_path / "M", *existing)
    destination = store_of(tmp_path, settings).destination("spam")
    assert (destination.name, destination.role) == (name, "junk")


@pytest.mark.parametrize("separator", ":;!")
def test_a_moved_name_loses_its_sync_numbers_and_keeps_its_flags_and_keywords(tmp_path, separator):
    root = make_maildir(tmp_path / "M", ".Junk")
    (root / "dovecot-keywords").write_text("0 Work\n1 $Junk\n")
    (root / ".Junk/dovecot-keywords").write_text("0 $Junk\n")
    (root / ".Junk/dovecot-uidlist.lock").touch()
    os.utime(root / ".Junk/dovecot-uidlist.lock", (5, 5))  # left by a crash
    (root / (name := f"cur/1.host,S=90,U=7,FMD5=ab{separator}2,FSa")).write_bytes(letter("spam"))
    (root / f"cur/2.host{separator}2,T").write_bytes(letter("spam"))
    store = store_of(tmp_path)
    assert store.names("INBOX") == {"1.host": name}
    assert junk(store, name) == f"cur/1.host,S=90{separator}2,FSb"
    assert (root / ".Junk/dovecot-keywords").read_text() == "0 $Junk\n1 Work\n"


@pytest.mark.parametrize(
    ("before", "after"), [(None, "Mail.Ads\n"), ("Sent", "Sent\nMail.Ads\n"), ("V\t2\n\n", "V\t2\n\nMail\tAds\n")]
)
def test_a_new_junk_folder_is_subscribed_and_shared_like_its_maildir(tmp_path, monkeypatch, before, after):
    root = make_maildir(tmp_path / "M")
    root.chmod(0o2770)
    if before:
        (root / "subscriptions").write_text(before)

    def mkdir(name, mode, *, dir_fd, real=os.mkdir):
        assert not mode & 0o6000  # which RestrictSUIDSGID refuses
        real(name, mode, dir_fd=dir_fd)

    monkeypatch.setattr(os, "mkdir", mkdir)
    junk(store_of(tmp_path, "junk: Mail/Ads"), f"new/{deliver(root, letter('spam')).name}")
    assert (root / "subscriptions").read_text() == after
    assert (root / ".Mail.Ads/maildirfolder").exists()
    assert (root / ".Mail.Ads/new").stat().st_mode & 0o7777 == 0o2770


def test_a_file_that_changed_after_it_was_read_does_not_move(tmp_path):
    path = deliver(make_maildir(tmp_path / "M"), letter("spam"))
    store = store_of(tmp_path)
    [(_, fetched)] = store.fetch("INBOX", [f"new/{path.name}"])
    path.write_bytes(letter("ham"))
    [result] = store.move("INBOX", [fetched.sighting], ".Junk", lambda key: False)
    assert (result.cause, path.exists()) == ("changed while it was judged", True)
