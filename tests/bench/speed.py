"""Time spamwatch beside bogofilter, as whole processes, in turn. Needs Linux and bogofilter.

usage: speed.py CORPUS [batch] [start] [latency] [spamd] [correction] [scale] [idle] [review]

CORPUS is a folder with ham/ and spam/, or with an index.tsv. With no part named, all of them run.
"""

import os
import select
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

from rig import (
    SPAMWATCH,
    Home,
    bogofilter,
    copies,
    cpu_seconds,
    in_turn,
    is_training,
    load_corpus,
    megabytes,
    peak_megabytes,
    row,
    timed,
    wait,
    write,
)

ROUNDS = int(os.environ.get("ROUNDS", 5))
LEARNT = int(os.environ.get("LEARNT", 6000))


def time_correction(home, ham):
    """Seconds from its move into spam/ until the running daemon has written the new model."""
    model = home.path / "state/mailboxes/default/model"
    before, start = model.stat().st_mtime_ns, time.perf_counter()
    ham.rename(home.path / "spam" / f"moved-{ham.name}")
    wait(lambda: model.stat().st_mtime_ns != before, 0.005)
    return time.perf_counter() - start


class Bench:
    def __init__(self, corpus, root):
        self.corpus, self.root = corpus, root
        self.home = Home(root / "home")
        self.learnt = write(copies(corpus, LEARNT, "a"), self.home.path, by_label=True)
        self.new = write(copies(corpus, 3 * LEARNT, "b"), root / "new")
        self.wordlist = root / "bogofilter"
        self.train_bogofilter()
        self.home.time("retrain")
        shutil.copytree(self.home.path / "state", root / "trained")

    def train_bogofilter(self):
        shutil.rmtree(self.wordlist, ignore_errors=True)
        sides = (("-n", "ham"), ("-s", "spam"))
        times = [bogofilter(self.wordlist, f, [p for p in self.learnt if p.parent.name == label]) for f, label in sides]
        return tuple(map(sum, zip(*times, strict=True)))

    def reset(self):
        """Back to the trained state, with nothing filed."""
        for path in self.home.path.glob("spam/moved-*"):
            path.rename(self.home.path / "ham" / path.name.removeprefix("moved-"))
        for path in self.home.path.glob("*am/[!a]*"):
            path.unlink()
        self.home.forget_all()
        shutil.copytree(self.root / "trained", self.home.path / "state")

    def one_call(self, pause=0):
        """Median seconds of one bogofilter process for one message. A pause lets the CPU's caches go cold."""
        command = ["bogofilter", "-C", "-d", self.wordlist, "-TT", "-I"]
        return median(time.sleep(pause) or timed(*command, path, codes=(0, 1, 2))[0] for path in self.new[:300])

    def batch(self):
        home = self.home

        def first_retrain():
            home.forget_all()
            return home.time("retrain")

        def run_once():
            for path in self.new:
                os.link(path, home.path / "inbox" / path.name)
            os.sync()
            try:
                return home.time("run", "--once")
            finally:
                self.reset()

        def versus(ours, theirs):
            cpu = f"CPU {ours[1]:.2f} s against {theirs[1]:.2f} s"
            return f"{theirs[0] / ours[0]:.2f}x: {ours[0]:.2f} s against {theirs[0]:.2f} s; {cpu}"

        ours, theirs, once = in_turn(
            ROUNDS,
            lambda: home.time("classify", "--json", self.root / "new"),
            lambda: bogofilter(self.wordlist, "-TT", self.new),
            run_once,
        )
        row(f"classify, {len(self.new)} messages", versus(ours, theirs))
        row(f"run --once, {len(self.new)} messages", versus(once, theirs))
        ours, theirs, again = in_turn(ROUNDS, first_retrain, self.train_bogofilter, lambda: home.time("retrain"))
        row(f"first retrain, {LEARNT} messages", versus(ours, theirs))
        row("retrain with nothing new", f"{again[0] / ours[0]:.2f} of the first: {again[0]:.3f} s")
        size = sum(path.stat().st_size for path in (home.path / "state").rglob("*") if path.is_file())
        row("state", f"{size / 1e6:.1f} MB")

    def start(self):
        path = self.root / "one.eml"
        path.write_text(
            "Subject: Grüße\nContent-Type: text/plain; charset=utf-8\n\nBis Dienstag, schöne Grüße\n", "utf-8"
        )
        jobs = [
            lambda: timed(SPAMWATCH, "--help"),
            lambda: timed(sys.executable, "-c", "import click"),
            lambda: self.home.time("classify", path),
            lambda: timed(sys.executable, "-c", "import numpy"),
            lambda: self.home.time("filter", stdin=path.read_bytes()),
        ]
        usage, click, one, numpy, piped = (wall for wall, _ in in_turn(4 * ROUNDS, *jobs))
        row("--help", f"{usage / click:.2f} times `import click`: {usage * 1000:.0f} ms")
        row("classify one file", f"{one / numpy:.2f} times `import numpy`: {one * 1000:.0f} ms")
        row("filter one message", f"{piped * 1000:.0f} ms")
        with self.home.daemon():
            (piped, _), (bare, _) = in_turn(4 * ROUNDS, jobs[-1], lambda: timed(sys.executable, "-c", ""))
        row("the same, with the daemon running", f"{piped / bare:.2f} starts of a bare Python: {piped * 1000:.0f} ms")
        self.reset()

    def latency(self):
        call = self.one_call()
        row("one bogofilter call", f"{call * 1000:.2f} ms; at 50 a second, {self.one_call(0.017) * 1000:.2f} ms")
        with self.home.daemon():
            for title, tag, correcting in (
                ("drop to filed", "c", False),
                ("drop to filed, while retraining", "d", True),
            ):
                delays = self.drop_steadily(tag, correcting)
                middle, high = median(delays), quantiles(delays, n=100)[98]
                shown = [f"{delay * 1000:.2f} ms ({delay / call:.2f} calls)" for delay in (middle, high)]
                row(title, "median {}, 99% {}".format(*shown))
        self.reset()

    def drop_steadily(self, tag, correcting):
        """Seconds from the rename into the inbox to the rename out of it, at 50 messages a second."""
        from watchdog.observers.inotify_c import InotifyConstants, inotify_add_watch, inotify_init

        home = self.home.path
        events = inotify_init()
        inotify_add_watch(events, bytes(home / "inbox"), InotifyConstants.IN_MOVED_FROM)
        ham = iter([path for path in self.learnt if path.parent.name == "ham"])
        delays = []
        for number, path in enumerate(write(copies(self.corpus, 1000, tag), self.root / tag)):
            if correcting and number % 20 == 0:
                moved = next(ham)
                moved.rename(home / "spam" / f"moved-{moved.name}")
            start = time.perf_counter()
            path.rename(home / "inbox" / path.name)
            assert select.select([events], [], [], 10)[0]
            delays.append(time.perf_counter() - start)
            os.read(events, 4096)
            time.sleep(max(0, 0.02 - delays[-1]))
        os.close(events)
        return delays

    def spamd(self):
        address = str(self.root / "spamd")

        def ask(raw):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(address)
                client.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(raw), raw))
                return client.recv(4096).startswith(b"SPAMD/1.1 0 EX_OK\r\nSpam: ")

        call = self.one_call()
        with self.home.daemon("--spamd", address):
            for clients, tag in ((1, "e"), (100, "f")):
                mail = [raw for _, _, raw in copies(self.corpus, LEARNT, tag)]
                with ThreadPoolExecutor(clients) as pool:
                    start = time.perf_counter()
                    answers = list((pool.map if clients > 1 else map)(ask, mail))
                    rate = len(mail) / (time.perf_counter() - start)
                row(
                    f"spamd CHECK, {clients} at once",
                    f"{rate:.0f} a second ({rate * call:.1f}x bogofilter's calls), {answers.count(False)} errors",
                )
        self.reset()

    def scale(self):
        for count in (LEARNT, 10 * LEARNT):
            home = Home(self.root / f"scale{count}")
            paths = write(copies(self.corpus, count, "g"), home.path, by_label=True)
            with (home.path / "mbox").open("wb") as mbox:
                for path in paths:
                    raw = path.read_bytes()
                    raw = raw.partition(b"\n")[2] if raw.startswith(b"From ") else raw
                    mbox.write(b"From - Mon Jan  4 10:00:00 2027\n" + raw.replace(b"\nFrom ", b"\n>From ") + b"\n")
            times = {"mbox import": Home(home.path / "other").time("retrain", "--ham", home.path / "mbox")}
            peak = peak_megabytes(*home.command, "retrain")
            home.forget_all()
            times["retrain"] = home.time("retrain")
            times["retrain again"] = home.time("retrain")
            times["classify"] = home.time("classify", "--json", home.path / "ham", home.path / "spam")
            times["evaluate"] = home.time("evaluate")
            times["explain"] = home.time("explain", paths[0])
            times["status"] = home.time("status")
            write(copies(self.corpus, count, "h"), home.path / "inbox")
            times["run --once"] = home.time("run", "--once")
            with home.daemon():
                times["a correction, until the new model"] = (time_correction(home, next(home.path.glob("ham/h*"))),)
            for job, (wall, *_) in times.items():
                row(f"{count}: {job}", f"{wall:.2f} s, {wall / count * 1e6:.0f} µs a message")
            row(f"{count}: retrain's memory, workers included", f"{peak:.0f} MB")
            shutil.rmtree(home.path)

    def correction(self):
        delays = []
        with self.home.daemon() as daemon:
            for path in [path for path in self.learnt if path.parent.name == "ham"][:ROUNDS]:
                delays.append(time_correction(self.home, path))
                wait(lambda: not is_training(daemon.pid))
        row("from a correction to the new model", f"{median(delays):.2f} s")
        self.reset()

    def review(self):
        home, fetch = self.home, build_opener(ProxyHandler({})).open
        write(copies(self.corpus, 50_000, "r"), home.path / "inbox")
        home.time("run", "--once")
        row("history, of 50,000 verdicts", f"{median(home.time('history')[0] for _ in range(ROUNDS)):.2f} s")
        with subprocess.Popen([*home.command, "review"], stdout=subprocess.PIPE, text=True) as server:
            try:
                link = server.stdout.readline().split()[1]
                first = quote(home.output("history", "--limit", 1).split()[-1])
                for page in (
                    f"?list=all&q={first}",  # before anything has been read ahead
                    "",
                    "?list=junked",
                    "?list=all&page=100",
                    "?list=misplaced",
                    "overview",
                    "?list=all&q=nothing-has-this",
                    "?list=all&q=nor-this",
                ):
                    start = time.perf_counter()
                    reply = fetch(link + page)
                    lines, drawn = reply.read().count(b"<li>"), time.perf_counter() - start
                    while reply.status == 202:
                        reply = fetch(link + page)
                    whole = time.perf_counter() - start
                    row(f"review: /{page}", f"{lines} lines after {drawn:.2f} s, and whole after {whole:.2f} s")
            finally:
                server.terminate()
        self.reset()

    def idle(self):
        home = Home(self.root / "idle")
        write(copies(self.corpus, 100_000, "i"), home.path, by_label=True)
        home.time("retrain")
        with home.daemon() as daemon:
            home.path.joinpath("inbox/one.eml").write_bytes(self.corpus[0][1])
            before = cpu_seconds(daemon.pid)
            time.sleep(30)
            row(
                "idle with 100,000 messages",
                f"{megabytes(daemon.pid):.0f} MB, {(cpu_seconds(daemon.pid) - before) / 30:.2%} of a core",
            )


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    with TemporaryDirectory() as folder:
        bench = Bench(load_corpus(sys.argv[1]), Path(folder))
        for part in sys.argv[2:] or ("batch", "start", "latency", "spamd", "correction", "scale", "idle", "review"):
            getattr(bench, part)()
