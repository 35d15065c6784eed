"""`filter` by way of a running daemon, which spares it nearly all of its imports.

The daemon listens under a Linux abstract name that is made from its config file, so one whose config has since been
edited is not found. Anyone can take or call such a name, so each side checks that the other is the same user.
"""

import os
import socket
import sys
from contextlib import suppress

from spamwatch.config.paths import CONFIG_NAME, config_path
from spamwatch.mail import MAX_SIZE

_SECONDS = 5.0  # of silence, before we do without the daemon


def name_for(config: str) -> str:
    file, folder = os.stat(config), os.stat(os.path.dirname(config) or ".")
    return f"\0spamwatch {os.geteuid()} {file.st_dev:x} {folder.st_ino:x} {file.st_ino:x} {file.st_ctime_ns:x}"


def is_same_user(connection: socket.socket) -> bool:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return memoryview(credentials).cast("I")[1] == os.geteuid()


def _options(arguments: list[str]) -> dict[str, str] | None:
    """Those of a plain call of `filter`. Anything else is for the real parser."""
    options, words, is_filter = {}, iter(arguments), False
    for word in words:
        name, equals, value = word.partition("=")
        if word == "filter" and not is_filter:
            is_filter = True
        elif name == "--config" or (name == "--mailbox" and is_filter):
            options[name] = value if equals else next(words, "")
        else:
            return None
    return options if is_filter and all(value and value.isprintable() for value in options.values()) else None


def try_filter(arguments: list[str]) -> bytes | None:
    """Return None if the message is marked and written, and else whatever was read of it."""
    if (options := _options(arguments)) is None or sys.platform != "linux":
        return b""
    config, user = config_path(options.get("--config")), options.get("--mailbox", "")
    raw = reply = b""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as daemon:
        daemon.settimeout(_SECONDS)
        daemon.connect(name_for(os.path.join(config, CONFIG_NAME) if os.path.isdir(config) else config))
        if is_same_user(daemon) and len(raw := sys.stdin.buffer.read(MAX_SIZE + 1)) <= MAX_SIZE:
            daemon.sendall(b"PROCESS SPAMC/1.5\r\nUser: %s\r\nContent-length: %d\r\n\r\n" % (user.encode(), len(raw)))
            daemon.sendall(raw)
            reply = daemon.makefile("rb").read()
    head, _, marked = reply.partition(b"\r\n\r\n")
    if not head.startswith(b"SPAMD/1.1 0 EX_OK\r\nContent-length: %d\r\n" % len(marked)):
        return raw
    try:
        with open(1, "wb", closefd=False) as output:
            output.write(marked)
    except OSError as error:
        sys.exit(f"spamwatch: standard output: {error.strerror}")
    return None
