"""Mail that we mark and Sieve files in Junk is our own verdict, whatever delivery adds to it."""

import pytest
from support import letter, mail_in, wait_until


@pytest.mark.parametrize("marker", ["filter", pytest.param("spamc", marks=pytest.mark.slow)])
def test_what_sieve_junks_is_no_label_until_the_user_moves_it(dovecot, imap, server_home, spamc, spamd_socket, marker):
    def mark(raw):
        return spamc(stdin=raw) if marker == "spamc" else server_home.run("filter", stdin=raw).stdout

    daemon = server_home.start("--spamd", spamd_socket)
    ham, spam, unmarked = letter("ham"), letter("spam"), letter("spam")
    dovecot.deliver(mark(ham))
    dovecot.deliver(mark(spam))
    wait_until(lambda: "stored mail into mailbox 'Junk'" in dovecot.log, "for Sieve")
    assert imap.fetch("Junk", spam).startswith(b"Return-Path:")
    dovecot.deliver(unmarked)
    imap.wait_for("Junk", unmarked)  # by now the daemon has seen the other two
    assert (imap.copies(ham), imap.copies(spam)) == ({"INBOX": 1}, {"Junk": 1})
    assert server_home.labels() == (25, 25, 0)
    server_home.run("retrain")
    assert server_home.labels() == (25, 25, 0)

    imap.move(spam, "Junk", "INBOX")
    daemon.wait_for("learnt ham")
    server_home.run("retrain")
    assert imap.copies(spam) == {"INBOX": 1}
    assert server_home.labels() == (26, 25, 1)


def test_the_same_holds_with_no_daemon_running(dovecot, imap, server_home):
    spam = letter("spam")
    dovecot.deliver(server_home.run("filter", stdin=spam).stdout)
    assert imap.copies(spam) == {"Junk": 1}
    server_home.run("retrain")
    assert server_home.labels() == (25, 25, 0)

    imap.move(spam, "Junk", "INBOX")
    server_home.run("run", "--once")
    assert imap.copies(spam) == {"INBOX": 1}
    assert server_home.labels() == (26, 25, 1)


def test_a_first_delivery_that_the_site_model_junks_is_no_label(dovecot, new_home, spamc, spamd_socket):
    site = dovecot.maildir.rename(dovecot.path / "site")  # Dovecot makes a Maildir with the first delivery
    home = new_home().init("--maildir", dovecot.path / "*" / "Maildir")
    home.configure(f"site_ham: [{site / 'cur'}]\nsite_spam: [{site / '.Junk' / 'cur'}]")
    daemon = home.start("--spamd", spamd_socket)
    daemon.wait_for("site model: retrained")

    marked = spamc("-u", "ann", stdin=letter("spam"))
    assert marked.startswith(b"X-Spam-Flag: YES")
    dovecot.deliver(marked)
    assert len(mail_in(dovecot.maildir / ".Junk")) == 1
    home.run("retrain")
    assert home.labels() == (0, 0, 0)
