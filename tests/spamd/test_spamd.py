import os
import random
import select
import selectors
import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest
from support import ask, connect, fill_maildir, letter, request

from spamwatch.config import settings as config
from spamwatch.mail import MAX_SIZE
from spamwatch.mailbox.mailbox import Site
from spamwatch.rules.names import Names
from spamwatch.spamd import server as spamd
from spamwatch.spamd.commands import Commands
from spamwatch.spamd.protocol import Receiver, RefusalError


@pytest.mark.parametrize("seed", range(5))
def test_a_request_may_come_in_any_pieces(seed):
    chance, raw = random.Random(seed), letter("spam")
    data, receiver, whole = (
        request("CHECK", zlib.compress(raw), "Compress: zlib", "User: ann") + b"extra",
        Receiver(),
        None,
    )
    while not whole:
        size = chance.choice([1, 1, 2, 50][: seed + 1])
        whole, data = receiver.feed(data[:size]), data[size:]
    assert (whole.verb, whole.headers["user"], whole.message) == ("CHECK", "ann", raw)


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: b"GET / HTTP/1.1\r\n", "76 EX_PROTOCOL"),
        (lambda: b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", "76 EX_PROTOCOL"),
        (lambda: b"CHECK SPAMC/1.5\r\n" + b"A: b\r\n" * 9999, "76 EX_PROTOCOL"),
        (lambda: request("CHECK", b"whole")[:-1], "76 EX_PROTOCOL"),
        (lambda: request("CHECK", b"not zlib", "Compress: zlib"), "76 EX_PROTOCOL"),
        (lambda: b"CHECK SPAMC/1.5\r\nContent-length: 999999999\r\n\r\n", "65 EX_DATAERR"),
        (lambda: request("CHECK", zlib.compress(bytes(MAX_SIZE + 1), 1), "Compress: zlib"), "65 EX_DATAERR"),
    ],
)
def test_a_bad_request_gets_the_protocols_error(make, code):
    receiver = Receiver()
    with pytest.raises(RefusalError) as caught:
        receiver.feed(make())
        receiver.feed(b"")
    assert caught.value.reply.startswith(f"SPAMD/1.1 {code}".encode())


def test_slow_clients_and_too_many_are_turned_away(address, monkeypatch):
    monkeypatch.setattr(spamd, "MAX_CLIENTS", 1)
    monkeypatch.setattr(spamd, "MAX_SECONDS", -1)
    with selectors.DefaultSelector() as selector:
        server = spamd.Server(selector, address, "", None)
        with connect(address) as slow, connect(address) as surplus:
            for _ in range(2):
                selector.select()[0][0].data()
            server.expire()
            assert b"EX_TEMPFAIL" in surplus.recv(99)
            assert b"EX_TIMEOUT" in slow.recv(99)
        server.close()


def test_a_hundred_clients_are_answered_beside_a_silent_one(home, address):
    home.start("--spamd", address)
    assert address.stat().st_mode & 0o777 == 0o600
    kinds = ["ham", "spam"] * 50
    with connect(address) as silent, ThreadPoolExecutor(100) as pool:
        silent.sendall(b"CHECK SPAMC/1.5\r\n")
        replies = pool.map(lambda raw: ask(address, request("CHECK", raw)), list(map(letter, kinds)))
        assert [reply.split()[4] for reply in replies] == [b"False", b"True"] * 50


def test_exim_gets_no_content_length_and_a_large_message_comes_back_whole(home, address):
    home.configure(f"spamd: {address}\nspamd_group: {os.getgid()}")
    home.start()
    assert address.stat().st_mode & 0o777 == 0o660
    reply = ask(address, request("REPORT", letter("spam"), "User: nobody", version="1.2"))
    assert reply.startswith(b"SPAMD/1.1 0 EX_OK\r\nSpam: True ; ")
    raw = letter("ham") + b"notes\n" * 1_000_000
    assert ask(address, request("PROCESS", zlib.compress(raw), "Compress: zlib")).endswith(raw)


def test_the_user_header_picks_a_known_mailbox_and_is_never_a_path(new_home, tmp_path, address):
    fill_maildir(tmp_path / "vmail/ann")
    host = new_home().init("--maildir", tmp_path / "vmail/*")
    host.run("retrain")
    host.start("--spamd", address)
    assert b"Spam: True" in ask(address, request("CHECK", letter("spam"), "User: ann"))
    for user in ("bob", "../mailboxes/ann", ""):
        assert ask(address, request("SYMBOLS", letter("spam"), f"User: {user}")).endswith(b"SPAMWATCH_UNSURE")
        told = request("TELL", letter("spam"), f"User: {user}", "Message-class: spam", "Set: local")
        assert b"EX_NOUSER" in ask(address, told)
    assert os.listdir(host.path / "state/mailboxes") == ["ann"]


def test_a_busy_ledger_delays_the_record_but_not_the_verdict(home, address):
    daemon = home.start("--spamd", address)
    raw = letter("spam")
    with closing(sqlite3.connect(home.state / "ledger.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert b"Spam: True" in ask(address, request("CHECK", raw))
    daemon.wait_for("working again")
    (home.spam / "delivered").write_bytes(raw)
    assert "Nothing new" in home.run("retrain").out


@pytest.mark.parametrize(
    ("user", "meant"),
    [
        ("Ann@Example.org", "example.org/ann"),
        ("ann+tag@example.org", "example.org/ann"),
        ("ann+own@example.org", "example.org/ann+own"),
        ("ann", None),
        ("bob", "example.org/bob"),
        ("bob+tag", "example.org/bob"),
        ("bob@example.net", None),
        ("eve+tag", "eve"),
        ("joe+tag@example.com", "joe@example.com"),
        ("+tag", None),
        ("../bob", None),
    ],
)
def test_a_user_means_a_mailbox_only_if_it_is_the_one_that_fits(user, meant):
    names = ["example.org/ann", "example.org/ann+own", "example.net/ann", "example.org/bob", "example.org/eve"]
    assert Names([*names, "eve", "joe@example.com"]).match(user) == meant


def test_skip_gets_no_reply_and_unread_replies_count_against_the_memory_limit(home, address, monkeypatch):
    monkeypatch.setattr(spamd, "MAX_BUFFERED", 5 << 20)
    bomb = request("PROCESS", zlib.compress(letter("ham") + b" " * (2 << 20)), "Compress: zlib")
    commands = Commands(Mock(site=Site(config.load(home.config)), find=Mock(return_value=None)))
    with selectors.DefaultSelector() as selector:
        server, replies = spamd.Server(selector, address, "", commands), []
        clients = [connect(address) for _ in range(5)]
        for client, data in zip(
            clients, [bomb] * 3 + [request("CHECK", letter("ham")), b"SKIP SPAMC/1.5\r\n\r\n"], strict=True
        ):
            client.sendall(data)
        for client in clients:
            while not select.select([client], [], [], 0)[0]:
                selector.select()[0][0].data()
            replies.append(client.recv(14))
        server.close()
    assert replies == [b"SPAMD/1.1 0 EX"] * 2 + [b"SPAMD/1.1 75 E", b"SPAMD/1.1 0 EX", b""]
