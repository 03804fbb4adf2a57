"""The live memories that a transaction has read or written, so that its commits share their queries."""

from collections.abc import Iterable

from memloft.core.storage.commit_rows import CommitRows
from memloft.core.storage.memories import ALL_COLUMNS, COLUMNS_WITHOUT_CONTENT, Memory
from memloft.db import Row, Transaction
from memloft.text.paths import get_directory_range, list_ancestors

type Key = tuple[int, str]  # a store's key, and a path or a memory's ID

# Only the memory at the lower bound is read with its content. Any other row merely shows a conflict.
_SELECT_FIRST_IN_RANGE = f"""
    SELECT store, ?2, {COLUMNS_WITHOUT_CONTENT}, CASE WHEN path = ?2 THEN content ELSE '' END FROM memories
    WHERE store = ?1 AND path >= ?2 AND path < ?3 ORDER BY path LIMIT 1
"""
_SELECT_BY_ID = f"SELECT store, {ALL_COLUMNS} FROM memories WHERE store = ? AND id = ?"


class MemoryCache:
    """It reflects the commits in `pending_rows`, and writes those before any query. None means known to be absent."""

    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        self.pending_rows = CommitRows(tx)
        self._by_id: dict[Key, Memory | None] = {}
        self._by_path: dict[Key, Memory | None] = {}
        self._first_descendants: dict[Key, Memory | None] = {}

    def fetch_batch(self, sql: str, arg_rows: list[Row]) -> list[Row]:
        self.pending_rows.flush()
        return self.tx.fetch_batch(sql, arg_rows)

    def load_paths(self, keys: Iterable[Key]) -> None:
        """Fetch in one round trip the memories at these paths and at their ancestors, and the first one under each."""
        if not (new_keys := {key for key in keys if key not in self._first_descendants or key not in self._by_path}):
            return
        ancestors = {(store, name) for store, path in new_keys for name in list_ancestors(path)}
        ancestors = {key for key in ancestors if key not in self._by_path and key not in new_keys}
        # One range covers a path and its descendants, and between them only siblings such as `a.md` for `a`.
        ranges = [(store, path, path + "0") for store, path in new_keys]
        ranges += [(store, path, path + "\x01") for store, path in ancestors]
        self._by_path |= dict.fromkeys(new_keys | ancestors)
        self._first_descendants |= dict.fromkeys(new_keys)
        for store, path, *columns in self.fetch_batch(_SELECT_FIRST_IN_RANGE, ranges):
            memory = Memory(*columns)
            if memory.path == path:
                self._by_path[store, path] = memory
            elif memory.path[len(path)] == "/":
                self._first_descendants[store, path] = memory
            else:
                self._first_descendants[store, path] = self._fetch_first_descendant(store, path)

    def load_ids(self, keys: Iterable[Key]) -> None:
        if new_keys := {key: None for key in keys if key not in self._by_id}:
            self._by_id |= new_keys
            for store, *columns in self.fetch_batch(_SELECT_BY_ID, list(new_keys)):
                self._by_id[store, columns[0]] = Memory(*columns)

    def find_by_id(self, key: Key) -> Memory | None:
        if key not in self._by_id:
            self.load_ids([key])
        return self._by_id[key]

    def find_by_path(self, key: Key) -> Memory | None:
        if key not in self._by_path:
            self.load_paths([key])
        return self._by_path[key]

    def find_first_descendant(self, key: Key) -> Memory | None:
        if key not in self._first_descendants:
            self.load_paths([key])
        return self._first_descendants[key]

    def _fetch_first_descendant(self, store_key: int, directory: str) -> Memory | None:
        rows = self.fetch_batch(_SELECT_FIRST_IN_RANGE, [(store_key, *get_directory_range(directory))])
        return Memory(*rows[0][2:]) if rows else None

    def record_change(self, store_key: int, memory_id: str, path: str, memory: Memory | None) -> None:
        """A pending commit has put `memory` at `path` or, with None, has removed the memory from there."""
        self._by_id[store_key, memory_id] = self._by_path[store_key, path] = memory
        for directory in list_ancestors(path):
            self._first_descendants.pop((store_key, directory), None)
