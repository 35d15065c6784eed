"""The same queries on both databases. In PostgreSQL another mailbox has the same messages, and must never show."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from postgres import sql

from spamwatch.ledger import history
from spamwatch.ledger.history import Event
from spamwatch.ledger.ledger import Ledger
from spamwatch.ledger.postgres.server import Postgres
from spamwatch.ledger.postgres.tables import SharedTables
from spamwatch.rules.labels import Act, Entry

DIGESTS = [bytes([number]) * 16 for number in range(12)]
START = 1_800_000_000


def act(ledger, chance):
    labels, some = ledger.labels, chance.sample(DIGESTS, chance.choice([1, 4]))
    label, when = chance.choice(["ham", "spam"]), START + chance.randrange(90 * 86400)
    entries = [Entry(d, label, chance.choice(list(Act)), "ham", when + d[0], chance.random() < 0.5) for d in some]
    entries = [
        e._replace(
            sender=e.digest[0] % 3, read_on=chance.randrange(-1, 4), authenticated=e.sure, server=e.digest[1] % 9
        )
        for e in entries
    ]
    kind = chance.choice(["verdict", "correction"])
    events = [Event(when, kind, digest, "caf\udce9", label, chance.random(), "why?") for digest in some]
    if (choice := chance.randrange(10)) == 9:
        return ledger.trim(when)
    with ledger.transaction():
        [
            *[lambda: labels.write([(entry, chance.randbytes(chance.choice([0, 8]))) for entry in entries], 1)] * 3,
            lambda: labels.update(entries),
            lambda: labels.add_sent({digest[0] << 48: when for digest in some}),
            lambda: labels.facts.__setitem__("change", str(when)),
            *[lambda: ledger.history.add(events)] * 2,
            lambda: ledger.history.remove_corrections(some[0], when),
        ][choice]()
    return None


def everything(ledger):
    labels, past = ledger.labels, ledger.history
    return (
        (labels.of(DIGESTS), labels.tokens(DIGESTS), labels.sizes(0), labels.totals(), labels.count(), labels.habits()),
        (
            labels.dealings([1, 2], []),
            labels.dealings([1, 2], [7, 2**55]),
            sorted(labels.passed()),
            labels.mark(),
            sorted(labels.with_old_tokens()),
            sorted(labels.sent()),
        ),
        (labels.sent_among([1 << 48, 2 << 48]), sorted(labels.expired(START + 60 * 86400))),
        (past.all(), past.latest("correction"), past.last_verdict(DIGESTS[0]), sorted(past.by_quarter_hour(START))),
        list(past.verdicts(["ham", "spam"], START, near=0.5, unlabelled=True)),
    )


@pytest.mark.parametrize("seed", range(2))
def test_both_databases_answer_alike(tmp_path, database, monkeypatch, seed):
    monkeypatch.setattr(history, "_MAX_EVENTS", 25)
    server = Postgres(database)
    alone = Ledger(tmp_path / "alone", writable=True)
    ann, bob = (Ledger(tmp_path / name, writable=True, shared=SharedTables(server, name)) for name in ("ann", "bob"))
    for step in range(120):
        for ledger in (alone, ann):
            act(ledger, random.Random(f"{seed} {step}"))
        act(bob, random.Random(f"other {seed} {step}"))
        assert everything(ann) == everything(alone)
    ann.copy_to(tmp_path / "ledger.sqlite")
    assert Ledger(tmp_path, writable=False).labels.tokens(DIGESTS) == alone.labels.tokens(DIGESTS) != {}
    bob.clear()
    assert (bob.labels.count(), everything(ann)) == (0, everything(alone))
    sql(database, "DELETE FROM mailboxes WHERE name = 'ann'")
    assert sql(database, "SELECT count(*) FROM tokens") == [(0,)]


def test_a_transaction_that_loses_its_connection_leaves_nothing(tmp_path, database):
    ledger = Ledger(tmp_path, writable=True, shared=SharedTables(Postgres(database), "ann"))
    others = "pid != pg_backend_pid() AND datname = current_database()"
    with pytest.raises(Exception, match="database is away"), ledger.transaction():
        ledger.labels.add_sent({1: 0})
        assert ledger.labels.sent() == {1: 0}
        sql(database, f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE {others}")
        with pytest.raises(Exception, match="database is away"):
            ledger.labels.sent()
        ledger.labels.add_sent({3: 0})
    assert ledger.labels.sent() == {}
    sql(database, f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE {others}")
    assert abs(ledger.labels.now() - time.time()) < 3600  # an idle one is replaced unnoticed


def test_hosts_that_start_together_write_one_at_a_time(tmp_path, database):
    def count(number):
        ledger = Ledger(tmp_path, writable=True, shared=SharedTables(Postgres(database), "ann"), has_places=False)
        for _ in range(50):
            with ledger.transaction():
                ledger.labels.facts["count"] = int(ledger.labels.facts["count"] or 0) + 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    assert sql(database, "SELECT value FROM facts") == [("200",)]
    sql(database, "UPDATE format SET version = version + 1")
    with pytest.raises(Exception, match="newer version"):
        count(0)
