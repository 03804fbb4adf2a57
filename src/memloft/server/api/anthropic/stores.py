"""Anthropic's routes for stores."""

import re
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Raw, Struct

from memloft.core.accounts import lifecycle
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.queries import PageRequest
from memloft.core.storage import stores
from memloft.db import Transaction
from memloft.errors import Invalid
from memloft.model import to_datetime
from memloft.server.api.anthropic.conventions import PageOf, TimeRangeQuery, api
from memloft.server.api.wire import Flag, MetadataKey, MetadataValue, StoredObject

_MAX_METADATA_KEYS = 16
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")

Name = Annotated[str, Meta(min_length=1, max_length=255)]


class StoreFields(Struct, kw_only=True):
    name: Name | None = None
    description: Annotated[str, Meta(max_length=1024)] | None = None

    def __post_init__(self) -> None:
        if self.name and _CONTROL_CHARACTER.search(self.name):
            raise Invalid("name must not contain control characters.")


class CreateStore(StoreFields, kw_only=True):
    name: Name
    metadata: Annotated[dict[MetadataKey, MetadataValue], Meta(max_length=_MAX_METADATA_KEYS)] | None = None


class PatchStore(StoreFields, kw_only=True):
    metadata: dict[MetadataKey, MetadataValue | None] | None = None


class ListStores(TimeRangeQuery):
    include_archived: Flag = "false"


class MemoryStore(Struct, tag="memory_store"):
    id: str
    name: str
    description: str
    metadata: StoredObject
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


class DeletedStore(Struct, tag="memory_store_deleted"):
    id: str


def render_store(store: stores.Store) -> MemoryStore:
    archived_at = to_datetime(store.archived_at) if store.archived_at else None
    timestamps = to_datetime(store.created_at), to_datetime(store.edited_at), archived_at
    return MemoryStore(store.id, store.name, store.description, Raw(store.metadata), *timestamps)


@api.post("/memory_stores", Permission.MANAGE_STORES)
def create_store(tx: Transaction, caller: Caller, body: CreateStore) -> MemoryStore:
    return render_store(stores.create_store(tx, caller, body.name, body.description or "", body.metadata))


@api.get("/memory_stores", Permission.MANAGE_STORES)
def list_stores(tx: Transaction, caller: Caller, query: ListStores) -> PageOf[MemoryStore]:
    created = query.parse_time_range()
    page = stores.list_stores(
        tx,
        caller,
        PageRequest(query.limit, query.page),
        include_archived=query.include_archived == "true",
        created_since=created.since,
        created_until=created.until,
    )
    return PageOf(
        list(map(render_store, page.items)), query.encode_page_token(page.items[-1].id) if page.has_more else None
    )


@api.get("/memory_stores/{store_id}", Permission.MANAGE_STORES)
def get_store(tx: Transaction, caller: Caller, store_id: str) -> MemoryStore:
    return render_store(stores.get_store(tx, caller, store_id, Permission.MANAGE_STORES))


@api.post("/memory_stores/{store_id}", Permission.MANAGE_STORES)
def update_store(tx: Transaction, caller: Caller, store_id: str, body: PatchStore) -> MemoryStore:
    """`metadata` is a patch: a string sets its key, and null removes it."""
    store = stores.update_store(
        tx,
        caller,
        store_id,
        name=body.name,
        description=body.description,
        metadata=body.metadata,
        merge_metadata=True,
        max_metadata_keys=_MAX_METADATA_KEYS,
    )
    return render_store(store)


@api.post("/memory_stores/{store_id}/archive", Permission.MANAGE_STORES)
def archive_store(tx: Transaction, caller: Caller, store_id: str) -> MemoryStore:
    return render_store(lifecycle.archive_store(tx, caller, store_id, allow_archived=True))


@api.delete("/memory_stores/{store_id}", Permission.MANAGE_STORES)
def delete_store(tx: Transaction, caller: Caller, store_id: str) -> DeletedStore:
    lifecycle.delete_store(tx, caller, store_id, allow_archived=True)
    return DeletedStore(store_id)
