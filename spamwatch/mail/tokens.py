"""Messages to tokens, many at a time.

A token is a 32-bit hash of a word, of the beginning of a word or of a pair of adjacent words, together with the name
of its field. The fields of a whole batch are joined into one byte string, in which numpy finds the words and hashes
each from its first and last eight bytes and its length. Python runs once for each field, never for each word.

The hash is part of the ledger's format. Raise `TOKENIZER` in __init__.py with any change to a message's tokens.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from spamwatch.mail.fields import TEXT, Fields, metadata, prose
from spamwatch.mail.folding import UNSPACED
from spamwatch.mail.message import Message

Tokens = NDArray[np.uint32]
_Hashes = NDArray[np.uint64]
_Indexes = NDArray[np.intp]

_SIGNS = "!?%$"  # in prose, each is a word by itself
_PREFIXES = (3, 5)  # letters; they stand in for stemming, in any language
_WORD_BYTES = bytes(
    b if b > 127 or chr(b).isalnum() or chr(b) in "'" + _SIGNS else 0 for b in bytes(range(256)).lower()
)
_KEEP = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)  # masks for a word's first bytes
_A, _B, _C = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)


class _Words:
    """Every word in the given fields of a batch."""

    def __init__(self, batch: Sequence[Fields], signs: str = "") -> None:
        fields = list(chain.from_iterable(batch))
        self.names = [name for name, _ in fields]
        texts = [text.encode() for _, text in fields]
        for sign in map(str.encode, signs):
            spaced = b" " + sign + b" "
            texts = [text.replace(sign, spaced) for text in texts]
        self.data = b"\0".join([b"", *texts, bytes(8)]).translate(_WORD_BYTES)

        inside = np.frombuffer(self.data, np.uint8) != 0
        edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
        self.starts, self.ends = edges[::2].copy(), edges[1::2].copy()
        self.lengths = self.ends - self.starts

        field_ends = np.cumsum(np.fromiter(map(len, texts), np.intp, len(texts)) + 1)
        self.words_before = np.searchsorted(self.starts, field_ends)  # the end of each field, counted in words
        counts = self.words_before.copy()
        counts[1:] -= self.words_before[:-1]
        self.salts = np.fromiter(map(_salt, self.names), np.uint64, len(fields)).repeat(counts)
        self.owners = (np.arange(len(batch), dtype=np.uint64) << 32).repeat(list(map(len, batch))).repeat(counts)

        eight_from = np.ndarray(len(self.data) - 7, "<u8", self.data, strides=(1,))
        keep = _KEEP.take(self.lengths, mode="clip")
        self.heads = eight_from[self.starts] & keep
        tails = eight_from[np.maximum(self.starts, self.ends - 8)] & keep
        self.hashes = _mix(self.heads * _A + tails * _B + self.lengths.astype(np.uint64) + self.salts)

    def pairs(self) -> tuple[_Hashes, _Indexes]:
        starts_field = np.zeros(len(self.starts) + 1, np.bool_)
        starts_field[self.words_before] = True
        first = np.flatnonzero(~starts_field[1:-1])
        return _mix(self.hashes[:-1] * _A + self.hashes[1:])[first], first

    def prefixes(self, letters: int) -> tuple[_Hashes, _Indexes]:
        sizes = _prefix_sizes(letters)[self.heads.astype(np.uint8)]
        longer = np.flatnonzero(self.lengths > sizes)
        return _mix((self.heads[longer] & _KEEP[sizes[longer]]) * _C + self.salts[longer]), longer

    def word(self, index: int) -> str:
        return self.data[self.starts[index] : self.ends[index]].decode(errors="replace")

    def field(self, index: int) -> str:
        name = self.names[np.searchsorted(self.words_before, index, "right")]
        return "" if name == TEXT else f"{name}: "


@lru_cache(maxsize=1024)
def _salt(name: str) -> int:
    return crc32(name.encode()) << 20


@lru_cache
def _prefix_sizes(letters: int) -> _Indexes:
    """Bytes in a prefix, by a word's first byte: Greek, Cyrillic, Hebrew and Arabic letters take two."""
    return np.array([min(8, letters * 2) if first >= 0xC0 else letters for first in range(256)], np.intp)


def _mix(values: _Hashes) -> _Hashes:
    values ^= values >> 32
    values *= _C
    return values


def _words(messages: Sequence[Message]) -> tuple[_Words, _Words]:
    written = list(map(prose, messages))
    return _Words(written, _SIGNS), _Words(list(map(metadata, messages, written)))


def tokenize(messages: Sequence[Message]) -> list[Tokens]:
    """The distinct tokens of each message, in ascending order."""
    if not messages:
        return []
    written, rest = _words(messages)
    derived = [written.pairs(), *map(written.prefixes, _PREFIXES)]
    keys = np.concatenate([written.hashes, rest.hashes, *(hashes for hashes, _ in derived)])
    keys >>= 32
    keys |= np.concatenate([written.owners, rest.owners, *(written.owners[where] for _, where in derived)])
    keys.sort()
    is_new = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    keys = keys[is_new]
    bounds = keys.searchsorted(np.arange(len(messages) + 1, dtype=np.uint64) << 32).tolist()
    tokens = keys.astype(np.uint32)
    return [tokens[start:end] for start, end in pairwise(bounds)]


def spell_out(message: Message) -> dict[int, str]:
    """Each of a message's tokens as readable words."""
    return {int(value) >> 32: text for value, text in _spellings(*_words([message]))}


def _spellings(written: _Words, rest: _Words) -> Iterator[tuple[np.uint64, str]]:
    for words in (written, rest):
        for index, value in enumerate(words.hashes):
            yield value, words.field(index) + words.word(index)
    for value, index in zip(*written.pairs(), strict=True):
        first, second = written.word(index), written.word(index + 1)
        gap = "" if UNSPACED.match(first) and UNSPACED.match(second) else " "
        yield value, written.field(index) + first + gap + second
    for letters in _PREFIXES:
        for value, index in zip(*written.prefixes(letters), strict=True):
            word = written.word(index).encode()
            yield value, f"{written.field(index)}{word[: _prefix_sizes(letters)[word[0]]].decode(errors='ignore')}…"
