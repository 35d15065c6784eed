"""Events come in any order, and other processes act in between."""

import gc
import weakref

import pytest
from support import deliver, letter, mail_in, move

from spamwatch.batch.reader import read_fetched
from spamwatch.daemon.once import file_once
from spamwatch.errors import SpamwatchError
from spamwatch.mailbox.file.filing import file_mail
from spamwatch.mailbox.follow.tracker import Tracker


def read(mailbox, folder, name):
    return read_fetched(mailbox.folders()[folder], mailbox.store.fetch(folder, [name]), mailbox.model())


def test_a_move_is_known_before_its_departure_is_reported(maildir_home, maildir):
    mailbox = maildir_home.mailbox()
    folder, found, _ = read(mailbox, "INBOX", f"cur/{move(mail_in(maildir / '.Junk')[0], maildir).name}")
    Tracker(mailbox).arrive(folder, found)
    assert mailbox.ledger.labels.totals() == {"ham": 26, "spam": 24, "corrections": 1}


def test_what_was_read_before_another_process_filed_it_is_dropped(home):
    home.drop("a", letter("spam"))
    slow = home.mailbox()
    folder, found, _ = read(slow, "inbox", "a")
    file_once(home.mailbox())
    assert Tracker(slow).arrive(folder, found) == []


def test_only_one_process_at_a_time_compares_the_store_with_the_ledger(home):
    home.drop("a", letter("spam"))
    first, second = home.mailbox(), home.mailbox().mailbox.open(patience=0)
    with first.places_lock, pytest.raises(SpamwatchError, match="another spamwatch"):
        Tracker(second).arrive(*read(second, "inbox", "a")[:2])


def test_the_daemon_waits_before_it_junks_what_may_be_half_of_a_rescue(maildir_home, maildir):
    mailbox, raw = maildir_home.mailbox(), letter("spam", Received="by mx id 1")
    deliver(maildir, raw)
    file_once(mailbox)
    upload = deliver(maildir, raw)
    for patient in (True, False):
        file_mail(Tracker(mailbox), read(mailbox, "INBOX", f"new/{upload.name}").found, patient=patient)
        assert upload.exists() == patient


def test_a_move_takes_no_name_that_differs_only_in_flags_from_one_that_is_there(maildir_home, maildir):
    key = mail_in(maildir / ".Junk")[0].name.partition(":")[0]
    (maildir / "new" / key).write_bytes(letter("spam"))
    file_once(maildir_home.mailbox())
    assert [path.name for path in (maildir / ".Junk/new").iterdir()] == [f"{key}-2"]


def test_spam_that_is_kept_because_it_was_read_is_no_example_of_ham(maildir_home, maildir):
    deliver(maildir, letter("spam"), "cur", ":2,S")
    file_once(mailbox := maildir_home.mailbox())
    move(mail_in(maildir / ".Junk")[0], maildir)
    file_once(mailbox)
    assert mailbox.model().summary.examples == {"ham": 26, "spam": 24}


def test_a_mailbox_at_rest_frees_its_model_without_the_cycle_collector(home):
    home.drop("new", letter("spam"))
    mailbox = home.mailbox()
    model = weakref.ref(mailbox.model())
    gc.disable()
    try:
        file_once(mailbox)
        mailbox.close()
        del mailbox
        assert model() is None
    finally:
        gc.enable()
