"""From an address and a typed password to a running filter, on a real Dovecot over TLS."""

import os
import stat
from datetime import datetime, timedelta
from email import message_from_bytes, policy

import pytest
from imap_server import PASSWORD, ImapServer, Relay
from internet import autoconfig
from support import letter, wait_until

from spamwatch.config.accounts import Account, parse_server
from spamwatch.errors import SpamwatchError
from spamwatch.mailbox.report.status import status_of
from spamwatch.stores.imap import login

_KEYRING = """
import json, pathlib, keyring.backend
FILE = pathlib.Path(__file__).with_name("keyring.json")
class Keyring(keyring.backend.KeyringBackend):
    priority = 1
    def set_password(self, service, name, password): FILE.write_text(json.dumps({name: password}))
    def get_password(self, service, name): return json.loads(FILE.read_text()).get(name)
"""


@pytest.fixture(scope="module")
def server():
    with ImapServer() as dovecot:
        yield dovecot


@pytest.fixture
def user(server):
    return server.new_user().fill()


@pytest.fixture
def home(desk, internet, server):
    internet.pages["autoconfig.example.org"] = autoconfig("127.0.0.1", server.tls_port)
    return internet.connect(desk(), server.certificate)


def set_up(home, server, user, typed=PASSWORD + "\n", code=0):
    return home.run(
        "init", "--imap", f"imaps://{user.name}@127.0.0.1:{server.tls_port}", stdin=typed.encode(), code=code
    )


def files_with(secret, folder):
    return [path for path in folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


def test_from_an_address_to_filed_spam_a_digest_a_new_password_and_stop(home, server, user, typed):
    screen = typed(
        home, ["init", user.name], ("Log in to 127.0.0.1?", "y"), ("Password", "oops"), ("Password", PASSWORD)
    )
    [kept] = files_with(PASSWORD, home.path)
    assert (PASSWORD in screen, "refused" in screen, f"kept in {kept}" in screen) == (False, True, True)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (kept, home.config)} == {0o600}

    assert "will not survive a reboot" in home.run("start").out
    assert "already running" in home.run("start").out
    spam = user.put(letter("spam", Subject="cheap pills"))
    wait_until(lambda: spam in user.contents("Junk") and home.status()["recent_verdicts"])
    assert home.run("status").out.startswith("Working.\n")
    assert len(user.contents("INBOX")) == 25  # the first digest is a week away
    home.run("digest")
    assert "cheap pills" in message_from_bytes(user.contents("INBOX")[-1], policy=policy.default).get_content()

    server.change_password(user.name, "a new one")
    os.utime(home.config)  # which makes the daemon log in again
    wait_until(lambda: (home.state / "trouble").exists())
    assert "spamwatch login" in (line := home.run("status", code=1).out.splitlines()[0]) and line.startswith("Broken")
    typed(home, ["login"], ("Password", "a new one"))
    spam = user.put(letter("spam"))
    wait_until(lambda: spam in user.contents("Junk"))
    assert (files_with("a new one", home.path), home.labels()) == ([kept], (25, 25, 0))

    assert "has stopped" in home.run("stop").out
    assert ("not running" in home.run("stop").out, home.status()["running"]) == (True, False)


def test_no_password_is_sent_until_the_user_agrees(home, internet, server, user, typed):
    relay = Relay(server.tls_port)
    internet.pages["autoconfig.example.org"] = autoconfig("127.0.0.1", relay.port)
    assert "nothing was sent" in typed(home, ["init", user.name], ("Log in to", ""), code=1)
    home.run("init", user.name, stdin=b"y\n" + PASSWORD.encode(), code=1)
    relay.close()
    assert (relay.connections, home.config.exists()) == (0, False)


def test_a_keyring_is_used_where_there_is_one_and_a_wrong_password_replaces_nothing(home, server, user, tmp_path):
    (tmp_path / "ring.py").write_text(_KEYRING)
    home.env |= {"PYTHON_KEYRING_BACKEND": "ring.Keyring", "PYTHONPATH": str(tmp_path)}
    assert "refused" in set_up(home, server, user, "wrong\n", code=1).err
    assert "the system's keyring" in set_up(home, server, user, f"\ufeff{PASSWORD}\r\n").out
    home.run("login", stdin=b"wrong\n", code=1)
    assert (files_with(PASSWORD, home.path), home.labels()) == ([], (25, 25, 0))
    home.env["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    assert "run `spamwatch login`" in home.run("status", code=1).err


def test_a_password_command_runs_in_the_configs_folder(new_home, server, user):
    (home := new_home()).path.mkdir()
    (home.path / "pw.txt").write_text(PASSWORD)
    home.init("--imap", f"imap://{user.name}@127.0.0.1:{server.port}", "--password-command", "cat pw.txt")
    assert "no password is kept" in home.run("login").out


def test_status_fails_once_an_accounts_mail_has_waited(home, server, user, monkeypatch):
    set_up(home, server, user)
    monkeypatch.setenv("SSL_CERT_FILE", home.env["SSL_CERT_FILE"])
    user.put(letter("ham"))
    with home.mailbox() as box:
        assert (status_of(box)["waiting"], status_of(box)["stuck"]) == (1, "")
    user.put(letter("ham"), date=datetime.now() - timedelta(minutes=11))
    assert "run `spamwatch start`" in home.run("status", code=1).out.splitlines()[0]
    with home.mailbox() as box:  # as if a daemon had just looked, and the old one had been rescued since
        (claim := box.mailbox.claim()).take("", inbox_too=False)
        claim.note_look()
        assert status_of(box)["stuck"] == ""
        claim.release()


def test_a_tls_error_names_its_cause(home, server, user, monkeypatch):
    def cause(url):
        return home.run("init", "--imap", url, stdin=b"secret\n", code=1).err

    assert "does not start with TLS" in cause(f"imaps://ann@127.0.0.1:{server.port}")
    del home.env["SSL_CERT_FILE"]
    assert "private authority" in cause(f"imaps://ann@127.0.0.1:{server.tls_port}")
    monkeypatch.setattr(login, "TIMEOUT", 0.3)
    with pytest.raises(SpamwatchError, match="use imaps://"):
        login.connect(Account(parse_server(f"imap://ann@127.0.0.1:{server.tls_port}"), "echo a", False, {}), home.state)
