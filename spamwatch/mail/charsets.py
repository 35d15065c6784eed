"""Bytes to text. A sender's label never reaches `bytes.decode`, where some codecs are quadratic."""

import webencodings

_SILENT_LABELS = {"", "us-ascii", "ascii"}
_SAMPLE = 2048  # bytes that chardet sees, from just before the first one that is not ASCII
_ASCII = bytes(range(128))


def decode(data: bytes, label: str, *, guess: bool = True) -> tuple[str, str]:
    """Return the text and its charset: the labelled one, or chardet's choice where the label says nothing."""
    if label in _SILENT_LABELS:
        if data.isascii() and b"\x1b$" not in data:
            return data.decode("ascii"), ""
    elif label.isascii() and (encoding := webencodings.lookup(label)) and encoding.name != "replacement":
        return webencodings.decode(data, encoding)[0], encoding.name
    if not guess:
        return data.decode("utf-8", "replace"), "utf-8"

    import chardet

    start = max(0, len(data) - len(data.lstrip(_ASCII)) - 200) & ~3 if not data.isascii() else 0
    found = chardet.detect(data[start : start + _SAMPLE], prefer_superset=True, compat_names=False)
    name = found["encoding"] or "utf-8"
    return data.decode(name, "replace"), name
