import shutil
import sqlite3
from contextlib import closing

import pytest
from support import letter, mail_in

from spamwatch import config
from spamwatch.sorting import retraining, teaching
from spamwatch.sorting.mailbox import find_mailboxes
from spamwatch.storage import examples


def mailbox_of(home):
    return find_mailboxes(config.load(home.config), writable=True)[0]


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
        connection.execute("PRAGMA user_version = 2")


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
    mailbox = mailbox_of(home)
    assert retraining.retrain(mailbox).summary.examples == {"ham": 20, "spam": 20}
    assert [stored.origin for stored in examples.select(mailbox.ledger)].count("corrected") == 1
    again = retraining.retrain(mailbox)
    assert not again.retrained
    assert mailbox.ledger.totals() == {"ham": 25, "spam": 56, "corrections": 1}


def test_a_new_tokenizer_rereads_the_mail_that_still_exists(empty, monkeypatch):
    mailbox = mailbox_of(empty.fill(3))
    with monkeypatch.context() as old:
        for module in (retraining, teaching):
            old.setattr(module, "TOKENIZER", 0)
        retraining.retrain(mailbox)
    (empty.spam / "s0.eml").unlink()
    assert retraining.retrain(mailbox).summary.examples == {"ham": 3, "spam": 3}
    assert mailbox.ledger.database.run("SELECT tokenizer, count(*) FROM messages GROUP BY 1") == [(0, 1), (1, 5)]


def test_a_backup_restores_whole(home, new_home):
    home.drop("ours", letter("spam"))
    home.run("run", "--once")
    restored = new_home("restored")
    shutil.copytree(home.path, restored.path, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("model"))
    assert "Nothing new" in restored.run("retrain").out
    assert (restored.status()["spam"], restored.verdict(letter("spam"))) == (25, "spam")
