"""Writing a verdict into a message's headers, as SpamAssassin does. Every other byte is kept."""

import re

REQUIRED = 5.0
UNRECORDED = "X-Spam-Unrecorded"  # says that the folder which the message is delivered to is no label

_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From (?![ \t]*:)[^\n]*\n)?")
_HEADER_END = re.compile(rb"(?:\A|\n)\r?\n")
_OLD_VERDICT = re.compile(rb"^X-Spam-[!-9;-~]*[ \t]*:.*\n?(?:[ \t].*\n?)*", re.IGNORECASE | re.MULTILINE)


def mark(raw: bytes, points: float, *, is_recorded: bool = True) -> tuple[bytes, bytes]:
    """Return the marked header block, with the blank line that ends it, and the body."""
    start = preamble.end() if (preamble := _PREAMBLE.match(raw)) else 0
    preface, rest = raw[:start], raw[start:]
    end = found.end() if (found := _HEADER_END.search(rest)) else len(rest)
    first_line = rest[: rest.find(b"\n") + 1]
    newline = b"\r\n" if first_line.endswith(b"\r\n") else b"\n"
    is_spam = points >= REQUIRED
    lines = [
        *(["X-Spam-Flag: YES"] if is_spam else []),
        f"X-Spam-Status: {'Yes' if is_spam else 'No'}, score={points:.1f} required={REQUIRED:.1f}",
        f"X-Spam-Level: {'*' * min(50, int(points))}",
        *([] if is_recorded else [f"{UNRECORDED}: yes"]),
    ]
    ours = b"".join(line.encode() + newline for line in lines)
    return preface + ours + _OLD_VERDICT.sub(b"", rest[:end]), rest[end:]
