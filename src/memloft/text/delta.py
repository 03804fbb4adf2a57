"""The difference between two strings, as one replaced range."""

from collections.abc import Callable
from typing import NamedTuple


class Splice[Text: (str, bytes)](NamedTuple):
    """Replaces `length` items at `offset` with `text`."""

    offset: int
    length: int
    text: Text


def compute_splice[Text: (str, bytes)](source: Text, target: Text) -> Splice[Text]:
    """The smallest splice that turns `source` into `target`."""
    min_length = min(len(source), len(target))
    prefix_length = _find_common_length(min_length, lambda low, high: source[low:high] == target[low:high])
    suffix_length = _find_common_length(
        min_length - prefix_length, lambda low, high: source[-high : -low or None] == target[-high : -low or None]
    )
    return Splice(
        prefix_length, len(source) - prefix_length - suffix_length, target[prefix_length : len(target) - suffix_length]
    )


def _find_common_length(max_length: int, is_range_equal: Callable[[int, int], bool]) -> int:
    """Find the first difference by binary search over slices, so that `memcmp` does the comparisons."""
    length = 0
    while length < max_length:
        middle = (length + max_length + 1) // 2
        if is_range_equal(length, middle):
            length = middle
        else:
            max_length = middle - 1
    return length
