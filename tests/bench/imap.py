"""An IMAP account on a real Dovecot, behind 50 ms of delay each way. Needs Dovecot and mbsync.

usage: imap.py CORPUS [set_up] [latency] [burst] [quiet]
"""

import re
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from rig import Home, copies, in_turn, load_corpus, row, timed, wait

sys.path.append(str(Path(__file__).parent.parent))
from imap_server import PASSWORD, ImapServer, Relay

MBSYNC = """IMAPStore far\nHost 127.0.0.1\nPort {}\nUser {}\nPass "{}"\nSSLType None\nAuthMechs LOGIN\n
MaildirStore near\nPath {path}/\nInbox {path}/INBOX\n
Channel all\nFar :far:\nNear :near:\nPatterns *\nCreate Near\nSyncState *\n"""


def filled(server, mail):
    user = server.new_user()
    user.client.create_folder("Junk")
    for label, folder in (("ham", "INBOX"), ("spam", "Junk")):
        raws = [raw for _, kind, raw in mail if kind == label]
        for raw in raws:
            user.put(raw.replace(b"\0", b""), folder)
    return user


def set_up_home(root, user, relay):
    url = f"imap://{user.name}@127.0.0.1:{relay.port}"
    return Home(Path(mkdtemp(dir=root)), "--imap", url, "--password-command", f"echo {PASSWORD}")


def set_up(corpus, root, server, relay):
    user = filled(server, list(copies(corpus, 5000, "a")))

    def ours():
        start = time.perf_counter()
        set_up_home(root, user, relay)
        return (time.perf_counter() - start,)

    def mbsync():
        path = Path(mkdtemp(dir=root))
        (path / "rc").write_text(MBSYNC.format(relay.port, user.name, PASSWORD, path=path))
        return timed("mbsync", "-c", path / "rc", "all")

    (we,), (they, _) = in_turn(3, ours, mbsync)
    row("set-up on 5,000 messages", f"{we:.1f} s, against mbsync's {they:.1f} s")


def latency(corpus, root, server, relay):
    user = filled(server, list(copies(corpus, 500, "a")))
    home, delays = set_up_home(root, user, relay), []
    with (home.path / "spamwatch.yaml").open("a") as config:
        config.write("block: offers.example\n")
    with home.daemon():
        time.sleep(5)
        for number in range(20):
            before, start = user.client.folder_status("Junk"), time.perf_counter()
            user.put(b"From: a@offers.example\n\n%d" % number)
            wait(lambda: user.client.folder_status("Junk") != before)  # noqa: B023
            delays.append(time.perf_counter() - start)
            time.sleep(3)
    row("from delivery to Junk", f"median {median(delays):.2f} s, worst {max(delays):.2f} s")


def burst(corpus, root, server, relay):
    user = filled(server, list(copies(corpus, 500, "a")))
    home = set_up_home(root, user, relay)
    with (home.path / "spamwatch.yaml").open("a") as config:
        config.write("block: offers.example\n")
    spam = [raw for _, kind, raw in copies(corpus, 3000, "b") if kind == "spam"][:400]
    goal = user.client.folder_status("Junk")[b"MESSAGES"] + len(spam)
    with home.daemon():
        time.sleep(5)
        start = time.perf_counter()
        for raw in spam:
            user.put(b"From: a@offers.example\n" + re.sub(rb"(?im)^From:|\0", b"X-Was-From:", raw))
        wait(lambda: user.client.folder_status("Junk")[b"MESSAGES"] >= goal)
        row(
            f"a burst of {len(spam)} spam",
            f"{time.perf_counter() - start:.1f} s from the first delivery to the last move",
        )


def quiet(corpus, root, server, relay):
    user = filled(server, list(copies(corpus, 1000, "a")))
    while (count := user.client.select_folder("INBOX")[b"EXISTS"]) < 100_000:
        user.client.copy(f"1:{min(count, 100_000 - count)}", "INBOX")
    start = time.perf_counter()
    home = set_up_home(root, user, relay)
    row("set-up on 100,000 messages", f"{time.perf_counter() - start:.1f} s, {relay.bytes / 1e6:.0f} MB")
    before, (seconds, _) = relay.bytes, home.time("run", "--once")
    row("run --once with nothing new", f"{relay.bytes - before} bytes, {seconds:.1f} s")
    with home.daemon():
        time.sleep(10)
        before = relay.bytes
        time.sleep(60)
        row("the daemon's round, every 20 s", f"{(relay.bytes - before) // 3} bytes")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    with TemporaryDirectory() as folder, ImapServer() as dovecot:
        for part in sys.argv[2:] or ("set_up", "latency", "burst", "quiet"):
            globals()[part](load_corpus(sys.argv[1]), Path(folder), dovecot, Relay(dovecot.port, 0.05))
