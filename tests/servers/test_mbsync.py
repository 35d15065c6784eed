"""The daemon on a local copy that mbsync keeps in step with Dovecot."""

import subprocess
from email import message_from_bytes

import pytest
from support import letter, mail_in, require, wait_until

_CONFIG = """\
FSync no

IMAPStore server
Host 127.0.0.1
Port {port}
User ann
Pass secret
SSLType None
AuthMechs LOGIN

MaildirStore local
Path {path}/
Inbox {path}/INBOX
SubFolders Verbatim
MaxSize 100k

Channel mail
Far :server:
Near :local:
Patterns *
Create Near
Expunge Both
SyncState *
"""


class Laptop:
    def __init__(self, path, port):
        [self._program] = require("mbsync")
        self.path = path / "Mail"
        self.path.mkdir()
        self._config = path / "mbsyncrc"
        self._config.write_text(_CONFIG.format(path=self.path, port=port))

    def sync(self, *folders):
        channel = f"mail:{','.join(folders)}" if folders else "mail"
        done = subprocess.run([self._program, "-c", self._config, channel], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        assert "error" not in done.stderr.lower()

    def copies(self, raw):
        wanted = message_from_bytes(raw)["Message-ID"].encode()
        numbers = {
            folder.name: sum(wanted in path.read_bytes() for path in mail_in(folder)) for folder in self.path.iterdir()
        }
        return {name: number for name, number in numbers.items() if number}


@pytest.fixture
def laptop(dovecot, tmp_path):
    laptop = Laptop(tmp_path, dovecot.port)
    laptop.sync()
    return laptop


@pytest.mark.parametrize(
    "order", [("INBOX", "Junk"), pytest.param(("Junk", "INBOX"), marks=pytest.mark.slow)], ids="-then-".join
)
def test_junking_syncs_up_and_a_rescue_syncs_down(dovecot, imap, laptop, new_home, order):
    home = new_home().init("--maildir", laptop.path)
    home.configure("block: [blocked.example]")
    home.run("retrain")
    daemon = home.start()

    def sync():
        for folder in order:
            laptop.sync(folder)

    def junk_one(spam):
        before = len(mail_in(laptop.path / "Junk"))
        dovecot.deliver(spam)
        laptop.sync("INBOX")
        wait_until(lambda: len(mail_in(laptop.path / "Junk")) > before, "for the daemon to junk it")

    ham, spam = letter("ham"), letter("spam")
    dovecot.deliver(ham)
    junk_one(spam)
    sync()
    assert imap.copies(spam) == laptop.copies(spam) == {"Junk": 1}
    assert imap.copies(ham) == laptop.copies(ham) == {"INBOX": 1}
    assert home.labels() == (25, 25, 0)

    imap.move(spam, "Junk", "INBOX")
    sync()
    daemon.wait_for("learnt ham")
    junk_one(letter("spam", From="marker@blocked.example"))  # by now it has dealt with all that came before
    sync()
    assert imap.copies(spam) == laptop.copies(spam) == {"INBOX": 1}
    assert home.labels() == (26, 25, 1)


def test_a_placeholder_neither_moves_nor_teaches(dovecot, imap, laptop, new_home):
    padding = "cheap pills casino bonus jackpot\n" * 8000
    old, large = (letter("spam", From="x@blocked.example", body=padding) for _ in range(2))
    imitation = letter("spam", From="x@blocked.example", Subject="[placeholder] cash")
    imap.append("Junk", old)
    laptop.sync()
    home = new_home().init("--maildir", laptop.path)
    home.configure("block: [blocked.example]")
    dovecot.deliver(large)
    dovecot.deliver(imitation)
    for _ in range(2):
        laptop.sync()
        home.run("run", "--once")
    home.run("retrain", "--ham", laptop.path / "INBOX")
    assert imap.copies(imitation) == {"Junk": 1}
    assert imap.copies(large) == {"INBOX": 1}
    assert imap.fetch("INBOX", large).endswith(large)
    assert home.labels() == (25, 25, 0)

    [stub] = (path for path in mail_in(laptop.path / "INBOX") if b"MaxSize" in path.read_bytes())
    stub.rename(laptop.path / "INBOX/cur" / f"{stub.name.partition(':')[0]}:2,F")
    for _ in range(2):
        laptop.sync()
        home.run("run", "--once")
    laptop.sync()
    assert imap.copies(large) == {"Junk": 1}
    assert padding.encode() in imap.fetch("Junk", large)
