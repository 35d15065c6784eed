"""What a reader sees of an HTML part, and the tags and links behind it.

Only a flat scan is needed, and it is linear on any input. Building a tree is not: deep nesting alone makes an
HTML5 parser quadratic.
"""

import re
from html import unescape

MAX_TAGS = 100_000  # of one message

_MARKUP = re.compile(
    r"""<(?:
        (?=[sS][tTcC])(?i:style|script)\b [^<]*+ (?:<(?!/(?i:style|script))[^<]*+)*+ (?:<[^>]*+>?)?
      | /?([a-zA-Z][^\s/>]*+) (?:> | [^>]*+(?<=[^=]")> | (?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?+)*+>?)
      | !--.*?(?:--!?>|\Z)
      | [!?/][^>]*+>?
    )""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)
_BREAKS_WORDS = {
    *(
        "address",
        "article",
        "aside",
        "blockquote",
        "body",
        "br",
        "button",
        "caption",
        "center",
        "dd",
        "div",
        "dl",
        "dt",
    ),
    *("figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "img", "input"),
    *("li", "main", "nav", "ol", "option", "p", "pre", "section", "table", "td", "textarea", "th", "title", "tr", "ul"),
}
_OVERLONG_NUMBER = re.compile(r"&#0*+(\d{1,8})\d*+")  # int() refuses thousands of digits


def read_html(markup: str, max_tags: int, max_text: int) -> tuple[str, list[str], int]:
    """Return the visible text, the distinct tag names in order, and how many tags were read."""
    pieces = _MARKUP.split(markup, max_tags + 1)
    if len(pieces) > 2 * max_tags + 1:
        pieces[-1] = ""
    tags = pieces[1::2]
    gaps = {tag: " " if tag and tag.lower() in _BREAKS_WORDS else "" for tag in dict.fromkeys(tags)}
    pieces[1::2] = map(gaps.__getitem__, tags)
    text = "".join(pieces)
    if len(text) > max_text:
        text = re.sub(r"\s\s+", " ", text[: 16 * max_text])[:max_text]
    if "&" in text:
        text = unescape(_OVERLONG_NUMBER.sub(r"&#\1", text.replace("&nbsp;", " ")))
    return text, [tag for tag in gaps if tag], len(tags)
