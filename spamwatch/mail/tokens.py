"""Messages to tokens, many at a time.

A token is a 32-bit hash of a word, of the beginning of a word or of a pair of adjacent words, together with the name
of its field. The fields of a whole batch are joined into one byte string, in which numpy finds the words and hashes
each from its first and last eight bytes and its length. Python runs once for each field, never for each word.

The hash is part of the ledger's format. Raise `TOKENIZER` in __init__.py with any change to a message's tokens.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from spamwatch.bag import Bag, Tokens
from spamwatch.mail.fields import SIZE, TEXT, Fields, metadata, prose, shape, size_in_words
from spamwatch.mail.folding import UNSPACED
from spamwatch.mail.message import Message
from spamwatch.mail.traits import BORROWED_NAME, traits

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
    """Every word of a batch: first the prose of each message, then the shape of each, then the metadata of each."""

    def __init__(self, groups: Sequence[Fields]) -> None:
        self.count = count = len(groups) // 3
        self.names = [name for fields in groups for name, _ in fields]
        texts = [text.encode() for fields in groups for _, text in fields]
        first_fields = list(accumulate(map(len, groups), initial=0))
        prose_fields = first_fields[count]
        for sign in map(str.encode, _SIGNS):
            spaced = b" " + sign + b" "
            texts[:prose_fields] = [text.replace(sign, spaced) for text in texts[:prose_fields]]
        self.data = b"\0".join([b"", *texts, bytes(8)]).translate(_WORD_BYTES)

        inside = np.frombuffer(self.data, np.uint8) != 0
        edges = (inside[1:] != inside[:-1]).nonzero()[0]
        self.starts = edges[::2] + 1
        self.lengths = edges[1::2] - edges[::2]

        # Where each field and each group of fields begins, counted in words, and where the last one ends.
        self.field_bounds = self.starts.searchsorted((np.array([-1, *map(len, texts)]) + 1).cumsum())
        self.group_bounds = self.field_bounds.take(first_fields)
        self.prose_words = int(self.group_bounds[count])
        self.shape_words = int(self.group_bounds[2 * count])
        salts = np.fromiter(map(_salt, self.names), np.uint64, len(texts))
        self.salts = salts.repeat(self.field_bounds[1:] - self.field_bounds[:-1])

        eight_from = np.ndarray(len(self.data) - 7, "<u8", self.data, strides=(1,))
        self.heads = eight_from[self.starts] & _KEEP.take(self.lengths, mode="clip")
        sums = self.heads * _A + self.salts
        long = (self.lengths > 8).nonzero()[0]
        lengths = self.lengths.take(long)
        sums[long] += eight_from[self.starts.take(long) + lengths - 8] * _B + lengths.view(np.uint64)
        self.hashes = _mix(sums)

    def pairs(self) -> tuple[Tokens, _Indexes]:
        """The pairs in prose, and the first word of each."""
        continues_field = np.ones(len(self.starts) + 1, np.bool_)
        continues_field[self.field_bounds] = False
        first = continues_field[1 : self.prose_words].nonzero()[0]
        hashes = self.hashes[: self.prose_words]
        return _shorten(_mix(hashes[:-1] * _A + hashes[1:])).take(first), first

    def prefixes(self, letters: int) -> tuple[Tokens, _Indexes]:
        """The beginnings of the longer words in prose, and the word of each."""
        heads = self.heads[: self.prose_words]
        sizes = _prefix_sizes(letters).take(heads.view(np.int64) & 0xFF)
        longer = (self.lengths[: self.prose_words] > sizes).nonzero()[0]
        return _shorten(_mix((heads & _KEEP.take(sizes)) * _C + self.salts[: self.prose_words])).take(longer), longer

    def word(self, index: int) -> str:
        return self.data[self.starts[index] : self.starts[index] + self.lengths[index]].decode(errors="replace")

    def in_field(self, index: int, text: str) -> str:
        name = self.names[self.field_bounds.searchsorted(index, "right") - 1]
        return (
            text
            if name == TEXT
            else size_in_words(text)
            if name == SIZE and index < self.shape_words
            else f"{name}: {text}"
        )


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


def _shorten(hashes: _Hashes) -> Tokens:
    return (hashes >> 32).astype(np.uint32)


@lru_cache(maxsize=1024)
def _trait_token(trait: str) -> int:
    return crc32(trait.encode("utf-8", "surrogateescape"))


def tokenize(messages: Sequence[Message]) -> list[Bag]:
    """Every message has some tokens of prose, if only those of its size."""
    return _bags(_Words(_groups(messages)), list(map(traits, messages))) if messages else []


def tokenize_passages(message: Message, passages: Sequence[str]) -> list[Bag]:
    """Each as prose alone."""
    none = [[]] * len(passages)  # type: ignore[var-annotated]
    return _bags(_Words([prose(message, passage) for passage in passages] + none + none), none)


def with_borrowed_name(bag: Bag) -> Bag:
    """That trait depends on what else the user has, so it is never stored."""
    tokens = np.append(bag.tokens, np.uint32(_trait_token(BORROWED_NAME)))
    return Bag(tokens, (*bag.sizes[:2], bag.sizes[2] + 1)) if bag.has_views else bag


def _groups(messages: Sequence[Message]) -> list[Fields]:
    written = list(map(prose, messages))
    return [*written, *map(shape, messages, written), *map(metadata, messages)]


def _bags(words: _Words, said: Sequence[Sequence[str]]) -> list[Bag]:
    count = words.count
    singles = _shorten(words.hashes)
    prose_bounds, shape_bounds, header_bounds = (words.group_bounds[n * count : (n + 1) * count + 1] for n in range(3))
    trait_tokens = np.fromiter(map(_trait_token, chain.from_iterable(said)), np.uint32)

    # Each kind of token is an array, and the bounds of each message in it. The first five are prose.
    kinds = [(singles, prose_bounds), (singles, shape_bounds)]
    kinds += [(made, of.searchsorted(prose_bounds)) for made, of in (words.pairs(), *map(words.prefixes, _PREFIXES))]
    kinds += [(singles, header_bounds), (trait_tokens, np.array([0, *map(len, said)]).cumsum())]
    runs = [[kind[start:end] for start, end in pairwise(bounds.tolist())] for kind, bounds in kinds]
    tokens = np.concatenate(list(chain.from_iterable(zip(*runs, strict=True))))
    sizes = np.diff([bounds for _, bounds in kinds])
    view_bounds = np.concatenate([[0], np.stack([sizes[:-2].sum(0), sizes[-2], sizes[-1]], 1).cumsum()])

    for start, end in pairwise(view_bounds.tolist()):
        tokens[start:end].sort()  # many short sorts are much faster than one long one
    is_new = np.empty(len(tokens) + 1, np.bool_)
    np.not_equal(tokens[1:], tokens[:-1], out=is_new[1:-1])
    is_new[view_bounds] = True
    kept = is_new[:-1].nonzero()[0]
    tokens, ends = tokens.take(kept), kept.searchsorted(view_bounds).tolist()
    return [
        Bag(tokens[start:end], (headers - start, traits - headers, end - traits))
        for start, headers, traits, end in zip(ends[::3], ends[1::3], ends[2::3], ends[3::3], strict=False)
    ]


def spell_out(message: Message, passage: str = "") -> dict[int, str]:
    """Each of the tokens of a message, or of one whose prose is that passage, as readable words."""
    words = _Words([prose(message, passage), *_groups([message])[1:]])
    spelt = {token: words.in_field(i, words.word(i)) for i, token in enumerate(_shorten(words.hashes).tolist())}
    for token, index in zip(*words.pairs(), strict=True):
        first, second = words.word(index), words.word(index + 1)
        gap = "" if UNSPACED.match(first) and UNSPACED.match(second) else " "
        spelt[int(token)] = words.in_field(index, first + gap + second)
    for letters in _PREFIXES:
        for token, index in zip(*words.prefixes(letters), strict=True):
            word = words.word(index).encode()
            prefix = word[: _prefix_sizes(letters)[word[0]]].decode(errors="ignore")
            spelt[int(token)] = words.in_field(index, f"{prefix}…")
    return spelt | {_trait_token(trait): trait for trait in (*traits(message), BORROWED_NAME)}
