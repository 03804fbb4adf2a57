"""Scans for the text that may contain a substring. Erasure applies its exact pattern to what they return.

A `substring` of None matches every row. `json_substring` is the same text, escaped as in a JSON column. The calling
code has authorized the request.
"""

from collections.abc import Iterator
from typing import Literal

from memloft.core.queries import Where, build_contains_condition
from memloft.core.storage.stores import Store
from memloft.db import Row, Transaction


def list_store_ids(tx: Transaction, account: str) -> list[str]:
    rows = tx.fetch_all("SELECT id FROM stores WHERE account = ? AND deleted_at IS NULL ORDER BY id", (account,))
    return [store_id for (store_id,) in rows]


def scan_store_metadata(tx: Transaction, account: str, json_substring: str | None, store_id: str | None) -> list[Row]:
    """Each store's ID and metadata. `store_id` limits the scan to one store."""
    where = Where("account = ?", account)
    where.add_optional(build_contains_condition("metadata"), json_substring)
    where.add_optional("id = ?", store_id)
    return tx.fetch_all(f"SELECT id, metadata FROM stores WHERE {where.sql}", where.args)


def scan_live_memories(
    tx: Transaction, store: Store, substring: str | None, json_substring: str | None
) -> Iterator[Row]:
    """Each memory's ID, content and metadata."""
    where = Where("store = ?", store.key)
    condition = f"({build_contains_condition('content')} OR {build_contains_condition('metadata')})"
    where.add_optional(condition, substring, json_substring)
    return tx.stream(f"SELECT id, content, metadata FROM memories WHERE {where.sql}", where.args)


def scan_version_metadata(tx: Transaction, store: Store, memory_id: str, json_substring: str | None) -> Iterator[Row]:
    """The ID and metadata of each version of one memory."""
    where = Where("store = ? AND memory_id = ? AND metadata IS NOT NULL", store.key, memory_id)
    where.add_optional(build_contains_condition("metadata"), json_substring)
    return tx.stream(f"SELECT id, metadata FROM versions WHERE {where.sql}", where.args)


def scan_paths(tx: Transaction, store: Store, substring: str | None) -> Iterator[Row]:
    """A memory's ID and a path that it has or had, ordered by path."""
    where = Where("store = ? AND path IS NOT NULL", store.key)
    where.add_optional(build_contains_condition("path"), substring)
    return tx.stream(f"SELECT DISTINCT memory_id, path FROM versions WHERE {where.sql} ORDER BY path", where.args)


def scan_commit_messages(tx: Transaction, store: Store, substring: str | None) -> Iterator[Row]:
    """Each commit's seq and message."""
    where = Where("store = ? AND message IS NOT NULL", store.key)
    where.add_optional(build_contains_condition("message"), substring)
    return tx.stream(f"SELECT seq, message FROM commits WHERE {where.sql}", where.args)


def scan_commit_labels(
    tx: Transaction, store: Store, column: Literal["run", "actor_name"], substring: str | None
) -> list[str]:
    """The distinct values of `column`."""
    where = Where(f"store = ? AND {column} IS NOT NULL", store.key)
    where.add_optional(build_contains_condition(column), substring)
    return [label for (label,) in tx.fetch_all(f"SELECT DISTINCT {column} FROM commits WHERE {where.sql}", where.args)]
