"""A walk over a message's MIME parts, within limits.

Parts are found by searching for their boundary, so an attachment's body is skipped without being split into lines.
`email` reads each part's headers and undoes the transfer encoding of the text parts.
"""

import re
from typing import NamedTuple

from spamwatch.mail.charsets import decode
from spamwatch.mail.headers import MAX_BLOCK, ContentType, Headers, content_type, header_text, parse_block
from spamwatch.mail.transfer import transfer_decode
lazy from spamwatch.mail.html import read_html

MAX_DEPTH = 20
MAX_PARTS = 1000
MAX_MARKS = 100_000  # HTML tags and entities
MAX_TEXT_BYTES = 8 * 1024 * 1024  # of all the text parts, markup included
MAX_TEXT = 256 * 1024  # characters kept of one part
MAX_SEARCH = 200 * 1024 * 1024  # bytes searched for boundaries; each level of nesting searches its part again
MAX_PDF = 1024 * 1024  # bytes, as it is encoded
A_LETTER = 700  # characters; with fewer, the words that matter may be in an attachment
_MOST_PDFS = 2
_MAX_HIDDEN = 20_000  # characters that are kept
_GUESSED_TEXTS = 10  # later texts without a charset are read as UTF-8

_BLANK_LINES = re.compile(rb"(?:[ \t]*\n)*+(?:>?From (?![ \t]*:)[^\n]*\n(?=[!-9;-~]+:))?")
_BOUNDARY_END = re.compile(rb"(--)?[ \t]{0,200}(?:\n|\Z)")
_SOFT_BREAK = re.compile(r"(?<!\n--) \n ?")
_BY_ENDING = {
    "html": "text/html",
    "htm": "text/html",
    "shtml": "text/html",
    "txt": "text/plain",
    "eml": "message/rfc822",
    "pdf": "application/pdf",
}
_ENCODING = re.compile(r"[\w-]+(?![^(]*\))")  # the first word outside a comment
_HOST = re.compile(r"[\w.-]{1,100}")
_ATTACHED_MAIL = {"message/rfc822", "message/global"}
_ENCODINGS = ("base64", "quoted-printable")
_SPACE_OR_NOT = b" " * 33 + b"x" * 223
_NO_WORDS = re.compile("image/|audio/|video/|.*(signature|-keys|-status|/ics)$")
_SPACES = re.compile(r"\s\s+")


class _Part(NamedTuple):
    kind: ContentType
    encoding: str
    start: int  # of its body
    end: int


class Contents:
    """Everything readable in one message, whose lines end in LF."""

    def __init__(self, raw: bytes, saved_charset: str = "", *, laid_out: bool = False) -> None:
        self.texts: list[str] = []
        self.prose: list[str] = []  # those of the texts that are the sender's own words
        self.hidden = ""  # the start of the text that is kept from the reader
        self.hidden_words = self.tag_count = 0
        self.pdfs: list[bytes] = []  # for `add_pdf_text`, if the message says little besides
        self.is_wrapped = False  # it says little, and has a part that may hold words and was not read
        self.forms: list[str] = []  # types, charsets and transfer encodings of the parts
        self.filenames: list[str] = []
        self.tags: list[str] = []
        self.links: list[str] = []
        self.attached = b""  # the first message that is attached to this one
        self.charset = ""  # of the first text part that has one
        self.limit = ""  # the limit that cut the reading short
        self.is_cut = False  # a text was longer than is kept, which is no limit worth reporting
        self._saved_charset, self._laid_out = saved_charset, laid_out
        self._is_quoting = False  # in an attached message
        self._left = {
            "parts": MAX_PARTS,
            "header bytes": MAX_BLOCK,
            "text bytes": MAX_TEXT_BYTES,
            "HTML tags": MAX_MARKS,
            "nested bytes": MAX_SEARCH,
        }
        self.headers, self.body_start = self._read_headers(raw, 0, len(raw), whole_message=True)
        self.named = dict(reversed(self.headers))  # the first of each name
        self._read_part(raw, _part(self.named, self.body_start, len(raw), "text/plain"), 0)
        if (self.pdfs or self.is_wrapped) and sum(len("".join(text.split())) for text in self.prose) >= A_LETTER:
            self.pdfs, self.is_wrapped = [], False

    def add_pdf_text(self, text: str) -> None:
        self.pdfs = []
        if text := text.strip():
            self.texts.append(text)
            self.prose.append(text)
            self.is_wrapped = False

    def _take(self, what: str, wanted: int) -> int:
        granted = min(wanted, self._left[what])
        self._left[what] -= granted
        if granted < wanted:
            self.limit = f"too many {what}"
        return granted

    def _read_part(self, raw: bytes, part: _Part, depth: int, *, is_shown: bool = True) -> None:
        kind = part.kind
        if depth and not self._is_quoting:
            self.forms.append(f"{kind.name} {kind.charset} {part.encoding}")
        if kind.filename and not self._is_quoting:
            self.filenames.append(kind.filename)
        if depth >= MAX_DEPTH:
            self.limit = "parts nested too deeply"
        elif not is_shown:
            return
        elif kind.name.startswith("multipart/"):
            parts = self._split(raw, part)
            shown = _shown(parts) if kind.name == "multipart/alternative" else None
            for inner in parts:
                self._read_part(raw, inner, depth + 1, is_shown=shown is None or inner is shown)
            if not parts:
                self._read_text(raw, part)
        elif kind.name in _ATTACHED_MAIL and self._take("parts", 1):
            self._read_attached(raw, part, depth)
        elif kind.name.startswith("text/"):
            self._read_text(raw, part)
        elif not self._is_quoting and not _NO_WORDS.match(kind.name):
            self.is_wrapped = True
            if kind.name == "application/pdf" and part.end - part.start <= MAX_PDF and len(self.pdfs) < _MOST_PDFS:
                data = raw[part.start : part.end]
                self.pdfs.append(transfer_decode(data, part.encoding) if part.encoding in _ENCODINGS else data)

    def _read_attached(self, raw: bytes, part: _Part, depth: int) -> None:
        start, end = part.start, part.end
        if part.encoding in _ENCODINGS:
            raw = transfer_decode(raw[start : start + self._take("text bytes", end - start)], part.encoding)
            raw = raw.replace(b"\r\n", b"\n")
            start, end = 0, len(raw)
        self.attached = self.attached or raw[start : min(end, start + MAX_TEXT_BYTES)]
        headers, body = self._read_headers(raw, start, end, whole_message=True)
        was_quoting, self._is_quoting = self._is_quoting, True
        self._read_part(raw, _part(dict(reversed(headers)), body, end, "text/plain"), depth + 1)
        self._is_quoting = was_quoting
        if subject := dict(headers).get("subject"):
            self.texts.append(header_text(subject, self.charset, guess=len(self.texts) < _GUESSED_TEXTS))

    def _read_headers(self, raw: bytes, start: int, end: int, *, whole_message: bool) -> tuple[Headers, int]:
        if whole_message and (skipped := _BLANK_LINES.match(raw, start, min(end, start + MAX_BLOCK))):
            start = skipped.end()
        elif raw.startswith(b"\n", start, end):
            return [], start + 1
        blank = raw.find(b"\n\n", start, end)
        stop = end if blank < 0 else blank + 1
        size = min(stop - start, self._left["header bytes"])
        headers, rest = parse_block(raw[start : start + size], whole_message=whole_message)
        if rest:
            size -= len(rest)
            self._take("header bytes", size + len(rest))
            return headers, start + size
        self._take("header bytes", stop - start)
        return headers, min(stop + 1, end)

    def _split(self, raw: bytes, container: _Part) -> list[_Part]:
        if not container.kind.boundary:
            return []
        end = container.start + self._take("nested bytes", container.end - container.start)
        delimiter = b"\n--" + container.kind.boundary.encode("utf-8", "replace")
        position, start, spans = max(container.start - 1, 0), -1, []
        while (found := raw.find(delimiter, position, end)) >= 0 and self._take("parts", 1):
            position = found + len(delimiter)
            if line_end := _BOUNDARY_END.match(raw, position, end):
                if start >= 0:
                    spans.append((start, max(start, found)))
                start = -1 if line_end[1] else line_end.end()
                if line_end[1]:
                    break
        default = "message/rfc822" if container.kind.name == "multipart/digest" else "text/plain"
        spans += [(start, end)] * (start >= 0)
        heads = [(*self._read_headers(raw, start, end, whole_message=False), end) for start, end in spans]
        return [_part(dict(reversed(headers)), start, end, default) for headers, start, end in heads]

    def _read_text(self, raw: bytes, part: _Part) -> None:
        kind, is_html, label = part.kind, part.kind.name == "text/html", part.kind.charset
        # An attached log must not use up what is left for the letter.
        most = MAX_TEXT if kind.filename and self.texts else MAX_TEXT_BYTES + 1 if is_html else 4 * MAX_TEXT
        data = raw[part.start : part.start + self._take("text bytes", min(part.end - part.start, most))]
        if part.encoding in _ENCODINGS:
            data = transfer_decode(data, part.encoding)
        else:
            label = self._saved_charset or label
        text, charset = decode(data, label, guess=len(self.texts) < _GUESSED_TEXTS)
        self.charset = self.charset or charset
        if kind.joins_lines:
            text = _SOFT_BREAK.sub("", text.replace("\r", ""))
        if not self._is_quoting:
            self.links += _link_hosts(text[:MAX_TEXT])
        if is_html:
            text = self._read_html(text)
        self.texts.append(text[:MAX_TEXT])
        self.is_cut |= len(text) > MAX_TEXT or part.end - part.start > most
        # A page that is attached is how phishing gets past filters, but an attached text is only filler.
        if not self._is_quoting and (is_html or not (kind.filename and self.prose)) and text and not text.isspace():
            self.prose.append(self.texts[-1])

    def _read_html(self, markup: str) -> str:
        page = read_html(markup, self._left["HTML tags"], laid_out=self._laid_out)
        self._take("HTML tags", page.marks)
        if not self._is_quoting:
            self.tags += page.tags
            self.tag_count += markup.count("<")
            self.hidden_words += _words(page.hidden)
            self.hidden = (self.hidden + page.hidden)[:_MAX_HIDDEN]
        return page.text if len(page.text) <= MAX_TEXT or self._laid_out else _SPACES.sub(" ", page.text)


def _link_hosts(text: str) -> list[str]:
    """Splitting finds them sooner than a search would."""
    return [found[0] for found in map(_HOST.match, text.split("://")[1:]) if found]


def _words(text: str) -> int:
    """Counted without making a string of each, since filler has thousands."""
    return (b" " + text.encode("utf-8", "replace").replace(b"\xc2\xa0", b" ").translate(_SPACE_OR_NOT)).count(b" x")


def _part(named: dict[str, str], start: int, end: int, default: str) -> _Part:
    kind = content_type(named.get("content-type", default))
    if not kind.filename and (disposition := named.get("content-disposition")):
        kind = kind._replace(filename=content_type(disposition).filename)
    if kind.filename and kind.name == "application/octet-stream":  # a mail client goes by the name
        ending = header_text(kind.filename, "", guess=False).rpartition(".")[2].lower()
        kind = kind._replace(name=_BY_ENDING.get(ending, kind.name))
    encoding = _ENCODING.search(named.get("content-transfer-encoding", "")[:100].lower())
    return _Part(kind, encoding[0] if encoding else "", start, end)


def boundary_in(head: bytes) -> bytes:
    """That of a multipart, given its headers."""
    kind = _part_of(head).kind
    return kind.boundary.encode("utf-8", "replace") if kind.name.startswith("multipart/") else b""


def is_read(head: bytes, size: int) -> bool:
    """Whether the body of a part can matter to a verdict, given its headers and its size on a server."""
    kind = _part_of(head).kind.name
    return kind.startswith(("text/", "message/", "multipart/")) or (kind == "application/pdf" and size <= 2 * MAX_PDF)


def _part_of(head: bytes) -> _Part:
    return _part(dict(reversed(parse_block(head + b"\n", whole_message=False)[0])), 0, 0, "text/plain")


def _shown(alternatives: list[_Part]) -> _Part | None:
    """Mail clients show the last that is HTML or may hold some, or else the last plain text."""
    filled = [part for part in reversed(alternatives) if part.end - part.start > 2]
    rich = (part for part in filled if part.kind.name == "text/html" or part.kind.name.startswith("multipart/"))
    return next(rich, None) or next((part for part in filled if part.kind.name == "text/plain"), None)
