"""One message, as the rest of the program sees it."""

import re
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from spamwatch.mail import DIGESTED, MAX_SIZE, UTF16_MARKS
from spamwatch.mail.authentication import Claims, claims
from spamwatch.mail.folding import fold
from spamwatch.mail.headers import Headers, header_text, raw_bytes
from spamwatch.mail.identity import Identity
from spamwatch.mail.marking import UNRECORDED
from spamwatch.mail.parts import Contents
from spamwatch.mail.traces import is_flagged, without_tags

# The digest names the headers that it covers, because no list of what servers and clients add is ever complete.
_AUTHORED = ("from", "to", "cc", "reply-to", "subject", "date", "message-id")
_RECIPIENTS = ("to", "cc", "bcc", "delivered-to")
_MAX_UTF16 = 4 * 1024 * 1024  # a file that an editor saved, which is converted whole
_MAX_WRAPPERS = 3
_MESSAGE_ID = re.compile(r"<[^<>\s]+>")
_QUOTED_ID = re.compile(rb"(?i)\nmessage-id:\s{0,20}(<[^<>\s]{1,1000}>)")
_DAEMON = re.compile(r"(?i)\b(mailer-daemon|postmaster@)")
_GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_NO_CLAIMS = Claims("", {}, False)


class Message(NamedTuple):
    identity: Identity
    headers: Headers
    subject: str
    contents: Contents
    size: int  # of its body, as far as the digest covers that
    enclosed: Message | None = None  # the innermost message of a report or a forward
    is_bounce: bool = False

    @property
    def sender(self) -> str:
        """The From header, for reading."""
        return " ".join(header_text(self.identity.sender, self.contents.charset).split())

    @property
    def text(self) -> str:
        """What a reader sees, with what is attached."""
        return "\n".join(self.contents.texts).strip()


def parse(raw: bytes, start: bytes = b"", laid_out: bool = False) -> Message:
    """If `raw` lacks the parts that nobody reads, `start` is how the whole message starts."""
    message = _parse(raw, 0, laid_out)
    if not start:
        return message
    whole = _parse(start, _MAX_WRAPPERS)
    identity = whole.identity._replace(former_digest=b"", is_test=message.identity.is_test)
    return message._replace(identity=identity, size=whole.size)


def _parse(raw: bytes, wrappers: int, laid_out: bool = False) -> Message:
    is_utf16 = raw.startswith(UTF16_MARKS)
    limit = _MAX_UTF16 if is_utf16 else MAX_SIZE
    too_large = len(raw) > limit
    raw, saved_charset = raw[:limit], ""
    if is_utf16:
        raw, saved_charset = raw.decode("utf-16", "replace").encode(), "utf-8"
    raw = raw.removeprefix(b"\xef\xbb\xbf")
    if b"\r" in raw:
        raw = raw.translate(None, b"\r") if b"\n" in raw else raw.replace(b"\r", b"\n")
    contents = Contents(raw, saved_charset, laid_out=laid_out)
    if too_large:
        contents.limit = f"larger than {limit >> 20} MB"
    named = contents.named
    subject = " ".join(header_text(named.get("subject", ""), contents.charset).split())
    inner = _parse(contents.attached, wrappers + 1) if contents.attached and wrappers < _MAX_WRAPPERS else None
    is_bounce = "delivery-status" in named.get("content-type", "") or bool(_DAEMON.search(named.get("from", "")))
    identity, size = _identify(raw, contents, named, subject, is_bounce), min(len(raw) - contents.body_start, DIGESTED)
    return Message(identity, contents.headers, subject, contents, size, inner and (inner.enclosed or inner), is_bounce)


def _identify(raw: bytes, contents: Contents, named: dict[str, str], subject: str, is_bounce: bool) -> Identity:
    digest, former_digest = _digests(raw, contents.body_start, named)
    message_id = _number(own[0]) if (own := _MESSAGE_ID.search(named.get("message-id", ""))) else 0
    parents = (
        _MESSAGE_ID.findall(named.get("references", ""))[-3:] + _MESSAGE_ID.findall(named.get("in-reply-to", ""))[:1]
    )
    if is_bounce:  # it replies to the message that it quotes, whole or as headers
        quoted = _QUOTED_ID.findall(raw, contents.body_start, contents.body_start + DIGESTED)[:1]
        parents += [one.decode("ascii", "surrogateescape") for one in quoted]
    said = claims(contents.headers) if "authentication-results" in named else _NO_CLAIMS
    return Identity(
        digest,
        _number("".join(named["received"].split())) if "received" in named else 0,
        message_id or (_number(f"{named['date']} {subject}") if "date" in named else 0),
        message_id,
        tuple(map(_number, parents)),
        named.get("from", ""),
        is_flagged(contents.headers) or without_tags(subject) != subject,
        said.fails,
        said.results.get("dmarc") == "pass",
        _number(said.server) if said.server else 0,
        _name(named.get("from", ""), contents.charset),
        ",".join([named[name] for name in _RECIPIENTS if name in named]),
        UNRECORDED.lower() in named,
        former_digest,
        any(_GTUBE in text for text in (subject, *contents.prose)),
    )


def _digests(raw: bytes, body_start: int, named: dict[str, str]) -> tuple[bytes, bytes]:
    """Of the body's start and, if there is more, of all of it. Mail stores add and remove blank lines at the end."""
    authored = "\0".join([named.get(name, "") for name in _AUTHORED])
    hashed = sha256(b"".join(raw_bytes(authored).split()) + b"\0")
    tail = raw[-256:]
    body = memoryview(raw)[body_start : len(raw) - len(tail) + len(tail.rstrip())]
    hashed.update(body[:DIGESTED])
    digest = hashed.digest()[:16]
    if len(body) <= DIGESTED:
        return digest, b""
    hashed.update(body[DIGESTED:])
    return digest, hashed.digest()[:16]


@lru_cache(maxsize=512)
def _name(sender: str, charset: str) -> int:
    """The same for `Mira Holt`, `"Holt, Mira"` and either in look-alike letters."""
    name = header_text(sender.rpartition("<")[0][:200], charset, guess=False)
    words = sorted(re.findall(r"\w+", (name if name.isascii() else fold(name)).lower()))
    return _number(" ".join(words)) if words else 0


def _number(text: str) -> int:
    return int.from_bytes(sha256(raw_bytes(text)).digest()[:7])
