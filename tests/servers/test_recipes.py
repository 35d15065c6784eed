"""The manual's recipes, as printed but for paths, ports and users. Nothing is relayed."""

import os
import re
import shutil
import smtplib
import subprocess
from contextlib import suppress

import pytest
from dovecot import Dovecot
from support import ROOT, letter, require, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.getuid() != 0, reason="mail servers start as root")]

FORGED = b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=99\n"
MAIN = """\
compatibility_level = 3.7
queue_directory = {path}/queue
data_directory = {path}/data
daemon_directory = {root}/usr/lib/postfix/sbin
shlib_directory = no
import_environment = MAIL_CONFIG LD_LIBRARY_PATH
maillog_file = {path}/log
maillog_file_prefixes = {path}
mail_owner = daemon
setgid_group = mail
myhostname = mx.example.org
inet_interfaces = loopback-only
inet_protocols = ipv4
smtpd_peername_lookup = no
mydestination =
alias_maps =
default_transport = error
relay_transport = error
"""
MASTER = """\
127.0.0.1:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
anvil unix - - n - 1 anvil
proxymap unix - - n - - proxymap
postlog unix-dgram n - n - 1 postlogd
"""
EXIM_START = """\
primary_hostname = mx.example.org
spool_directory = {path}/spool
log_file_path = {path}/spool/%slog
keep_environment =
acl_smtp_rcpt = accept
"""
EXIM_END = """
begin routers
everyone:
  driver = accept
  transport = keep
begin transports
keep:
  driver = appendfile
  directory = {path}/spool/delivered
  maildir_format
  user = Debian-exim
"""


def recipe(file, **changes):
    """The block of the manual that starts with the name of this file."""
    [block] = re.findall(
        rf"(?ms)^(?:#!/bin/sh\n)?# {re.escape(file)}[;\n].*?(?=^```)", (ROOT / "docs/mail-servers.md").read_text()
    )
    for printed, ours in changes.items():
        assert printed in block
        block = block.replace(printed, str(ours))
    return block


@pytest.fixture
def postfix(dovecot, short_path, spamd_socket, free_port):
    """A connection to it. POSTFIX_ROOT may name a folder in which its package is unpacked."""
    root = os.environ.get("POSTFIX_ROOT", "")
    master, *_ = require(f"{root}/usr/lib/postfix/sbin/master", "spamc", "/usr/lib/dovecot/dovecot-lda")
    path, sieve, lda = short_path / "postfix", dovecot.path / "ann/before.sieve", short_path / "lda.conf"
    for name in ("active", "bounce", "defer", "deferred", "incoming", "pid", "private", "public", "../data"):
        (path / "queue" / name).mkdir(parents=True)
        shutil.chown(path / "queue" / name, "daemon")
    sieve.write_text(recipe("/etc/dovecot/junk.sieve"))
    ours = re.sub(r"(?s)plugin \{.*?\}", "", (dovecot.path / "dovecot.conf").read_text())
    lda.write_text(ours + recipe("/etc/dovecot/local.conf", **{"/etc/dovecot/junk.sieve": sieve, "vmail": "nobody"}))
    for name in ("dovecot.log", "run/auth-userdb", "run/stats-writer"):
        (dovecot.path / name).chmod(0o666)
    changes = {
        "vmail:vmail": "nobody",
        "/run/spamwatch/spamd.sock": spamd_socket,
        "dovecot-lda": f"dovecot-lda -c {lda}",
    }
    (path / "main.cf").write_text(MAIN.format(path=path, root=root) + recipe("/etc/postfix/main.cf"))
    (path / "master.cf").write_text(MASTER.format(port=free_port) + recipe("/etc/postfix/master.cf", **changes))
    for name in ("main.cf", "master.cf"):
        os.utime(path / name, (5, 5))  # Postfix waits for a fresh one to settle

    def connect():
        assert process.poll() is None
        with suppress(ConnectionError):
            return smtplib.SMTP("127.0.0.1", free_port, "client.example.net", timeout=30)

    env = {"MAIL_CONFIG": str(path), "LD_LIBRARY_PATH": f"{root}/usr/lib/postfix"}
    with subprocess.Popen([master, "-s"], env=env) as process:
        try:
            with wait_until(connect, "for Postfix") as client:
                yield client
        finally:
            process.terminate()


def test_postfix_junks_spam_refuses_strangers_and_trusts_no_senders_flag(postfix, imap, server_home, spamd_socket):
    def send(raw, to="ann+tag@example.org"):
        postfix.sendmail("sender@example.net", to, raw.replace(b"\n", b"\r\n"))
        return raw

    with pytest.raises(smtplib.SMTPRecipientsRefused):
        send(letter("ham"), "stranger@example.org")
    assert b"X-Spam" not in imap.fetch("INBOX", send(FORGED + letter("ham")))
    server_home.configure("spamd_group: nogroup")
    server_home.start("--spamd", spamd_socket)
    assert b"X-Spam-Flag: YES" in imap.fetch("Junk", send(letter("spam")))
    assert b"X-Spam-Status: No" in imap.fetch("INBOX", send(FORGED + letter("ham")))


def test_exim_flags_spam_and_trusts_no_senders_flag(home, short_path, free_port):
    [exim] = require("exim4")
    if b"Content_Scanning" not in subprocess.run([exim, "-bV"], capture_output=True).stdout:
        require("exim4-daemon-heavy")
    config, spool = short_path / "exim.conf", short_path / "spool"
    printed = recipe("/etc/exim4/exim4.conf", **{"7830": free_port})
    config.write_text(EXIM_START.format(path=short_path) + printed + EXIM_END.format(path=short_path))

    def marks(raw):
        talk = b"HELO client\nMAIL FROM:<a@example.net>\nRCPT TO:<ann@example.org>\nDATA\n%s\n.\nQUIT\n" % raw
        subprocess.run([exim, "-C", config, "-odi", "-bs"], input=talk.replace(b"\n", b"\r\n"), timeout=60)
        [delivered] = wait_until(lambda: list(spool.glob("delivered/new/*")), "for Exim")
        names = re.findall(rb"(?m)^X-Spam-(\w+):", delivered.read_bytes())
        delivered.unlink()
        return names

    assert marks(FORGED + letter("ham")) == []
    home.start("--spamd", free_port)
    assert marks(FORGED + letter("ham")) == [b"Score", b"Report"]
    assert marks(letter("spam")) == [b"Flag", b"Score", b"Report"]


def test_imapsieve_reports_moves_into_and_out_of_junk_but_not_to_trash(new_home, short_path, free_port):
    require("spamc")
    folder = short_path / "scripts"
    folder.mkdir()
    shutil.chown(folder, "nobody")
    (folder / "tell.sieve").write_text(recipe("/etc/dovecot/spamwatch/tell.sieve"))
    (folder / "tell").write_text(recipe("/etc/dovecot/spamwatch/tell", **{"192.0.2.7": "127.0.0.1", "7830": free_port}))
    (folder / "tell").chmod(0o755)
    scorer = new_home().init("--spamd", free_port)
    scorer.configure("spamd_tell_over_tcp: true")
    daemon = scorer.start()
    settings = recipe("/etc/dovecot/conf.d/90-spamwatch.conf", **{"/etc/dovecot/spamwatch": folder})
    with Dovecot(short_path, settings) as dovecot:
        wait_until(dovecot.is_listening, "for Dovecot")
        imap = dovecot.connect()
        imap.create("Bin")
        for raw, source, target, labels in (
            (letter("ham", 1), "INBOX", "Junk", (0, 1)),
            (letter("ham", 1), "Junk", "Trash", (0, 1)),
            (letter("spam", 1), "Junk", "Bin", (0, 1)),
            (letter("spam", 2), "Junk", "INBOX", (1, 1)),
            (letter("spam", 2), "INBOX", "Junk", (0, 2)),
        ):
            imap.move(raw, source, target)
            assert scorer.labels("--mailbox", "ann")[:2] == labels
        assert "Error" not in dovecot.log
        daemon.stop()
        imap.move(raw := letter("ham", 2), "INBOX", "Junk")
        assert imap.copies(raw) == {"Junk": 1}
