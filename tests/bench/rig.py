"""What the benchmarks share: corpora, timed processes and a table of results."""

import os
import random
import resource
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path
from statistics import median

SPAMWATCH = str(Path(sys.executable).with_name("spamwatch"))


def load_corpus(folder):
    """(label, bytes) for each message: from index.tsv (label, tab, path) in its order, or from ham/ and spam/."""
    folder = Path(folder)
    if (folder / "index.tsv").exists():
        rows = [line.split("\t") for line in (folder / "index.tsv").read_text().splitlines()]
        return [(label, (folder / path).read_bytes()) for label, path in rows]
    mail = [(label, path.read_bytes()) for label in ("ham", "spam") for path in sorted((folder / label).iterdir())]
    random.Random(0).shuffle(mail)
    return mail


def copies(corpus, count, tag):
    """The corpus over and over, with a line added that makes each message distinct."""
    for number, (label, raw) in enumerate(islice(cycle(corpus), count)):
        yield f"{tag}{number:06}.eml", label, raw + f"\n{tag}{number}\n".encode()


def write(mail, folder, by_label=False):
    paths = []
    for name, label, raw in mail:
        paths.append(folder / label / name if by_label else folder / name)
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        paths[-1].write_bytes(raw)
    os.sync()
    return paths


def timed(*command, stdin=b"", codes=(0,)):
    """Wall and CPU seconds of a whole process, its workers included."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(list(map(str, command)), input=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode in codes, done.stderr[-1000:]
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def in_turn(rounds, *jobs):
    """Run the jobs one after another, several times over, and return each one's median wall and CPU seconds."""
    results = [[job() for job in jobs] for _ in range(rounds)]
    return [tuple(map(median, zip(*column, strict=True))) for column in zip(*results, strict=True)]


def bogofilter(folder, flag, paths):
    names = "".join(f"{path}\n" for path in paths).encode()
    return timed("bogofilter", "-C", "-d", folder, "-b", flag, stdin=names, codes=(0, 1, 2))


class Home:
    def __init__(self, path, *arguments):
        self.path = path
        self.command = [SPAMWATCH, "--config", str(path / "spamwatch.yaml")]
        timed(SPAMWATCH, "init", path, *arguments)

    def time(self, *arguments, **options):
        return timed(*self.command, *arguments, **options)

    def output(self, *arguments):
        return subprocess.run([*self.command, *map(str, arguments)], capture_output=True, check=True, text=True).stdout

    def forget_all(self):
        shutil.rmtree(self.path / "state")

    @contextmanager
    def daemon(self, *arguments):
        """A running daemon that has caught up and dismissed its trainer."""
        log = self.path / "log"
        with (
            log.open("w") as file,
            subprocess.Popen([*self.command, "run", *map(str, arguments)], stderr=file) as process,
        ):
            try:
                wait(lambda: "watching" in log.read_text())
                time.sleep(1)
                wait(lambda: not is_training(process.pid))
                yield process
            finally:
                process.terminate()


def wait(condition, pause=0.02, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def family(pid):
    with suppress(OSError):
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
        return [pid, *(member for child in children for member in family(int(child)))]
    return []


def is_training(pid):
    """A daemon at rest has one child, the parser's helper."""
    return len(family(pid)) > 2


def megabytes(pid):
    """The resident memory of a process and all its descendants. Shared pages count in each."""
    pages = 0
    for member in family(pid):
        with suppress(OSError):
            pages += int(Path(f"/proc/{member}/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1e6


def peak_megabytes(*command):
    peak = 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, megabytes(process.pid))
            time.sleep(0.01)
    return peak


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15])) / os.sysconf(
        "SC_CLK_TCK"
    )


def row(job, result):
    print(f"{job:46}{result}", flush=True)
