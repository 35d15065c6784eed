"""Finding the messages in an mbox file.

The `mailbox` module splits at every line that starts with `From `, which many programs leave unescaped in a body.
Here a separator must also end in a date (or be Thunderbird's bare one), and be followed by a header.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

from spamwatch.rules.roles import Role, telling_role
lazy from spamwatch.mail.headers import header_text

_DATE = rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? [^\n]{4,20}\d:\d\d[^\n]{0,40}"
_GIT_PATCH = rb"[0-9a-f]{40} Mon Sep 17"
_SEPARATOR = re.compile(rb"\nFrom (?!%s)(?:(?:[^\n]{0,300} )?%s|-? ?\r?)\n(?=[!-9;-~]{1,80}:)" % (_GIT_PATCH, _DATE))
_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,20}From ")
_ESCAPED = re.compile(rb"\n>(>*From )")
_HEAD = re.compile(rb"(?:[^\r\n][^\n]*+\n)*+")
_DELETED = re.compile(rb"(?m)^X-Mozilla-Status(?:: \w{3}([89a-fA-F])|2: \w\w([2367abefABEF])|.*)")
_GMAIL_LABELS = re.compile(rb"(?m)^X-Gmail-Labels:(.*(?:\n[ \t].*)*)")
_CHUNK = 1024 * 1024
_OVERLAP = 1024  # longer than any separator


def may_be_mbox(name: str, start: bytes) -> bool:
    """A single message may start with a `From ` line too, so this only says that splitting is worth a try."""
    return bool(_START.match(start)) and not name.lower().endswith(".eml")


def split(data: bytes) -> list[bytes]:
    cuts = [0, *(found.start() + 1 for found in _SEPARATOR.finditer(data, 24)), len(data)]
    return [data[start:end] for start, end in pairwise(cuts)]


def unescape(message: bytes) -> bytes:
    return _ESCAPED.sub(rb"\n\1", message)


def role_in(message: bytes) -> Role | None:
    """Where the program that wrote the mbox says that a message is. Its headers come before any of the sender's."""
    start = message[:4096]
    if b"\nX-Mozilla-Status" not in start and b"\nX-Gmail-Labels:" not in start:
        return None
    head = found[0] if (found := _HEAD.match(start)) else b""
    if any(map(any, _DELETED.findall(head)[:2])):  # Thunderbird keeps what left a folder until that is compacted
        return Role.TRASH
    if labels := _GMAIL_LABELS.search(head):
        return telling_role(header_text(" ".join(labels[1].decode(errors="replace").split()), "").split(","))
    return None


def spans(file: BinaryIO) -> Iterator[tuple[int, int]]:
    """Cut the file into runs of whole messages, each about a megabyte unless a message is larger."""
    start, position = 0, _CHUNK
    while True:
        file.seek(position)
        window = file.read(16 * _OVERLAP)
        if found := _SEPARATOR.search(window):
            yield start, position + found.start() + 1
            start = position + found.start() + 1
            position = start + _CHUNK
        elif len(window) < 16 * _OVERLAP:
            yield start, file.seek(0, 2)
            return
        else:
            position += len(window) - _OVERLAP
