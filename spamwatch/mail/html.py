"""What a reader sees of an HTML part, in one pass over its tags.

No tree is built, since HTML parsers take quadratic time over nesting and attributes. So hidden text runs from a tag
that plainly hides it to the first tag that might end that.
"""

import re
from collections import Counter
from functools import lru_cache
from html import unescape
from itertools import chain, compress, count
from operator import add
from typing import NamedTuple

from spamwatch.mail import css
from spamwatch.mail.css import Hiding, Sheet
lazy from spamwatch.mail import layout

_ATTRIBUTES = r"""(?:[^>=]*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))*+[^>]*+"""
_MARKUP = re.compile(
    rf"""<(?: ((?i:style|script|title))(?=[\s>]) ({_ATTRIBUTES})>? ((?:[^<]*+(?:<(?!/(?i:\1)[\s/>])|(?=<)))*+[^<]*+)
            | (/?[a-zA-Z][^\s/>]*+) (|{_ATTRIBUTES})(?:>|\Z)
            | !-- (?:-?> | (?:[^-]*+-(?!-!?>))*+ [^-]*+ (?:--!?>)?)
            | [!?/] [^>]*+>? )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ATTRIBUTE = re.compile(r"""([^\s/=]++)\s*+(?:=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""", re.ASCII)
_ENTITY = re.compile(r"(&#?\w{1,100}+;?)", re.ASCII)
_MAX_ATTRIBUTES = 2000  # characters, in a tag that can hide

_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"}
_OF_TABLES = {"caption", "colgroup", "tbody", "td", "tfoot", "th", "thead", "tr"}
_CONTAINERS = {"article", "aside", "blockquote", "center", "div", "footer", "header", "main", "nav", "section"}
_BLOCKS = _OF_TABLES | _CONTAINERS | {"address", "body", "button", "dd", "dl", "dt", "figcaption", "figure", "form"}
_BLOCKS |= {"h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "ol", "option", "p", "pre", "table", "textarea", "ul"}
_BREAKS_WORDS = _BLOCKS | {"br", "img", "input"}
_NEVER_SHOWN = {"datalist", "iframe", "noembed", "noframes", "template"}
_ENDS_CONTAINERS = (_BLOCKS | _NEVER_SHOWN | {"object"}) - {"p", "body"}
# Web mail replaces the first three, and a parser drops or moves what is out of place in a table.
_NEVER_HIDDEN = {"html", "head", "body", "table"} | _OF_TABLES | _VOID


class Page(NamedTuple):
    text: str
    hidden: str
    tags: list[str]  # distinct, in order
    marks: int  # tags and entities; more than were allowed, if the page was cut short


def read_html(markup: str, max_marks: int, *, laid_out: bool = False) -> Page:
    """Text that is `laid_out` is for a person: it has its lines, where its links go, and its pictures' words."""
    if (marks := markup.count("<") + markup.count("&")) > max_marks:
        markup = markup[: len(markup) - len(re.split("[<&]", markup, maxsplit=max_marks + 1)[-1])][:-1]
    pieces = _MARKUP.split(markup.replace("\0", ""))
    if laid_out:
        pieces += [None, None, None, "/a", "", ""]  # so that a link which is never closed is shown too
    written = pieces[4::6]
    lower = {name: (name or "").lower() for name in dict.fromkeys(written)}
    names, attributes = list(map(lower.__getitem__, written)), pieces[5::6]
    gaps = {name: " " * (name.lstrip("/") in _BREAKS_WORDS) for name in lower.values()}
    # Each tag gives a gap or none, and the text that follows it.
    texts: list[str] = list(map(add, map(gaps.__getitem__, names), pieces[6::6]))
    if laid_out:
        pieces[0], *texts = layout.texts(
            pieces[0], zip(names, map(_named, attributes), pieces[6::6], strict=True), _BLOCKS
        )

    raw = [pieces[start : start + 3] for start in compress(count(1, 6), pieces[1::6])]  # style, script and title
    sheets = "}".join(text for name, given, text in raw if name.lower() == "style" and "media" not in given.lower())
    hidden = []
    for start, end in _hidden_runs(names, attributes, sheets):
        hidden += [" ", *texts[start:end]]
        texts[start:end] = [""] * (end - start)
    tags = [name[:31] for name in dict.fromkeys(chain(lower.values(), (row[0] for row in raw))) if name[:1].isalpha()]
    text = _unescaped(pieces[0] + "".join(texts))
    return Page(layout.tidied(text) if laid_out else text, _unescaped("".join(hidden)), tags, marks)


def _named(attributes: str | None) -> dict[str, str]:
    return {name.lower(): "".join(values) for name, *values in reversed(_ATTRIBUTE.findall(attributes or ""))}


def _hidden_runs(names: list[str], attributes: list[str | None], sheets: str) -> list[tuple[int, int]]:
    """Ranges of tags, the text after each of which is hidden."""
    distinct = [given for given in set(attributes) if given and len(given) < _MAX_ATTRIBUTES]
    suspects = css.those_that_may_hide(distinct)
    sheet = css.read_sheet(sheets if suspects or css.those_that_may_hide([sheets]) else "")
    if sheet.hiding:
        suspects |= {given for given in distinct if "class" in (lower := given.lower()) or "id" in lower}
    hidings = {given: hiding for given in suspects if (hiding := _hiding(given.lower(), sheet))}
    runs, end = [], 0
    starts = set(compress(count(), map(hidings.__contains__, attributes))) if hidings else set()
    if not _NEVER_SHOWN.isdisjoint(names):
        starts.update(compress(count(), map(_NEVER_SHOWN.__contains__, names)))
    for start in sorted(starts):
        if start >= end and (name := names[start]) not in _NEVER_HIDDEN and name[0] != "/":
            hiding = Hiding.REMOVED if name in _NEVER_SHOWN else hidings[attributes[start] or ""]
            runs.append((start, end := _end_of_run(names, attributes, start, hiding)))
    return runs


def _hiding(attributes: str, sheet: Sheet) -> Hiding:
    given = _named(attributes)
    names = ["#" + given.get("id", ""), *("." + name for name in given.get("class", "").split())]
    if not sheet.in_doubt.isdisjoint(names):
        return Hiding.NONE
    if style := given.get("style"):  # which overrides the rest
        return css.hiding_of(style)
    return Hiding.REMOVED if "hidden" in given else max(sheet.hiding.get(name, Hiding.NONE) for name in names)


def _end_of_run(names: list[str], attributes: list[str | None], start: int, hiding: Hiding) -> int:
    host, opened = names[start], Counter[str]()
    holds_blocks = host in _CONTAINERS or host in _NEVER_SHOWN
    for index in range(start + 1, len(names)):
        name = names[index]
        if name.startswith("/"):
            if opened[name[1:]]:
                opened[name[1:]] -= 1
            elif not holds_blocks or name[1:] in _ENDS_CONTAINERS:
                return index
        elif (
            (not holds_blocks and (name in _BLOCKS or name == host))
            or (name in _OF_TABLES and not opened["table"])
            or (hiding is Hiding.INHERITED and name not in _VOID and (attributes[index] or name == "table"))
        ):
            return index
        else:
            opened[name] += 1
    return len(names)


def _unescaped(text: str) -> str:
    if "&" not in text:
        return text
    pieces = _ENTITY.split(text)
    pieces[1::2] = map(_character, pieces[1::2])
    return "".join(pieces)


_character = lru_cache(maxsize=1024)(unescape)
