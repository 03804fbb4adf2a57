"""Bulk reads of live content, for data that is derived from it. The calling code has authorized the read."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import NamedTuple

from memloft.core.storage import change_feed
from memloft.core.storage.stores import Store
from memloft.db import Transaction

_MEMORIES_PER_FETCH = 100
_SELECT = "SELECT id, updated_at, path, content FROM memories WHERE store = ?"


class LiveContent(NamedTuple):
    memory_id: str
    updated_at: int
    path: str
    content: str


def stream_contents(tx: Transaction, store: Store) -> Iterator[LiveContent]:
    """Every live memory, by ID."""
    return map(LiveContent._make, tx.stream(f"{_SELECT} ORDER BY id", (store.key,)))


def fetch_contents(tx: Transaction, store: Store, memory_ids: Iterable[str]) -> Iterator[LiveContent]:
    """Those of `memory_ids` that are live."""
    for batch in batched(memory_ids, _MEMORIES_PER_FETCH, strict=False):
        yield from map(LiveContent._make, tx.fetch_batch(f"{_SELECT} AND id = ?", [(store.key, id) for id in batch]))


def list_changed_memory_ids(tx: Transaction, store: Store, after_seq: int) -> list[str]:
    position = change_feed.get_position_after(tx, store, after_seq)
    rows = tx.stream("SELECT memory_id FROM versions WHERE store = ? AND id > ?", (store.key, position))
    return sorted({memory_id for (memory_id,) in rows})
