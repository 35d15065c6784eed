"""`history`, `mark` and `explain`, on every store."""

import pytest
import worlds
from imap_server import ImapServer
from support import deliver, letter, link, mail_in, make_maildir, move


@pytest.fixture(params=["plain", "maildir", "imap"])
def world(request, tmp_path):
    if request.param == "imap":
        with ImapServer() as server:
            yield worlds.Imap(server, tmp_path)
    else:
        yield {"plain": worlds.Plain, "maildir": worlds.Maildir}[request.param](tmp_path / "home")


def test_a_verdict_is_listed_explained_reversed_and_reversed_again(world, new_home):
    good = world.keeps_ham_in
    for number in range(25):
        world.put(letter("ham", number), good, read=True)
        world.put(letter("spam", number), "junk", read=True)
    home = new_home()
    home.path.mkdir(exist_ok=True)
    home.config.write_text(world.settings)
    home.run("retrain")
    spam, ham = letter("spam", Subject="发票 cheap", From="Zoë <z@offers.example.com>"), letter("ham")
    for raw in (spam, ham):
        world.put(raw, "inbox")
        home.run("run", "--once")
    kept, junked = home.json("history")
    assert (kept["verdict"], junked["from"], junked["subject"]) == ("ham", "Zoë <z@offers.example.com>", "发票 cheap")
    assert junked["folder"].lower() in ("junk", "spam")
    assert home.json("history", "--verdict", "spam", "--days", 1) == [junked]
    assert home.json("explain", junked["id"])[0]["subject"] == "发票 cheap"

    home.run("mark", "ham", junked["id"])
    home.run("run", "--once")
    assert (spam in world.contents(good), spam in world.contents("junk"), home.labels()) == (True, False, (26, 25, 1))
    assert home.json("history")[1] == junked | {"folder": kept["folder"]}
    home.run("mark", "spam", junked["id"])
    home.run("run", "--once")
    assert (spam in world.contents(good), spam in world.contents("junk"), home.labels()) == (False, True, (25, 26, 0))

    world.move(ham, good, "junk", read=True)
    world.delete(spam, "junk")
    assert [line["folder"] for line in home.json("history")] == [junked["folder"], None]
    assert "no folder here holds" in home.run("explain", junked["id"], code=1).err


def test_mark_takes_paths_and_moves_only_the_mailboxs_own_mail(maildir_home, maildir, tmp_path):
    daemon = maildir_home.start()
    filed = move(mail_in(maildir)[0], make_maildir(maildir / ".Archive"))
    raw, mbox = filed.read_bytes(), tmp_path / "mbox"
    mbox.write_bytes(b"".join(b"From - Mon Jan  4 10:00:00 2027\n" + letter("spam", Subject=name) for name in "ab"))
    done = maildir_home.run("mark", "spam", filed, f"{mbox}#2", f"{mbox}#3", "0123456789ab", code=1)
    assert (done.out.count("moved to Junk"), done.out.count("nothing moved"), len(done.err.splitlines())) == (1, 1, 2)
    assert maildir_home.json("explain", f"{mbox}#2")[0]["reason"] == "you labelled this message spam"
    maildir_home.run("mark", "ham", maildir / ".Junk/cur" / filed.name)
    assert filed.read_bytes() == raw
    deliver(maildir, letter("spam"))
    daemon.wait_for("-> .Junk/")
    assert maildir_home.labels() == (25, 26, 0)


def test_mail_that_was_only_there_is_not_called_labelled(maildir_home, maildir):
    assert "when spamwatch first saw it" in maildir_home.json("explain", mail_in(maildir)[0])[0]["reason"]


def test_misplaced_mail_is_listed_until_it_is_marked(new_home, maildir):
    for _ in range(50):
        deliver(maildir, letter("ham"), "cur", ":2,S")
    for number in range(7):
        deliver(maildir, letter("spam", Subject=f"astray {number}"), "cur", ":2,S")
    home = new_home().init("--maildir", maildir)
    assert "lists all 7" in home.run("retrain").out
    lines = home.json("history", "--misplaced")
    assert sorted(line["subject"] for line in lines) == [f"astray {number}" for number in range(7)]
    assert [line["score"] for line in lines] == sorted((line["score"] for line in lines), reverse=True)
    home.run("mark", "spam", *(line["id"] for line in lines[1:]))
    home.run("mark", "ham", lines[0]["id"])
    assert (home.json("history", "--misplaced"), len(mail_in(maildir / ".Junk"))) == ([], 31)


def test_marking_ham_puts_no_second_copy_in_a_folder(maildir_home, maildir):
    raw = deliver(maildir, letter("spam")).read_bytes()
    maildir_home.run("run", "--once")
    [junked] = (path for path in mail_in(maildir / ".Junk") if path.read_bytes() == raw)
    link(junked, trash := make_maildir(maildir / ".Trash"))
    maildir_home.run("run", "--once")
    for _ in range(2):
        maildir_home.run("mark", "ham", maildir_home.json("history")[0]["id"])
        counts = [[p.read_bytes() for p in mail_in(f)].count(raw) for f in (maildir, maildir / ".Junk", trash)]
        assert counts == [1, 0, 1]


def test_an_empty_file_and_a_mistyped_address_are_named(home, tmp_path):
    (tmp_path / "e").touch()
    assert "e: empty" in home.run("mark", "spam", tmp_path / "e", code=1).err
    assert "--imap must be like" in home.run("init", tmp_path / "new", "--imap", "imaps:/ann@localhost", code=1).err
