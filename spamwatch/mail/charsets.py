"""Bytes to text. A sender's label never reaches `bytes.decode`, where some codecs are quadratic."""

from functools import lru_cache

import webencodings
lazy import chardet

_SILENT_LABELS = {"", "us-ascii", "ascii"}
_SAMPLE = 1024  # bytes that chardet sees, from just before the first one that is not ASCII
_ASCII = bytes(range(128))
_lookup = lru_cache(maxsize=64)(webencodings.lookup)


def decode(data: bytes, label: str, *, guess: bool = True) -> tuple[str, str]:
    """Return the text and its charset: the labelled one, or chardet's choice where the label says nothing."""
    encoding = _lookup(label) if label.isascii() and label not in _SILENT_LABELS else None
    if encoding and encoding.name != "replacement":
        return webencodings.decode(data, encoding)[0], encoding.name
    if data.isascii() and b"\x1b" not in data and not encoding and not label.endswith("utf-7"):
        return data.decode("ascii"), ""
    if not guess:
        return data.decode("utf-8", "replace"), "utf-8"

    # The 7-bit charsets count as legacy ones. Among 8-bit ones, those would treble the time and add wrong guesses.
    era = chardet.EncodingEra.ALL if data.isascii() else chardet.EncodingEra.MODERN_WEB
    start = 0 if data.isascii() else max(0, len(data) - len(data.lstrip(_ASCII)) - 200) & ~3
    found = chardet.detect(data[start : start + _SAMPLE], encoding_era=era, prefer_superset=True, compat_names=False)
    name = found["encoding"] or "utf-8"
    return data.decode(name, "replace"), name
