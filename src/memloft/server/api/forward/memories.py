"""Forward's routes for memories."""

from datetime import datetime
from functools import partial
from typing import Annotated

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.storage import memories, memory_writes
from memloft.db import Transaction
from memloft.model import to_datetimes
from memloft.server.api.forward.conventions import Paged, PageQuery, api, render_page
from memloft.server.api.wire import MetadataKey, MetadataValue, StoredObject
from memloft.server.http.routing import RouteCall
from memloft.text.limits import MAX_VENDOR_MEMORY_BYTES, encode_content
from memloft.text.paths import normalize_path

Content = Annotated[str, Meta(min_length=1)]
Metadata = Annotated[dict[MetadataKey, MetadataValue], Meta(max_length=16)]


class NewMemory(Struct):
    path: str
    content: Content
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        self.path = normalize_path(self.path)
        encode_content(self.content, MAX_VENDOR_MEMORY_BYTES)


class MemoryEdit(Struct):
    content: Content
    content_sha256: str | None = None
    metadata: Metadata | None = None
    path: str | None = None

    def __post_init__(self) -> None:
        self.path = None if self.path is None else normalize_path(self.path)
        encode_content(self.content, MAX_VENDOR_MEMORY_BYTES)


class MemoryQuery(PageQuery):
    id_prefix = memories.ID_PREFIX

    path_prefix: str = ""


class Memory(Struct, tag="memory", gc=False):
    """Lists omit `content`."""

    id: str
    memory_store_id: str
    path: str
    content_size_bytes: int
    content_sha256: str
    metadata: StoredObject
    created_at: datetime
    updated_at: datetime
    content: str | UnsetType = UNSET


class MemoryDeleted(Struct, tag="memory_deleted"):
    id: str
    deleted: bool = True


def render_memories(store_id: str, records: list[memories.Memory]) -> list[Memory]:
    timestamps = iter(to_datetimes(memories.list_timestamps(records), whole_seconds=True))
    return [
        Memory(m.id, store_id, m.path, m.size, m.sha256, Raw(m.metadata), next(timestamps), next(timestamps))
        for m in records
    ]


def render_memory(store_id: str, memory: memories.Memory) -> Memory:
    [rendered] = render_memories(store_id, [memory])
    rendered.content = memory.content
    return rendered


@api.post("/memory_stores/{store_id}/memories", Permission.WRITE_MEMORIES)
async def create_memory(call: RouteCall, store_id: str, body: NewMemory) -> Memory:
    write = memory_writes.create_memory(call.caller, store_id, body.path, body.content, body.metadata)
    return await call.commit(write, partial(render_memory, store_id))


@api.get("/memory_stores/{store_id}/memories", Permission.READ_MEMORIES)
def list_memories(tx: Transaction, caller: Caller, store_id: str, query: MemoryQuery) -> Paged[Memory]:
    """Newest first. `path_prefix` is a raw string, not a directory."""
    page = memories.list_newest_memories(tx, caller, store_id, query.page_request, query.path_prefix)
    return render_page(page, render_memories(store_id, page.items))


@api.get("/memory_stores/{store_id}/memories/{memory_id}", Permission.READ_MEMORIES)
def get_memory(tx: Transaction, caller: Caller, store_id: str, memory_id: str) -> Memory:
    return render_memory(store_id, memories.get_memory(tx, caller, store_id, memory_id))


@api.post("/memory_stores/{store_id}/memories/{memory_id}", Permission.WRITE_MEMORIES)
async def update_memory(call: RouteCall, store_id: str, memory_id: str, body: MemoryEdit) -> Memory:
    """`content_sha256` is the hash that the current content must have. Every update adds a version."""
    write = memory_writes.overwrite_memory(
        call.caller,
        store_id,
        memory_id,
        body.content,
        metadata=body.metadata,
        expected_path=body.path,
        expected_sha256=body.content_sha256 or None,
    )
    return await call.commit(write, partial(render_memory, store_id))


@api.delete("/memory_stores/{store_id}/memories/{memory_id}", Permission.WRITE_MEMORIES)
async def delete_memory(call: RouteCall, store_id: str, memory_id: str) -> MemoryDeleted:
    write = memory_writes.delete_memory(call.caller, store_id, memory_id)
    return await call.commit(write, lambda _: MemoryDeleted(memory_id))
