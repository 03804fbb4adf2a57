"""A lazy scan of live content in path order. The calling code has authorized the read."""

from collections.abc import Iterator
from operator import itemgetter

from memloft.batching import batch_by_size
from memloft.core.storage.stores import Store
from memloft.db import Row, Transaction
from memloft.text.limits import MIB
from memloft.text.paths import get_next_key

_MEMORIES_PER_FETCH = 500
_BYTES_PER_FETCH = MIB
_FROM_PATH_RANGE = "FROM memories WHERE store = ? AND path >= ? AND path < ? ORDER BY path"


def scan_path_range(tx: Transaction, store: Store, low: str, high: str) -> Iterator[Row]:
    """The path, size and content of each memory with `low <= path < high`. Call it in a snapshot.

    Unlike `Transaction.stream`, it reads ahead by a bounded number of bytes, so stopping early wastes little.
    """
    while True:
        sql = f"SELECT path, size {_FROM_PATH_RANGE} LIMIT (SELECT ?)"
        sizes = tx.fetch_all(sql, (store.key, low, high, _MEMORIES_PER_FETCH))
        for batch in batch_by_size(sizes, itemgetter(1), _BYTES_PER_FETCH):
            batch_end = get_next_key(batch[-1][0])
            yield from tx.fetch_all(f"SELECT path, size, content {_FROM_PATH_RANGE}", (store.key, low, batch_end))
            low = batch_end
        if len(sizes) < _MEMORIES_PER_FETCH:
            return
