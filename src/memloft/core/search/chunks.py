"""Splitting text at whitespace and numbering the chunks, without creating a Python object for each one.

`str.split` and a dictionary lookup for each chunk take several times as long, mostly in CPU cache misses.
"""

from collections.abc import Callable

import numpy as np

from memloft.core.search.arrays import Indexes

_KEY_BYTES = 16
_KEY_MASKS = (np.tri(_KEY_BYTES + 1, _KEY_BYTES, -1, np.uint8) * np.uint8(255)).view(np.uint64)  # by chunk length
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MAX_SLOT_BITS = 19


class ChunkCache:
    """A direct-mapped cache of the numbers of chunks of UTF-8 text, sized for texts of `text_bytes`.

    A slot is a key of two words and a number. The key is the chunk padded with zeros, so a chunk of `_KEY_BYTES` or
    more is never cached.
    """

    def __init__(self, text_bytes: int) -> None:
        self._slot_bits = min(text_bytes.bit_length() + 1, _MAX_SLOT_BITS)
        self._slots = np.full((1 << self._slot_bits, 3), ~np.uint64(0))  # UTF-8 has no byte 0xFF

    def number_chunks(self, text: bytes, get_number: Callable[[bytes], int]) -> Indexes:
        """The result of `get_number` for each chunk of `text`. The bytes from 1 to 32 separate chunks."""
        text = b" " + text + b" " * _KEY_BYTES
        is_separator = np.frombuffer(text, np.uint8) - np.uint8(1) < 32
        starts, ends = (np.flatnonzero(is_separator[1:] != is_separator[:-1]) + 1).reshape(-1, 2).T
        lengths = np.minimum(ends - starts, _KEY_BYTES)
        windows = np.ndarray(len(text) - _KEY_BYTES + 1, f"V{_KEY_BYTES}", text, strides=1)
        keys = windows[starts].view(np.uint64).reshape(-1, 2) & _KEY_MASKS.take(lengths, axis=0)
        hashes = (keys[:, 1] * _HASH_MULTIPLIER ^ keys[:, 0]) * _HASH_MULTIPLIER
        slot_indexes = (hashes >> np.uint64(64 - self._slot_bits)).view(np.intp)
        slots = self._slots.take(slot_indexes, axis=0)

        misses = np.flatnonzero((slots[:, 0] != keys[:, 0]) | (slots[:, 1] != keys[:, 1]))
        bounds = zip(starts[misses].tolist(), ends[misses].tolist(), strict=True)
        slots[misses, :2], slots[misses, 2] = keys[misses], [get_number(text[start:end]) for start, end in bounds]
        cacheable = misses[lengths[misses] < _KEY_BYTES]
        self._slots[slot_indexes[cacheable]] = slots[cacheable]
        return slots[:, 2].astype(np.intp)
