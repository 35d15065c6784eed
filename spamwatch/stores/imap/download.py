"""Asking about messages, and fetching as little of each as gives the same identity and the same verdict.

A long message is fetched as its start, which gives its digest, and a skeleton: the same MIME tree, in which the parts
that nobody reads are empty.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

lazy from imapclient.exceptions import ProtocolError
lazy from imapclient.response_parser import parse_response

from spamwatch.mail import DIGESTED, MAX_SIZE
from spamwatch.stores.imap import answers
from spamwatch.stores.imap.answers import Answer
from spamwatch.stores.imap.connection import Connection
from spamwatch.stores.store import RefusedError
lazy from spamwatch.mail.parts import MAX_TEXT_BYTES, boundary_in, is_read

START = 2 * DIGESTED  # bytes that are fetched of every message
FACTS = "FLAGS RFC822.SIZE INTERNALDATE"
WITH_START = f"{FACTS} BODY.PEEK[]<0.{START}>"

_MOST_REFUSALS = 24  # in a row, which is more than it takes to find one message among millions
_SIZE = 6  # where the structure of a single part has it
_MOST_PARTS = 40  # whose sections fit in one command


def ask(connection: Connection, uids: Iterable[int], items: str) -> tuple[dict[int, Answer], dict[int, str]]:
    """The answers, and the refusal for each message that was refused. One of those does not hold up the others."""
    found: dict[int, Answer] = {}
    refused: dict[int, str] = {}
    waiting, in_a_row, refusal = list(answers.uid_sets(uids))[::-1], 0, ""
    while waiting:
        uid_set, members = waiting.pop()
        try:
            if in_a_row == _MOST_REFUSALS:
                raise RefusedError(refusal)
            given = fetch(connection, uid_set, items)
            found |= {uid: given[uid] for uid in members if uid in given}
            in_a_row = 0
        except RefusedError as error:
            in_a_row, refusal, half = min(in_a_row + 1, _MOST_REFUSALS), str(error), len(members) // 2
            if half and in_a_row < _MOST_REFUSALS:
                waiting += [*answers.uid_sets(members[half:]), *answers.uid_sets(members[:half])]
            else:
                refused |= dict.fromkeys(members, refusal)
    return found, refused


def fetch(connection: Connection, uid_set: str, items: str) -> dict[int, Answer]:
    return answers.fetched(connection.by_uid("FETCH", uid_set, f"(UID {items})"))


def rest_of(connection: Connection, uid: int, start: bytes) -> tuple[bytes, bytes]:
    """For a message that is longer than its start: its skeleton and that start, or else all of it and nothing."""
    head, _, body = start.replace(b"\r\n", b"\n").partition(b"\n\n")
    if len(body) > DIGESTED + 1024:  # blank lines at the end do not count in a digest
        if not boundary_in(head) and not is_read(head, 0):
            return start, start
        with suppress(ProtocolError, LookupError, TypeError):
            if boundary_in(head) and (skeleton := _skeleton(connection, uid, head)):
                return head + b"\n\n" + skeleton, start
    return _sections(connection, uid, [""], MAX_SIZE + 1).get("", b""), b""


def _skeleton(connection: Connection, uid: int, head: bytes) -> bytes:
    data = connection.by_uid("FETCH", str(uid), "(BODYSTRUCTURE)")
    [items] = (parse_response(line)[1] for line in answers.lines(data) if "BODYSTRUCTURE" in repr(line))
    structures = dict(_parts("", items[items.index(b"BODYSTRUCTURE") + 1]))
    tree = {part: _children(part, structure) for part, structure in structures.items()}
    if not tree[""] or len(tree) > _MOST_PARTS:
        return b""
    found = _sections(connection, uid, [f"{part}.MIME" for part in tree if part], MAX_TEXT_BYTES)
    heads = {part: found[f"{part}.MIME"].replace(b"\r\n", b"\n").rstrip(b"\n") if part else head for part in tree}
    wanted = [part for part, children in tree.items() if not children and is_read(heads[part], structures[part][_SIZE])]
    bodies = _sections(connection, uid, wanted, 2 * MAX_TEXT_BYTES)

    def body_of(part: str) -> bytes:
        if not tree[part]:
            return bodies[part] if part in wanted else b"\n\n\n"  # an empty alternative would not count as shown
        line = b"--" + boundary_in(heads[part])
        parts = (b"%s\n%s\n%s\n" % (line, heads[one] and heads[one] + b"\n", body_of(one)) for one in tree[part])
        return b"".join(parts) + line + b"--\n"

    return body_of("")


def _parts(part: str, structure: Any) -> Iterator[tuple[str, Any]]:
    """Each part's section and structure."""
    yield part, structure
    for child, inner in zip(_children(part, structure), structure, strict=False):
        yield from _parts(child, inner)


def _children(part: str, structure: Any) -> list[str]:
    """The sections of the parts that it holds. A multipart's structure starts with theirs."""
    count = next((number for number, item in enumerate(structure) if not isinstance(item, tuple)), len(structure))
    return [f"{part}.{number + 1}".lstrip(".") for number in range(count)]


def _sections(connection: Connection, uid: int, sections: list[str], most: int) -> dict[str, bytes]:
    limit = f"<0.{most}>" if len(sections) < 10 else ""  # which keeps the command short
    answer = sections and fetch(connection, str(uid), " ".join(f"BODY.PEEK[{one}]{limit}" for one in sections)).get(uid)
    return answer.sections if answer else {}
