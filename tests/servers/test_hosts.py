"""Several hosts on one PostgreSQL."""

import os
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import chain, repeat
from unittest.mock import Mock

import psycopg
import pytest
from postgres import PASSWORD, Postgres, sql
from support import deliver, fill_maildir, letter, link, mail_in, move, wait_until

from spamwatch.batch.reader import read_one
from spamwatch.daemon.peers import Peers
from spamwatch.mailbox.learn.teacher import Teacher
from spamwatch.mailbox.mailbox import Site
from spamwatch.rules.places import State

pytestmark = [pytest.mark.slow, pytest.mark.sqlite]
ANN = "ann@example.org"


@pytest.fixture
def own_server():
    with Postgres("wal_writer_delay=10s") as server:  # so that a crash loses whatever was not made durable
        yield server


@pytest.fixture
def new_store(new_home, tmp_path):
    def make(database):
        home = new_home("store")
        home.database, home.maildir = database, fill_maildir(tmp_path / "vmail/example.org/ann")
        return home.init("--maildir", tmp_path / "vmail/*/*")

    return make


def assert_no_password(*homes):
    for home in homes:
        assert not any(PASSWORD in daemon.log for daemon in home.daemons)
        assert not home.config.stat().st_mode & 0o077


def test_an_mx_and_a_mail_store_have_one_memory(new_scorer, new_store, database):
    mx, store = new_scorer("mx", database), new_store(database)
    mx.start()
    store.start().wait_for("retrained")
    raw = letter("spam")
    wait_until(lambda: mx.check(ANN, raw) == "spam")
    junked = deliver(store.maildir / ".Junk", raw, "cur", ":2,S")
    store.run("retrain")
    assert store.labels() == (25, 25, 0)
    assert store.json("history")[0]["folder"] == "Junk"
    move(junked, store.maildir)
    wait_until(lambda: mx.check(ANN, raw) == "ham")
    assert mx.labels() == (26, 25, 1)
    store.daemons[0].stop()
    store.configure("block: example.com")
    deliver(store.maildir, letter("spam"))
    before = sql(database, "SELECT count(*) FROM history")
    assert "would move" in store.run("run", "--once", "--dry-run").out
    assert sql(database, "SELECT count(*) FROM history") == before


def test_one_host_trains_a_mailbox_and_another_takes_over_when_it_dies(new_scorer, database):
    first, second = new_scorer("first", database), new_scorer("second", database)
    first.start()
    first.tell(ANN, "ham", letter("ham", 0))
    first.daemons[0].wait_for("retrained")
    with psycopg.connect(database, autocommit=True) as trainer:
        trainer.execute("SELECT pg_advisory_lock(id) FROM spamwatch.mailboxes")
        first.teach(ANN)
        tries = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT pg_try%' AND datname = current_database()"
        wait_until(lambda: sql(database, tries))
        second.start()
        assert second.check(ANN, letter("spam")) == "unsure"
        first.daemons[0].stop(signal.SIGKILL)
        wait_until(lambda: len(sql(database, tries)) == 0)
    second.daemons[0].wait_for("retrained on 20 ham and 20 spam")
    assert second.check(ANN, letter("spam")) == "spam"
    wait_until(lambda: sql(database, "SELECT stale_since FROM mailboxes") == [(None,)])


@pytest.mark.parametrize("how", ["crashed", "frozen"])
def test_hosts_judge_while_the_database_is_away_and_recover(new_scorer, new_store, own_server, how):
    mx, store = new_scorer("mx", own_server.url()), new_store(own_server.url())
    mx.start()
    store.start().wait_for("retrained")
    wait_until((mx.path / "state/mailboxes" / ANN / "model").exists)

    def while_away():
        assert mx.check(ANN, letter("spam")) == "spam"
        assert mx.check(ANN, letter("spam", In_Reply_To="<maybe.hers@example.org>")) == "unsure"
        assert mx.tell(ANN, "ham", letter("ham")) == mx.tell("bob", "ham", letter("ham")) == "EX_TEMPFAIL"
        for home in (mx, store):
            done = home.run("status", code=1)
            assert "the database is away" in done.err
            assert PASSWORD not in done.out + done.err
        move(mail_in(store.maildir / ".Junk")[0], store.maildir)
        deliver(store.maildir, letter("spam"))
        store.daemons[0].wait_for("-> .Junk")

    if how == "frozen":
        with own_server.frozen():
            while_away()
    else:
        own_server.crash()
        mx.daemons[0].stop()
        done = mx.run("classify", "--mailbox", ANN, "-", stdin=letter("spam"))
        assert done.out.startswith("spam")
        assert "judged without your labels: the database is away" in done.err
        assert mx.run("filter", "--mailbox", ANN, stdin=letter("spam")).out.startswith("X-Spam-Flag: YES")
        mx.start()
        while_away()
        own_server.start()
    wait_until(lambda: mx.tell(ANN, "spam", letter("spam", "later")) == "EX_OK")
    wait_until(lambda: (mx.labels(), len(mx.json("history"))) == ((26, 25, 1), 3))
    assert store.labels() == (26, 25, 1)
    assert_no_password(mx, store)


def test_kills_and_restarts_under_load_lose_no_lesson_and_count_none_twice(new_scorer, own_server):
    """`USERS=10000` gives it its full size."""
    users, chance = int(os.environ.get("USERS", 300)), random.Random(1)
    hosts = [new_scorer(f"mx{number}", own_server.url()) for number in range(3)]
    daemons, done = [host.start() for host in hosts], threading.Semaphore(0)
    raw = letter("spam")

    def correct_once(number):
        user, chance = f"user{number}@example.org", random.Random(number)
        for label in ("ham", "spam"):
            while True:
                with suppress(OSError, IndexError):
                    chance.choice(hosts).check(user, raw + b"other")
                    if chance.choice(hosts).tell(user, label, raw) == "EX_OK":
                        break
                time.sleep(0.05)
        done.release()

    with ThreadPoolExecutor(8) as pool:
        results = pool.map(correct_once, range(users))
        for fault in range(6):
            for _ in range(users // 7):
                assert done.acquire(timeout=60)
            if fault % 2:
                own_server.crash()
                own_server.start()
            else:
                daemons[victim := chance.randrange(3)].stop(signal.SIGKILL)
                daemons[victim] = hosts[victim].start()
        list(results)
    url = own_server.url()
    labels = "SELECT label, act, count(*) FROM messages WHERE act != 'verdict' GROUP BY 1, 2"
    assert sql(url, labels) == [("spam", "moved", users)]
    assert sql(url, "SELECT count(*) FROM history WHERE kind = 'correction'") == [(users,)]
    trained = (
        "SELECT count(*) FROM models JOIN facts USING (mailbox) WHERE name = 'change' AND starts_with(mark, value)"
    )
    wait_until(lambda: sql(url, trained) == [(users,)], "for every model", 30 + users / 20)
    assert_no_password(*hosts)


def test_a_lesson_from_a_move_survives_a_crash_of_the_database(new_store, own_server):
    store = new_store(own_server.url())
    store.start().wait_for("retrained")
    move(mail_in(store.maildir)[0], store.maildir / ".Junk")
    with psycopg.connect(own_server.url()) as trainer:
        trainer.execute("SELECT pg_advisory_lock(id) FROM spamwatch.mailboxes")
        store.daemons[0].wait_for("learnt spam")
        own_server.crash()
        trainer.close()
    own_server.start()
    assert store.labels() == (24, 26, 1)


def test_labels_are_ordered_by_the_databases_clock(new_store, database, monkeypatch):
    mailbox, readings = new_store(database).mailbox(), [read_one(letter("ham")) for _ in range(3)]
    for reading, skew in zip(readings, (1e6, -1e6, 0), strict=True):
        with monkeypatch.context() as patch, mailbox.ledger.transaction():
            patch.setattr(time, "time", lambda now=time.time() + skew: now)  # noqa: B008
            Teacher(mailbox.ledger).teach_one("told", reading, "spam", is_mark=True)
    times = [entry.time for entry, _ in mailbox.ledger.labels.sizes()]
    assert times == sorted(times)
    assert times[-1] - times[0] < 1e5


def test_setting_database_carries_a_ledger_over_and_keeps_what_another_host_was_told(home, new_scorer, database):
    for name in ("kept", "rescued", "told"):
        home.drop(name, letter("spam", name))
    home.run("run", "--once")
    (home.spam / "rescued").rename(home.ham / "rescued")
    home.run("forget", home.spam / "s1.eml")
    before = home.json("status"), home.json("history"), home.json("classify", home.spam)
    alone = home.config.read_text()
    home.configure(f"database: {database}")
    assert home.json("status") == before[0]
    assert "Nothing new" in home.run("retrain").out
    (home.state / "model").unlink()
    assert (home.labels(), home.json("history"), home.json("classify", home.spam)) == ((26, 24, 1), *before[1:])
    assert sql(database, "SELECT count(*) FROM messages") == [(53,)]

    mx = new_scorer("mx", database)
    mx.start()
    assert mx.tell("default", "ham", letter("spam", "told")) == "EX_OK"
    home.config.write_text(alone)
    assert "another database" in home.run("run", "--once", code=1).err
    (home.state / "before-database.sqlite").rename(home.state / "ledger.sqlite")
    assert home.labels() == (26, 24, 1)
    home.configure(f"database: {database}")
    home.run("retrain")
    assert (home.labels(), len(home.json("history"))) == ((27, 24, 2), 3)


def test_a_scorers_ledgers_reach_the_other_hosts_and_no_other_database_will_do(new_scorer, postgres, database):
    old, new = new_scorer("old"), new_scorer("new", database)
    old.start()
    old.teach(ANN)
    old.configure(f"database: {database}")
    old.daemons[0].process.send_signal(signal.SIGHUP)
    new.start()
    wait_until(lambda: new.check(ANN, letter("spam")) == "spam")
    old.config.write_text(old.config.read_text().replace(database, postgres.new_database()))
    assert "another database" in old.run("retrain", code=1).err


def test_a_new_owner_starts_afresh_though_an_mx_has_judged_their_mail(new_scorer, new_store, database, tmp_path):
    mx, store = new_scorer("mx", database), new_store(database)
    store.run("retrain")
    mx.start()
    raw = letter("ham")
    assert mx.check(ANN, raw) == "ham"
    store.maildir.rename(tmp_path / "former")
    deliver(fill_maildir(store.maildir, each=0), raw)
    store.run("retrain")
    assert store.labels() == (0, 0, 0)
    wait_until(lambda: mx.check(ANN, letter("spam")) == "unsure")
    store.maildir.rename(tmp_path / "latter")
    (tmp_path / "former").rename(store.maildir)
    store.run("retrain")
    assert store.labels() == (25, 25, 0)


def test_a_stray_maildir_on_the_old_store_leaves_a_moved_user_alone(new_store, new_home, database, tmp_path):
    old, new = new_store(database), new_home("new")
    old.run("retrain")
    shutil.copytree(tmp_path / "vmail", tmp_path / "srv")
    new.init("--maildir", tmp_path / "srv/*/*", "--database", database)
    for stray in range(2):
        old.maildir.rename(tmp_path / f"former{stray}")
        fill_maildir(old.maildir, each=0)
        old.run("retrain")
        assert new.labels() == (25, 25, 0)


def test_a_ledger_follows_a_rename_and_leaves_nothing_to_the_old_name(new_store, database):
    store = new_store(database)
    store.run("retrain")
    store.maildir.rename(store.maildir.with_name("Anne"))
    store.run("retrain")
    fill_maildir(store.maildir, each=0)
    store.run("retrain")
    assert [(status["spam"], status["cut"] is None) for status in store.json("status")] == [(25, False), (0, True)]
    assert sql(database, "SELECT name FROM mailboxes ORDER BY 1") == [(ANN,), ("anne@example.org",)]
    fill_maildir(store.maildir.with_name("ANN"), each=1)
    assert "another mailbox would also be" in store.run("retrain", code=1).err


def test_a_model_that_the_database_has_lost_is_stored_again(new_store, database):
    store = new_store(database)
    for _ in range(2):
        store.run("retrain")
        assert len(sql(database, "DELETE FROM models RETURNING mark")) == 1


def test_an_unfit_name_in_the_database_is_no_path(new_scorer, database):
    mx = new_scorer("mx", database)
    sql(database, "INSERT INTO mailboxes VALUES (1, '../../elsewhere')")
    assert mx.json("status") == []


def test_the_listener_outlives_a_fault_that_is_not_the_databases(new_store, database):
    settings, own_name = new_store(database).mailbox().config, Mock(return_value=None)
    with closing(Peers(settings, Mock(own_name=own_name))):
        own_name.reset_mock()
        own_name.side_effect = chain([PermissionError(13, "Permission denied")], repeat(None))
        sql(database, "NOTIFY spamwatch_mailbox, 'bob'")
        wait_until(lambda: own_name.call_count > 1 and not Site(settings).database.fault)


def test_a_copy_whose_original_leaves_while_the_database_is_away_is_learnt_afterwards(new_store, own_server):
    store = new_store(own_server.url())
    daemon = store.start()
    daemon.wait_for("retrained")
    os.utime(original := mail_in(store.maildir)[0], (5, 5))
    link(original, store.maildir / ".Junk")
    wait_until(lambda: store.mailbox().ledger.places.in_state(State.COPY))
    own_server.crash()
    original.unlink()
    daemon.wait_for("mail stays where it is")
    own_server.start()
    daemon.wait_for("learnt spam")


def test_no_reply_is_junked_while_the_database_is_away(home, own_server):
    home.configure(f"database: {own_server.url()}")
    home.run("retrain")
    own_server.crash()
    assert [home.verdict(letter("spam", **headers)) for headers in ({}, {"In_Reply_To": "<a@b>"})] == ["spam", "unsure"]


def test_only_the_store_lets_a_verdict_expire(new_store, new_scorer, database):
    store, mx = new_store(database), new_scorer("mx", database)
    store.run("retrain")
    mx.run("filter", "--mailbox", ANN, stdin=letter("spam"))
    sql(database, "UPDATE messages SET time = 0, size = 0 WHERE act = 'verdict'")
    for host, left in ((mx, 51), (store, 50)):
        host.run("retrain")
        assert sql(database, "SELECT count(*) FROM messages") == [(left,)]


def test_a_locked_table_or_a_mistyped_reload_does_not_stop_verdicts(new_scorer, database):
    mx = new_scorer("mx", database)
    daemon = mx.start()
    mx.teach(ANN)
    wait_until(lambda: mx.check(ANN, letter("spam", 77)) == "spam")
    mx.config.write_text(mx.config.read_text().replace(PASSWORD, "wrong"))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("keeping the old config")
    with psycopg.connect(database) as admin:
        admin.execute("LOCK TABLE spamwatch.messages")
        assert mx.check(ANN, letter("spam")) == "spam"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hush4711@127.0.0.1:{port}/postgres",
        "postgresql://ann:a@hush4711@127.0.0.1:{port}/postgres",
        "postgresql://ann:hush4711/a@127.0.0.1:{port}/postgres",
        "postgresql://ann:hush4711%zz@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?password=a&hush4711",
        "postgresql://ann:{password}@127.0.0.1:{port}/postgres&password=hush4711",
        "host=127.0.0.1 password=hush4711",
    ],
)
def test_a_bad_url_is_refused_without_showing_its_password(new_home, postgres, url):
    home = new_home()
    done = home.run("init", home.path, "--database", url.format(port=postgres.port, password=PASSWORD), code=1)
    assert "database" in done.err
    assert "hush" not in done.out + done.err
    assert not home.config.exists()
