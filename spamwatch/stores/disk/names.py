"""File names for a message whose own is taken."""

import os
from collections.abc import Iterator
from itertools import count

_MAX_STEM = 200  # bytes; leaves room for a suffix within any file system's limit


def numbered(stem: str, ending: str) -> Iterator[str]:
    yield stem + ending
    while len(os.fsencode(stem)) > _MAX_STEM:
        stem = stem[:-1]
    for attempt in count(2):
        # Random after a few, or the thousandth `mail.eml` would try a thousand names.
        yield f"{stem}-{attempt if attempt < 10 else os.urandom(4).hex()}{ending}"
