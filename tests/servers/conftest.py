import os
import re
import subprocess

import pytest
from dovecot import Dovecot
from dovecot import free_port as _free_port
from support import require, wait_until


@pytest.fixture
def dovecot(short_path, request):
    """A parameter gives more settings. It must not have found fault with anything by the end of the test."""
    with Dovecot(short_path, getattr(request, "param", "")) as server:
        wait_until(server.is_listening, "for Dovecot")
        yield server
        assert not re.findall(r".*(?:Error|Fatal|Panic):.*", server.log)


@pytest.fixture
def imap(dovecot):
    return dovecot.connect()


@pytest.fixture
def server_home(dovecot, new_home):
    """A home for Dovecot's own Maildir, which has learnt its 25 ham and 25 spam, and blocks one domain."""
    home = new_home().init("--maildir", dovecot.maildir)
    home.configure("block: [blocked.example]")
    home.run("retrain")
    return home


@pytest.fixture
def spamd_socket(short_path):
    return short_path / "spamd.sock"


@pytest.fixture
def spamc(spamd_socket):
    """Runs spamc against `spamd_socket`, or a loopback port. With -x, a failure cannot pass for ham."""
    [program] = require("spamc")

    def run(*arguments, stdin=b"", code=0, port=None):
        address = ["-d", "127.0.0.1", "-p", str(port)] if port else ["-U", spamd_socket]
        chosen = os.environ.get("SPAMC_WITH_ZLIB", program) if "-z" in arguments else program
        command = [chosen, "-F", os.devnull, "-x", "-l", *address, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=60)
        if b"-z support not available" in done.stderr:
            why = "this spamc lacks zlib, as Debian 12's does; name another in SPAMC_WITH_ZLIB"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def free_port():
    return _free_port()
