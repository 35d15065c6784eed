"""Talking to systemd, and writing units for this installation."""

import os
import re
import socket
import sys
from contextlib import suppress
from math import inf
from pathlib import Path

from spamwatch.config.paths import shipped
from spamwatch.config.settings import Config
from spamwatch.stores.discovery import fixed_part


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(state.encode(), socket.MSG_DONTWAIT, re.sub("^@", "\0", address))


def watchdog_interval() -> float:
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 2e6 if microseconds.isdecimal() and int(microseconds) else inf


def unit(config: Config, *, system: bool) -> str:
    """The shipped unit, with this Python, this config and, in the sandboxed one, write access to its folders."""
    text = (shipped("systemd") / ("spamwatch@.service" if system else "spamwatch.service")).read_text("utf-8")
    command = [sys.executable, "-P", "-m", "spamwatch", "--config", str(config.path), "run"]
    lines = {
        "ExecStart": " ".join(_quote(word).replace("$", "$$") for word in command),
        "ReadWritePaths": " ".join(_quote(f"-{path}") for path in _writable(config)),
    }
    if isinstance(config.spamd, Path) and config.spamd.parent in (Path("/run/spamwatch"), Path("/var/run/spamwatch")):
        # No other folder: systemd would give it to our user, and delete it when we stop.
        text = text.replace("UMask=", "RuntimeDirectory=spamwatch\nUMask=")
    if config.metrics:  # which another user reads; the state and new mail folders set their own modes
        text = text.replace("UMask=0077", "UMask=0022")
    if config.accounts or config.database:  # it must reach the server
        text = re.sub(r"(?m)^(IPAddress\w+=|# To serve spamd).*\n", "", text)
        text = text.replace("remote-fs.target", "remote-fs.target network-online.target\nWants=network-online.target")
    return re.sub(r"(?m)^(ExecStart|ReadWritePaths)=.*", lambda line: f"{line[1]}={lines[line[1]]}", text)


def _writable(config: Config) -> list[Path]:
    """Each entry becomes a mount, and mail cannot be renamed between two, so all the mail goes under one."""
    if config.maildir:
        paths = {fixed_part(config.maildir)}
    elif config.accounts or not config.folders:
        paths = set()
    else:
        paths = {path for path in (config.inbox, config.ham, config.spam, config.unsure) if path}
        if (common := Path(os.path.commonpath(paths))) != Path("/"):
            paths = {common}
    paths |= {config.state, *(file.parent for file in (config.metrics, config.spamd) if isinstance(file, Path))}
    return sorted(path for path in paths if not paths.intersection(path.parents))


def _quote(word: str) -> str:
    word = word.replace("%", "%%")
    return word if re.fullmatch(r"[\w/.@%-]+", word) else '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'
