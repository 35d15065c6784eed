import os
import shutil
import tempfile
from pathlib import Path

import pytest
from postgres import Postgres
from support import Home, fill_maildir


def pytest_addoption(parser):
    parser.addoption(
        "--postgres", action="store_true", help="Give each home that a test sets up a PostgreSQL database."
    )


@pytest.fixture(scope="session")
def postgres():
    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def new_home(tmp_path, request):
    """Makes homes that have no config yet. Their daemons end with the test, and must not have crashed."""
    homes = []
    is_shared = request.config.getoption("postgres") and not request.node.get_closest_marker("sqlite")

    def make(name="home"):
        homes.append(Home(tmp_path / name))
        if is_shared:
            homes[-1].database = request.getfixturevalue("postgres").new_database()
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


@pytest.fixture
def short_path():
    """A folder that other users can enter, with a path short enough for sockets. `tmp_path` is neither."""
    path = Path(tempfile.mkdtemp(prefix="spamwatch-", dir="/tmp"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def address(short_path):
    return short_path / "spamd"


@pytest.fixture
def new_scorer(new_home, short_path):
    """Makes hosts that have no folders."""

    def make(name="scorer", database=None):
        home = new_home(name)
        home.database, home.address = database or home.database, short_path / name
        return home.init("--spamd", home.address)

    return make
