"""A real PostgreSQL of our own, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg
from dovecot import free_port
from support import require, wait_until

PASSWORD = "hush-4711"


class Postgres:
    def __init__(self, *settings):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = Path(require(debian[-1] if debian else "initdb")[0]).resolve().parent
        self.path, self.port = Path(tempfile.mkdtemp(prefix="spamwatch-", dir="/tmp")), free_port()
        self._settings = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", *settings]
        self._numbers = count()
        self._as = {"cwd": self.path} | ({} if os.getuid() else {"user": "nobody"})  # it will not run as root
        (self.path / "password").write_text(PASSWORD)
        if not os.getuid():
            shutil.chown(self.path, "nobody")
        command = ["-D", "data", "-U", "ann", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run([self._programs / "initdb", *command], check=True, stdout=subprocess.DEVNULL, **self._as)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.path)

    def url(self, name="postgres"):
        return f"postgresql://ann:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        sql(self.url(), f"CREATE DATABASE {(name := f'site{next(self._numbers)}')}")
        return self.url(name)

    def start(self):
        def answers():
            with suppress(psycopg.OperationalError):
                return sql(self.url(), "SELECT 1")

        command = [self._programs / "postgres", "-D", "data", *(f"--{setting}" for setting in self._settings)]
        with (self.path / "log").open("a") as log:
            self.process = subprocess.Popen(command, stderr=log, **self._as)
        wait_until(answers, f"for PostgreSQL; see {self.path}/log", 120)

    def crash(self):
        """What it had not yet written to its log is lost."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(60)

    @contextmanager
    def frozen(self):
        """It keeps its connections, and answers none."""
        pid = self.process.pid
        members = [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

        def send(number):
            for member in members:
                with suppress(ProcessLookupError):
                    os.kill(member, number)

        send(signal.SIGSTOP)
        try:
            yield
        finally:
            send(signal.SIGCONT)


def sql(url, statement):
    with psycopg.connect(url, autocommit=True, options="-c search_path=spamwatch") as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
