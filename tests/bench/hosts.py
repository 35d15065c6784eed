"""Time spamd on PostgreSQL beside SQLite, and count what a mailbox costs there. Needs Linux and PostgreSQL.

usage: hosts.py CORPUS [rate] [site]

`rate` has one mailbox that has learnt 6,000 messages. `site` has three daemons and MAILBOXES (10,000) mailboxes, of
which each has learnt 30, and one in a hundred 1,000.
"""

import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from rig import Home, copies, cpu_seconds, family, load_corpus, megabytes, row, wait, write

sys.path.append(str(Path(__file__).parent.parent))

from postgres import Postgres, sql
from support import ask, request

from spamwatch.batch.reader import read_one
from spamwatch.batch.workers import spread
from spamwatch.config import settings as config
from spamwatch.mailbox.learn.teacher import Taught, Teacher
from spamwatch.mailbox.mailbox import Mailbox, Site
from spamwatch.mailbox.retrain import refresh_model
from spamwatch.rules.labels import Act, Lesson
from spamwatch.stores.store import Store

MAILBOXES = int(os.environ.get("MAILBOXES", 10_000))
CHECKS = 300  # in one turn; the machine's speed drifts


class Scorer(Home):
    def __init__(self, path, url=None):
        self.address = path / "spamd"
        super().__init__(path, "--spamd", self.address, *(["--database", url] if url else []))
        self.config = config.load(path)

    def check(self, user, raw):
        reply = ask(self.address, request("CHECK", raw, f"User: {user}"))
        assert b"EX_OK" in reply
        return reply

    def tell(self, user, label, raw):
        told = request("TELL", raw, f"User: {user}", f"Message-class: {label}", "Set: local")
        assert b"EX_OK" in ask(self.address, told)


def compare(title, corpus, scorers, users):
    """CHECKs a second, in turn, for users at random."""
    chance = random.Random(0)
    for clients in (1, 20):
        rates = [[], []]
        for turn in range(40):
            asked = [
                (chance.choice(users), raw)
                for _, _, raw in copies(chance.sample(corpus, CHECKS), CHECKS, f"{title}{clients}x{turn}")
            ]
            for scorer, its in zip(scorers, rates, strict=True):
                with ThreadPoolExecutor(clients) as pool:
                    start = time.perf_counter()
                    list((pool.map if clients > 1 else map)(scorer.check, *zip(*asked, strict=True)))
                    its.append(CHECKS / (time.perf_counter() - start))
        alone, shared = map(median, rates)
        row(f"CHECK, {title}, {clients} at once", f"{shared:.0f} a second against {alone:.0f}: {shared / alone:.0%}")


def rate(corpus, root, server):
    write(copies(corpus, 6000, "a"), root / "mail", by_label=True)
    scorers = Scorer(root / "alone"), Scorer(root / "shared", server.new_database())
    for scorer in scorers:
        scorer.time("retrain", "--mailbox", "ann", "--ham", root / "mail/ham", "--spam", root / "mail/spam")
    with scorers[0].daemon(), scorers[1].daemon() as daemon:
        compare("one mailbox", corpus, scorers, ["ann"])
        row("the daemon", f"{megabytes(daemon.pid):.0f} MB")


def site(corpus, root, server):
    url, users = server.new_database(), [f"user{number}@example.org" for number in range(MAILBOXES)]
    sql(url, "CREATE EXTENSION pg_stat_statements SCHEMA public")
    alone, hosts = Scorer(root / "many"), [Scorer(root / f"mx{number}", url) for number in range(3)]
    sides = {side: [raw for label, raw in corpus if label == side] for side in ("ham", "spam")}

    def statements(action, times):
        sql(url, "SELECT public.pg_stat_statements_reset()")
        for number in range(times):
            action(number)
        settle()
        counted = "SELECT sum(calls) FROM public.pg_stat_statements WHERE toplevel AND query !~ 'pg_stat|random|count'"
        return f"{sql(url, counted)[0][0] / times:.1f}"

    def settle():
        wait(lambda: sql(url, "SELECT count(*) FROM mailboxes WHERE stale_since IS NOT NULL") == [(0,)], 0.5, 900)

    def database_seconds():
        time.sleep(0.5)  # for our own last connection to end
        return sum(map(cpu_seconds, family(server.process.pid)))

    def size(*tables):
        return sum(sql(url, f"SELECT pg_total_relation_size('{table}')")[0][0] for table in tables)

    readings = {side: list(map(read_one, mail)) for side, mail in sides.items()}

    def teach(number):
        chance, scale = random.Random(number), 10 if number % 100 else 333
        examples = [
            Taught("", reading, Lesson(label, Act.BULK), time.time())
            for label, count in (("ham", 2 * scale), ("spam", scale))
            for reading in chance.sample(readings[label], count)
        ]
        for scorer in (alone, hosts[0]):
            mailbox = Mailbox(users[number], Store(), Site(scorer.config)).open()
            with mailbox.ledger.transaction():
                Teacher(mailbox.ledger).teach(examples)
            refresh_model(mailbox)
            mailbox.close()

    list(spread(teach, range(MAILBOXES)))
    with ExitStack() as stack:
        stack.enter_context(alone.daemon())
        daemons = [stack.enter_context(host.daemon()) for host in hosts]
        sql(url, "ANALYZE")
        [(messages,)] = sql(url, "SELECT count(*) FROM messages")
        row("bytes for a mailbox", f"{size('mailboxes', 'facts') / MAILBOXES:.0f}")
        row("bytes for a message", f"{size('messages') / messages:.0f}, and {size('tokens') / messages:.0f} of tokens")
        models = sql(url, "SELECT percentile_disc(ARRAY[0.5, 0.995]) WITHIN GROUP (ORDER BY length(data)) FROM models")
        row("bytes for a model of 30 and of 1,000", "{} and {}".format(*models[0][0]))
        compare(f"{MAILBOXES} mailboxes", corpus, (alone, hosts[0]), users)
        row("bytes for a verdict's history", f"{size('history') / sql(url, 'SELECT count(*) FROM history')[0][0]:.0f}")
        mail = [raw for _, _, raw in copies(corpus, 1000, "z")]
        before = database_seconds()
        row("statements for a CHECK", statements(lambda n: hosts[0].check(users[n], mail[n]), min(1000, MAILBOXES)))
        row("the database's CPU for 1,000 CHECKs", f"{database_seconds() - before:.2f} s")
        told = statements(lambda n: hosts[0].tell(users[n], "spam", mail[n]), 100)
        row("statements for a TELL and what follows", told)
        delays, peak = [], 0
        for number in range(0, MAILBOXES, MAILBOXES // 20):
            copy = hosts[1].path / "state/mailboxes" / users[number] / "model"
            copy.unlink(missing_ok=True)
            start = time.perf_counter()
            hosts[0].tell(users[number], "spam", sides["ham"][number % 100] + b"told")
            wait(copy.exists, 0.005)
            delays.append(time.perf_counter() - start)
            peak = max(peak, megabytes(daemons[0].pid))
        row("from a TELL to the model on another host", f"median {median(delays):.2f} s, worst {max(delays):.2f} s")
        row("that daemon by then, trainers included", f"{peak:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    for part in sys.argv[2:] or ("rate", "site"):
        counting = ["shared_preload_libraries=pg_stat_statements"] * (part == "site")
        with TemporaryDirectory() as folder, Postgres(*counting) as server:
            {"rate": rate, "site": site}[part](load_corpus(sys.argv[1]), Path(folder), server)
