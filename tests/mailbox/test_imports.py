"""Mail as people have it exported."""

import gzip
import zipfile
from email import message_from_bytes
from email.message import EmailMessage

import pytest
from support import letter


def mbox(path, *messages):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(b"From - Mon Jan  4 10:00:00 2027\n" + raw + b"\n" for raw in messages))
    return path


def some(kind, count, header=""):
    return [header.encode() + letter(kind) for _ in range(count)]


def labels(home):
    status = home.status()
    return status["ham"], status["spam"]


def test_a_thunderbird_profile(empty, tmp_path):
    profile, kept, left = tmp_path / "x.default", "X-Mozilla-Status: 0001\n", "X-Mozilla-Status: 0009\n"
    account = profile / "ImapMail/imap.example.org"
    deleted = kept + "X-Mozilla-Status2: 00200000\n"
    mbox(account / "INBOX", *some("ham", 3, kept), *some("spam", 2, left), *some("spam", 1, deleted))
    mbox(account / "INBOX.sbd/Junk", *some("spam", 1, kept))
    mbox(profile / "Mail/Local Folders/Work", *some("ham", 2, kept))
    for name in ("Trash", "Sent", "Drafts"):
        mbox(account / name, *some("spam", 2, kept))
    for name in ("prefs.js", "crashes/log", "INBOX.msf", "INBOX.sbd/Junk.msf", "msgFilterRules.dat"):
        path = (account if "." in name and name != "prefs.js" else profile) / name
        path.parent.mkdir(exist_ok=True)
        path.write_text('version="9"\n')
    out = empty.run("retrain", "--ham", profile).out
    assert labels(empty) == (5, 1)
    assert all(line in out for line in ("Skipped 5: deleted", "Skipped 2: in Sent", "Skipped 4: a mail client's index"))


@pytest.mark.parametrize(("option", "learnt"), [("--ham", (3, 4)), ("--spam", (0, 4))])
def test_a_takeout_mbox(empty, tmp_path, option, learnt):
    tags = {"Inbox,Opened": 2, "Archived,Work": 1, "Spam,Unread": 3, "=?UTF-8?B?5Z6D5Zy+6YKu5Lu2?=": 1}
    tags |= {"Trash,Spam": 1, "Sent": 1, "Archived,Drafts": 1}
    path = mbox(
        tmp_path / "All", *(raw for tag, n in tags.items() for raw in some("ham", n, f"X-Gmail-Labels: {tag}\n"))
    )
    (tmp_path / "All.mbox.gz").write_bytes(gzip.compress(path.read_bytes()))
    empty.run("retrain", option, tmp_path / "All.mbox.gz")
    assert labels(empty) == learnt


def test_a_senders_own_labels_count_for_nothing_on_arriving_mail(home):
    home.drop("a", b"X-Gmail-Labels: Inbox\nX-Mozilla-Status: 0009\n" + letter("spam"))
    home.run("run", "--once")
    assert (home.spam / "a").exists()


def test_an_apple_mail_folder(empty, tmp_path):
    for folder, kind in (("INBOX", "ham"), ("Junk", "spam"), ("Deleted Messages", "spam")):
        data = tmp_path / f"V10/account/{folder}.mbox/uuid/Data"
        for name, content in {
            "Messages/1.emlx": b"%d   \n%s<?xml?><plist/>" % (len(raw := letter(kind)), raw),
            "Attachments/1/2/notes.eml": letter("ham"),
            "../../Info.plist": b"<?xml?><plist/>",
        }.items():
            (data / name).parent.mkdir(parents=True, exist_ok=True)
            (data / name).write_bytes(content)
        if folder == "Junk":
            junk = raw
    mbox(tmp_path / "V10/Exported.mbox/mbox", *some("ham", 2))
    (tmp_path / "V10/Exported.mbox/table_of_contents").write_text("index")
    empty.run("retrain", "--ham", tmp_path / "V10")
    assert (labels(empty), empty.verdict(junk)) == ((3, 1), "spam")


def test_what_is_not_mail_is_left_with_a_word_on_what_to_do(home):
    with zipfile.ZipFile(home.inbox / "batch.zip", "w") as archive:
        archive.writestr("1.eml", letter("spam"))
    for folder in (home.inbox, home.ham):
        (folder / "letter.msg").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(999))
    log = home.run("run", "--once").err
    assert (log.count("save the message as .eml"), log.count("unpack it first")) == (2, 1)
    assert (len(list(home.inbox.iterdir())), labels(home)) == (2, (25, 25))
    assert "Skipped    1: an archive" in home.run("status").out


def test_a_swapped_import_can_be_undone_and_a_pipe_teaches(empty, tmp_path):
    ham, spam = mbox(tmp_path / "a", *some("ham", 4)), mbox(tmp_path / "b", *some("spam", 2))
    empty.run("retrain", "--ham", spam, "--spam", ham)
    empty.run("forget", ham, spam)
    empty.run("retrain", "--ham", ham, "--spam", "-", stdin=spam.read_bytes())
    assert labels(empty) == (4, 2)


def wrapped(raw):
    report = EmailMessage()
    report["From"], report["Subject"] = "filter@example.org", "agenda review notes"
    report.set_content("minutes of the garden committee")
    report.add_attachment(message_from_bytes(raw, EmailMessage))
    report.set_boundary("b")  # a random one would change the order of training
    return report.as_bytes()


def test_the_spam_inside_a_report_is_what_is_learnt(empty, new_home, tmp_path):
    ham = mbox(tmp_path / "h", *(letter("ham", seed) for seed in range(25)))
    probe, *spam = (letter("spam", seed) for seed in range(26))
    scores = []
    for home, form in ((empty, bytes), (new_home("other").init(), wrapped)):
        home.run("retrain", "--ham", ham, "--spam", mbox(tmp_path / "s", *map(form, spam)))
        [explained] = home.json("explain", "-", stdin=probe)
        scores.append(explained["score"])
        assert explained["verdict"] == "spam"
    assert scores[1] == pytest.approx(scores[0], rel=0.2)
