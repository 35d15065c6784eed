import shutil
import sqlite3
import time
from contextlib import closing

import postgres
import pytest
from support import letter, mail_in

from spamwatch.mail import TOKENIZER
from spamwatch.mailbox.retrain import retrain
from spamwatch.rules import examples


def test_state_is_private_and_holds_no_text(home):
    home.drop("a", letter("ham", Subject="zebra", body="giraffe"))
    home.run("run", "--once")
    for path in [home.path / "state", *(home.path / "state").rglob("*")]:
        assert not path.stat().st_mode & 0o077
        assert path.is_dir() or not any(word in path.read_bytes() for word in (b"zebra", b"giraffe", b"example.org"))


def test_a_damaged_model_is_rebuilt_even_after_the_mail_is_deleted(home):
    for path in mail_in(home.spam):
        path.unlink()
    model = home.state / "model"
    before = home.json("classify", home.ham / "h1.eml")
    for damage in (lambda whole: whole[:-900] + bytes(900), lambda whole: b""):
        model.write_bytes(damaged := damage(model.read_bytes()))
        assert home.json("classify", home.ham / "h1.eml") == before
        home.run("retrain")
        assert model.read_bytes() != damaged
    assert home.verdict(letter("spam")) == "spam"


def make_newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(b"rubbish" * 999), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-8192] + b"\xff" * 8192), "damaged"),
        (make_newer, "newer version"),
    ],
)
def test_a_bad_ledger_stops_everything_and_is_left_alone(home, damage, cause):
    ledger = home.state / "ledger.sqlite"
    damage(ledger)
    before = ledger.read_bytes()
    waiting = home.drop("a", letter("spam"))
    for command in (["retrain"], ["run", "--once"], ["run"]):
        assert cause in home.run(*command, code=1).err
    assert ledger.read_bytes() == before
    assert waiting.exists()


def test_old_examples_give_way_but_corrections_and_origins_last(home, monkeypatch):
    home.drop("missed", letter("ham"))
    home.drop("ours", letter("spam"))
    home.run("run", "--once")
    (home.ham / "missed").rename(home.spam / "missed")
    home.run("retrain")
    for number in range(30):
        (home.spam / f"new{number}").write_bytes(letter("spam"))
    monkeypatch.setattr(examples, "MAX_EXAMPLES", 20)
    monkeypatch.setattr(examples, "MAX_VERDICTS", 0)
    mailbox = home.mailbox()
    assert retrain(mailbox).summary.examples == {"ham": 20, "spam": 20}
    assert sum(entry.is_correction for entry, _ in mailbox.ledger.labels.sizes()) == 1
    again = retrain(mailbox)
    assert not again.retrained
    assert mailbox.ledger.labels.totals() == {"ham": 25, "spam": 56, "corrections": 1}


def sql(home, statement):
    if home.database and "places" not in statement:
        return postgres.sql(home.database, statement)
    with closing(sqlite3.connect(home.state / "ledger.sqlite", isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_a_new_tokenizer_rereads_the_mail_that_still_exists(home):
    sql(home, "UPDATE messages SET tokenizer = 1")
    sql(home, "UPDATE tokens SET hashes = substr(hashes, 13)")
    sql(home, "UPDATE facts SET value = 1 WHERE name = 'tokenizer'")
    (home.spam / "s0.eml").unlink()
    assert retrain(home.mailbox()).summary.examples == {"ham": 25, "spam": 25}
    assert sql(home, "SELECT tokenizer, count(*) FROM messages GROUP BY 1 ORDER BY 1") == [(1, 1), (TOKENIZER, 49)]


@pytest.mark.sqlite
def test_only_damage_is_called_damage(home):
    sql(home, "CREATE TRIGGER t AFTER INSERT ON history BEGIN SELECT newer_function(); END")
    home.drop("a", letter("ham"))
    error = home.run("run", "--once", code=1).err
    assert "no such function" in error
    assert "damaged" not in error


def test_what_is_long_past_expires(home):
    for name in ("kept", "deleted"):
        home.drop(name, letter("spam"))
    home.run("run", "--once")
    (home.spam / "deleted").unlink()
    (home.ham / "h1.eml").rename(home.spam / "h1.eml")  # whose old place is kept
    home.run("retrain")
    sql(home, "UPDATE messages SET size = 0 WHERE act = 'verdict'")
    ledger = home.mailbox().ledger
    with ledger.transaction():
        ledger.history.add(ledger.history.all() * 32)
    for days, counts in ((29, [52, 53, 99]), (40, [51, 52, 20])):
        ledger.trim(time.time() + days * 86400)
        assert [sql(home, f"SELECT count(*) FROM {t}")[0][0] for t in ("messages", "places", "history")] == counts


def test_a_backup_restores_whole(home, new_home):
    home.drop("ours", letter("spam"))
    home.run("run", "--once")
    restored = new_home("restored")
    shutil.copytree(home.path, restored.path, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("model"))
    assert "Nothing new" in restored.run("retrain").out
    assert (restored.status()["spam"], restored.verdict(letter("spam"))) == (25, "spam")
