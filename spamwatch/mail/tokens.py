"""Messages to tokens, many at a time.

A token is a 32-bit hash of a word, of the beginning of a word or of a pair of adjacent words, together with the name
of its field. The fields of a whole batch are joined into one byte string, in which numpy finds the words and hashes
each from its first and last eight bytes and its length. Python runs once for each field, never for each word.

The hash is part of the ledger's format. Raise `TOKENIZER` in __init__.py with any change to a message's tokens.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, count, pairwise
from typing import NamedTuple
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


class _Kind(NamedTuple):
    """The tokens of one kind, in the order of their words."""

    tokens: Tokens
    bounds: _Indexes  # of each message's tokens
    words: _Indexes | None  # the word at which each token starts; None if there is one for every word


class _Words:
    """Every word in the given fields of a batch."""

    def __init__(self, batch: Sequence[Fields], signs: str = "") -> None:
        self.names = [name for fields in batch for name, _ in fields]
        texts = [text.encode() for fields in batch for _, text in fields]
        for sign in map(str.encode, signs):
            spaced = b" " + sign + b" "
            texts = [text.replace(sign, spaced) for text in texts]
        self.data = b"\0".join([b"", *texts, bytes(8)]).translate(_WORD_BYTES)

        inside = np.frombuffer(self.data, np.uint8) != 0
        edges = (inside[1:] != inside[:-1]).nonzero()[0]
        self.starts = edges[::2] + 1
        self.lengths = edges[1::2] - edges[::2]

        # Where each field and each message begins, counted in words, and where the last one ends.
        self.field_bounds = self.starts.searchsorted((np.array([-1, *map(len, texts)]) + 1).cumsum())
        self.message_bounds = self.field_bounds[list(accumulate(map(len, batch), initial=0))]
        salts = np.fromiter(map(_salt, self.names), np.uint64, len(texts))
        self.salts = salts.repeat(self.field_bounds[1:] - self.field_bounds[:-1])

        eight_from = np.ndarray(len(self.data) - 7, "<u8", self.data, strides=(1,))
        self.heads = eight_from[self.starts] & _KEEP.take(self.lengths, mode="clip")
        sums = self.heads * _A + self.salts
        long = (self.lengths > 8).nonzero()[0]
        lengths = self.lengths.take(long)
        sums[long] += eight_from[self.starts.take(long) + lengths - 8] * _B + lengths.view(np.uint64)
        self.hashes = _mix(sums)

    def singles(self) -> _Kind:
        return _Kind(_shorten(self.hashes), self.message_bounds, None)

    def pairs(self) -> _Kind:
        continues_field = np.ones(len(self.starts) + 1, np.bool_)
        continues_field[self.field_bounds] = False
        first = continues_field[1:-1].nonzero()[0]
        return self._kind(_mix(self.hashes[:-1] * _A + self.hashes[1:]).take(first), first)

    def prefixes(self, letters: int) -> _Kind:
        sizes = _prefix_sizes(letters).take(self.heads.view(np.int64) & 0xFF)
        longer = (self.lengths > sizes).nonzero()[0]
        return self._kind(_mix((self.heads & _KEEP.take(sizes)) * _C + self.salts).take(longer), longer)

    def _kind(self, hashes: _Hashes, words: _Indexes) -> _Kind:
        return _Kind(_shorten(hashes), words.searchsorted(self.message_bounds), words)

    def word(self, index: int) -> str:
        return self.data[self.starts[index] : self.starts[index] + self.lengths[index]].decode(errors="replace")

    def field(self, index: int) -> str:
        name = self.names[self.field_bounds.searchsorted(index, "right") - 1]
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


def _shorten(hashes: _Hashes) -> Tokens:
    return (hashes >> 32).astype(np.uint32)


def tokenize(messages: Sequence[Message]) -> list[Tokens]:
    """The distinct tokens of each message, in ascending order. Every message has some."""
    if not messages:
        return []
    written, rest = _words(messages)
    kinds = [written.singles(), rest.singles(), written.pairs(), *map(written.prefixes, _PREFIXES)]
    runs = [[kind.tokens[start:end] for start, end in pairwise(kind.bounds.tolist())] for kind in kinds]
    tokens = np.concatenate(list(chain.from_iterable(zip(*runs, strict=True))))
    bounds = np.add.reduce([kind.bounds for kind in kinds])
    for start, end in pairwise(bounds.tolist()):
        tokens[start:end].sort()  # many short sorts are much faster than one long one
    is_new = np.empty(len(tokens), np.bool_)
    np.not_equal(tokens[1:], tokens[:-1], out=is_new[1:])
    is_new[bounds[:-1]] = True
    kept = is_new.nonzero()[0]
    tokens = tokens.take(kept)
    return [tokens[start:end] for start, end in pairwise(kept.searchsorted(bounds).tolist())]


def spell_out(message: Message) -> dict[int, str]:
    """Each of a message's tokens as readable words."""
    return dict(_spellings(*_words([message])))


def _spellings(written: _Words, rest: _Words) -> Iterator[tuple[int, str]]:
    def each(kind: _Kind) -> Iterator[tuple[int, int]]:
        return zip(kind.tokens.tolist(), count() if kind.words is None else kind.words.tolist(), strict=False)

    for words in (written, rest):
        for token, index in each(words.singles()):
            yield token, words.field(index) + words.word(index)
    for token, index in each(written.pairs()):
        first, second = written.word(index), written.word(index + 1)
        gap = "" if UNSPACED.match(first) and UNSPACED.match(second) else " "
        yield token, written.field(index) + first + gap + second
    for letters in _PREFIXES:
        for token, index in each(written.prefixes(letters)):
            word = written.word(index).encode()
            yield token, f"{written.field(index)}{word[: _prefix_sizes(letters)[word[0]]].decode(errors='ignore')}…"
