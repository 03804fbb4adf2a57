"""Memories by path, in the store's current state or at an earlier commit."""

from typing import NamedTuple

from msgspec import Struct

from memloft.batching import batch_by_size
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission, has_permission
from memloft.core.ids import get_id_bound, get_id_timestamp
from memloft.core.queries import Page
from memloft.core.storage import change_feed, deltas, memories, stores
from memloft.core.storage.change_feed import Point
from memloft.core.storage.stores import Store
from memloft.db import Row, Transaction
from memloft.errors import Invalid, NotFound
from memloft.model import File, Seq, to_datetime
from memloft.text.limits import MIB
from memloft.text.paths import get_next_key, get_prefix_range, normalize_path

_MAX_PAGE_BYTES = 4 * MIB
_MAX_SORTED_MEMORIES = 20_000

_SELECT_CURRENT = f"""
    SELECT content, sha256, size, id, seq, updated_at FROM memories WHERE store = {stores.KEY_SUBQUERY} AND path = ?
"""
# A snapshot is the live memories that were last written by then, and the versions that were superseded since.
_SELECT_LIVE = """
    SELECT path, sha256, size, id, seq, updated_at, NULL, {redacted_at} FROM {memories} m
    WHERE store = ?1 AND path >= ?2 AND path < ?3 AND seq <= ?4 ORDER BY path LIMIT (SELECT ?5)
"""
_SELECT_SUPERSEDED = """
    SELECT path, sha256, size, memory_id, seq,
        (SELECT created_at FROM commits c WHERE c.store = ?1 AND c.seq = v.seq), id, redacted_at
    FROM versions v WHERE store = ?1 AND path >= ?2 AND path < ?3 AND seq <= ?4 AND superseded > ?4
    ORDER BY path LIMIT (SELECT ?5)
"""
_MEMORIES_BELOW_ID = f"""(
    SELECT store, path, sha256, size, id, seq, updated_at, version_id FROM memories WHERE store = ?1 AND id < ?6
    ORDER BY id LIMIT (SELECT {_MAX_SORTED_MEMORIES})
)"""
_HEAD_REDACTED_AT = "(SELECT redacted_at FROM versions v WHERE v.store = ?1 AND v.id = m.version_id)"


class ListingCursor(Struct, array_like=True):
    """Pins all pages of a listing to one `seq`. `is_past` tells that the listing asked for a point in history."""

    seq: Seq
    after: str
    is_past: bool


class FileListing(NamedTuple):
    files: list[File]
    seq: int
    next_cursor: ListingCursor | None


def get_file(tx: Transaction, caller: Caller, store_id: str, path: str) -> File:
    """`path` must be normalized."""
    store_args = stores.authorize_subquery(tx, caller, store_id, Permission.READ_MEMORIES)
    row = tx.fetch_one(_SELECT_CURRENT, (*store_args, path))
    if row is None:
        memories.require_readable_store(tx, caller, store_id)
        raise NotFound(f"No memory at '{path}'.")
    content, sha256, size, memory_id, seq, updated_at = row
    return File(path, content, sha256, size, memory_id, seq, to_datetime(updated_at))


def read_file(tx: Transaction, caller: Caller, store_id: str, path: str, at: Point | None) -> File:
    path = normalize_path(path)
    if at is None:
        return get_file(tx, caller, store_id, path)
    store, seq = _open_snapshot(tx, caller, store_id, at)
    return get_file_at(tx, store, path, seq)


def read_listing(
    tx: Transaction,
    caller: Caller,
    store_id: str,
    *,
    prefix: str,
    at: Point | None,
    cursor: ListingCursor | None,
    limit: int,
    content: bool,
) -> FileListing:
    """One page of files by path. A caller that may not read history gets each page from the current state."""
    store, seq = _open_snapshot(tx, caller, store_id, at)
    if cursor and has_permission(tx, caller, Permission.READ_HISTORY, store_id=store_id):
        seq = cursor.seq
    if seq > store.seq:
        raise change_feed.build_history_changed_error()
    after, is_past = (cursor.after, cursor.is_past) if cursor else ("", at is not None)
    page = list_files(tx, store, seq, prefix, after, limit, content=content, is_past=is_past)
    return FileListing(page.items, seq, ListingCursor(seq, page.items[-1].path, is_past) if page.has_more else None)


def _open_snapshot(tx: Transaction, caller: Caller, store_id: str, at: Point | None) -> tuple[Store, int]:
    tx.snapshot()
    store = stores.get_store(tx, caller, store_id, Permission.READ_MEMORIES if at is None else Permission.READ_HISTORY)
    if isinstance(at, int) and at > store.seq:
        raise Invalid(f"at is {at}, but the store is only at seq {store.seq}.", param="at")
    return store, store.seq if at is None else change_feed.resolve_seq(tx, store, at)


def get_file_at(tx: Transaction, store: Store, path: str, seq: int) -> File:
    for file in _list_range(tx, store, path, get_next_key(path), seq, 1, content=True, is_past=True).items:
        return file
    raise NotFound(f"No memory was at '{path}' at seq {seq}.")


def list_files(
    tx: Transaction,
    store: Store,
    seq: int,
    prefix: str,
    after: str,
    limit: int,
    *,
    content: bool,
    is_past: bool = False,
) -> Page[File]:
    """Call it in a snapshot. With `is_past`, a live memory whose head version is redacted has no content."""
    low, high = get_prefix_range(prefix)
    return _list_range(tx, store, max(low, get_next_key(after)), high, seq, limit, content=content, is_past=is_past)


def _list_range(
    tx: Transaction, store: Store, low: str, high: str, seq: int, limit: int, *, content: bool, is_past: bool
) -> Page[File]:
    id_bound = _find_selective_id_bound(tx, store, seq) if limit > 1 else None
    select_live = _SELECT_LIVE.format(
        redacted_at=_HEAD_REDACTED_AT if is_past else "NULL", memories=_MEMORIES_BELOW_ID if id_bound else "memories"
    )
    rows = tx.fetch_all(select_live, (store.key, low, high, seq, limit + 1, *([id_bound] if id_bound else [])))
    if seq < store.seq:
        high = rows[-1][0] if len(rows) > limit else high  # otherwise each page scans superseded versions to the end
        rows += tx.fetch_all(_SELECT_SUPERSEDED, (store.key, low, high, seq, limit + 1))
        rows.sort(key=lambda row: row[0])
    page_rows = rows[:limit]
    contents: dict[str, str] = {}
    if content:
        page_rows = next(batch_by_size(page_rows, lambda row: row[2] or 0, _MAX_PAGE_BYTES), [])
        contents = _read_contents(tx, store, page_rows)
    files = [
        File(path, contents.get(id), sha256, size, id, written_seq, to_datetime(written_at), redacted_at is not None)
        for path, sha256, size, id, written_seq, written_at, _, redacted_at in page_rows
    ]
    return Page(files, len(rows) > len(page_rows))


def _find_selective_id_bound(tx: Transaction, store: Store, seq: int) -> str | None:
    """If few of a large store's memories existed at `seq`, return an ID above all of theirs.

    Selecting them by ID and sorting them is then cheaper than a scan by path, which would skip all the newer ones.
    """
    if seq == store.seq or store.entry_count < 5 * _MAX_SORTED_MEMORIES:
        return None
    timestamp_us = get_id_timestamp(change_feed.get_position_after(tx, store, seq)) + 1 if seq else 0
    id_bound = get_id_bound(memories.ID_PREFIX, timestamp_us)
    sql = f"SELECT 1 FROM memories WHERE store = ? AND id < ? LIMIT 1 OFFSET {_MAX_SORTED_MEMORIES}"
    return None if tx.fetch_one(sql, (store.key, id_bound)) else id_bound


def _read_contents(tx: Transaction, store: Store, rows: list[Row]) -> dict[str, str]:
    """By memory ID. A row has a version ID only if that version is superseded."""
    readable = [(id, version_id) for _, _, _, id, _, _, version_id, redacted_at in rows if redacted_at is None]
    live = [(store.key, id) for id, version_id in readable if not version_id]
    contents: dict[str, str] = dict(tx.fetch_batch("SELECT id, content FROM memories WHERE store = ? AND id = ?", live))
    return contents | {id: deltas.read_text(tx, store.key, id, version_id) for id, version_id in readable if version_id}
