"""What a reader sees of an HTML part, and how much is hidden from them."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from spamwatch.mail import css
from spamwatch.mail.css import Colour, Declarations, Style

_UNREADABLE_SIZE = 4  # pixels
_ALIKE = 0.1  # colours that differ by less in each of red, green and blue
_MAX_RULES = 1000
_USUAL_SHEET = 50_000  # characters
_MAX_MATCHES = 200_000  # rules times tags
_MAX_TAGS_FOR_ANCESTRY = 300  # a selector with a space costs the square of the depth
_MAX_REOPENED = 300_000  # the parser opens each unclosed formatting tag again in every later block

_TAG = re.compile(r"<([a-zA-Z][a-zA-Z0-9:]{0,30})")
_FORMATTING = re.compile(r"(?i)<(?:b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/][^<]{0,300}")
_BLOCKS = (  # the usual ones first
    "t(?:[dhr]|able|extarea)|b(?:r|ody|lockquote|utton)|p|d(?:iv|[dlt])|i(?:mg|nput)|li|h(?:[1-6r]|eader)|o(?:l|ption)"
    "|c(?:enter|aption)|ul|a(?:ddress|rticle|side)|f(?:igcaption|igure|ooter|orm)|main|nav|pre|section"
)
_BREAKS_WORDS = re.compile(rf"<(?=/?+(?:{_BLOCKS})[\s/>])", re.IGNORECASE | re.ASCII)
_NEVER_SHOWN = ("title", "iframe", "noembed", "noframes", "datalist", "dialog", "desc", "metadata")
_SPACE_OR_NOT = b" " * 33 + b"x" * 223
_STYLED = "[style], [hidden], [bgcolor], [background], font[color], font[size], body[text]"
_OLD_STYLES = frozenset(["hidden", "bgcolor", "background", "color", "size", "text"])
# Matching looks at every ancestor for each space in a selector, so two cost the cube of the depth.
_COSTLY_SELECTOR = re.compile(r"~|:has|:nth-last|-of-type|(?:[^\s>+,]\s+(?![\s>+,])[^,]*?){2}")


class Page(NamedTuple):
    text: str
    hidden_words: int
    tags: list[str]  # distinct, in order
    tag_count: int  # more than were allowed, if the page was cut short


class _Look(NamedTuple):
    """How the text directly in an element shows."""

    visible: bool = True
    size: float = css.NORMAL_SIZE
    colour: Colour = (0, 0, 0)
    clear: bool = False
    background: Colour = (1, 1, 1)

    def under(self, style: Style) -> _Look:
        return _Look(
            self.visible if style.visible is None else style.visible,
            (self.size if style.size is None else style.size) * style.scale,
            style.colour or self.colour,
            self.clear if style.clear is None else style.clear,
            style.background or self.background,
        )

    def is_readable(self) -> bool:
        contrast = max(abs(a - b) for a, b in zip(self.colour, self.background, strict=True))
        stands_out = contrast >= _ALIKE or self.colour == css.UNKNOWN
        return self.visible and self.size >= _UNREADABLE_SIZE and not self.clear and stands_out


def read_html(markup: str, max_tags: int) -> Page:
    """A parser takes quadratic time over deep nesting, so the markup is cut after `max_tags`."""
    count = allowed = markup.count("<")
    if count * count > _MAX_REOPENED:
        allowed = min(count, _MAX_REOPENED // (1 + len(set(_FORMATTING.findall(markup)))))
    if (allowed := min(allowed, max_tags)) < count:
        markup, count = markup[: len(markup) - len(markup.split("<", allowed + 1)[-1])], max_tags + 1
    tags = list(dict.fromkeys(_TAG.findall(markup)))
    tree = LexborHTMLParser(_BREAKS_WORDS.sub(" <", markup))
    if not (body := tree.body):
        return Page("", 0, tags, count)
    styles = _styles(tree, allowed)
    tree.strip_tags(["style", "script"])
    whole, hidden = body.text(), _unreadable(styles)
    for name in {*map(str.lower, tags)}.intersection(_NEVER_SHOWN):
        hidden += [node for node in tree.tags(name) if _is_kept_from_view(node)]
    if not hidden:
        return Page(whole, 0, tags, count)
    for node in hidden:
        node.decompose(recursive=False)
    shown = body.text()
    return Page(shown, max(0, _words(whole) - _words(shown)), tags, count)


def _is_kept_from_view(node: LexborNode) -> bool:
    parent = node.parent
    return bool(parent and parent.tag != "head" and not (node.tag == "dialog" and "open" in node.attributes))


def _words(text: str) -> int:
    """Counted without making a string of each, since filler has thousands."""
    return (b" " + text.encode("utf-8", "replace").replace(b"\xc2\xa0", b" ").translate(_SPACE_OR_NOT)).count(b" x")


def _styles(tree: LexborHTMLParser, tag_count: int) -> dict[int, tuple[LexborNode, Style]]:
    """Each element that has a style that matters, by its id."""
    nodes: dict[int, LexborNode] = {}
    ruled: dict[int, Declarations] = defaultdict(tuple)
    sheets = (sheet.text() for sheet in tree.tags("style"))
    rules = (rule for text in sheets for rule in (_usual_rules if len(text) < _USUAL_SHEET else _rules)(text))
    if tag_count > _MAX_TAGS_FOR_ANCESTRY:
        rules = (rule for rule in rules if len(rule[0].split()) == 1)
    max_rules = min(_MAX_RULES, _MAX_MATCHES // (1 + tag_count))
    for selector, found in sorted(islice(rules, max_rules), key=lambda rule: _specificity(rule[0])):
        try:
            for node in tree.css(selector):
                nodes[node.mem_id] = node
                ruled[node.mem_id] += found
        except SelectolaxError:  # a mail client skips what it does not know, too
            continue
    styles = {}
    for node in tree.css(_STYLED):
        attributes, key = node.attributes, node.mem_id
        cascade = ruled.pop(key, ())
        if inline := attributes.get("style"):
            cascade += css.declarations(inline)
        for name in _OLD_STYLES.intersection(attributes):
            cascade = _presentation(node.tag, name, (attributes[name] or "")[:50]) + cascade
        if cascade:
            styles[key] = node, css.style_of(cascade)
    return styles | {key: (nodes[key], css.style_of(cascade)) for key, cascade in ruled.items()}


def _rules(sheet: str) -> list[tuple[str, Declarations]]:
    rules = (
        (selector, found)
        for selectors, found in css.rules(sheet)
        for selector in selectors.split(",")
        if len(selector) < 200 and not _COSTLY_SELECTOR.search(selector.strip())
    )
    return list(islice(rules, _MAX_RULES))


_usual_rules = lru_cache(maxsize=64)(_rules)  # a sender's template comes again and again


def _specificity(selector: str) -> tuple[int, int]:
    return selector.count("#"), selector.count(".") + selector.count("[")


@lru_cache(maxsize=1024)
def _presentation(tag: str | None, name: str, value: str) -> Declarations:
    """What an attribute of old HTML comes to."""
    if name == "hidden":
        return ((False, "display", "none"),)
    if name == "background" and value:
        return ((False, "background-image", "url()"),)
    if (name, tag) == ("size", "font"):
        return ((False, "font-size", "medium"),)
    if value and (name == "bgcolor" or (name, tag) in (("color", "font"), ("text", "body"))):
        colour = "#" * bool(re.fullmatch("[0-9a-fA-F]{6}", value)) + value.lower()
        return ((False, "background" if name == "bgcolor" else "color", colour),)
    return ()


def _may_hide(styles: set[Style]) -> bool:
    """Whether these could hide anything, however they are nested. Most pages are spared the walk."""
    if len(styles) > 50 or any(style.removed or style.scale < 1 for style in styles):
        return True
    coloured = {_under(_Look(), style._replace(background=None)) for style in styles} | {_Look()}
    grounds = {Style(background=style.background) for style in styles} | {Style()}
    return not all(_is_readable(_under(look, ground)) for look in coloured for ground in grounds)


def _unreadable(styles: dict[int, tuple[LexborNode, Style]]) -> list[LexborNode]:
    """The elements that are removed, and the texts that cannot be read. Size, colour and visibility are inherited."""
    if not _may_hide({style for _, style in styles.values()}):
        return []
    looks: dict[int, _Look] = {}
    hidden = []
    for key, (node, style) in styles.items():
        if style.removed and node.tag not in ("html", "body"):  # which web mail replaces with its own
            hidden.append(node)
            continue
        unknown = []
        above: LexborNode | None = node
        while above and (above_key := above.mem_id) not in looks:
            unknown.append(above_key)
            above = above.parent
        look = looks[above_key] if above else _Look()
        for step in reversed(unknown):
            looks[step] = look = _under(look, styles[step][1]) if step in styles else look
        if not _is_readable(looks[key]):
            unstyled = [node]
            while unstyled:
                for child in unstyled.pop().iter(include_text=True):
                    if child.is_text_node:
                        hidden.append(child)
                    elif child.mem_id not in styles:
                        unstyled.append(child)
    return hidden


_under = lru_cache(maxsize=1024)(_Look.under)
_is_readable = lru_cache(maxsize=1024)(_Look.is_readable)
