"""What a service manager must be told, to run this installation with this config."""

import os
import re
import sys
from pathlib import Path

from spamwatch.config.paths import shipped
from spamwatch.config.settings import Config
from spamwatch.stores.discovery import fixed_part


def command(config: Config) -> list[str]:
    return [sys.executable, "-P", "-m", "spamwatch", "--config", str(config.path), "run"]


def environment() -> dict[str, str]:
    """What a service would lack, and a `password_command` or a private authority may need."""
    files = {name: os.path.abspath(path) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") if (path := os.getenv(name))}
    return {"PATH": os.getenv("PATH", os.defpath), **files}


def systemd_unit(config: Config, *, system: bool) -> str:
    """The shipped unit, with this Python, this config and, in the sandboxed one, write access to its folders."""
    text = (shipped("systemd") / ("spamwatch@.service" if system else "spamwatch.service")).read_text("utf-8")
    lines = {
        "ExecStart": _arguments(command(config)),
        "ReadWritePaths": " ".join(_quote(f"-{path}") for path in _writable(config)),
    }
    if isinstance(config.spamd, Path) and config.spamd.parent in (Path("/run/spamwatch"), Path("/var/run/spamwatch")):
        # No other folder: systemd would give it to our user, and delete it when we stop.
        text = text.replace("UMask=", "RuntimeDirectory=spamwatch\nUMask=")
    if not system:
        settings = "".join(f"Environment={_quote(f'{name}={value}')}\n" for name, value in environment().items())
        text = text.replace("ExecStart=", f"{settings}ExecStart=")
    if config.metrics:  # which another user reads; the state and new mail folders set their own modes
        text = text.replace("UMask=0077", "UMask=0022")
    if config.accounts or config.database:  # it must reach the server
        text = re.sub(r"(?m)^(IPAddress\w+=|# To serve spamd).*\n", "", text)
        text = text.replace("remote-fs.target", "remote-fs.target network-online.target\nWants=network-online.target")
    return re.sub(r"(?m)^(ExecStart|ReadWritePaths)=.*", lambda line: f"{line[1]}={lines[line[1]]}", text)


def runs(unit: str, config: Config) -> bool:
    """Whether a unit is one for this config."""
    return _arguments(command(config)[-3:]) in unit


def _arguments(words: list[str]) -> str:
    return " ".join(_quote(word).replace("$", "$$") for word in words)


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
