"""Anthropic's routes for memories."""

import unicodedata
from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.storage import memories, memory_writes
from memloft.db import Transaction
from memloft.errors import Invalid
from memloft.model import Sha256, to_datetimes
from memloft.server.api.anthropic.conventions import BasicViewQuery, FullViewQuery, PageOf, PageQuery, View, api
from memloft.server.api.wire import unset_to_none
from memloft.server.http.routing import RouteCall
from memloft.text.limits import MAX_VENDOR_MEMORY_BYTES, encode_content
from memloft.text.paths import normalize_path

_MAX_PATH_BYTES = 1024
_MAX_PATH_SEGMENTS = 20
_INVISIBLE_CATEGORIES = frozenset({"Cf", "Zl", "Zp"})


def to_stored_path(path: str) -> str:
    """Validate a path by this API's stricter rules, and convert it to the relative form that is stored."""
    if not path.startswith("/"):
        raise Invalid("path must start with '/'.")
    if len(path.encode()) > _MAX_PATH_BYTES or path.count("/") > _MAX_PATH_SEGMENTS:
        raise Invalid(f"path must have at most {_MAX_PATH_BYTES} bytes and {_MAX_PATH_SEGMENTS} segments.")
    if "//" in path:
        raise Invalid("path must not have an empty segment.")
    if not path.isascii():
        if not unicodedata.is_normalized("NFC", path):
            raise Invalid("path must be in Unicode's normal form NFC.")
        if not _INVISIBLE_CATEGORIES.isdisjoint(map(unicodedata.category, path)):
            raise Invalid("path must not contain format characters, or line or paragraph separators.")
    return normalize_path(path[1:])


class CreateMemory(Struct):
    path: str
    content: str

    def __post_init__(self) -> None:
        self.path = to_stored_path(self.path)
        encode_content(self.content, MAX_VENDOR_MEMORY_BYTES)


class Precondition(Struct):
    type: Literal["content_sha256"]
    content_sha256: Sha256


class PatchMemory(Struct):
    content: str | None = None
    path: str | None = None
    precondition: Precondition | None = None

    def __post_init__(self) -> None:
        if self.content is None and self.path is None:
            raise Invalid("Send content, path or both.")
        self.path = None if self.path is None else to_stored_path(self.path)
        encode_content(self.content or "", MAX_VENDOR_MEMORY_BYTES)


class ListMemories(PageQuery):
    view: View = "basic"
    path_prefix: str = "/"
    depth: Literal["0", "1"] = "0"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.path_prefix.startswith("/") and self.path_prefix.endswith("/")):
            raise Invalid("path_prefix must start and end with '/'.")


class DeleteMemory(Struct):
    expected_content_sha256: Sha256 | UnsetType = UNSET


class Memory(Struct, tag="memory", gc=False):
    id: str
    memory_store_id: str
    memory_version_id: str
    path: str
    content: str | None
    content_sha256: str
    content_size_bytes: int
    created_at: datetime
    updated_at: datetime


class MemoryPrefix(Struct, tag="memory_prefix"):
    path: str


class DeletedMemory(Struct, tag="memory_deleted"):
    id: str


def render_memories(store_id: str, records: list[memories.Memory], view: View) -> list[Memory]:
    next_timestamp = iter(to_datetimes(memories.list_timestamps(records))).__next__
    include_content = view == "full"
    return [
        Memory(
            m.id,
            store_id,
            m.version_id,
            "/" + m.path,
            m.content if include_content else None,
            m.sha256,
            m.size,
            next_timestamp(),
            next_timestamp(),
        )
        for m in records
    ]


@api.post("/memory_stores/{store_id}/memories", Permission.WRITE_MEMORIES)
async def create_memory(call: RouteCall, store_id: str, query: BasicViewQuery, body: CreateMemory) -> Memory:
    write = memory_writes.create_memory(call.caller, store_id, body.path, body.content)
    return await call.commit(write, lambda memory: render_memories(store_id, [memory], query.view)[0])


@api.get("/memory_stores/{store_id}/memories", Permission.READ_MEMORIES)
def list_memories(tx: Transaction, caller: Caller, store_id: str, query: ListMemories) -> PageOf[Memory | MemoryPrefix]:
    """Sorted by the bytes of the path. With `depth=1`, each subdirectory is one `memory_prefix`."""
    args = (tx, caller, store_id, query.path_prefix[1:], query.page, query.limit)
    items: list[Memory | MemoryPrefix]
    if query.depth == "1":
        children = memories.list_children(*args, content=query.view == "full")
        files = iter(
            render_memories(store_id, [child for child in children.items if not isinstance(child, str)], query.view)
        )
        items = [MemoryPrefix("/" + child) if isinstance(child, str) else next(files) for child in children.items]
        has_more = children.has_more
    else:
        page = memories.list_memories_by_path(*args, content=query.view == "full")
        items, has_more = [*render_memories(store_id, page.items, query.view)], page.has_more
    return PageOf(items, query.encode_page_token(items[-1].path[1:]) if has_more else None)


@api.get("/memory_stores/{store_id}/memories/{memory_id}", Permission.READ_MEMORIES)
def get_memory(tx: Transaction, caller: Caller, store_id: str, memory_id: str, query: FullViewQuery) -> Memory:
    return render_memories(store_id, [memories.get_memory(tx, caller, store_id, memory_id)], query.view)[0]


@api.post("/memory_stores/{store_id}/memories/{memory_id}", Permission.WRITE_MEMORIES)
async def update_memory(
    call: RouteCall, store_id: str, memory_id: str, query: BasicViewQuery, body: PatchMemory
) -> Memory:
    """An update that changes nothing succeeds and writes nothing, even if its precondition is stale."""
    expected_sha256 = body.precondition.content_sha256 if body.precondition else None
    write = memory_writes.patch_memory(
        call.caller, store_id, memory_id, content=body.content, path=body.path, expected_sha256=expected_sha256
    )
    return await call.commit(write, lambda memory: render_memories(store_id, [memory], query.view)[0])


@api.delete("/memory_stores/{store_id}/memories/{memory_id}", Permission.WRITE_MEMORIES)
async def delete_memory(call: RouteCall, store_id: str, memory_id: str, query: DeleteMemory) -> DeletedMemory:
    """Deleting is also allowed in an archived store."""
    expected_sha256 = unset_to_none(query.expected_content_sha256)
    write = memory_writes.delete_memory(
        call.caller, store_id, memory_id, expected_sha256=expected_sha256, allow_archived=True
    )
    return await call.commit(write, lambda _: DeletedMemory(memory_id))
