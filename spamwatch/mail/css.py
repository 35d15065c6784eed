"""The few declarations that hide text in every mail client. Anything else, or anything in doubt, hides nothing."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

_MAX_SHEET = 100_000  # characters
_MAX_STYLE = 1000

_NOT_CSS = re.compile(r"""/\*.*?(?:\*/|\Z)|"[^"]*+"|'[^']*+'|<!--|-->""", re.DOTALL)
_ZERO = re.compile(r"0*\.?0*(px|pt|r?em|%)?(?<=.)")
_TINY = re.compile(r"[0-3](\.\d+)?px|[0-2](\.\d+)?pt")
_NAME = re.compile(r"[.#][\w-]+")
_SHOWING = re.compile("display|visibility|opacity|font|height|color")
# A quick look, which spares reading nearly all styles. Each is tried only where its word is.
_MAY_HIDE = {
    "hidden": re.compile("hidden"),
    "transparent": re.compile("transparent"),
    "none": re.compile(r"display\s*:\s*none"),
    "opacity": re.compile(r"opacity\s*:\s*0(?!\.[1-9])"),
    "font-size": re.compile(r"font-size\s*:\s*[0-3](?!\d)"),
}


class Hiding(IntEnum):
    NONE = 0
    INHERITED = 1  # an element inside may show its text again
    REMOVED = 2  # with all that is in it


class Sheet(NamedTuple):
    """By `.class` or `#id`."""

    hiding: dict[str, Hiding]
    in_doubt: set[str]  # some other rule may show it, perhaps on one kind of screen only


def those_that_may_hide(styles: Sequence[str]) -> set[str]:
    """They are searched as one text."""
    text, found = "\0".join(styles).lower(), set()
    patterns = (pattern for word, pattern in _MAY_HIDE.items() if word in text)
    starts = sorted(match.start() for pattern in patterns for match in pattern.finditer(text))
    index = 0
    for last, start in pairwise([0, *starts]):
        index += text.count("\0", last, start)
        found.add(styles[index])
    return found


def hiding_of(style: str) -> Hiding:
    """Of declarations in lower case."""
    declared = [one.partition(":") for one in _NOT_CSS.sub("", style[:_MAX_STYLE]).split(";")]
    declared.sort(key=lambda one: "!" in one[2])
    values = {name.strip(): value.partition("!")[0].strip() for name, _, value in declared}

    def is_zero(name: str) -> bool:
        return bool(_ZERO.fullmatch(values.get(name, "")))

    if len(style) > _MAX_STYLE:
        return Hiding.NONE
    is_flat = is_zero("max-height") and values.get("overflow") == "hidden" and "min-height" not in values
    if values.get("display") == "none" or is_zero("opacity") or is_flat:
        return Hiding.REMOVED
    is_tiny = (is_zero("font-size") or _TINY.fullmatch(values.get("font-size", ""))) and "font" not in values
    is_clear = values.get("color") == "transparent" and not any("background" in n or "text-" in n for n in values)
    return Hiding.INHERITED if is_tiny or is_clear or values.get("visibility") == "hidden" else Hiding.NONE


def read_sheet(text: str) -> Sheet:
    """Only a rule for a lone class or id hides, and only outside any @ block."""
    sheet, depth = Sheet({}, set()), 0
    rules = _NOT_CSS.sub("", text[:_MAX_SHEET].lower()).split("}")
    suspects = those_that_may_hide(rules)
    for rule in rules:
        if "{" not in rule:
            depth = max(0, depth - 1)
            continue
        *blocks, selectors, style = rule.split("{")
        depth += len(blocks)
        if hiding := rule in suspects and hiding_of(style):
            lone = filter(_NAME.fullmatch, map(str.strip, selectors.split(",")))
            sheet.hiding.update(dict.fromkeys(() if depth else lone, hiding))
        elif _SHOWING.search(style):
            sheet.in_doubt.update(_NAME.findall(selectors))
    return sheet
