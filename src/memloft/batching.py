"""Splitting work into batches of bounded size."""

from collections.abc import Callable, Iterable, Iterator


def batch_by_size[T](
    items: Iterable[T], get_size: Callable[[T], int], max_size: int, max_count: int | None = None
) -> Iterator[list[T]]:
    """Yield consecutive batches of at most `max_count` items whose sizes add up to at most `max_size`.

    An item that exceeds `max_size` by itself is a batch of its own.
    """
    batch: list[T] = []
    batch_size = 0
    for item in items:
        size = get_size(item)
        if batch and (batch_size + size > max_size or len(batch) == max_count):
            yield batch
            batch, batch_size = [], 0
        batch.append(item)
        batch_size += size
    if batch:
        yield batch
