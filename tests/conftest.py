import os
import tempfile
from pathlib import Path

import pytest
from support import Home, fill_maildir


@pytest.fixture
def new_home(tmp_path):
    """Makes homes that have no config yet. Their daemons end with the test, and must not have crashed."""
    homes = []

    def make(name="home"):
        homes.append(Home(tmp_path / name))
        return homes[-1]

    yield make
    daemons = [daemon for home in homes for daemon in home.daemons]
    for daemon in daemons:
        daemon.process.kill()
        daemon.process.wait()
    assert not [daemon.log for daemon in daemons if "Traceback" in daemon.log]


@pytest.fixture
def empty(new_home):
    return new_home().init()


@pytest.fixture
def home(empty):
    """Plain folders, trained on 25 ham and 25 spam."""
    empty.fill().run("retrain")
    return empty


@pytest.fixture
def maildir(tmp_path):
    return fill_maildir(tmp_path / "Maildir")


@pytest.fixture
def maildir_home(new_home, maildir):
    """A home for `maildir`, which has learnt its 25 ham and 25 spam."""
    home = new_home().init("--maildir", maildir)
    home.run("retrain")
    return home


@pytest.fixture
def elsewhere(tmp_path):
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)
