"""An HTML part as plain text for a person, with its paragraphs, rows and lines."""

import re
from collections.abc import Collection, Iterable, Iterator

from spamwatch.mail.folding import PADDING

# Where a line, a paragraph or a cell ends. Several ends in a row count as the strongest of them, unlike a <br>.
_LINE, _PARAGRAPH, _CELL = "\x1c", "\x1d", "\x1e"
_ENDS = re.compile(f"[ {_LINE}{_PARAGRAPH}{_CELL}]+")
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "dl", "pre", "hr"}
_LONGEST_LINK = 200  # characters


def texts(start: str, tags: Iterable[tuple[str, dict[str, str], str]], blocks: Collection[str]) -> Iterator[str]:
    """The start, and then what each tag shows, with the text that follows it. Each is a name, attributes and that."""
    yield _flowed(start)
    link, is_preformatted = "", False
    for name, attributes, text in tags:
        shown = _ending(name.lstrip("/"), blocks) + "• " * (name == "li") + "\n" * (name == "br")
        if name in ("a", "/a"):
            shown += f" <{link[:_LONGEST_LINK]}{'…' * (len(link) > _LONGEST_LINK)}> " if link else ""
            link = "".join(attributes.get("href", "").split())
        elif name == "img" and (words := attributes.get("alt", "").split()):
            shown += f" [{' '.join(words)}] "
        is_preformatted = name == "pre" or (is_preformatted and name != "/pre")
        yield shown + (text.replace(" ", "\xa0") if is_preformatted else _flowed(text))


def _ending(name: str, blocks: Collection[str]) -> str:
    if name in ("td", "th"):
        return _CELL
    return _PARAGRAPH if name in _PARAGRAPHS else _LINE if name in blocks else ""


def _flowed(text: str) -> str:
    return re.sub("[ \t\r\n\f\x1c-\x1e]+", " ", text)


def tidied(text: str) -> str:
    """From the joined `texts`. The invisible characters that pad a preview line go."""
    text = re.sub(rf"(?<=[ \xa0])(?:{PADDING.pattern}+[ \xa0]){{2,}}", " ", text)
    lines = _ENDS.sub(lambda ends: _strongest(ends[0]), text).split("\n")
    return re.sub("\n\n\n+", "\n\n", "\n".join(line.lstrip(" \t").rstrip() for line in lines))


def _strongest(ends: str) -> str:
    return "\n\n" if _PARAGRAPH in ends else "\n" if _LINE in ends else "\t" if _CELL in ends else " "
