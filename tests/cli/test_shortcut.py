"""`filter` asks a running daemon, and gives the same result either way."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import fill_maildir, letter, request

from spamwatch.spamd.shortcut import name_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs abstract sockets")
as_root = pytest.mark.skipif(os.getuid() != 0, reason="needs a second user")


def test_the_daemon_marks_and_records_as_filter_itself_would(home):
    mail = [letter("spam"), b"From x\r\nX-Spam-Flag: YES\r\n" + letter("ham").replace(b"\n", b"\r\n"), b""]
    alone = [home.run("filter", stdin=raw).stdout for raw in mail]
    daemon = home.start()
    forms = (
        ["filter"],
        ["--config", home.path, "filter"],
        ["filter", f"--config={home.config}", "--mailbox", "default"],
    )
    assert [home.run(*form, stdin=raw).stdout for form, raw in zip(forms, mail, strict=True)] == alone
    daemon.wait_for(" filter PROCESS", 3)
    (home.spam / "delivered").write_bytes(home.run("filter", stdin=letter("spam")).stdout)
    home.run("retrain")
    assert home.labels() == (25, 25, 0)

    for arguments, raw, cause in (
        (["--mailbox", "bob"], mail[0], "no mailbox"),
        (["--what", "ever"], mail[0], "does not take"),
        ([], "Subject: x\n\ny".encode("utf-16"), "UTF-16"),
    ):
        done = home.run("filter", *arguments, stdin=raw)
        assert (done.stdout, cause in done.err) == (raw, True)
    home.configure("block: example.org")  # which the daemon has not read
    assert b"X-Spam-Flag: YES" in home.run("filter", stdin=letter("ham")).stdout


@pytest.mark.sqlite
@pytest.mark.parametrize("other", ["ann", "Bob"])
def test_one_of_many_mailboxes_must_be_named(new_home, tmp_path, other):
    for user in (other, "bob"):
        fill_maildir(tmp_path / "vmail" / user, each=1)
    host = new_home().init("--maildir", tmp_path / "vmail/*")
    daemon = host.start()
    assert "--mailbox" in host.run("filter", stdin=letter("ham")).err
    host.run("filter", "--mailbox", "bob", stdin=letter("ham"))
    daemon.wait_for("[bob] unsure")


@pytest.mark.parametrize("user", ["same", pytest.param("other", marks=as_root)])
def test_a_reply_that_is_cut_short_or_from_another_user_is_not_used(home, user):
    raw, heard = letter("ham"), []
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        listener.bind(name_for(str(home.config)))
        os.seteuid(65534 if user == "other" else os.getuid())
        listener.listen()
        os.seteuid(os.getuid())
        listener.settimeout(30)
        result = pool.submit(home.run, "filter", stdin=raw)
        with listener.accept()[0] as client:
            while not b"".join(heard).endswith(raw) and (data := client.recv(9999)):
                heard.append(data)
            if heard:
                client.sendall(b"SPAMD/1.1 0 EX_OK\r\nContent-length: 99\r\nSpam: False\r\n\r\nhalf")
        assert result.result().stdout.endswith(raw)
    assert bool(heard) == (user == "same")


@as_root
def test_the_daemon_does_not_answer_another_user(home):
    home.start()
    script = f"""import os, socket
client = socket.socket(socket.AF_UNIX)
os.seteuid(65534)
client.connect({name_for(str(home.config))!r})
client.sendall({request("CHECK", letter("ham"))!r})
print(client.recv(99))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=30)
    assert done.stdout == "b''\n" or "ConnectionResetError" in done.stderr or "BrokenPipeError" in done.stderr
