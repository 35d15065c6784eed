"""The few answers that we read, as imaplib hands them over, and the names and sets that we send."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

lazy from imapclient import imap_utf7

from spamwatch.rules.places import SECOND, Stamp

type Data = list[bytes | tuple[bytes, bytes] | None]  # a tuple is a piece of a line, and the literal that follows it

_LONGEST_SET = 900  # bytes; Yahoo refuses lines of over 1,000
_QUOTED = rb'"((?:[^"\\]|\\.)*+)"'
_FLAGS = re.compile(rb"[( ]FLAGS \(([^)]*)\)", re.IGNORECASE)
_NUMBER = re.compile(rb"([A-Z0-9.]+) (\d+)")
_DATE = re.compile(rb'INTERNALDATE " ?([^"]*)"')
_SECTION = re.compile(rb"BODY\[([^\]]*)\](?:<\d+>)? (?:%s|(\{\d+\})\Z)" % _QUOTED, re.IGNORECASE)
_LISTED = re.compile(rb"\(([^)]*)\) (?:NIL|%s) (?:%s|(\S+))" % (_QUOTED, _QUOTED), re.IGNORECASE)


class Answer(NamedTuple):
    """What a FETCH says of one message."""

    flags: frozenset[bytes] | None  # in lower case
    stamp: Stamp | None
    sections: dict[str, bytes]

    @property
    def is_deleted(self) -> bool:
        return rb"\deleted" in (self.flags or ())


class Listed(NamedTuple):
    flags: frozenset[bytes]
    separator: str
    raw: bytes  # a folder is opened by the bytes that the server gave
    name: str


def lines(data: Data) -> Iterator[Data]:
    line: Data = []
    for piece in filter(None, data):
        line.append(piece)
        if isinstance(piece, bytes):
            yield line
            line = []
    yield from [line] * bool(line)


def fetched(data: Data) -> dict[int, Answer]:
    """By UID. A server may answer in several lines, and may add lines about other messages' flags at any time."""
    answers: dict[int, Answer] = {}
    for line in lines(data):
        text, sections = b"", {}
        for piece in filter(None, line):
            words, literal = piece if isinstance(piece, tuple) else (piece, b"")
            for section, quoted, is_literal in _SECTION.findall(words):
                sections[section.decode("ascii", "replace").upper()] = literal if is_literal else _unquoted(quoted)
            text += _SECTION.sub(b"", words)
        flags = _FLAGS.search(text)
        found = numbers(text := _FLAGS.sub(b" ", text))  # a keyword may be any word, such as UID or 2026
        if uid := found.get("UID"):
            old = answers.get(uid) or Answer(None, None, {})
            stamp = Stamp(found["RFC822.SIZE"], _date(text), 0) if "RFC822.SIZE" in found else old.stamp
            answers[uid] = Answer(
                frozenset(flags[1].lower().split()) if flags else old.flags, stamp, old.sections | sections
            )
    return answers


def numbers(text: bytes) -> dict[str, int]:
    return {name.decode(): int(number) for name, number in _NUMBER.findall(text.upper())}


def _date(text: bytes) -> int:
    with suppress(ValueError):
        if found := _DATE.search(text):
            seconds = datetime.strptime(found[1].decode(), "%d-%b-%Y %H:%M:%S %z").timestamp()
            return max(0, min(int(seconds), 2**32)) * SECOND
    return 0


def listed(data: Data) -> Iterator[Listed]:
    for first, *_ in lines(data):
        words, literal = first if isinstance(first, tuple) else (first or b"", b"")
        if found := _LISTED.match(words):
            raw = literal or (found[4] if found[3] is None else _unquoted(found[3]))
            separator = _unquoted(found[2] or b"/").decode("ascii", "replace")
            yield Listed(frozenset(found[1].lower().split()), separator, raw, decoded(raw))


def decoded(raw: bytes) -> str:
    """A name that is not in IMAP's UTF-7 is taken as it is."""
    with suppress(UnicodeError):
        if b"&" in raw and imap_utf7.encode(name := imap_utf7.decode(raw)) == raw:
            return str(name)
    return raw.decode("utf-8", "surrogateescape")


def quoted(raw: bytes) -> bytes:
    return b'"%s"' % re.sub(rb'["\\]', rb"\\\g<0>", raw)


def _unquoted(text: bytes) -> bytes:
    return re.sub(rb"\\(.)", rb"\1", text)


def uid_sets(uids: Iterable[int]) -> Iterator[tuple[str, list[int]]]:
    """Each set as IMAP writes it, short enough for one command, and its UIDs."""
    runs: list[list[int]] = []
    for uid in sorted(set(uids)):
        if runs and runs[-1][-1] == uid - 1:
            runs[-1].append(uid)
        else:
            runs.append([uid])
    text, members = "", []
    for run in runs:
        text += f",{run[0]}:{run[-1]}" if len(run) > 1 else f",{run[0]}"
        members += run
        if len(text) > _LONGEST_SET - 25 or run is runs[-1]:
            yield text[1:], members
            text, members = "", []


def copied(data: Data) -> dict[int, str]:
    """From COPYUID: the new name for each UID."""
    names: dict[int, str] = {}
    for piece in data:
        if isinstance(piece, bytes) and (found := re.match(rb"(\d+) ([\d:,]+) ([\d:,]+)", piece)):
            old, new = _members(found[2]), _members(found[3])
            names |= {
                uid: name_of(int(found[1]), to) for uid, to in zip(old, new, strict=False) if len(old) == len(new)
            }
    return names


def _members(uid_set: bytes) -> list[int]:
    runs = (sorted(map(int, filter(None, run.split(b":")))) for run in uid_set.split(b",") if run.strip(b":"))
    return [uid for run in runs for uid in range(run[0], min(run[-1], run[0] + 10**6) + 1)]


def name_of(validity: int, uid: int) -> str:
    return f"{validity}-{uid:010}"


def uid_of(name: str) -> int:
    return int(name.partition("-")[2])
