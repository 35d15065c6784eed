"""Running the daemon as a service of the user's: under systemd or launchd or, with neither, in the background."""

import fcntl
import os
import plistlib
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Protocol

import platformdirs

from spamwatch.config.paths import replace_file
from spamwatch.config.settings import Config
from spamwatch.errors import SpamwatchError
from spamwatch.ledger.sqlite.database import make_private
from spamwatch.setup import units

_PATIENCE = 60.0  # seconds


class Service(Protocol):
    def is_running(self) -> bool: ...

    def start(self) -> list[str]:
        """Return what the user should know of it."""

    def stop(self) -> bool:
        """Tell whether there was anything to stop or remove."""


def services(config: Config) -> list[Service]:
    """The ways to run it on this machine, the best first."""
    found: list[Service] = []
    if shutil.which("launchctl"):
        found.append(_Launchd(config))
    if _succeeds("systemctl", "--user", "show-environment"):
        found.append(_Systemd(config))
    return [*found, _Background(config)]


class _Systemd:
    def __init__(self, config: Config) -> None:
        self._config, folder = config, platformdirs.user_config_path() / "systemd" / "user"
        usual, own = folder / "spamwatch.service", folder / f"spamwatch-{_tag(config)}.service"
        is_anothers = usual.exists() and not units.runs(usual.read_text("utf-8", "replace"), config)
        self._file = own if is_anothers or own.exists() else usual

    def is_running(self) -> bool:
        return self._file.exists() and _succeeds("systemctl", "--user", "is-active", self._file.name)

    def start(self) -> list[str]:
        log = f"`journalctl --user -u {self._file.stem}`"
        _write(self._file, units.systemd_unit(self._config, system=False).encode())
        _call("systemctl", "--user", "daemon-reload")
        _call("systemctl", "--user", "enable", "--now", self._file.name, advice=f"; see {log}")
        lingers = _succeeds("loginctl", "--no-ask-password", "enable-linger")
        return [
            "It runs from now on, also after a reboot."
            if lingers
            else "It runs whenever you are logged in. To have it run at all times: sudo loginctl enable-linger $USER",
            f"Its systemd unit is {self._file}, and its log is in {log}.",
        ]

    def stop(self) -> bool:
        if not self._file.exists():
            return False
        _call("systemctl", "--user", "disable", "--now", self._file.name)
        self._file.unlink()
        _call("systemctl", "--user", "daemon-reload")
        return True


class _Launchd:
    def __init__(self, config: Config) -> None:
        self._config, self._label, self._domain = config, f"spamwatch.{_tag(config)}", f"gui/{os.getuid()}"
        self._file = Path.home() / "Library" / "LaunchAgents" / f"{self._label}.plist"

    def is_running(self) -> bool:
        return _succeeds("launchctl", "print", f"{self._domain}/{self._label}")

    def start(self) -> list[str]:
        agent = {
            "Label": self._label,
            "ProgramArguments": units.command(self._config),
            "EnvironmentVariables": units.environment(),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "StandardErrorPath": str(log := _new_log(self._config)),
        }
        _write(self._file, plistlib.dumps(agent))
        _call("launchctl", "bootstrap", self._domain, str(self._file))
        return [
            "It runs whenever you are logged in, also after a reboot.",
            f"Its launchd agent is {self._file}, and its log is {log}.",
        ]

    def stop(self) -> bool:
        if self.is_running():
            _call("launchctl", "bootout", f"{self._domain}/{self._label}")
        was_there = self._file.exists()
        self._file.unlink(missing_ok=True)
        return was_there


class _Background:
    """The daemon inherits a lock on the file that has its process ID, so a stale ID is never signalled."""

    def __init__(self, config: Config) -> None:
        self._config, self._file = config, config.state / "daemon.pid"

    def is_running(self) -> bool:
        try:
            with self._file.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def start(self) -> list[str]:
        make_private(self._config.state)
        with self._file.open("ab", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SpamwatchError("another `spamwatch start` is under way") from None
            file.truncate(0)
            with (log := _new_log(self._config)).open("ab") as output:
                daemon = subprocess.Popen(
                    units.command(self._config),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[file.fileno()],
                    start_new_session=True,
                    cwd="/",
                    env=os.environ | units.environment(),
                )
            file.write(b"%d\n" % daemon.pid)
        _wait_until(lambda: daemon.poll() is not None or b" watching " in log.read_bytes())
        if daemon.poll() is not None:
            cause = log.read_text("utf-8", "replace").strip().rpartition("\n")[2].removeprefix("spamwatch: ")
            raise SpamwatchError(f"it could not start: {cause}")
        return [
            "It runs in the background, but will not survive a reboot: there is no systemd or launchd for you here.",
            f"After one, run this command again. Its log is {log}.",
        ]

    def stop(self) -> bool:
        if not self.is_running():
            return False
        with suppress(ProcessLookupError, ValueError):
            os.kill(int(self._file.read_bytes()), signal.SIGTERM)
        if not _wait_until(lambda: not self.is_running()):
            raise SpamwatchError(f"it has not stopped yet; its process ID is in {self._file}")
        return True


def _tag(config: Config) -> str:
    """What tells the services of two configs apart."""
    return sha256(os.fsencode(config.path.resolve())).hexdigest()[:8]


def _new_log(config: Config) -> Path:
    make_private(config.state)
    replace_file(log := config.state / "daemon.log", b"")
    return log


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, content)


def _call(*command: str, advice: str = "") -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SpamwatchError(f"`{' '.join(command)}` failed: {' '.join(done.stderr.split())}{advice}")


def _succeeds(*command: str) -> bool:
    with suppress(OSError, SpamwatchError):
        _call(*command)
        return True
    return False


def _wait_until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
