"""Undoing base64 and quoted-printable as senders really write them. The `email` module does the decoding."""

import re
from email.message import Message
from string import ascii_letters, digits

_BASE64 = f"{ascii_letters}{digits}+/=\n".encode()
_LINE = re.compile(rb"(?m)^[A-Za-z0-9+/=]*+[^\n]++")  # one that has more than base64
_WORDS = re.compile(rb"\b[A-Za-z]?[a-z]{1,12}[,.]? [a-z]{1,12}\b")
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]++\n")


def transfer_decode(data: bytes, encoding: str) -> bytes:
    after = b""
    if encoding == "quoted-printable":
        data = _PADDED_SOFT_BREAK.sub(b"=\n", data)
    elif data.translate(None, _BASE64):
        # Decoders skip stray characters. But a line that is mostly text is a list's footer, or all is mislabelled.
        end = next((line.start() for line in _LINE.finditer(data) if _is_text(line[0].strip())), len(data))
        if not data[:end].strip():
            return data
        data, after = data[:end], b"\n" * (end < len(data)) + data[end:]
    holder = Message()
    holder["content-transfer-encoding"] = encoding
    holder.set_payload(data.decode("ascii", "surrogateescape"))
    decoded = holder.get_payload(decode=True)
    assert isinstance(decoded, bytes)
    return decoded + after


def _is_text(line: bytes) -> bool:
    return len(line[:200].translate(None, _BASE64)) > 0.2 * len(line[:200]) or bool(_WORDS.search(line, 0, 200))
