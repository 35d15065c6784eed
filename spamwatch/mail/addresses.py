"""The sender's address."""

import re
from functools import lru_cache

_REGISTRIES = {"ac", "co", "com", "edu", "go", "gob", "gouv", "gov", "mil", "ne", "net", "or", "org"}
_BARE = re.compile(r"[\w .,'-]*+<([\w.+=-]++@[\w.-]++)>", re.ASCII)
_ADDRESS = re.compile(r"(?<![^\s<>,;:])[^\s<>,;:@]++@[^\s<>,;:@]++")
_NOT_ADDRESS = re.compile(r'"(?:[^"\\]|\\.)*+"|\((?:[^()\\]|\\.)*+\)|=\?[^?\s]+\?\w\?[^?\s]*\?=')


def address(value: str) -> str:
    """The address in a From value, in lower case. `parseaddr` can be led to return the display name."""
    if plain := _BARE.fullmatch(value):
        return plain[1].lower()
    bare = _NOT_ADDRESS.sub(" ", value.encode("utf-8", "surrogateescape").decode("utf-8", "replace"))
    found = re.findall(r"<([^<>]*)>", bare) or [word for word in re.split(r"[\s,;]", bare) if "@" in word][:1]
    return found[-1].strip().lower() if found else ""


def addresses(value: str) -> list[str]:
    """Each address in a list of recipients, in lower case."""
    return _ADDRESS.findall(_NOT_ADDRESS.sub(" ", value).lower())


@lru_cache(maxsize=4096)
def organisation(host: str) -> str:
    """The registered part of a host's name, such as example.org or example.co.uk."""
    parts = host.strip(". ")[-100:].split(".")
    is_under_registry = len(parts) > 2 and len(parts[-1]) == 2 and parts[-2] in _REGISTRIES
    return ".".join(parts[-3 if is_under_registry else -2 :])
