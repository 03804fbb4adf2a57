"""Native routes for stores."""

from msgspec import UNSET, UnsetType

from memloft.core import json_columns
from memloft.core.accounts import lifecycle, mounts
from memloft.core.accounts.store_settings import validate_settings
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.queries import PageRequest
from memloft.core.storage import stores
from memloft.db import Transaction
from memloft.errors import Invalid
from memloft.model import (
    CreateStoreRequest,
    Deleted,
    Listing,
    NonEmptyString,
    Store,
    StoreMount,
    StoreName,
    UpdateStoreRequest,
    to_datetime,
)
from memloft.server.api.native.conventions import (
    PageQuery,
    api,
    build_listing,
    decode_agent_cursor,
    encode_agent_cursor,
)


class StoresQuery(PageQuery):
    name: NonEmptyString | UnsetType = UNSET


def render_store(store: stores.Store) -> Store:
    return Store(
        id=store.id,
        name=store.name,
        description=store.description,
        status="archived" if store.archived_at else "active",
        entry_count=store.entry_count,
        total_size=store.total_size,
        metadata=json_columns.decode_object(store.metadata),
        system_managed=store.identity_id is not None,
        created_at=to_datetime(store.created_at),
        updated_at=to_datetime(max(store.edited_at, store.written_at)),
    )


@api.post("/stores", Permission.MANAGE_STORES)
def create_store(tx: Transaction, caller: Caller, body: CreateStoreRequest) -> Store:
    validate_settings(body.name, body.description)
    return render_store(stores.create_store(tx, caller, body.name, body.description or "", body.metadata))


@api.get("/stores", Permission.MANAGE_STORES)
def list_stores(tx: Transaction, caller: Caller, query: StoresQuery) -> Listing[StoreName]:
    """Each item is a whole `Store`, newest first. With `name`: the `id` and `name` of exact matches, oldest first."""
    items: list[StoreName]
    if query.name is UNSET:
        page = stores.list_stores(tx, caller, PageRequest(query.limit + 1, query.cursor))
        items = list(map(render_store, page.items))
    else:
        ids = stores.find_store_ids_by_name(tx, caller, query.name, query.cursor, query.limit + 1)
        items = [StoreName(id, query.name) for id in ids]
    return build_listing(items, query.limit, lambda store: store.id)


@api.get("/stores/{store_id}", Permission.MANAGE_STORES)
def get_store(tx: Transaction, caller: Caller, store_id: str) -> Store:
    return render_store(stores.get_store(tx, caller, store_id, Permission.MANAGE_STORES))


@api.post("/stores/{store_id}", Permission.MANAGE_STORES)
def update_store(tx: Transaction, caller: Caller, store_id: str, body: UpdateStoreRequest) -> Store:
    if body == UpdateStoreRequest():
        raise Invalid("Send at least one of name, description and metadata.")
    validate_settings(body.name, body.description)
    store = stores.update_store(
        tx, caller, store_id, name=body.name, description=body.description, metadata=body.metadata
    )
    return render_store(store)


@api.post("/stores/{store_id}/archive", Permission.MANAGE_STORES)
def archive_store(tx: Transaction, caller: Caller, store_id: str) -> Store:
    """Makes the store read-only, permanently."""
    return render_store(lifecycle.archive_store(tx, caller, store_id))


@api.delete("/stores/{store_id}", Permission.MANAGE_STORES)
def delete_store(tx: Transaction, caller: Caller, store_id: str) -> Deleted:
    """Deletes an active or archived store and its history. The store must not be mounted."""
    lifecycle.delete_store(tx, caller, store_id, allow_archived=True)
    return Deleted(store_id)


@api.get("/stores/{store_id}/mounts", Permission.MANAGE_STORES)
def list_mounts(tx: Transaction, caller: Caller, store_id: str, query: PageQuery) -> Listing[StoreMount]:
    items = mounts.list_store_mounts(tx, caller, store_id, decode_agent_cursor(query.cursor), query.limit + 1)
    return build_listing(items, query.limit, encode_agent_cursor)
