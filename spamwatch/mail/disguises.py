"""Letters in disguise, back to the plain word. Text that is really in another script or has real accents is left."""

import re
import unicodedata
from functools import lru_cache

lazy from confusable_homoglyphs.confusables import confusables_data

_LATIN = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02af\u1d00-\u1d2b\u1e00-\u1eff\ua730\ua731\ua7af"
_ALIKE = "\u0370-\u0481\u048a-\u058f\u13a0-\u13ff\u2c80-\u2cff\ua4d0-\ua4f7\uab70-\uabbf"  # Greek, Cyrillic, Cherokee…
_MARKS = "\u0300-\u034e\u0350-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"
_OTHERS_MARKS = "\u0591-\u05bd\u0610-\u061a\u064b-\u065f\u0e31\u0e34-\u0e3a\u0e47-\u0e4e"  # Hebrew, Arabic and Thai

_SIGN = re.compile(f"[{_ALIKE}{_MARKS}{_OTHERS_MARKS}]")
_MIXED = re.compile(f"[{_LATIN}][{_ALIKE}{_OTHERS_MARKS}]|[{_ALIKE}][{_LATIN}]|[{_MARKS}]")
_WORD = re.compile(f"[{_LATIN}{_ALIKE}][{_LATIN}{_ALIKE}{_MARKS}{_OTHERS_MARKS}]*")
_ANY_MARK = re.compile(f"[{_MARKS}{_OTHERS_MARKS}]+")
_IS_LATIN = re.compile(f"[{_LATIN}]")
_IS_ALIKE = re.compile(f"[{_ALIKE}]")
_ACCENTED = re.compile("[\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u1e00-\u1eff]")
_STYLISED = re.compile(
    r"(?:LATIN LETTER SMALL CAPITAL|LATIN SMALL LETTER SCRIPT|NEGATIVE \w+ LATIN CAPITAL LETTER) (\w)"
)
_CYRILLIC = str.maketrans("ABCEHKMOPTXYaceopxykmu", "АВСЕНКМОРТХУасеорхукми")
_LONGEST = 100  # characters of a word


def unstylised(letter: str) -> str:
    """The plain form of a small capital or the like, which no language spells with."""
    return found[1].lower() if (found := _STYLISED.fullmatch(unicodedata.name(letter, ""))) else letter


def undisguised(text: str) -> str:
    """The text must be in NFC."""
    if _has_one_accent_everywhere(text):
        text = _WORD.sub(lambda word: _bare(word[0]) if _IS_LATIN.match(word[0]) else word[0], text)
    if not _SIGN.search(text) or not _MIXED.search(text):
        return text
    plain = {word: _plain(word[:_LONGEST]) for word in set(_WORD.findall(text)) if not word.isascii()}
    foreign = [word for word in plain if _IS_ALIKE.search(plain[word])]
    alike = [word for word in foreign if _in_latin(plain[word]).isascii()]
    # Among words that mix scripts, one that is all look-alikes is no more foreign than they are.
    if len(plain) - len(foreign) > len(foreign) - len(alike):
        plain |= {word: _in_latin(plain[word]) for word in alike}
    return _WORD.sub(lambda word: plain.get(word[0], word[0]), text)


def _has_one_accent_everywhere(text: str) -> bool:
    """No language puts one or two accents on nearly every vowel. Vietnamese has many, but of eight kinds."""
    accented = _ACCENTED.findall(text, 0, 1000)
    if len(accented) < 6 or len(accented) < 2 * sum(map(text[:1000].count, "aeiou")):
        return False
    return len({unicodedata.normalize("NFD", letter)[1:] for letter in set(accented)}) <= 2


def _bare(word: str) -> str:
    return _ANY_MARK.sub("", unicodedata.normalize("NFD", word))


@lru_cache(maxsize=4096)
def _plain(word: str) -> str:
    if _ANY_MARK.search(word):  # a mark that NFC could not join to its letter, which may have taken another
        word = _bare(word) if _IS_LATIN.search(word) else _ANY_MARK.sub("", word)
    if not (_IS_LATIN.search(word) and _IS_ALIKE.search(word)):
        return word
    latin, cyrillic = _in_latin(word), word.translate(_CYRILLIC)
    is_russian = not _IS_LATIN.search(cyrillic) and any(_latin(c, True) == c for c in _IS_ALIKE.findall(word))
    return cyrillic if is_russian else word if _IS_ALIKE.search(latin) else latin


def _in_latin(word: str) -> str:
    return _IS_ALIKE.sub(lambda letter: _latin(letter[0], False), word)


@lru_cache(maxsize=2048)
def _latin(letter: str, exactly: bool) -> str:
    """The Latin letter that Unicode lists as confusable with this one or, unless `exactly`, with its capital."""

    for form in (letter,) if exactly else (letter, letter.upper()):
        for other in confusables_data.get(form, ()):
            if (plain := other["c"]).isascii() and plain.isalpha() and len(plain) == 1:
                return "i" if plain == "l" and form.isupper() else str(plain)
    return letter
