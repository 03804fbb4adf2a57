"""Queries over the directory tree of a store. The caller has authorized access to `store`."""

from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.text.paths import get_prefix_range


def list_file_sizes(tx: Transaction, store: Store, directory: str, limit: int) -> list[int]:
    """The sizes in bytes of the first `limit` memories under `directory`, at any depth."""
    rows = tx.fetch_all(
        "SELECT size FROM memories WHERE store = ? AND path >= ? AND path < ? ORDER BY path LIMIT (SELECT ?)",
        (store.key, *get_prefix_range(directory), limit),
    )
    return [size for (size,) in rows]


def find_nested_paths(tx: Transaction, store: Store, file_name: str, limit: int) -> list[str]:
    """The first `limit` paths that end in `file_name`, which must be a constant, other than the one at the root."""
    # The planners use the partial index `nested_indexes` only if the condition has the same literals as the index.
    has_file_name = f"substr(path, length(path) - {len(file_name)}) = '/{file_name}'"
    rows = tx.fetch_all(
        f"SELECT path FROM memories WHERE store = ? AND {has_file_name} ORDER BY path LIMIT (SELECT ?)",
        (store.key, limit),
    )
    return [path for (path,) in rows]
