"""Learning from the mail that people really have, in a Maildir and over IMAP."""

import os
import time
from datetime import datetime, timedelta

import pytest
from imap_server import PASSWORD, ImapServer
from support import deliver, fill_maildir, letter, link, mail_in, make_maildir, move

from spamwatch.batch.reader import read_one
from spamwatch.daemon.once import file_once
from spamwatch.mailbox.file.verdicts import judge_all
from spamwatch.mailbox.report.status import status_of
from spamwatch.mailbox.startup import initialise

KIM, PASSES = "kim@broker.example", {"Authentication_Results": "mx.example.org; dmarc=pass"}


def start(home, **settings):
    initialise(home.config, {key: str(value) for key, value in settings.items()})
    once(home)
    return home


def once(home):
    """In this process. Returns the status."""
    with home.mailbox() as box:
        file_once(box)
        return status_of(box) | {"examples": tuple(box.own_model().summary.examples.values())}


def verdict(home, raw):
    with home.mailbox() as box:
        return judge_all([read_one(raw, box.model())], box.model(), box.config, box)[0][0].verdict


def aged(path, days):
    os.utime(path, (time.time() - 86400 * days,) * 2)
    return path


def test_what_another_filter_junks_is_an_example_and_no_label(new_home, tmp_path):
    root = fill_maildir(tmp_path / "mail")
    for path in mail_in(root / ".Junk"):
        path.unlink()
    home = start(new_home(), maildir=root)
    junked = [deliver(root / ".Junk", letter(kind)) for kind in ["spam"] * 20 + ["ham"] * 5]
    status = once(home)
    assert (status["spam"], status["other_filters_spam"]) == (0, 25)
    assert [verdict(home, raw) for raw in (letter("spam"), junked[-1].read_bytes())] == ["spam", "ham"]
    assert "another filter" in home.json("explain", junked[0])[0]["learnt"]


def test_missed_spam_that_is_deleted_is_no_example_of_ham(new_home, tmp_path):
    home = start(new_home(), maildir=(root := make_maildir(tmp_path / "mail", ".Junk")))
    missed = [deliver(root, letter(kind)) for kind in ["spam"] * 3 + ["ham"] * 2]
    once(home)
    move(missed[0], root / ".Junk")
    move(missed[1], root / ".Trash")
    missed[2].unlink()
    assert once(home)["examples"] == (2, 1)


def test_unread_spam_in_the_old_inbox_does_not_outvote_a_few_drags(new_home, tmp_path):
    root = make_maildir(tmp_path / "mail", ".Junk")
    for _ in range(100):
        deliver(root, letter("ham"), "cur", ":2,S")
    old = [deliver(root, letter("spam", From=f"{number}@offers.example.com"), "cur", ":2,") for number in range(60)]
    home = start(new_home(), maildir=root)
    for path in old[:12]:
        move(path, root / ".Junk")
    once(home)
    assert (verdict(home, letter("spam")), all(path.exists() for path in old[12:])) == ("spam", True)


def test_a_bulk_retrain_leaves_out_what_was_filed_as_unsure(empty):
    raw = empty.drop("early", letter("spam")).read_bytes()
    once(empty)
    out = empty.fill().run("retrain", "--ham", empty.ham, "--spam", empty.spam).out
    assert ("Skipped 1: spamwatch was unsure" in out, verdict(empty, raw)) == (True, "spam")


@pytest.mark.parametrize("named", [False, True])
def test_a_rescue_into_a_new_folder_counts_once_that_is_an_archive(new_home, maildir, named):
    home = start(new_home(), maildir=maildir)
    junked = maildir / ".Junk/new" / deliver(maildir, letter("spam")).name
    once(home)
    move(junked, maildir / ".Work")
    assert once(home)["corrections"] == 0
    if named:
        home.configure("archive: Work")
    for path in [] if named else mail_in(maildir)[:15]:
        move(path, maildir / ".Work")
    assert once(home)["corrections"] == 1


def test_mail_that_is_only_in_all_mail_is_archived_mail(new_home, maildir):
    everything = make_maildir(maildir / ".All Mail")
    for path in mail_in(maildir):
        link(path, everything)
    for _ in range(7):
        aged(deliver(everything, letter("ham"), "cur", ":2,S"), 9)
    home = start(new_home(), maildir=maildir)
    assert once(home)["ham"] == 32
    synced = {kind: deliver(everything, letter(kind), "cur", ":2,S").read_bytes() for kind in ("ham", "spam")}
    assert once(home)["ham"] == 32
    ham, spam = (deliver(maildir, raw) for raw in synced.values())
    assert (once(home)["ham"], spam.exists()) == (32, False)
    ham.unlink()
    assert once(home)["ham"] == 33


@pytest.mark.parametrize("how", ["written to", "rescued", "read at set-up", "kept on three days"])
def test_a_correspondent_is_not_junked_until_the_user_junks_them(new_home, maildir, how):
    if how == "written to":
        aged(deliver(make_maildir(maildir / ".Sent"), letter("ham", From="ann@example.org", To=f"Kim <{KIM}>")), 1)
    for _ in range(3 * (how == "read at set-up")):
        deliver(maildir, letter("ham", From=KIM), "cur", ":2,S")
    home = start(new_home(), maildir=maildir)
    junked = deliver(maildir / ".Junk", letter("spam", From=KIM))  # which ends nothing
    kept = [aged(deliver(maildir, letter("ham", From=KIM)), days) for days in range(3 * (how == "kept on three days"))]
    once(home)
    if how in ("rescued", "kept on three days"):
        assert verdict(home, letter("spam", From=KIM)) != "ham"
    for path in kept:
        path.rename(maildir / "cur" / f"{path.name}:2,S")
    if how == "rescued":
        move(junked, maildir)
    once(home)
    new = deliver(maildir, letter("spam", From=KIM))
    once(home)
    assert new.exists()
    assert verdict(home, letter("spam", From=KIM, Authentication_Results="mx.example.org; dmarc=fail")) != "ham"
    assert verdict(home, letter("spam", From="ann@example.org", To="bob@example.org")) != "ham"
    move(new, maildir / ".Junk")
    once(home)
    assert verdict(home, letter("spam", From=KIM)) != "ham"


def test_a_correspondent_who_used_to_authenticate_must_go_on_and_block_wins(new_home, maildir):
    for _ in range(3):
        for sender, headers in ((KIM, PASSES), ("ann@example.org", {"To": "list@example.org"})):
            deliver(maildir, letter("ham", From=sender, **headers), "cur", ":2,S")
    deliver(make_maildir(maildir / ".Sent"), letter("ham", From="ann@example.org", To="bob@example.org"))
    home = start(new_home(), maildir=maildir)
    assert [verdict(home, letter("spam", From=KIM, **headers)) for headers in (PASSES, {})] == ["ham", "spam"]
    assert verdict(home, letter("spam", From="ann@example.org", To="list@example.org")) != "ham"
    home.configure("block: broker.example")
    assert verdict(home, letter("ham", From=KIM, **PASSES)) == "spam"


def doubtful(home):
    """A message whose score is between 0 and the cut."""
    spammy = letter("spam").partition(b"\n\n")[2].decode().split()
    texts = ("agenda budget garden review " * 2 + " ".join(spammy[:count]) for count in range(len(spammy)))
    candidates = (letter("ham", body=text, From="x@example.net", Subject="hello") for text in texts)
    return next(raw for raw in candidates if verdict(home, raw) == "unsure")


SPAMMY = [
    "winner",
    "lottery",
    "pills",
    "casino",
    "bonus",
    "prize",
    "cheap",
    "replica",
    "jackpot",
    "million",
    "urgent",
    "claim",
    "bitcoin",
    "profit",
    "loan",
]


def test_an_unsure_folder_takes_unread_mail_once_there_is_a_cut_and_a_move_from_it_is_a_label(
    new_home, maildir, tmp_path
):
    young = start(new_home("young"), maildir=(empty := make_maildir(tmp_path / "empty")), unsure="Maybe")
    early = deliver(empty, letter("spam"))
    once(young)
    assert (early.exists(), (empty / ".Maybe").exists()) == (True, False)

    home = start(new_home(), maildir=maildir, unsure="Maybe")
    raws = [doubtful(home) + b"%d\n" % number for number in range(3)]
    good, bad, read = deliver(maildir, raws[0]), deliver(maildir, raws[1]), deliver(maildir, raws[2], "cur", ":2,S")
    once(home)
    assert (len(mail_in(maildir / ".Maybe")), read.exists()) == (2, True)
    back = move(maildir / ".Maybe/new" / good.name, maildir, subfolder="new")
    move(maildir / ".Maybe/new" / bad.name, maildir / ".Junk")
    status = once(home)
    assert (status["ham"], status["spam"], back.exists()) == (26, 26, True)


@pytest.mark.parametrize("with_daemon", [False, True])
def test_one_drag_clears_its_unread_siblings_but_no_old_mail(new_home, maildir, with_daemon):
    def sibling(number):
        body = f"agenda budget quince marmalade subscription renews automatically every fortnight {number}"
        return letter("ham", From="jam@preserves.example", Subject="quince marmalade", body=body)

    old = deliver(maildir, sibling(0), "cur", ":2,")
    home = start(new_home(), maildir=maildir)
    dragged, read, unread, other = (deliver(maildir, raw) for raw in (*map(sibling, (1, 2, 3)), letter("ham")))
    once(home)
    read = read.rename(maildir / "cur" / f"{read.name}:2,S")
    daemon = home.start() if with_daemon else None
    move(dragged, maildir / ".Junk")
    daemon.wait_for("-> .Junk/") if daemon else once(home)
    assert [path.exists() for path in (old, read, unread, other)] == [True, True, False, True]


def test_a_rescue_that_was_never_seen_in_junk_stays_in_a_maildir(new_home, maildir):
    home = start(new_home(), maildir=maildir)
    fetched = aged(deliver(maildir, letter("spam")), 1)
    once(home)
    rescued = move(aged(deliver(maildir / ".Junk", letter("spam")), 1), maildir, flags="")
    once(home)
    assert (rescued.exists(), fetched.exists()) == (True, False)


def test_the_site_model_fades(new_home, maildir, home):
    host = new_home("host").init("--maildir", maildir)
    host.configure(f"site_ham: {home.ham}\nsite_spam: {home.spam}")
    host.run("retrain")
    assert host.status()["site_share"] == pytest.approx(300 / 325)
    scores = [one.json("explain", "-", stdin=letter("spam", 99))[0] for one in (host, home)]
    assert scores[0]["score"] - scores[0]["cut"] == pytest.approx(scores[1]["score"] - scores[1]["cut"], rel=0.1)


@pytest.fixture(scope="module")
def server():
    with ImapServer() as server:
        yield server


def account(home, server, user):
    return start(home, imap=f"imap://{user.name}@127.0.0.1:{server.port}", password_command=f"echo {PASSWORD}")


def test_a_rescue_that_was_never_seen_in_junk_stays_but_odd_dates_exempt_nothing(new_home, server):
    user, day = server.new_user().fill(), timedelta(1)
    home = account(new_home(), server, user)
    user.put(letter("ham"), date=datetime.now() + 900 * day)
    user.put(letter("ham"))
    fetched = [user.put(letter("spam"), date=datetime.now() - day) for _ in range(2)]
    once(home)
    rescued = [user.put(letter("spam"), "Junk", date=datetime.now() - day) for _ in range(2)]
    for raw in rescued:
        user.move(raw, "Junk", "INBOX")
    new = user.put(letter("spam"))
    status, inbox = once(home), user.contents("INBOX")
    assert [raw in inbox for raw in (*fetched, *rescued, new)] == [False, False, True, True, False]
    assert status["corrections"] == 0


def test_two_installations_take_neither_ones_moves_for_the_users_and_undo_no_rescue(new_home, server):
    user = server.new_user().fill()
    desk, laptop = (account(new_home(name), server, user) for name in ("desk", "laptop"))
    desk.configure("block: example.org")
    seen_by_both = user.put(letter("ham"))
    once(laptop)
    rescued = user.put(letter("spam"))
    once(desk)
    user.move(rescued, "Junk", "INBOX")
    status = once(laptop)
    assert (seen_by_both in user.contents("Junk"), rescued in user.contents("INBOX")) == (True, True)
    assert (status["ham"], status["spam"], status["other_filters_spam"]) == (26, 25, 0)
