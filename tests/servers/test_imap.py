"""An account on a real Dovecot, over TLS, as its user sees it."""

import os
import random
import re
import signal
from collections import Counter
from contextlib import suppress
from datetime import datetime
from imaplib import IMAP4

import pytest
from imap_server import PASSWORD, ImapServer, Relay
from support import letter, wait_until

from spamwatch.config.accounts import Account, parse_server
from spamwatch.daemon.once import file_once
from spamwatch.errors import SpamwatchError
from spamwatch.mailbox import retrain, startup
from spamwatch.rules import examples
from spamwatch.stores.imap import login
from spamwatch.stores.store import CHANGED

CUTS = int(os.environ.get("CUTS", 14))  # with MOVE, and again without
QUOTA = "mail_plugins = quota\nplugin {\n  quota = count\n  quota_vsizes = yes\n  quota_rule = *:messages=51\n}\n"
VIEWS = r"""mail_plugins = virtual
namespace views {
  prefix = [Gmail]/
  separator = /
  location = virtual:PATH/views:INDEX=~/views
  mailbox Kaikki {
    special_use = \All
  }
}
"""


@pytest.fixture(scope="module")
def shared_server():
    with ImapServer() as server:
        yield server


@pytest.fixture
def server(request, shared_server):
    """A parameter gives the arguments for a server of the test's own."""
    if hasattr(request, "param"):
        with ImapServer(**request.param) as own:
            yield own
    else:
        yield shared_server


@pytest.fixture
def user(server):
    return server.new_user().fill()


@pytest.fixture
def relay(server):
    yield (relay := Relay(server.port))
    relay.close()


@pytest.fixture
def account(new_home, server, user, tmp_path):
    """Sets up a home for the account: over TLS, or in the clear through a relay."""
    (tmp_path / "password").write_text(PASSWORD + "\n")

    def make(relay=None, name=user.name, key="--password-command", code=0, trusted=True):
        home = new_home()
        home.env["SSL_CERT_FILE"] = str(server.certificate if trusted else tmp_path / "password")
        url = f"imap://{name}@127.0.0.1:{relay.port}" if relay else f"imaps://{name}@127.0.0.1:{server.tls_port}"
        home.said = home.run("init", home.path, "--imap", url, key, f"cat {tmp_path / 'password'}", code=code)
        return home

    return make


def once(home):
    """In this process. Returns the numbers of ham, spam and corrections."""
    mailbox = home.mailbox()
    try:
        file_once(mailbox)
        return tuple(mailbox.ledger.labels.totals().values())
    finally:
        mailbox.close()


WITHOUT = [(), ("MOVE",), ("IDLE",), ("CONDSTORE",), ("SPECIAL-USE",), ("MOVE", "UIDPLUS", "ID", "NAMESPACE")]


@pytest.mark.slow
@pytest.mark.parametrize("server", [{"without": names} for names in WITHOUT], ids=map("-".join, WITHOUT), indirect=True)
def test_spam_moves_as_it_is_and_moves_teach(account, user):
    old = user.put(letter("spam"))
    user.client.select_folder("INBOX")
    user.client.delete_messages(user.uid(letter("ham", 0), "INBOX"))  # and not expunged
    home = account()
    assert home.labels() == (25, 25, 0)
    daemon = home.start()
    ham, spam = user.put(letter("ham")), user.put(letter("spam"), flags=["Work"], date=datetime(2026, 5, 4, 3, 2, 1))
    daemon.wait_for("-> Junk/")
    [junked] = (one for one in user.listing("Junk", "INTERNALDATE").values() if one["raw"] == spam)
    assert (set(junked[b"FLAGS"]) - {b"\\Recent"}, junked[b"INTERNALDATE"]) == (
        {b"Work", b"spamwatch-junked"},
        datetime(2026, 5, 4, 3, 2, 1),
    )
    assert spam not in user.contents("INBOX")
    inbox = {one["raw"]: one[b"FLAGS"] for one in user.listing("INBOX").values()}
    assert letter("ham", 0) in inbox
    assert b"\\Seen" not in inbox[ham] + inbox[old]

    user.move(spam, "Junk", "INBOX")
    user.move(ham, "INBOX", "Junk")
    wait_until(lambda: home.labels() == (26, 26, 2), daemon.log, 60)
    assert (daemon.stop(), spam in user.contents("INBOX")) == (0, True)
    for path in home.path.rglob("*"):
        assert path.is_dir() or not any(text in path.read_bytes() for text in (b"s3cr", b"lottery"))


def test_moves_while_it_is_off_teach_but_what_the_provider_junks_does_not(account, user, relay):
    home = account(relay)
    wrongly, rightly = user.put(letter("spam"), "Junk"), user.put(letter("spam"), "Junk", ["\\Seen"])
    user.move(letter("ham", 1), "INBOX", "Junk")
    assert once(home) == (24, 26, 1)
    user.move(wrongly, "Junk", "INBOX")
    assert once(home) == (25, 26, 2)
    assert (wrongly in user.contents("INBOX"), rightly in user.contents("Junk")) == (True, True)


@pytest.mark.slow
def test_the_other_commands_work(account, user):
    home = account()
    home.configure("metrics: metrics.prom")
    spam = user.put(letter("spam"))
    assert "would move to Junk" in home.run("run", "--once", "--dry-run").out
    assert (spam in user.contents("INBOX"), home.status()["waiting"]) == (True, 1)
    assert home.json("evaluate")[0]["spam"] == 25
    assert "IPAddressDeny" not in home.run("unit", "--system").out
    daemon = home.start()
    daemon.wait_for("-> Junk/")
    assert "already running" in home.run("run", "--once", code=1).err
    daemon.stop()
    assert 'verdict="spam"} 1.0' in (home.path / "metrics.prom").read_text()


@pytest.mark.slow
def test_the_server_says_which_folder_is_junk_and_a_missing_one_is_made(account, server):
    marked, bare = server.new_user().fill("Roskaposti"), server.new_user()
    marked.client.create_folder("Spam")
    home = account(name=marked.name)
    assert "marked so by the server" in home.said.out
    spam = marked.put(letter("spam"))
    home.config.write_text(home.config.read_text() + "block: example.com\n")
    home.run("run", "--once")
    assert spam in marked.contents("Roskaposti")
    home.config.write_text(home.config.read_text().replace(marked.name, bare.name))
    assert "0 ham and 0 spam" in home.run("retrain").out
    bare.put(spam)
    home.run("run", "--once")
    assert (bare.contents("Junk"), bare.client.list_sub_folders()[0][2]) == ([spam], "Junk")


@pytest.mark.parametrize("server", [{"settings": VIEWS}], ids=["views"], indirect=True)
def test_all_mail_and_labels_neither_hide_spam_nor_teach(server, user, account):
    (server.path / "views/Kaikki").mkdir(parents=True)
    (server.path / "views/Kaikki/dovecot-virtual").write_text("INBOX\nLabel\n  all\n")
    user.client.create_folder("Label")
    home = account()
    spam, ham = user.put(letter("spam", Received="by mx id 1")), user.put(letter("ham"))
    user.copy(spam, "INBOX", "Label")
    assert user.contents("[Gmail]/Kaikki").count(spam) == 2
    home.run("run", "--once")
    assert spam in user.contents("Junk")
    user.delete(spam, "Label")
    user.delete(ham, "INBOX")
    assert "Nothing new" in home.run("retrain").out


def test_set_up_fetches_only_a_sample_and_goes_on_where_it_stopped(new_home, user, relay, monkeypatch):
    for number in range(30):
        user.put(letter("ham", 100 + number), date=datetime(2020, 1, 1 + number))
    home, fetched = new_home(), []
    startup.initialise(
        home.config, {"imap": f"imap://{user.name}@127.0.0.1:{relay.port}", "password_command": f"echo {PASSWORD}"}
    )
    monkeypatch.setattr(examples, "MAX_EXAMPLES", 30)

    def note(to_server, data):
        fetched.extend(re.findall(rb"Message-ID: <ham\.(\d+)", data))

    def cut_at_junk(to_server, data):
        note(to_server, data)
        return "cut" if b"Message-ID: <spam." in data else None

    relay.on_data = cut_at_junk
    with pytest.raises(SpamwatchError, match="connection failed"):
        retrain.retrain(home.mailbox())
    relay.on_data = note
    assert once(home) == (30, 25, 0)
    assert (max(Counter(fetched).values()), b"100" in fetched) == (1, False)
    user.copy(letter("ham", 100), "INBOX", "Junk")  # the oldest, which was never fetched
    assert once(home) == (30, 25, 0)
    user.delete(letter("ham", 100), "INBOX")
    assert once(home) == (30, 26, 1)


def test_a_round_with_nothing_new_lists_nothing(account, user, relay):
    home, commands = account(relay), []
    user.put(letter("spam"))
    once(home)
    relay.on_data = lambda to_server, data: commands.append(data * to_server)
    once(home)
    assert not [command for command in commands if b"FETCH" in command or b"SEARCH ALL" in command]


@pytest.mark.slow
@pytest.mark.parametrize("server", [{}, {"without": ["MOVE"]}], ids=["MOVE", "COPY"], indirect=True)
def test_a_connection_that_is_cut_during_a_move_loses_doubles_and_teaches_nothing(account, user, relay):
    home, chance, sent = account(relay), random.Random(1), []
    for number in range(CUTS):
        sent += [user.put(letter("spam")), *[user.put(raw) for raw in [letter("spam")] * 2]]
        packets = []

        def cut(to_server, data, packets=packets, fatal=number if number < 12 else chance.randrange(24)):  # noqa: B008
            if packets or (to_server and (b" MOVE " in data or b" COPY " in data)):
                packets.append(data)
            return "cut" if len(packets) > fatal else None

        relay.on_data = cut
        with pytest.raises(SpamwatchError, match="connection failed") if number < 3 else suppress(SpamwatchError):
            once(home)
        relay.on_data = lambda *_: None
        assert once(home) == (25, 25, 0)
    assert Counter(user.contents("Junk")[25:]) == Counter(sent)
    assert len(user.listing("INBOX")) == 25


@pytest.mark.slow
def test_the_daemon_comes_back_from_a_cut_and_a_silent_server_is_given_up(account, user, relay, monkeypatch):
    home = account(relay)
    daemon = home.start()
    relay.on_data = lambda *_: "cut"
    spam = user.put(letter("spam"))
    daemon.wait_for("connection failed")
    assert "connection failed" in wait_until(
        lambda: (home.state / "trouble").exists() and home.run("status", code=1).err
    )
    relay.on_data = lambda *_: None
    daemon.wait_for("working again")
    assert (spam in user.contents("Junk"), daemon.stop()) == (True, 0)
    relay.on_data = lambda _, data: "drop" if b"EXAMINE" in data or b"SELECT" in data else None
    monkeypatch.setattr(login, "TIMEOUT", 0.3)
    with pytest.raises(SpamwatchError, match="no answer"):
        once(home)


@pytest.mark.slow
@pytest.mark.parametrize("server", [{"settings": QUOTA, "without": ["MOVE"]}], ids=["quota"], indirect=True)
def test_mail_waits_while_the_quota_is_full(account, user):
    home = account()
    spam = user.put(letter("spam"))
    for command in (["run", "--once"], ["status"]):
        assert "uota" in home.run(*command, code=1).err
    assert (user.contents("INBOX").count(spam), user.contents("Junk").count(spam)) == (1, 0)
    user.delete(letter("spam", 0), "Junk")
    home.run("run", "--once")
    assert (user.contents("INBOX").count(spam), user.contents("Junk").count(spam)) == (0, 1)


@pytest.mark.slow
def test_a_refused_password_is_not_tried_again_soon_and_holds_up_no_other_account(new_home, server, user, relay):
    home = new_home()
    home.path.mkdir()
    home.config.write_text(f"""block: example.com
accounts:
  locked: {{imap: "imap://{server.new_user().name}@127.0.0.1:{relay.port}", password_command: echo wr''ong}}
  good: {{imap: "imap://{user.name}@127.0.0.1:{server.port}", token_command: echo {PASSWORD}}}
""")
    daemon = home.start()
    daemon.wait_for("login was refused")
    daemon.wait_for("[good] retrained")
    for times in (1, 2, 3):
        user.put(letter("spam"))
        daemon.wait_for("-> Junk/", times)
    assert "[locked]" in home.run("status", code=1).err
    assert (relay.connections, "wrong" in daemon.log) == (1, False)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: relay.connections == 2)


def test_no_password_goes_to_a_server_that_is_not_proven(account, user, relay, monkeypatch):
    home = account(trusted=False, code=1)
    assert ("certificate" in home.said.err, home.config.exists()) == (True, False)
    home, sent = account(relay), []
    monkeypatch.setattr(login, "_is_loopback", lambda host: False)
    relay.on_data = lambda to_server, data: sent.append(data * to_server)
    with pytest.raises(SpamwatchError, match="certificate"):
        once(home)
    assert (b"STARTTLS" in b"".join(sent), b"AUTHENTICATE" in b"".join(sent)) == (True, False)


def test_a_name_from_before_a_new_uidvalidity_and_mail_that_was_just_read_do_not_move(account, user, relay):
    store = account(relay).mailbox().store
    spam = user.put(letter("spam"))
    [(name, fetched)] = store.fetch("INBOX", [max(store.names("INBOX"))])
    stale = fetched.sighting._replace(name="1" + name)
    assert [result.cause for result in store.move("INBOX", [stale], "Junk", None)] == ["changed while it was judged"]
    store.finish_moves("INBOX", "Junk", {stale.name: ""})
    user.client.add_flags(user.uid(spam, "INBOX"), ["\\Seen"])
    assert list(store.move("INBOX", [fetched.sighting], "Junk", None, is_verdict=True)) == [CHANGED]
    assert b"spamwatch-junked" not in user.listing("INBOX")[user.uid(spam, "INBOX")][b"FLAGS"]
    assert spam in user.contents("INBOX")


def test_mail_that_is_fetched_just_after_a_move_stays_unread(account, user, relay):
    store = account(relay).mailbox().store
    user.put(letter("spam")), user.put(letter("ham"))
    *_, spam, ham = sorted(store.names("INBOX"))
    [(_, fetched)] = store.fetch("INBOX", [spam])
    list(store.move("INBOX", [fetched.sighting], "Junk", None))  # so the inbox is open for writing
    assert [one.sighting.seen for _ in range(2) for _, one in store.fetch("INBOX", [ham])] == [False, False]


def test_a_password_that_a_server_repeats_is_not_shown():
    class Parrot:
        capabilities = ()

        def login(self, user, password):
            raise IMAP4.error(f"no such password: {password}")

    account = Account(parse_server("imap://ann@localhost"), "", False, {})
    with pytest.raises(SpamwatchError, match="no such password: …"):
        login._log_in(Parrot(), account, "hunter2")


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost", "192.0.2.1", "localhost.example.org", "127.example"])
def test_only_loopback_may_do_without_tls(host):
    assert login._is_loopback(host) == (host in ("127.0.0.1", "::1", "localhost"))


@pytest.mark.parametrize("server", [{"without": ["MOVE"]}], ids=["COPY"], indirect=True)
def test_junking_does_not_expunge_what_the_user_has_only_marked_as_deleted(account, user, relay):
    home = account(relay)
    user.client.delete_messages(user.uid(letter("ham", 0), "INBOX"))
    spam = user.put(letter("spam"))
    once(home)
    inbox = [one["raw"] for one in user.listing("INBOX").values()]
    assert (letter("ham", 0) in inbox, spam in inbox) == (True, False)
