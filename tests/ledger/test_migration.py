"""Ledgers as the released versions wrote them: format 1, format 2, and format 2 with its labels in PostgreSQL.

Each was set up on a Maildir that held the sample ham in its inbox and the sample spam in Junk. It then filed the test
messages. The user rescued spam-card-locked, forgot tax-refund and deleted all of the old spam. Under format 2, they
also marked one long message as ham and forgot another.
"""

import gzip
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import postgres
import pytest
from support import SAMPLES, letter, mail_in, make_maildir

from spamwatch.ledger.ledger import Ledger
from spamwatch.ledger.sqlite.database import Database
from spamwatch.ledger.tables import FORMAT


@pytest.fixture
def root(tmp_path):
    root = make_maildir(tmp_path / "Maildir", ".Junk")
    for sample in (SAMPLES / "ham").iterdir():
        (root / f"cur/{sample.stem}:2,S").write_bytes(sample.read_bytes())
    for sample in (SAMPLES / "test").iterdir():
        is_junked = sample.stem in ("spam-cash-sweepstakes", "spam-zh-invoices")
        (root / (".Junk" if is_junked else "") / "new" / sample.stem).write_bytes(sample.read_bytes())
    return root


def stored(name):
    return gzip.decompress(Path(__file__).with_name(f"{name}.gz").read_bytes())


def long_spam(seed):
    return letter("spam", seed, body="cash bonus prize\n" * 6000)


@pytest.fixture
def old(new_home, root, request):
    home, name = new_home("old"), getattr(request, "param", "format-1")
    home.state.mkdir(parents=True)
    home.config.write_text(f"maildir: {root}\n")
    (home.state / "ledger.sqlite").write_bytes(stored(name))
    if name == "format-2-places":
        postgres.sql(database := request.getfixturevalue("database"), stored("format-2-postgres").decode())
        home.configure(f"database: {database}")
    return home


def sql(home, statement):
    with closing(sqlite3.connect(home.state / "ledger.sqlite", isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def assert_whole(home, root, ham=26):
    before = mail_in(root), mail_in(root / ".Junk")
    home.run("run", "--once")
    status = home.status()
    assert (status["ham"], status["spam"], status["corrections"]) == (ham, 24, 1)
    assert [event["name"] for event in status["recent_corrections"]] == ["INBOX/new/spam-card-locked"]
    assert (mail_in(root), mail_in(root / ".Junk")) == before
    verdicts = [row["verdict"] for row in home.json("classify", SAMPLES / "test")]
    assert verdicts == ["ham", "ham", "ham", "spam", "spam"]


def test_the_upgrade_keeps_labels_who_gave_them_and_what_was_learnt(old, root):
    before = (old.state / "ledger.sqlite").read_bytes()
    assert old.status()["spam"] == 24
    old.run("run", "--once", "--dry-run")
    assert (old.state / "ledger.sqlite").read_bytes() == before
    assert_whole(old, root)
    assert "Skipped 1: forgotten" in old.run("retrain", "--spam", SAMPLES / "spam").out
    (root / ".Junk/new/spam-zh-invoices").rename(root / "new/back")
    assert "1 of them by correction" in old.run("retrain").out


@pytest.mark.parametrize("old", ["format-2", "format-2-places"], indirect=True)
def test_format_2_opens_whole_and_knows_its_long_messages(old, root):
    assert_whole(old, root, ham=27)
    assert [line["verdict"] for line in old.json("history")].count("spam") == 3
    assert old.verdict(long_spam(1)) == "ham"
    (folder := old.path / "import").mkdir()
    for seed in (1, 2):
        (folder / f"{seed}.eml").write_bytes(long_spam(seed))
    assert "Nothing new" in old.run("retrain", "--spam", folder).out


@pytest.mark.parametrize("old", ["format-1"], indirect=True)
def test_format_1_is_carried_over_to_a_database(old, root, database):
    old.configure(f"database: {database}")
    assert_whole(old, root)


@pytest.mark.parametrize("old", ["format-2-places"], indirect=True)
def test_an_upgraded_database_has_the_tables_of_a_new_one(old, new_scorer, database, request):
    old.run("retrain")
    new_scorer("new", new := request.getfixturevalue("postgres").new_database())
    columns = """SELECT table_name, column_name, data_type, is_nullable FROM information_schema.columns
                 WHERE table_schema = 'spamwatch' ORDER BY 1, 2"""
    assert postgres.sql(database, columns) == postgres.sql(new, columns)


@pytest.mark.parametrize("old", ["format-1", "format-2"], indirect=True)
def test_an_upgraded_ledger_has_the_tables_of_a_new_one(old, empty):
    old.run("retrain")
    empty.run("retrain")
    columns = """SELECT m.name, c.name, c.type, c."notnull", c.dflt_value FROM sqlite_master m
                 LEFT JOIN pragma_table_info(m.name) c ORDER BY 1, c.cid"""
    assert sql(old, columns) == sql(empty, columns)


@pytest.mark.parametrize("was_moved", [True, False])
def test_a_move_that_was_open_at_the_upgrade_is_settled(old, root, was_moved):
    sql(old, "UPDATE places SET source = name WHERE CAST(key AS TEXT) = 'spam-zh-invoices'")
    junked = root / ".Junk/new/spam-zh-invoices"
    if not was_moved:
        junked.rename(root / "new" / junked.name)
    old.run("run", "--once")
    assert junked.exists()
    assert_whole(old, root)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_statement_leaves_the_old_ledger(old, root, monkeypatch):
    for fatal in range(99):
        if not (child := os.fork()):
            left, run = iter(range(fatal, -1, -1)), Database.run
            monkeypatch.setattr(Database, "run", lambda *given: run(*given) if next(left) else os._exit(9))  # noqa: B023
            try:
                Ledger(old.state, writable=True)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        if sql(old, "PRAGMA user_version") == [(FORMAT,)]:
            break
        assert sql(old, "SELECT count(*) FROM events") == [(6,)]
    assert 20 < fatal < 98
    assert_whole(old, root)
