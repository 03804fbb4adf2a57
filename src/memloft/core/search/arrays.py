"""Array types, and appending in amortized constant time."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]
type Indexes = NDArray[np.intp]


def ensure_capacity[T: np.generic](array: NDArray[T], length: int) -> NDArray[T]:
    """`array`, or a copy with zeros appended so that it has at least `length` rows."""
    if length <= len(array):
        return array
    grown = np.zeros((max(length, len(array) * 5 // 4), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def find_largest(values: NDArray[np.floating], count: int) -> Indexes:
    """The indexes of the `count` largest values, in no order."""
    return np.argpartition(values, -count)[-count:] if 0 < count < len(values) else np.arange(min(count, len(values)))


def concatenate_ranges(starts: Indexes, counts: Indexes) -> Indexes:
    """`starts` [5, 0] and `counts` [2, 3] give [5, 6, 0, 1, 2]."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
