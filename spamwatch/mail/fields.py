"""What of a message is evidence: named fields of text, each within a size that keeps the cost of a message flat."""

import re
from functools import lru_cache
from math import ceil

from spamwatch.mail.folding import PADDING, fold
from spamwatch.mail.headers import header_text
from spamwatch.mail.message import Message
from spamwatch.mail.traces import is_filters_header, without_tags

Fields = list[tuple[str, str]]

TEXT, SIZE = "text", "size"
_TEXT_HEAD, _TEXT_TAIL = 3500, 500  # characters of each text; 10,000 ranked no better, and 2,000 worse
_MAX_TEXTS = 4
_PASSAGE = 700  # bytes
_MAX_SEARCHED = 100_000  # characters
_OPENING = 100
_HEADER = 300
_MAX_HEADERS = 100
_LIST = 600

# Dates, and what mail clients add: each would tell the model the answer, or the month.
_NOT_EVIDENCE = re.compile(
    r"x-(mozilla|gmail-labels|gm-|getmail|imap|evolution|envelope)"
    r"|(x-)?(status|keywords|t?uid|content-length|lines|subject)$|(.*-)?(date|expires)(-|$)|.*time(stamp)?$"
)
_SIGNATURE = re.compile(r"(dkim|arc|domainkey|x-google-dkim)-.*(signature|seal)$")


def prose(message: Message, passage: str = "") -> Fields:
    """What people wrote, or the subject and one passage. Its words also count in pairs and by their beginnings."""
    subject = without_tags(message.subject)[:_HEADER]
    texts = [passage] if passage else [_ends(text) for text in message.contents.prose[:_MAX_TEXTS]]
    fields = [("subject", subject), (TEXT, subject), *[(TEXT, text) for text in texts]]
    return [(name, text if text.isascii() else fold(text)) for name, text in fields]


def passages(message: Message) -> list[str]:
    """All that was written, hidden or not, in pieces that overlap. A short text has none."""
    text = " ".join([*message.contents.prose, message.contents.hidden])[: 4 * _MAX_SEARCHED]
    text = " ".join(PADDING.sub("", text).split())[:_MAX_SEARCHED]
    size = _PASSAGE if text.isascii() else max(_PASSAGE // 3, _PASSAGE * len(text) // len(text.encode()))
    if len(text) <= size:
        return []
    return [text[start : start + size] for start in (*range(0, len(text) - size, size // 2), len(text) - size)]


def _ends(text: str) -> str:
    """The start and the end of a long text. Padding does not count towards its length."""
    if len(text) <= _TEXT_HEAD + _TEXT_TAIL:
        return text
    if not text.isascii() and PADDING.search(text, 0, _TEXT_HEAD):
        text = PADDING.sub("", text)
    head, rest = text[:_TEXT_HEAD], text[_TEXT_HEAD:]
    if sum(map(head.count, " \n\t\xa0")) > _TEXT_HEAD / 3:
        words = text.split(None, _TEXT_HEAD // 6)
        rest = words.pop() if words else ""
        head = " ".join(words)[:_TEXT_HEAD]
    return f"{head} {rest.rstrip()[-_TEXT_TAIL:]}"


def shape(message: Message, written: Fields) -> Fields:
    """How the prose starts, and how long it is."""
    size = sum(map(len, message.contents.prose))
    if message.contents.is_wrapped:
        return [("body", "unread")]
    return [
        ("opening", written[2][1].lstrip()[:_OPENING] if len(written) > 2 else ""),
        (SIZE, f"text{size.bit_length()} fine{_half_octaves(size)} subject{_half_octaves(len(written[0][1]))}"),
    ]


def size_in_words(word: str) -> str:
    kind = word.rstrip("0123456789")
    steps, base = int(word[len(kind) :]), 2 if kind == "text" else 2**0.5
    lengths = f"{ceil(base ** (steps - 1) - 1e-6)} to {ceil(base**steps - 1e-6) - 1}" if steps else "0"
    return f"the {'subject' if kind == 'subject' else 'text'} has {lengths} characters"


def metadata(message: Message) -> Fields:
    """The headers, and what the message is made of."""
    contents = message.contents
    fields, names = [], []
    for name, value in message.headers[:_MAX_HEADERS]:
        if word := _header_word(name):
            names.append(word)
            if name == "received":
                value = value.rpartition(";")[0] or value
            elif word == "signature":
                value = " ".join(tag for tag in map(str.strip, value.split(";")) if tag.startswith(("d=", "s=")))
            if "=?" in value or not value.isascii():
                value = fold(header_text(value[:_HEADER], contents.charset, guess=name == "from"))
            fields.append((name, value[:_HEADER]))
    fields.append(("header", " ".join(names)))
    lists = ("link", contents.links), ("tag", contents.tags), ("part", contents.forms), ("file", contents.filenames)
    for name, items in lists:
        if items:
            text = " ".join(dict.fromkeys(items))[:_LIST]
            if name == "file":
                text = header_text(text, contents.charset, guess=False)
            fields.append((name, text if text.isascii() else fold(text)))
    return fields


def _half_octaves(length: int) -> int:
    return (length * length).bit_length()


@lru_cache(maxsize=1024)
def _header_word(name: str) -> str:
    if _NOT_EVIDENCE.match(name) or is_filters_header(name):
        return ""
    return "signature" if _SIGNATURE.match(name) else name.replace("-", "")[:60]
