"""The sender's address."""

import re
from contextlib import suppress
from functools import cache, lru_cache

lazy from publicsuffixlist import PublicSuffixList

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
    host = host.strip(". ")[-100:]
    if "xn--" in host:
        with suppress(UnicodeError):
            host = host.encode("ascii").decode("idna")
    return public_suffixes().privatesuffix(host) or host


@cache
def public_suffixes() -> PublicSuffixList:
    return PublicSuffixList(accept_encoded_idn=False)  # which takes a third of the time
