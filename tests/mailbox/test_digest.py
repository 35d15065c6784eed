"""The digest, the test string, and the IDs by which messages are named."""

import re
import time
from email import message_from_bytes, policy

import pytest
from support import GTUBE, deliver, letter, mail_in, make_maildir, move

from spamwatch.daemon.once import file_once
from spamwatch.mail.defanging import defanged
from spamwatch.mailbox.report import status


def digests_in(folder):
    return [path for path in mail_in(folder) if b"digest@spamwatch.invalid" in path.read_bytes()]


def text_of(path):
    return message_from_bytes(path.read_bytes(), policy=policy.default).get_content()


def once(home):
    with home.mailbox() as box:
        file_once(box)


def test_it_lists_what_is_junked_closest_first_and_is_neither_judged_nor_learnt(maildir_home, maildir):
    home = maildir_home
    home.configure("block: [blocked.example, spamwatch.invalid]")
    assert ("Nothing" in home.run("digest").out, digests_in(maildir)) == (True, [])
    for number in range(4):
        deliver(maildir, letter("spam", Subject=f"cheap 优惠{number} http://evil.example/{number}"))
    deliver(maildir, letter("ham", From="a@blocked.example"))
    once(home)
    blocked, *scored, rescued = sorted(
        home.json("history"), key=lambda line: ("score" in line["reason"], line["score"])
    )
    home.run("mark", "ham", rescued["id"])
    home.run("digest")
    [digest] = digests_in(maildir)
    assert re.findall(r"ID (\w{12})", text_of(digest)) == [line["id"] for line in (*scored, blocked)]
    assert "优惠" in text_of(digest) and not re.search(r"://|evil\.example", text_of(digest))

    before = home.labels(), home.json("history")
    once(home)
    assert "Nothing" in home.run("digest").out
    imitation = digest.read_bytes() + letter("spam")
    move(digest, maildir / ".Junk")
    once(home)
    home.run("retrain", "--spam", digests_in(maildir / ".Junk")[0])
    assert (home.labels(), home.json("history")) == before
    deliver(maildir, imitation)
    once(home)
    assert not digests_in(maildir)


def test_it_comes_when_it_is_due_and_names_a_fault(maildir_home, maildir, monkeypatch):
    deliver(maildir, letter("spam"))
    deliver(maildir, b"\0\1\2" * 99)
    now = time.time()
    for days, setting, expected in ((8, "", 0), (6, "digest_days: 7", 0), (8, "", 1), (9, "", 1)):
        maildir_home.configure(setting)
        monkeypatch.setattr(time, "time", lambda days=days: now + 86400 * days)
        once(maildir_home)
        assert len(digests_in(maildir)) == expected
    assert "neither judged nor learnt" in text_of(digests_in(maildir)[0])


def test_mail_that_a_daemon_is_about_to_file_is_no_fault(maildir_home, maildir, monkeypatch):
    deliver(maildir, letter("ham"))
    monkeypatch.setattr(status, "STUCK_SECONDS", -1)
    with maildir_home.mailbox() as box:
        assert status.lasting_faults(box)
        (claim := box.mailbox.claim()).take("", inbox_too=False)
        assert not status.lasting_faults(box)
        claim.release()


@pytest.mark.parametrize(
    "text", ["https://a.example/x", "www.a.example", "a@b.example", "192.0.2.1", "a。example", "mailto:a", r"\\host\a"]
)
def test_nothing_that_a_client_would_link_is_left(text):
    assert not re.search(r"\w[.。:][a-z/]|\d\.\d\.\d|\\\\", defanged(f"see {text} now", 99) + " ")
    assert defanged("Re: 1.50 off... 你好。再见", 99) == "Re: 1.50 off... 你好。再见"


def test_the_test_string_is_junked_from_anyone_at_any_time_and_teaches_nothing(empty):
    empty.drop("test", letter("ham", body=GTUBE))
    once(empty)
    assert (empty.spam / "test").exists()
    (empty.spam / "test").rename(empty.ham / "test")
    empty.run("retrain", "--ham", empty.ham)
    with empty.mailbox() as box:
        assert (empty.labels(), box.ledger.labels.sizes()) == ((0, 0, 0), [])


def test_the_test_string_is_junked_from_a_correspondent(new_home, maildir):
    deliver(make_maildir(maildir / ".Sent"), letter("ham", From="ann@example.org", To="bob@example.net"), "cur", ":2,S")
    home = new_home().init("--maildir", maildir)
    home.run("retrain")
    verdicts = [home.verdict(letter("spam", From="bob@example.net", body=body)) for body in (None, GTUBE)]
    assert verdicts == ["ham", "spam"]


def test_the_log_and_status_name_a_message_by_an_id_that_every_command_takes(home):
    for name in "ab":
        home.drop(name, letter("spam"))
    [one, _] = re.findall(r" spam .*ID (\w{12})", home.run("run", "--once").err)
    assert one in home.run("status").out
    assert ("more than these 1" in home.run("history", "--limit", 1).err, home.run("history").err) == (True, "")
    home.run("explain", one)
    home.run("mark", "ham", one)
    assert ("Forgot 1" in home.run("forget", one).out, home.labels()) == (True, (25, 25, 0))


def test_forgetting_a_folder_is_undone_by_teaching_it_again_but_one_message_stays_forgotten(home):
    home.run("forget", home.ham / "h0.eml")
    home.run("forget", home.ham)
    home.run("retrain")
    assert home.labels() == (0, 25, 0)
    home.run("retrain", "--ham", home.ham)
    assert home.labels() == (24, 25, 0)


def test_status_opens_with_what_it_lacks(empty):
    assert re.match(r"Still learning: it needs .*10.* start\n", empty.run("status").out)
