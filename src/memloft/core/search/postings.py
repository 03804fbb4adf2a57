"""An immutable inverted index over a range of documents."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memloft.core.search.arrays import Indexes, concatenate_ranges

_MAX_FREQUENCY = 255


class Postings:
    """For each term ID, the numbers of the documents that contain it, and how often each does.

    `documents` are arrays of 32-bit term IDs, numbered from `first_number`.
    """

    def __init__(self, first_number: int, documents: Sequence[bytes]) -> None:
        self.first_number = first_number
        term_ids = np.frombuffer(b"".join(documents), np.uint32)
        self.token_count = len(term_ids)
        lengths = np.fromiter(map(len, documents), np.intp, len(documents)) // 4
        pairs = np.left_shift(term_ids, 32, dtype=np.uint64)
        pairs |= np.repeat(np.arange(first_number, first_number + len(documents), dtype=np.uint32), lengths)
        pairs.sort()
        pair_bounds = _find_run_bounds(pairs)
        pairs = pairs.take(pair_bounds[:-1])
        self._numbers = pairs.astype(np.uint32)
        frequencies = np.diff(pair_bounds)
        self._frequencies = np.minimum(frequencies, _MAX_FREQUENCY, out=frequencies).astype(np.uint8)
        pairs >>= np.uint64(32)
        self._bounds = _find_run_bounds(pairs)
        self.term_ids = pairs[self._bounds[:-1]].astype(np.intp)
        self.document_counts = np.diff(self._bounds)  # for each of `term_ids`, as is the next
        self.occurrence_counts = np.diff(pair_bounds[self._bounds])

    @property
    def size_bytes(self) -> int:
        return 5 * len(self._numbers) + 32 * len(self.term_ids)

    def look_up(self, term_ids: Indexes) -> tuple[Indexes, NDArray[np.uint32], NDArray[np.uint8]]:
        """Each posting of these terms, as its term's index in `term_ids`, its document's number, and its frequency."""
        starts = self._bounds[np.searchsorted(self.term_ids, term_ids, "left")]
        counts = self._bounds[np.searchsorted(self.term_ids, term_ids, "right")] - starts
        positions = concatenate_ranges(starts, counts)
        return np.repeat(np.arange(len(term_ids)), counts), self._numbers[positions], self._frequencies[positions]


def _find_run_bounds(values: NDArray[np.uint64]) -> Indexes:
    """Where each run of equal values starts, and the length of `values`."""
    is_bound = np.ones(len(values) + 1, bool)
    is_bound[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(is_bound)
