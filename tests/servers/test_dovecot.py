"""The daemon on a Maildir that Dovecot serves, seen from a mail client."""

import os

import pytest
from support import letter, mail_in, wait_until


def catch_up(imap):
    """Wait until the daemon has dealt with all that came before: it files in order, and lessons first."""
    marker = letter("spam", From="marker@blocked.example")  # junked whatever the model has just learnt
    imap.append("INBOX", marker)
    imap.wait_for("Junk", marker)


@pytest.mark.parametrize("how", ["MOVE", "COPY"])
def test_spam_that_is_dragged_back_stays_and_is_learnt(dovecot, imap, server_home, how):
    daemon = server_home.start()
    ham, spam = letter("ham"), letter("spam")
    dovecot.deliver(ham)
    dovecot.deliver(spam)
    imap.wait_for("Junk", spam)
    wait_until(lambda: (imap.copies(ham), imap.copies(spam)) == ({"INBOX": 1}, {"Junk": 1}))
    assert server_home.labels() == (25, 25, 0)

    imap.drag(spam, "Junk", "INBOX", how)
    daemon.wait_for("learnt ham")
    catch_up(imap)
    assert imap.copies(spam) == {"INBOX": 1}
    assert server_home.labels() == (26, 25, 1)
    assert server_home.verdict(spam) == "ham"


def test_flags_and_keywords_survive_although_junk_numbers_them_differently(dovecot, imap, server_home):
    imap.add_flags("INBOX", letter("ham", 0), "(Work)")
    imap.add_flags("INBOX", letter("ham", 0), "(Later)")
    imap.add_flags("Junk", letter("spam", 0), "($Junk)")
    imap.add_flags("Junk", letter("spam", 0), "(Work)")
    assert (dovecot.maildir / "dovecot-keywords").read_text() == "0 Work\n1 Later\n"
    assert (dovecot.maildir / ".Junk" / "dovecot-keywords").read_text() == "0 $Junk\n1 Work\n"
    in_inbox = dovecot.connect()
    assert in_inbox.find("INBOX", letter("ham", 0))
    server_home.start()

    spam = letter("spam")
    in_inbox.append("INBOX", spam, r"(\Draft Work Later)")
    assert imap.flags("Junk", spam) == {r"\Draft", "Work", "Later"}
    assert imap.fetch("Junk", spam) == spam
    assert imap.flags("Junk", letter("spam", 0)) == {r"\Seen", "$Junk", "Work"}
    assert not in_inbox.find("INBOX", spam)
    assert in_inbox.fetch("INBOX", letter("ham", 0)) == letter("ham", 0)

    imap.add_flags("Junk", spam, "(Another)")  # Dovecot can still extend the list that we added to
    assert dovecot.connect().flags("Junk", spam) == {r"\Draft", "Work", "Later", "Another"}


@pytest.mark.parametrize("later_deliveries", [0, 1])
def test_junked_mail_leaves_no_ghost_in_a_quiet_inbox(dovecot, imap, server_home, later_deliveries):
    daemon = server_home.start()
    spam = letter("spam")
    imap.copies(spam)
    for subfolder in ("new", "cur"):  # Dovecot rescans a folder that changed in the last seconds anyway
        os.utime(dovecot.maildir / subfolder, (5, 5))
    imap.copies(spam)
    dovecot.deliver(spam)
    daemon.wait_for("-> .Junk/")
    for _ in range(later_deliveries):
        dovecot.deliver(letter("ham"))
        daemon.wait_for("stays")
    wait_until(lambda: not imap.find("INBOX", spam), "for the inbox to lose it", 15)


def test_junk_to_trash_teaches_nothing_and_trash_to_inbox_rescues(dovecot, imap, server_home):
    daemon = server_home.start()
    spam = letter("spam")
    dovecot.deliver(spam)
    imap.move(spam, "Junk", "Trash")
    catch_up(imap)
    assert imap.copies(spam) == {"Trash": 1}
    assert server_home.labels() == (25, 25, 0)

    imap.move(spam, "Trash", "INBOX")
    daemon.wait_for("learnt ham")
    catch_up(imap)
    assert imap.copies(spam) == {"INBOX": 1}
    assert server_home.labels() == (26, 25, 1)


LAZY = "mail_plugins = lazy_expunge\nplugin {\n  lazy_expunge = Poistetut\n}\n"
ZLIB = "mail_plugins = zlib\nplugin {\n  zlib_save = %s\n}\n"
AUTO_JUNK = "namespace inbox {\n  inbox = yes\n  mailbox Junk {\n    auto = create\n  }\n}\n"


@pytest.mark.parametrize("dovecot", [LAZY], ids=["lazy_expunge"], indirect=True)
def test_what_lazy_expunge_keeps_teaches_nothing_and_hides_no_move(dovecot, imap, server_home):
    server_home.start()
    for number in range(12):
        imap.delete("Junk", letter("spam", number))
    catch_up(imap)
    assert imap.find("Poistetut", letter("spam", 0))
    assert server_home.labels() == (25, 25, 0)
    imap.drag(letter("spam", 20), "Junk", "INBOX", "COPY")
    imap.drag(letter("ham", 20), "INBOX", "Junk", "COPY")
    wait_until(lambda: server_home.labels() == (25, 25, 2))


@pytest.mark.parametrize("dovecot", [AUTO_JUNK], ids=["auto=create"], indirect=True)
@pytest.mark.parametrize("name", ["Old", "Archive.Old"])
def test_renaming_junk_teaches_nothing(dovecot, imap, server_home, name):
    server_home.start()
    imap.rename("Junk", name)
    catch_up(imap)
    server_home.run("retrain")
    assert server_home.labels() == (25, 25, 0)


@pytest.mark.parametrize(
    "dovecot", [ZLIB % name for name in ("gz", "bz2", "zstd")], ids=["gz", "bz2", "zstd"], indirect=True
)
def test_mail_that_dovecot_compresses_is_judged_and_learnt(dovecot, imap, server_home):
    daemon = server_home.start()
    dovecot.deliver(spam := letter("spam"))
    assert imap.fetch("Junk", spam).endswith(spam)
    assert sum(b"Subject" not in path.read_bytes() for path in mail_in(dovecot.maildir / ".Junk")) == 1
    imap.move(spam, "Junk", "INBOX")
    daemon.wait_for("learnt ham")
    assert server_home.labels() == (26, 25, 1)


def test_the_last_act_wins_among_junk_and_an_archive(dovecot, imap, server_home):
    imap.create("Archive")
    server_home.start()
    dovecot.deliver(ham := letter("ham"))
    dovecot.deliver(spam := letter("spam"))
    imap.wait_for("Junk", spam)
    imap.copy(ham, "INBOX", "Archive")
    imap.move(ham, "INBOX", "Junk")
    imap.move(spam, "Junk", "Archive")
    wait_until(lambda: server_home.labels() == (26, 26, 2))
    imap.move(spam, "Archive", "Junk")
    wait_until(lambda: server_home.labels() == (25, 27, 1))


@pytest.mark.parametrize("steps", [("append", "delete"), ("delete", "append")], ids="-then-".join)
def test_a_rescue_by_append_holds_whichever_half_comes_first(dovecot, imap, server_home, steps):
    daemon = server_home.start()
    dovecot.deliver(spam := letter("spam"))
    stored = imap.fetch("Junk", spam)
    for step in steps:
        imap.append("INBOX", stored) if step == "append" else imap.delete("Junk", spam)
        catch_up(imap)
    daemon.wait_for("learnt ham")
    assert (imap.copies(spam), server_home.labels()) == ({"INBOX": 1}, (26, 25, 1))
