"""What a reader sees of an HTML part, and the tags and links behind it.

Only a flat scan is needed, and it is linear on any input. Building a tree is not: nesting, repeated attributes
and unclosed formatting tags each make an HTML5 parser quadratic.
"""

import re
from html import unescape

MAX_TAGS = 100_000  # of one message

_MARKUP = re.compile(
    r"""<(?:
        !--.*?(?:--!?>|\Z)
      | style\b[^<]*+(?:<(?!/style)[^<]*+)*+(?:</style[^>]*+>?)?
      | script\b[^<]*+(?:<(?!/script)[^<]*+)*+(?:</script[^>]*+>?)?
      | /?([a-z][^\s/>]*+)(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?+)*+>?
      | [!?/][^>]*+>?
    )""",
    re.ASCII | re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_BREAKS_WORDS = re.compile(
    "address|article|aside|blockquote|body|br|button|caption|center|d[dlt]|div|fig.*|footer|form|h[1-6r]|header|img"
    "|input|li|main|nav|[ou]l|option|p|pre|section|select|table|t[dhr]|textarea|title",
    re.IGNORECASE,
)
_OVERLONG_NUMBER = re.compile(r"&#0*+(\d{1,8})\d*+")  # int() refuses thousands of digits


def read_html(markup: str, max_tags: int, max_text: int) -> tuple[str, list[str], int]:
    """Return the visible text, the distinct tag names in order, and how many tags were read."""
    pieces = _MARKUP.split(markup, max_tags + 1)
    if len(pieces) > 2 * max_tags + 1:
        pieces[-1] = ""
    tags = pieces[1::2]
    gaps = {tag: " " if tag and _BREAKS_WORDS.fullmatch(tag) else "" for tag in dict.fromkeys(tags)}
    pieces[1::2] = map(gaps.__getitem__, tags)
    text = "".join(pieces)
    if len(text) > max_text:
        text = re.sub(r"\s\s+", " ", text[: 16 * max_text])[:max_text]
    if "&" in text:
        text = unescape(_OVERLONG_NUMBER.sub(r"&#\1", text.replace("&nbsp;", " ")))
    return text, [tag for tag in gaps if tag], len(tags)
