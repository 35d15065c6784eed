"""`mark`: the label and the move both happen or both wait, and nothing less deliberate undoes them."""

import os
import shutil

import pytest
import worlds
from imap_server import ImapServer, Relay
from support import deliver, letter, link, mail_in, make_maildir, move


def junk_one(home, maildir):
    path = deliver(maildir, letter("spam", Received=f"by mx id {os.urandom(4).hex()}"))
    home.run("run", "--once")
    return maildir / ".Junk/new" / path.name


def test_a_correction_that_cannot_move_waits_whole_and_the_daemon_finishes_it(home):
    home.drop("a", letter("spam"))
    home.run("run", "--once")
    away = home.ham.rename(home.path / "away")
    home.ham.write_text("in the way")
    assert "neither moved nor learnt yet" in home.run("mark", "ham", home.spam / "a", code=1).err
    assert "waits to be marked ham" in home.run("status", code=1).err
    assert home.json("status", code=1)[0]["corrections"] == 0
    home.ham.unlink()
    away.rename(home.ham)
    home.start().wait_for("learnt ham")
    assert ((home.ham / "a").exists(), home.labels()) == (True, (26, 25, 1))


def test_a_wish_that_waits_yields_to_what_the_user_says_later(home):
    home.drop("a", letter("ham"))
    home.run("run", "--once")
    away = home.spam.rename(home.path / "away")
    home.spam.write_text("in the way")
    home.run("mark", "spam", home.ham / "a", code=1)
    home.run("retrain", "--ham", home.ham / "a")
    home.spam.unlink()
    away.rename(home.spam)
    home.run("run", "--once")
    assert ((home.ham / "a").exists(), home.labels()) == (True, (26, 25, 0))


@pytest.mark.parametrize("reaches_the_server", [False, True])
def test_a_mark_that_is_cut_at_the_move_is_finished_by_the_next(new_home, tmp_path, reaches_the_server):
    with ImapServer() as server:
        world, relay, home = worlds.Imap(server, tmp_path), Relay(server.port), new_home()
        home.path.mkdir()
        home.config.write_text(world.settings.replace(str(server.port), str(relay.port)) + "block: example.com")
        home.run("retrain")
        world.put(raw := letter("spam"), "inbox")
        home.run("run", "--once")
        [line] = home.json("history")
        relay.on_data = lambda _, data: (
            "cut" if (b"COPYUID" if reaches_the_server else b" MOVE ") in data and b"CAPAB" not in data else None
        )
        home.run("mark", "ham", line["id"], code=1)
        relay.on_data = lambda *_: None
        home.run("mark", "ham", line["id"])
        home.run("run", "--once")
        assert (world.contents("inbox"), home.labels()) == ([raw], (1, 0, 1))


def test_mail_that_a_client_has_copied_back_unseen_is_not_doubled(maildir_home, maildir):
    junked = junk_one(maildir_home, maildir)
    shutil.copyfile(junked, maildir / "new/copy")
    maildir_home.run("mark", "ham", maildir_home.json("history")[0]["id"])
    maildir_home.run("run", "--once")
    assert [path.read_bytes() for path in mail_in(maildir)].count(junked.read_bytes()) == 1


def test_a_mark_outlasts_an_import_that_is_repeated(home, tmp_path):
    shutil.copytree(home.spam, tmp_path / "old")
    home.run("retrain", "--spam", tmp_path / "old")
    home.run("mark", "ham", home.spam / "s1.eml")
    assert "Skipped 1: you had given the other label" in home.run("retrain", "--spam", tmp_path / "old").out
    assert home.labels() == (26, 24, 1)


def test_a_mark_outlasts_the_role_of_its_folder_and_a_flood_from_junk(new_home, maildir):
    work = make_maildir(maildir / ".Work")
    kept = [deliver(work, letter("ham"), "cur", ":2,S") for _ in range(20)]
    home = new_home().init("--maildir", maildir)
    marked, guessed = (move(path, work) for path in [junk_one(home, maildir), junk_one(home, maildir)])
    home.run("mark", "ham", marked, kept[0])
    assert home.labels() == (47, 25, 2)
    for path in mail_in(maildir / ".Junk")[:4]:
        move(path, work)
    home.run("run", "--once")
    assert (home.labels(), len(home.status()["recent_corrections"])) == ((46, 25, 1), 1)
    assert "rule: maybe_trash" in home.run("explain", guessed).out
    home.configure("ignore: Work")
    home.run("retrain")
    assert home.labels() == (27, 25, 1)


def test_history_and_explain_name_the_rule_by_which_a_move_taught_nothing(maildir_home, maildir):
    move(junk_one(maildir_home, maildir), maildir / ".Trash")
    [line] = maildir_home.json("history")
    assert line["untaught"].endswith("(rule: deleted)")
    assert maildir_home.json("explain", line["id"])[0]["untaught"] == line["untaught"]
    assert line["untaught"] in maildir_home.run("history").out


def test_a_folders_new_role_takes_back_nothing_that_another_folder_also_taught(new_home, maildir):
    deliver(archive := make_maildir(maildir / ".Archive"), letter("ham"), "cur", ":2,S")
    link(mail_in(maildir)[0], archive)
    home = new_home().init("--maildir", maildir)
    home.run("retrain")
    assert home.labels() == (26, 25, 0)
    home.configure("trash: Archive")
    home.run("retrain")
    assert home.labels() == (25, 25, 0)
