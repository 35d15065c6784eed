"""A message as the model sees it: its distinct tokens, in three views."""

from struct import pack, unpack_from
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.uint32]

VIEWS = ("prose", "headers", "sender")
_WORTH_PACKING = 200  # tokens; from 111 on, the packed form is always the shorter, which is how it is told


class Bag(NamedTuple):
    tokens: Tokens  # those of each view in turn
    sizes: tuple[int, int, int]
    has_views: bool = True  # tokenizer 1 had none, and no traits; all that it stored counts as the first

    def with_prose_of(self, other: Bag) -> Bag:
        return Bag(np.concatenate([other.tokens, self.tokens[self.sizes[0] :]]), (len(other.tokens), *self.sizes[1:]))

    def stored(self) -> bytes:
        """Little-endian: the three sizes in 32 bits, then the tokens, as they are or packed.

        Tokens ascend within a view, so their high bytes come in runs. Packed, each token has its three low bytes, and
        then a bit that stands as many places after the last as its high byte is greater (Elias-Fano coding).
        """
        head, tokens = pack("<3I", *self.sizes), self.tokens.astype("<u4", copy=False)
        if len(tokens) < _WORTH_PACKING:
            return head + tokens.tobytes()
        high = tokens.view(np.uint8)[3::4]
        steps = high.copy()
        steps[1:] -= high[:-1]  # which wraps where a view starts
        places = steps.cumsum(dtype=np.intp) + np.arange(len(tokens))
        bits = np.zeros(places[-1] + 1, np.uint8)
        bits[places] = 1
        return head + tokens.view("V4").astype("V3").tobytes() + np.packbits(bits).tobytes()

    @classmethod
    def from_stored(cls, data: bytes, tokenizer: int = 2) -> Self:
        if tokenizer < 2:
            return cls(np.frombuffer(data, "<u4"), (len(data) // 4, 0, 0), has_views=False)
        count = sum(sizes := unpack_from("<3I", data))
        if len(data) == 12 + 4 * count:
            return cls(np.frombuffer(data, "<u4", offset=12), sizes)
        places = np.unpackbits(np.frombuffer(data, np.uint8, offset=12 + 3 * count)).view(np.bool_).nonzero()[0]
        tokens: Tokens = np.ndarray(count, "<u4", data, 12, strides=(3,)).copy()
        tokens.view(np.uint8)[3::4] = places - np.arange(count)
        return cls(tokens, sizes)
