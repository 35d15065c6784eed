"""Floods, thousands of mailboxes, and mail that is built to be slow. Needs Linux.

usage: stress.py CORPUS [burst] [host] [crowd] [hostile]
"""

import os
import random
import sys
import time
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from rig import Home, copies, cpu_seconds, is_training, load_corpus, megabytes, row, wait, write

sys.path.append(str(Path(__file__).parent.parent))

from support import make_maildir

from spamwatch.mail.message import parse
from spamwatch.mail.tokens import tokenize


def burst(corpus, root):
    home = Home(root / "burst")
    write(copies(corpus, 1000, "a"), home.path, by_label=True)
    with home.daemon():
        start = time.perf_counter()
        for name, _, raw in copies(corpus, 50_000, "b"):
            (home.path / "inbox" / name).write_bytes(raw)
        wait(lambda: not os.listdir(home.path / "inbox"), 0.2)
        seconds = time.perf_counter() - start
    filed = len(list(home.path.glob("*am/b*")))
    row("a burst of 50,000", f"{filed} filed in {seconds:.1f} s; {home.output('retrain').splitlines()[0]}")


def deliver(box, name, raw):
    (box / "tmp" / name).write_bytes(raw)
    return (box / "tmp" / name).rename(box / "new" / name)


def time_one(box, name):
    start, path = time.perf_counter(), deliver(box, name, b"From: a@offers.example\n\n" + name.encode())
    wait(lambda: not path.exists(), 0.001)
    return time.perf_counter() - start


def host(corpus, root):
    chance, boxes = random.Random(0), [root / f"vmail/example.org/user{n}/Maildir" for n in range(300)]
    for box in boxes:
        make_maildir(box, ".Junk")
        for name, label, raw in copies(chance.sample(corpus, 300), 300, "a"):
            (box / (".Junk/cur" if label == "spam" else "cur") / f"{name}:2,S").write_bytes(raw)
    home = Home(root / "host", "--maildir", root / "vmail/*/*/Maildir")
    with (home.path / "spamwatch.yaml").open("a") as config:
        config.write("metrics: metrics.prom\nblock: offers.example\n")
    row("first retrain of 300 mailboxes", f"{home.time('retrain')[0]:.1f} s")
    row("status of 300 mailboxes", f"{home.time('status')[0]:.1f} s")

    with home.daemon() as daemon:
        peak, mail = 0, copies(corpus, 10**6, "b")
        for round_number in range(10):
            for box in boxes:
                name, _, raw = next(mail)
                deliver(box, name, raw)
            for box in boxes[round_number::10]:
                next((box / ".Junk/cur").iterdir()).rename(box / "cur/rescued:2,S")
            for _ in range(20):
                peak = max(peak, megabytes(daemon.pid))
                time.sleep(0.1)
        links = [os.readlink(fd) for fd in Path(f"/proc/{daemon.pid}/fd").iterdir() if fd.exists() or fd.is_symlink()]
        row(
            "300 mailboxes receiving and correcting", f"peak {peak:.0f} MB, {links.count('anon_inode:inotify')} inotify"
        )
        wait(lambda: not is_training(daemon.pid))

        for path in write(islice(mail, 20_000), boxes[0] / "tmp"):
            path.rename(boxes[0] / "new" / path.name)
        last, delays = deliver(boxes[0], "z", b"From: a@offers.example\n\nlast"), []
        while last.exists():
            delays.append(time_one(boxes[1 + len(delays) % 299], f"probe{len(delays)}"))
        row(
            "another mailbox during a burst of 20,000",
            f"median {median(delays):.3f} s, worst {max(delays):.3f} s of {len(delays)}",
        )


def crowd(corpus, root):
    boxes = [root / f"vmail/example.org/user{number}" for number in range(3000)]
    for box in boxes:
        make_maildir(box, ".Junk")
    home = Home(root / "crowd", "--maildir", root / "vmail/*/*")
    with (home.path / "spamwatch.yaml").open("a") as config:
        config.write("block: offers.example\n")
    start = time.perf_counter()
    with home.daemon() as daemon:
        row("3,000 empty Maildirs, until it has caught up", f"{time.perf_counter() - start:.0f} s")
        time.sleep(10)
        before = cpu_seconds(daemon.pid)
        time.sleep(30)
        row("idle", f"{megabytes(daemon.pid):.0f} MB, {(cpu_seconds(daemon.pid) - before) / 30:.1%} of a core")
        delays = [time_one(box, "probe") for box in boxes[::30]]
        row("from delivery to Junk", f"median {median(delays):.3f} s, worst {max(delays):.2f} s")


def hostile(corpus, root):
    html, parts = b"Content-Type: text/html\n\n", b"Content-Type: multipart/mixed; boundary=b\n\n"
    many = 2_000_000
    cases = {
        "nested parts": b"".join(b"Content-Type: multipart/mixed; boundary=%dx\n\n--%dx\n" % (n, n) for n in range(99))
        + b"\n-" * 40_000_000,
        "many parts": parts + b"--b\nContent-Type: text/html; name=\xe9\n\n<b>\xe9\xe8 caf\xe9\n" * 100_000,
        "many headers": b"Subject: =?x?q?\xe9?= \xe9\nFrom: \xe9\n" * 500_000,
        "stray lines": b"To: a\nb\n" * many,
        "unclosed encoded words": (b"Subject: " + b"=?a?q?" * 700 + b"\n") * 1000,
        "semicolons after a quote": parts
        + b"".join(b'--b\nContent-Type: a/%d; name="%s\n\n' % (n, b";" * 4000) for n in range(999)),
        "nested elements": html + b"<div><b x=1>" * many,
        "reopened tags": html + b"".join(b"<p><b x=%d>a" % n for n in range(9000)),
        "slow selectors": html
        + b"<style>"
        + b"div div b, * > * i, :not(a) div p {color:red}" * 999
        + b"</style>"
        + b"<div>" * 9000,
        "hidden in hidden": html + b"<div style='color:#fff' hidden>word " * 19_000,
        "style sheets": html + b"<style>" + b"a{b:'c;@media{(" * 500_000,
        "long styles": html + (b"<p style='" + b"color:(;" * 50_000 + b"'>") * 20,
        "disguises": b"Content-Type: text/plain; charset=utf-8\n\n" + "aе\u0332 ".encode() * many,
        "attributes": html + b"<a " + b"x= " * 3 * many,
        "unclosed markup": html + b"<!--<style><a '" * many,
        "entities": html + b"&a&#1&notit" * many,
        "combining marks": b"Content-Type: text/plain; charset=utf-8\n\na" + "\u0301\u0316".encode() * many,
        "quoted-printable": b"Content-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n"
        + b"=\t= =" * 9 * many,
        "random bytes": random.Random(0).randbytes(100_000_000),
        "one line": b"Subject: " + b"a" * 100_000_000,
        "CRLF": b"Subject: x\r\n" + b"\r\n" * 50_000_000,
        "UTF-16": "Subject: x\n\n".encode("utf-16") + b"\x00\xd8" * 50_000_000,
    }
    chance = random.Random(0)
    for number in range(3000):
        raw = chance.choice(corpus)[1]
        at = chance.randrange(len(raw))
        cases[f"mutation {number}"] = raw[:at], raw[at : at + chance.randint(1, 30)], raw[at:]
    times = {}
    for name, case in cases.items():
        raw = case if isinstance(case, bytes) else case[0] + case[1] * 20_000 + case[2]
        start = time.perf_counter()
        tokenize([parse(raw)])
        times[name] = time.perf_counter() - start
    for name in sorted(times, key=times.get, reverse=True)[:12]:
        row(name, f"{times[name]:.2f} s")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    with TemporaryDirectory() as folder:
        for part in sys.argv[2:] or ("burst", "host", "crowd", "hostile"):
            globals()[part](load_corpus(sys.argv[1]), Path(folder))
