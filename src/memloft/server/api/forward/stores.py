"""Forward's routes for stores."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from memloft.core import json_columns
from memloft.core.accounts import lifecycle, mounts
from memloft.core.accounts.store_settings import MAX_DESCRIPTION_CHARS, MAX_NAME_CHARS, validate_settings
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.storage import stores
from memloft.db import Transaction
from memloft.errors import Invalid
from memloft.server.api.forward.conventions import (
    Paged,
    PageQuery,
    api,
    render_page,
    to_optional_whole_seconds,
    to_whole_seconds,
)
from memloft.server.api.wire import Flag, MetadataKey, MetadataValue, parse_flag, unset_to_none

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_CHARS)]
Description = Annotated[str, Meta(max_length=MAX_DESCRIPTION_CHARS)]
Metadata = Annotated[dict[MetadataKey, MetadataValue], Meta(max_length=15)]
Status = Literal["active", "archived"]
RequiredId = Annotated[str, Meta(min_length=1)]


def _validate_metadata(metadata: Metadata | UnsetType | None) -> None:
    if isinstance(metadata, dict) and "created_by" in metadata:
        raise Invalid("The metadata key 'created_by' is reserved.", param="metadata")


class MountRequest(Struct, kw_only=True):
    access: str | None = None

    def __post_init__(self) -> None:
        if self.access not in (None, "read_only"):
            raise Invalid("A mount's access can only be 'read_only'.", param="access")


class FirstMount(MountRequest):
    identity_id: RequiredId
    template_id: RequiredId


class NewStore(Struct):
    name: Name
    description: Description | None = None
    metadata: Metadata | None = None
    mount: FirstMount | None = None

    def __post_init__(self) -> None:
        validate_settings(self.name, self.description)
        _validate_metadata(self.metadata)


class StoreEdit(Struct):
    name: Name | UnsetType = UNSET
    description: Description | UnsetType = UNSET
    metadata: Metadata | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.name is UNSET and self.description is UNSET and self.metadata is UNSET:
            raise Invalid("Send at least one of name, description and metadata.")
        validate_settings(unset_to_none(self.name), unset_to_none(self.description))
        _validate_metadata(self.metadata)


class StoreQuery(PageQuery):
    id_prefix = stores.ID_PREFIX

    system_managed: Flag | UnsetType = UNSET


class BindingInfo(Struct):
    identity_template_count: int


class MemoryStore(Struct, tag="memory_store"):
    id: str
    name: str
    description: str
    status: Status
    entry_count: int
    total_size: int
    metadata: dict[str, str]
    system_managed: bool
    identity_id: str | None
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None
    binding_info: BindingInfo


class MemoryStoreDeleted(Struct, tag="memory_store_deleted"):
    id: str
    deleted: bool = True


def get_status(store: stores.Store) -> Status:
    return "archived" if store.archived_at else "active"


def render_store(store: stores.Store) -> MemoryStore:
    return MemoryStore(
        id=store.id,
        name=store.name,
        description=store.description,
        status=get_status(store),
        entry_count=store.entry_count,
        total_size=store.total_size,
        metadata={"created_by": "forward"} | json_columns.decode_object(store.metadata),
        system_managed=store.identity_id is not None,
        identity_id=store.identity_id,
        created_at=to_whole_seconds(store.created_at),
        updated_at=to_whole_seconds(max(store.edited_at, store.written_at)),
        archived_at=to_optional_whole_seconds(store.archived_at),
        binding_info=BindingInfo(store.mount_count),
    )


@api.post("/memory_stores", Permission.MANAGE_STORES, idempotency="required")
def create_store(tx: Transaction, caller: Caller, body: NewStore) -> MemoryStore:
    """With `mount`, the store and its mount are created atomically."""
    agent = mounts.AgentKey(body.mount.identity_id, body.mount.template_id) if body.mount else None
    store = mounts.create_and_mount_store(tx, caller, body.name, body.description or "", body.metadata, agent)
    return render_store(store)


@api.get("/memory_stores", Permission.MANAGE_STORES)
def list_stores(tx: Transaction, caller: Caller, query: StoreQuery) -> Paged[MemoryStore]:
    page = stores.list_stores(tx, caller, query.page_request, is_default=parse_flag(query.system_managed))
    return render_page(page, map(render_store, page.items))


@api.get("/memory_stores/{store_id}", Permission.MANAGE_STORES)
def get_store(tx: Transaction, caller: Caller, store_id: str) -> MemoryStore:
    return render_store(stores.get_store(tx, caller, store_id, Permission.MANAGE_STORES))


@api.post("/memory_stores/{store_id}", Permission.MANAGE_STORES)
def update_store(tx: Transaction, caller: Caller, store_id: str, body: StoreEdit) -> MemoryStore:
    """`metadata` replaces the whole map."""
    name, description, metadata = (
        unset_to_none(body.name),
        unset_to_none(body.description),
        unset_to_none(body.metadata),
    )
    return render_store(
        stores.update_store(tx, caller, store_id, name=name, description=description, metadata=metadata)
    )


@api.post("/memory_stores/{store_id}/archive", Permission.MANAGE_STORES)
def archive_store(tx: Transaction, caller: Caller, store_id: str) -> MemoryStore:
    return render_store(lifecycle.archive_store(tx, caller, store_id))


@api.delete("/memory_stores/{store_id}", Permission.MANAGE_STORES)
def delete_store(tx: Transaction, caller: Caller, store_id: str) -> MemoryStoreDeleted:
    lifecycle.delete_store(tx, caller, store_id, allow_archived=False)
    return MemoryStoreDeleted(store_id)
