"""The little of CSS that can hide text.

A regular expression picks the declarations that matter, since a full parse of every style takes longer than all the
rest of reading a message. It honours strings, comments and escapes.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

lazy from tinycss2.color4 import parse_color

Colour = tuple[float, float, float]

UNKNOWN: Colour = (-1, -1, -1)  # an image or a gradient, which no text matches
NORMAL_SIZE = 16.0  # pixels
_SCREEN = 800  # pixels: the width for which @media rules are decided
_FAR = 300  # pixels off the page
_FAINT = 0.1

_STRING = r"""(?:"[^"\n]*+"|'[^'\n]*+')"""
_COMMENT = re.compile(rf"({_STRING})|/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_ESCAPE = re.compile(r"\\([0-9a-f]{1,6})\s?|\\(.)")
_DECLARATION = re.compile(rf"""([\w-]++)\s*+:((?:[^;"'(]++|\([^()]*+\)|{_STRING}|["'(])*+)|[\w-]++""")
_BLOCK_EDGE = re.compile(rf"""((?:[^{{}};"']++|{_STRING}|["'])*+)([{{}};]|\Z)""")
_LENGTH = re.compile(r"(?<![\w.#-])([+-]?(?:\d{1,9}\.?\d{0,9}|\.\d{1,9}))(px|pt|r?em|%|in|cm|mm|ex|ch|v[wh]|(?![\w.]))")
_PIXELS = {"pt": 4 / 3, "em": 16, "rem": 16, "%": 6, "in": 96, "cm": 38, "mm": 3.8, "ex": 8, "ch": 8, "vw": 8, "vh": 6}
_WIDTH = re.compile(r"\(\s*(min|max)-(?:device-)?width\s*:([^)]*)\)")
_COLOUR = re.compile(r"#\w+|\w+\([^()]*\)|[a-z]{3,}")
_SYNONYMS = {"font": "font-size", "background-color": "background", "overflow-y": "overflow", "overflow-x": "overflow"}
_SIDES = ("height", "max-height", "width", "max-width")
_OFFSETS = ("left", "top", "right", "text-indent", "margin-left", "margin-top")
_READ = {"display", "visibility", "opacity", "font-size", "color", "background", "background-image", "overflow"}
_READ |= {"position", "clip", "clip-path", "transform", *_SIDES, *_OFFSETS, *_SYNONYMS}


class Style(NamedTuple):
    """What an element sets. None leaves what it inherits."""

    removed: bool = False  # with all that is in it, for good
    visible: bool | None = None
    size: float | None = None  # in pixels
    scale: float = 1  # of the inherited size
    colour: Colour | None = None
    clear: bool | None = None  # the colour is transparent
    background: Colour | None = None


Declarations = tuple[tuple[bool, str, str], ...]  # whether it is important, the property and its value


@lru_cache(maxsize=4096)
def declarations(text: str) -> Declarations:
    return tuple(
        ("!" in value, _SYNONYMS.get(name, name), value.partition("!")[0].strip()[:200])
        for name, value in _DECLARATION.findall(_plain(text.lower()))
        if name in _READ
    )


def _plain(text: str) -> str:
    if "/*" in text or "--" in text:
        text = _COMMENT.sub(r"\1", text)
    return _ESCAPE.sub(lambda found: found[2] or chr(min(int(found[1], 16), 127)), text) if "\\" in text else text


def rules(sheet: str) -> Iterator[tuple[str, Declarations]]:
    """The selectors and declarations of the rules that apply on a desktop screen."""
    opened: list[str] = []
    body: list[str] = []
    skipping = 0  # how many of the open blocks do not apply
    for text, edge in _BLOCK_EDGE.findall(_COMMENT.sub(r"\1", sheet)):
        if edge == "{":
            opened.append(text.strip())
            skipping += not _applies(opened[-1])
            body = []
            continue
        body.append(text)
        if edge != ";" and opened:
            if not skipping and not opened[-1].startswith("@") and (found := declarations(";".join(body))):
                yield opened[-1], found
            skipping -= not _applies(opened.pop())
            body = []


def _applies(prelude: str) -> bool:
    if not prelude.startswith("@"):
        return True
    kind, condition = prelude[:6].lower(), prelude[6:].lower()
    return kind in ("@suppo", "@layer") or (kind == "@media" and any(map(_matches_screen, condition.split(","))))


def _matches_screen(query: str) -> bool:
    widths = [(bound, _pixels(value) or 0) for bound, value in _WIDTH.findall(query)]
    fits = all(width <= _SCREEN if bound == "min" else width >= _SCREEN for bound, width in widths)
    others = set(_WIDTH.sub("", query).split())
    return (fits and others <= {"only", "and", "all", "screen", "not"}) != ("not" in others)


def _pixels(value: str) -> float | None:
    return float(found[1]) * _PIXELS.get(found[2], 1) if (found := _LENGTH.search(value)) else None


@lru_cache(maxsize=4096)
def style_of(cascade: Declarations) -> Style:
    """Of declarations in order of precedence, the lowest first."""
    values = {name: value for _, name, value in sorted(cascade, key=lambda declaration: declaration[0])}
    style = Style(_is_removed(values))
    if "visibility" in values and values["visibility"] != "inherit":
        style = style._replace(visible=values["visibility"] not in ("hidden", "collapse"))
    if (size := values.get("font-size", "inherit")) != "inherit":
        length = next((m for m in _LENGTH.finditer(size) if m[2] or not float(m[1])), None)  # not a font's weight
        if length and length[2] in ("em", "%"):
            style = style._replace(scale=float(length[1]) / (100 if length[2] == "%" else 1))
        else:
            style = style._replace(size=_pixels(length[0]) if length else NORMAL_SIZE)
    if colour := _colour(values.get("color", "")):
        style = style._replace(colour=colour[0], clear=colour[1] < _FAINT)
    if (
        "url(" in (background := values.get("background", "") + values.get("background-image", ""))
        or "gradient(" in background
    ):
        return style._replace(background=UNKNOWN)
    colour = _colour(values.get("background", ""))
    return (
        style._replace(background=colour[0] if colour[1] > 0.9 else UNKNOWN) if colour and colour[1] > _FAINT else style
    )


def _is_removed(values: dict[str, str]) -> bool:
    def at_most(limit: float, *names: str) -> bool:
        return any(
            (pixels := _pixels(values[name])) is not None and pixels <= limit for name in names if name in values
        )

    is_placed = values.get("position", "static") != "static"
    return (
        values.get("display") == "none"
        or at_most(60 if values.get("opacity", "").endswith("%") else _FAINT, "opacity")
        or (values.get("overflow", "visible") != "visible" and at_most(2, *_SIDES))
        or at_most(-_FAR, *_OFFSETS[0 if is_placed else 3 :])
        or bool(re.search(r"scale[xy]?\(\s*0*\.?0+\d?\s*[,)]", values.get("transform", "")))
        or bool(re.match(r"rect\(([\s,]*[01](px)?){4}\s*\)", values.get("clip", "")))
        or bool(re.match(r"inset\(\s*([5-9]\d|100)%\s*\)|circle\(\s*0\D", values.get("clip-path", "")))
    )


@lru_cache(maxsize=1024)
def _colour(value: str) -> tuple[Colour, float] | None:
    """The first colour in a value, and its opacity."""
    for word in _COLOUR.findall(value)[:8]:
        found = parse_color(word)
        if found and not isinstance(found, str):
            red, green, blue = found.to("srgb").coordinates if found.space in ("srgb", "hsl", "hwb") else UNKNOWN
            return (red or 0, green or 0, blue or 0), found.alpha
    return None
