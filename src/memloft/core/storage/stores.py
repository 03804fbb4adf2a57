"""The `stores` table: each store's own record, not its memories."""

import secrets
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from itertools import starmap
from typing import NamedTuple

from msgspec import Struct

from memloft.core import json_columns
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.ids import generate_id, get_id_bound, get_time_us, next_timestamp_us, to_microseconds
from memloft.core.queries import Page, PageRequest, Where, fetch_page, upsert_record
from memloft.core.storage.idempotency import record_subject
from memloft.db import Row, Transaction
from memloft.errors import Archived, Invalid, NotFound
from memloft.text.paths import to_directory_name

ID_PREFIX = "memstore_"

_INDEXED_NAME_CHARS = 64  # of the index `stores_by_name`


class Store(Struct):
    """`key` replaces the ID in the large tables. `identity_id` is set for an agent's default store."""

    id: str
    key: int
    account: str
    identity_id: str | None
    seq: int
    entry_count: int
    total_size: int
    mount_count: int
    erasures: int
    created_at: int
    edited_at: int
    named_at: int
    written_at: int
    archived_at: int | None
    name: str
    description: str
    metadata: str

    def require_active(self) -> None:
        if self.archived_at:
            raise Archived(f"Store '{self.id}' is archived.")


type StoreRef = tuple[str, str]  # the account of a caller, and the ID of a store


class Counters(NamedTuple):
    seq: int
    erasures: int


_COLUMNS = ", ".join(Store.__struct_fields__)
QUALIFIED_COLUMNS = ", ".join(f"stores.{name}" for name in Store.__struct_fields__)
_IS_VISIBLE = "id = ? AND account = ? AND deleted_at IS NULL"

# Lets a frequent read resolve its store and fetch its rows in one statement. `authorize_subquery` gives its arguments.
KEY_SUBQUERY = f"(SELECT key FROM stores WHERE {_IS_VISIBLE})"


def authorize_subquery(tx: Transaction, caller: Caller, store_id: str, permission: Permission) -> Row:
    authorize(tx, caller, permission, store_id=store_id)
    return store_id, caller.account


def get_store(tx: Transaction, caller: Caller, store_id: str, permission: Permission) -> Store:
    args = authorize_subquery(tx, caller, store_id, permission)
    row = tx.fetch_one(f"SELECT {_COLUMNS} FROM stores WHERE {_IS_VISIBLE}", args)
    if row is None:
        raise NotFound.for_id("Store", store_id)
    return Store(*row)


def lock_store(tx: Transaction, caller: Caller, store_id: str, permission: Permission) -> Store:
    """Like `get_store`, and no other transaction can change the store until this one ends."""
    _acquire_store_lock(tx, caller.account, store_id)
    return get_store(tx, caller, store_id, permission)


def lock_stores(tx: Transaction, refs: Collection[StoreRef]) -> dict[StoreRef, Store]:
    """Lock the stores and return those that exist, for calling code that authorizes each use."""
    for ref in sorted(refs):
        _acquire_store_lock(tx, *ref)
    rows = tx.fetch_batch(f"SELECT {_COLUMNS} FROM stores WHERE {_IS_VISIBLE}", [(id, account) for account, id in refs])
    return {(store.account, store.id): store for store in starmap(Store, rows)}


def _acquire_store_lock(tx: Transaction, account: str, store_id: str) -> None:
    tx.lock(f"store {account} {store_id}")


def list_default_stores(tx: Transaction, account: str, identity_id: str) -> list[Store]:
    """The stores that an identity owns, including archived ones, for calling code that has authorized the request."""
    sql = f"SELECT {_COLUMNS} FROM stores WHERE identity_id = ? AND account = ? AND deleted_at IS NULL ORDER BY id"
    return [Store(*row) for row in tx.fetch_all(sql, (identity_id, account))]


def find_store_ids_by_name(tx: Transaction, caller: Caller, name: str, after_id: str, limit: int) -> list[str]:
    authorize(tx, caller, Permission.MANAGE_STORES)
    rows = tx.fetch_all(
        f"""
        SELECT id FROM stores
        WHERE account = ? AND substr(name, 1, {_INDEXED_NAME_CHARS}) = ? AND name = ? AND deleted_at IS NULL AND id > ?
        ORDER BY id LIMIT (SELECT ?)
        """,
        (caller.account, name[:_INDEXED_NAME_CHARS], name, after_id, limit),
    )
    return [id for (id,) in rows]


def list_stores(
    tx: Transaction,
    caller: Caller,
    request: PageRequest,
    *,
    is_default: bool | None = None,
    include_archived: bool = True,
    created_since: datetime | None = None,
    created_until: datetime | None = None,
) -> Page[Store]:
    """Newest first."""
    authorize(tx, caller, Permission.MANAGE_STORES)
    where = Where("account = ? AND deleted_at IS NULL", caller.account)
    if is_default is not None:
        where.add("identity_id IS NOT NULL" if is_default else "identity_id IS NULL")
    if not include_archived:
        where.add("archived_at IS NULL")
    if created_since is not None:
        where.add("id >= ?", get_id_bound(ID_PREFIX, to_microseconds(created_since)))
    if created_until is not None:
        where.add("id < ?", get_id_bound(ID_PREFIX, to_microseconds(created_until) + 1))
    return fetch_page(tx, Store, f"SELECT {_COLUMNS} FROM stores WHERE {where.sql}", where.args, request)


def create_store(
    tx: Transaction, caller: Caller, name: str, description: str = "", metadata: Mapping[str, str] | None = None
) -> Store:
    authorize(tx, caller, Permission.MANAGE_STORES)
    store = insert_store(tx, caller.account, name, description, metadata)
    record_subject(tx, store.id)
    return store


def insert_store(
    tx: Transaction,
    account: str,
    name: str,
    description: str = "",
    metadata: Mapping[str, str] | None = None,
    *,
    identity_id: str | None = None,
) -> Store:
    """For calling code that has authorized the request."""
    created_at = next_timestamp_us()
    store = Store(
        id=generate_id(ID_PREFIX, created_at),
        key=secrets.randbits(63),
        account=account,
        identity_id=identity_id,
        seq=0,
        entry_count=0,
        total_size=0,
        mount_count=0,
        erasures=0,
        created_at=created_at,
        edited_at=created_at,
        named_at=created_at,
        written_at=created_at,
        archived_at=None,
        name=name,
        description=description,
        metadata=json_columns.encode_object(metadata),
    )
    upsert_record(tx, "stores", store)
    return store


def update_store(
    tx: Transaction,
    caller: Caller,
    store_id: str,
    *,
    name: str | None = None,
    description: str | None = None,
    metadata: Mapping[str, str | None] | None = None,
    merge_metadata: bool = False,
    max_metadata_keys: int | None = None,
) -> Store:
    """Replace the fields that are not None. With `merge_metadata`, other keys are kept and a None removes its key."""
    store = lock_store(tx, caller, store_id, Permission.MANAGE_STORES)
    if metadata is not None:
        merged = (json_columns.decode_object(store.metadata) if merge_metadata else {}) | dict(metadata)
        merged = {key: value for key, value in merged.items() if value is not None}
        if max_metadata_keys is not None and len(merged) > max_metadata_keys:
            raise Invalid(f"metadata would have {len(merged)} keys; the limit is {max_metadata_keys}.")
        store.metadata = json_columns.encode_object(merged)
    store.require_active()
    if name is not None and to_directory_name(name) != to_directory_name(store.name):
        store.named_at = next_timestamp_us()
    store.name = store.name if name is None else name
    store.description = store.description if description is None else description
    store.edited_at = max(get_time_us(), store.edited_at)
    tx.execute(
        "UPDATE stores SET name = ?, description = ?, metadata = ?, edited_at = ?, named_at = ? WHERE id = ?",
        (store.name, store.description, store.metadata, store.edited_at, store.named_at, store.id),
    )
    record_subject(tx, store.id)
    return store


def mark_archived(tx: Transaction, store: Store) -> None:
    """`store` must be locked."""
    store.archived_at = store.edited_at = max(get_time_us(), store.edited_at)
    tx.execute("UPDATE stores SET archived_at = ?1, edited_at = ?1 WHERE id = ?2", (store.archived_at, store.id))


def mark_deleted(tx: Transaction, store: Store) -> None:
    """Hide a locked store and clear its own text. Its rows remain until they are purged."""
    sql = "UPDATE stores SET deleted_at = ?, name = '', description = '', metadata = '{}' WHERE id = ?"
    tx.execute(sql, (get_time_us(), store.id))
    tx.notify_on_commit(store.id, store.seq)


def adjust_mount_counts(tx: Transaction, store_ids: Iterable[str], change: int) -> None:
    tx.execute_batch("UPDATE stores SET mount_count = mount_count + ? WHERE id = ?", [(change, id) for id in store_ids])


def fetch_counters(tx: Transaction, store_ids: Iterable[str]) -> dict[str, Counters]:
    """For validating a process's caches, which span accounts. Deleted stores are left out."""
    sql = "SELECT id, seq, erasures FROM stores WHERE id = ? AND deleted_at IS NULL"
    return {id: Counters(seq, erasures) for id, seq, erasures in tx.fetch_batch(sql, [(id,) for id in store_ids])}
