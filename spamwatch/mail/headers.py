"""Header blocks, read by the `email` module once they are in a shape that it does not misread."""

import re
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import FeedParser
from email.policy import Compat32
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from spamwatch.mail.charsets import decode

MAX_BLOCK = 256 * 1024  # of all the headers of one message, its parts included
MAX_VALUE = 4096
_SHORT = 120  # characters; most parts have such headers, and the same few

Headers = list[tuple[str, str]]  # lower-case name and raw value; 8-bit bytes are surrogate escapes

_USUAL = {"from", "to", "subject", "date", "received", "message-id", "return-path", "mime-version", "content-type"}
_USUAL_LINE = re.compile(rf"^(?:{'|'.join(_USUAL)})[ \t]*:", re.IGNORECASE | re.MULTILINE)
_SPACE_BEFORE_COLON = re.compile(r"^([\w-]+)[ \t]+:", re.ASCII | re.MULTILINE)
_HEADERS = re.compile(r"(?:[!-9;-~]++:.*+(?:\n[ \t].*+)*+\n?)*+")
_MARKS = re.compile(r"(?:X-Spam-\w+:.*\n)+")
_STRAY_LINE = re.compile(r"\n(?![!-9;-~]+:|[ \t]|\Z)")
_PARAMETER = re.compile(r'(?:[^;"]++|"(?:[^"\\]|\\.)*+"|")++')
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+")|(?<=[\s"])\((?:[^()\\]|\\.|\([^()]*+\))*+\)')
_ENCODED_WORD = r"=\?[^?\s]+\?[BbQq]\?[^?]*\?="
_ENCODED_WORDS = re.compile(rf"({_ENCODED_WORD}(?:\s*{_ENCODED_WORD})*)")


class _Plain(Compat32):
    """Lower-case names, and values as they are written."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, _, value = sourcelines[0].partition(":")
        return name.lower(), value.strip()[:MAX_VALUE]


class _Head(Message):
    """Spares the parser its look for parts, since it is given no body."""

    def get_content_type(self) -> str:
        return "text/plain"


_POLICY = _Plain(message_factory=_Head)


class ContentType(NamedTuple):
    name: str
    charset: str
    boundary: str
    filename: str
    joins_lines: bool  # format=flowed with delsp=yes: a space at the end of a line only marks a soft break


def parse_block(block: bytes, *, whole_message: bool) -> tuple[Headers, bytes]:
    """Return the headers in the lines before the first blank one, and those lines that are body after all.

    A whole message must have a usual header, or it is a text that happens to start with `Word:`.
    """
    text = block.decode("ascii", "surrogateescape")
    headers, rest = _parse(text)
    if rest and (usual := list(_USUAL_LINE.finditer(text))) and (headers or len(usual) > 1):
        end = usual[-1].end()
        mended = _STRAY_LINE.sub("\n ", _SPACE_BEFORE_COLON.sub(r"\1:", "\n" + text[:end]))
        headers, rest = _parse(re.sub(r"\A(\n[ \t].*)*\n", "", mended) + text[end:])
    if whole_message and _USUAL.isdisjoint(map(itemgetter(0), headers)):
        marks = _MARKS.match(text)  # which `filter` puts on bare text too
        return _parse(marks[0])[0] if marks else [], block[marks.end() if marks else 0 :]
    return headers, raw_bytes(rest)


def _parse(text: str) -> tuple[Headers, str]:
    end = found.end() if (found := _HEADERS.match(text)) else 0
    if not end:
        return [], text
    return (_parse_often if end < _SHORT else _parse_once)(text[:end]), text[end:]


def _parse_once(text: str) -> Headers:
    """The parser takes a line at a time, so it is given each header unfolded."""
    parser = FeedParser(policy=_POLICY)
    parser.feed(text.replace("\n ", " ").replace("\n\t", "\t"))
    return list(parser.close().raw_items())


_parse_often = lru_cache(maxsize=256)(_parse_once)


def raw_bytes(value: str) -> bytes:
    return value.encode("utf-8", "surrogateescape")


@lru_cache(maxsize=512)
def content_type(value: str) -> ContentType:
    """Read a Content-Type or Content-Disposition value. A parameter that `email` rejects spoils no other."""
    name, *pieces = _PARAMETER.findall(_COMMENT.sub(r"\1", value) if "(" in value else value)[:32] or [""]
    charset, boundary, filename, delsp = (_parameter(pieces, key) for key in ("charset", "boundary", "name", "delsp"))
    name = (name.lower().replace("(", " ").split() or [""])[0]
    joins_lines = delsp.lower() == "yes" and _parameter(pieces, "format").lower() == "flowed"
    return ContentType(name if "/" in name else "text/plain", _first_word(charset), boundary, filename, joins_lines)


def _parameter(pieces: list[str], wanted: str) -> str:
    if not (pieces := [piece for piece in pieces if wanted in piece.partition("=")[0].lower()]):
        return ""
    holder = Message()
    holder["content-type"] = ";".join(["x/y", *pieces])
    try:
        found = holder.get_param(wanted) or holder.get_param("file" + wanted) or ""
    except TypeError, ValueError:
        return ""
    if isinstance(found, tuple):
        found = decode(found[2].encode("latin-1", "replace"), found[0] or "", guess=False)[0]
    return found.rstrip() if wanted == "boundary" else found.strip()


def _first_word(label: str) -> str:
    return re.split(r"[\s(*]", label.lower())[0].strip("\"'")


def header_text(value: str, body_charset: str, *, guess: bool = True) -> str:
    """Decode a header for reading. Guessing a charset is slow, so it is for the headers that people read."""
    if value.isascii() and "=?" not in value and "\x1b" not in value:
        return value
    pieces = _ENCODED_WORDS.split(value)
    pieces[::2] = [_decode_raw(piece, body_charset, guess and i < 3) for i, piece in enumerate(pieces[::2])]
    pieces[1::2] = [_decode_words(piece, guess and i < 3) for i, piece in enumerate(pieces[1::2])]
    return "".join(pieces)


def _decode_raw(value: str, body_charset: str, guess: bool) -> str:
    """Raw 8-bit bytes are UTF-8 by RFC 6532, and in the body's charset in older mail."""
    text = raw_bytes(value).decode("utf-8", "replace")
    if "\ufffd" in text or "\x1b$" in text:
        return decode(raw_bytes(value), "" if body_charset == "utf-8" else body_charset, guess=guess)[0]
    return text


def _decode_words(words: str, guess: bool) -> str:
    # As quoted bytes, since decode_header() would split lines at some 8-bit ones.
    words = re.sub("[^ -~]", lambda c: "" if c[0].isspace() else f"={ord(c[0]) & 0xFF:02X}", words)
    try:
        pieces = decode_header(words)
    except HeaderParseError:
        return words
    return "".join(
        data if isinstance(data, str) else decode(data, _first_word(label or ""), guess=guess and i < 3)[0]
        for i, (data, label) in enumerate(pieces)
    )
