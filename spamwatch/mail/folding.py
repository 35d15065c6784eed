"""Text to the form in which words are compared: one case, one width, nothing invisible, every script split."""

import re
import unicodedata

from spamwatch.mail.disguises import undisguised, unstylised

_ASCII = bytes(range(128))
_NOT_ASCII = re.compile(r"([^\x00-\x7f]+)")
# These join no letter, and mimic none.
_SIGNS = re.compile("[\u00a0-\u00bf\u034f\u2002-\u206f\u20ac\u2122\ufeff\ufffd]*")
_INVISIBLE = re.compile("[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0f\U000e0100-\U000e01ef]")
PADDING = re.compile("[\u034f\u00ad\u200b-\u200f\u2060\ufeff]+")  # the usual invisible characters
# Thai, Lao, Burmese, Khmer, Chinese, Japanese and Korean: each character is a word, so pairs of words are bigrams.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff]")
_MAX_REMEMBERED = 30_000


class _Folded(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        if len(self) > _MAX_REMEMBERED:
            self.clear()
        self[code] = _fold_character(chr(code))
        return self[code]


_FOLDED = _Folded()


def _fold_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf" or _INVISIBLE.match(character):
        return ""
    if category[0] == "P":
        return "'" if character == "’" else f" {character} "
    folded = ""
    for piece in unicodedata.normalize("NFKC", unstylised(character)).casefold()[:4]:
        kind = unicodedata.category(piece)[0]
        if kind in "ZC":
            folded += " "
        else:
            folded += f" {piece} " if not piece.isascii() and (kind in "SP" or UNSPACED.match(piece)) else piece
    return folded


def fold(text: str) -> str:
    """Fold what is not ASCII. The tokenizer lowers ASCII itself, a batch at a time."""
    others = text.encode().translate(None, _ASCII).decode()
    if _SIGNS.fullmatch(others):  # the usual case, of a few quotes and spaces, needs no look at the rest
        for sign in set(others):
            text = text.replace(sign, _FOLDED[ord(sign)])
        return text
    pieces = _NOT_ASCII.split(undisguised(unicodedata.normalize("NFC", PADDING.sub("", text))))
    pieces[1::2] = [run.translate(_FOLDED) for run in pieces[1::2]]
    return "".join(pieces)
