"""The sender's address."""

import re

_NOT_ADDRESS = re.compile(r'"(?:[^"\\]|\\.)*+"|\((?:[^()\\]|\\.)*+\)|=\?[^?\s]+\?\w\?[^?\s]*\?=')


def address(value: str) -> str:
    """The address in a From value, in lower case. `parseaddr` can be led to return the display name."""
    bare = _NOT_ADDRESS.sub(" ", value.encode("utf-8", "surrogateescape").decode("utf-8", "replace"))
    found = re.findall(r"<([^<>]*)>", bare) or [word for word in re.split(r"[\s,;]", bare) if "@" in word][:1]
    return found[-1].strip().lower() if found else ""
