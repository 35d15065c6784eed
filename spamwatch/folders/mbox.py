"""Finding the messages in an mbox file.

The `mailbox` module splits at every line that starts with `From `, which many programs leave unescaped in a body.
Here a separator must also end in a date (or be Thunderbird's bare one), and be followed by a header.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

_DATE = rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? [^\n]{4,20}\d:\d\d[^\n]{0,40}"
_GIT_PATCH = rb"[0-9a-f]{40} Mon Sep 17"
_SEPARATOR = re.compile(rb"\nFrom (?!%s)(?:(?:[^\n]{0,300} )?%s|-? ?\r?)\n(?=[!-9;-~]{1,80}:)" % (_GIT_PATCH, _DATE))
_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,20}From ")
_ESCAPED = re.compile(rb"\n>(>*From )")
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
