"""Cooperative release of the GIL, so that background threads do not delay requests."""

import time
from collections.abc import Iterable, Iterator

_TIME_SLICE_SECONDS = 0.001


def release_gil_periodically[T](items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, and sleep briefly after each time slice so that other threads can acquire the GIL.

    A loop that releases and reacquires the GIL in short calls resets the switch interval, so it is never preempted.
    """
    deadline = time.monotonic() + _TIME_SLICE_SECONDS
    for item in items:
        yield item
        if time.monotonic() > deadline:
            time.sleep(0.00001)
            deadline = time.monotonic() + _TIME_SLICE_SECONDS
