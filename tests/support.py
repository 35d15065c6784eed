"""What the tests share: made-up mail, and a mailbox that is driven through the real command line."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from email.message import EmailMessage
from functools import cache
from itertools import count
from pathlib import Path
from zlib import crc32

import commands
import pytest
from commands import COMMAND

from spamwatch.config import settings as config
from spamwatch.mailbox.inventory import find_mailboxes

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_mail"
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"

_WORDS = {
    "ham": "agenda budget garden review minutes draft lunch train school report kitchen release patch choir library "
    "colleague weekend holiday dentist chapter rehearsal bicycle recipe neighbour committee thanks tomorrow notes",
    "spam": "winner lottery pills casino bonus prize cheap replica jackpot million urgent claim bitcoin profit loan "
    "guaranteed discount viagra inheritance unclaimed exclusive miracle investment refinance offer cash free act",
}
_serial = count()
_letters = Counter()


def _next_seed():
    """Each test gets the same messages on every run."""
    test = os.environ.get("PYTEST_CURRENT_TEST", "")
    _letters[test] += 1
    return f"{crc32(test.encode()):x}-{_letters[test]}"


def letter(kind, seed=None, *, body=None, **headers):
    """A distinct message in the vocabulary of `kind`. Keyword arguments set headers: `In_Reply_To="<a@b>"`."""
    return _letter(kind, _next_seed() if seed is None else seed, body, **headers)


@cache
def _letter(kind, seed, body, **headers):
    chance = random.Random(f"{kind}{seed}")
    words = _WORDS[kind].split()
    message = EmailMessage()
    defaults = {
        "From": f"{chance.choice(words)}@{'example.org' if kind == 'ham' else 'offers.example.com'}",
        "To": "ann@example.org",
        "Subject": " ".join(chance.sample(words, 3)),
        "Date": "Mon, 04 Jan 2027 10:00:00 +0000",
        "Message-ID": f"<{kind}.{seed}@example.net>",
    }
    for name, value in (defaults | {name.replace("_", "-"): value for name, value in headers.items()}).items():
        message[name] = value
    message.set_content(body or "\n".join(" ".join(chance.choices(words, k=8)) for _ in range(6)))
    return message.as_bytes()


def wait_until(condition, what="", seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting {what}"
        time.sleep(0.04)
    return result


def require(*programs):
    """Skip on a machine without these programs, but fail in CI, which installs them."""
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    found = [shutil.which(program, path=path) for program in programs]
    if not all(found):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {' and '.join(programs)}")
    return found


def request(verb, raw, *headers, version="1.5"):
    return "\r\n".join([f"{verb} SPAMC/{version}", f"Content-length: {len(raw)}", *headers, "", ""]).encode() + raw


def connect(address):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(address))
    client.settimeout(30)
    return client


def ask(address, data):
    """Send a request to spamd, and return the reply."""
    with connect(address) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


def make_maildir(path, *folders):
    for folder in ("", *folders):
        for subfolder in ("cur", "new", "tmp"):
            (path / folder / subfolder).mkdir(parents=True, exist_ok=True)
    return path


def deliver(folder, raw, subfolder="new", ending=""):
    """Deliver into a Maildir folder as a server does, and return the path."""
    name = f"{time.time_ns()}.P{os.getpid()}Q{next(_serial)}.host{ending}"
    (folder / "tmp" / name).write_bytes(raw)
    return (folder / "tmp" / name).rename(folder / subfolder / name)


def move(path, folder, flags="S", subfolder="cur"):
    """Move a file to a Maildir folder as an IMAP server does: by a link under a new name."""
    target = link(path, folder, flags, subfolder)
    path.unlink()
    return target


def link(path, folder, flags="S", subfolder="cur"):
    target = make_maildir(folder) / subfolder / f"{os.urandom(4).hex()}.host{f':2,{flags}' * (subfolder == 'cur')}"
    os.link(path, target)
    return target


def mail_in(folder):
    """The files of a plain folder or of a Maildir folder."""
    places = [folder / "new", folder / "cur"] if (folder / "cur").is_dir() else [folder]
    return sorted(path for place in places if place.is_dir() for path in place.iterdir() if path.name[0] != ".")


def fill_maildir(root, junk=".Junk", each=25):
    """A Maildir with enough old mail to learn from."""
    make_maildir(root, junk)
    for number in range(each):
        deliver(root, letter("ham", number), "cur", ":2,S")
        deliver(root / junk, letter("spam", number), "cur", ":2,S")
    return root


class Daemon:
    def __init__(self, home, *arguments, env=None):
        self.log_path = home.path / f"daemon-{next(_serial)}.log"
        with self.log_path.open("wb") as log:
            command = [*home.command, "run", *map(str, arguments)]
            self.process = subprocess.Popen(command, env=home.env | (env or {}), stdout=log, stderr=log)

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_for(self, text, times=1):
        def seen():
            alive = self.process.poll() is None
            log = self.log
            assert alive or log.count(text) >= times, log
            return log.count(text) >= times

        wait_until(seen, f"for {text!r} in {self.log_path}")

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)


class Home:
    """A folder with a config in it."""

    def __init__(self, path):
        self.path = path
        self.config = path / "spamwatch.yaml"
        self.inbox, self.ham, self.spam = path / "inbox", path / "ham", path / "spam"
        self.state = path / "state" / "mailboxes" / "default"
        self.env = os.environ | {"SPAMWATCH_CONFIG": str(self.config), "PYTHONDONTWRITEBYTECODE": ""}
        self.env["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"  # never the real one
        self.command, self.daemons = COMMAND, []
        self.database = self.address = None

    def mailbox(self):
        """For work in this process."""
        return find_mailboxes(config.load(self.config))[0].open()

    def run(self, *arguments, code=0, stdin=b""):
        """Run a command. `.out` and `.err` of the result are text, and `.stdout` is bytes."""
        done = commands.run(self.command, list(map(str, arguments)), self.env, stdin)
        done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        assert done.returncode == code, done.out + done.err
        assert "Traceback" not in done.err
        return done

    def json(self, command, *arguments, **options):
        return [json.loads(line) for line in self.run(command, "--json", *arguments, **options).out.splitlines()]

    def status(self, *arguments):
        [status] = self.json("status", *arguments)
        return status

    def verdict(self, raw, *arguments):
        return self.json("classify", *arguments, "-", stdin=raw)[0]["verdict"]

    def check(self, user, raw):
        """The verdict that spamd gives at `address`."""
        return ask(self.address, request("SYMBOLS", raw, f"User: {user}")).rpartition(b"_")[2].decode().lower()

    def tell(self, user, label, raw):
        """The name of the code that spamd replies with."""
        told = request("TELL", raw, f"User: {user}", f"Message-class: {label}", "Set: local")
        return ask(self.address, told).split()[2].decode()

    def teach(self, user, each=20):
        for number in range(each):
            for label in ("ham", "spam"):
                assert self.tell(user, label, letter(label, number)) == "EX_OK"

    def labels(self, *arguments):
        status = self.status(*arguments)
        return status["ham"], status["spam"], status["corrections"]

    def init(self, *arguments):
        self.run("init", self.path, *arguments, *(["--database", self.database] if self.database else []))
        return self

    def configure(self, text):
        with self.config.open("a") as file:
            file.write(text + "\n")

    def use_inbox(self, path):
        self.inbox = path
        self.config.write_text(self.config.read_text().replace("\ninbox: inbox", f"\ninbox: {path}"))

    def fill(self, each=25):
        for number in range(each):
            (self.ham / f"h{number}.eml").write_bytes(letter("ham", number))
            (self.spam / f"s{number}.eml").write_bytes(letter("spam", number))
        return self

    def drop(self, name, raw):
        (self.inbox / ".arriving").write_bytes(raw)
        return (self.inbox / ".arriving").rename(self.inbox / name)

    def start(self, *arguments, env=None, wait=True):
        self.daemons.append(daemon := Daemon(self, *arguments, env=env))
        if wait:
            daemon.wait_for("watching")
        return daemon
