"""Forward's routes for memory versions."""

from datetime import datetime

from msgspec import UNSET, Struct, UnsetType

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.erasure import redaction
from memloft.core.storage import versions
from memloft.db import Transaction
from memloft.model import Operation
from memloft.server.api.forward.conventions import (
    Paged,
    PageQuery,
    api,
    render_page,
    to_optional_whole_seconds,
    to_whole_seconds,
)


class VersionQuery(PageQuery):
    id_prefix = versions.ID_PREFIX

    memory_id: str = ""


class MemoryVersion(Struct, tag="memory_version"):
    """Lists omit `content`."""

    id: str
    memory_store_id: str
    memory_id: str
    path: str | None
    content_size_bytes: int | None
    content_sha256: str | None
    operation: Operation
    redacted: bool
    redacted_at: datetime | None
    created_at: datetime
    content: str | UnsetType | None = UNSET


def render_version(store_id: str, version: versions.Version, content: str | UnsetType | None = UNSET) -> MemoryVersion:
    return MemoryVersion(
        id=version.id,
        memory_store_id=store_id,
        memory_id=version.memory_id,
        path=version.path,
        content_size_bytes=version.size,
        content_sha256=version.sha256,
        operation=version.operation,
        redacted=version.redacted_at is not None,
        redacted_at=to_optional_whole_seconds(version.redacted_at),
        created_at=to_whole_seconds(version.created_at),
        content=content,
    )


@api.get("/memory_stores/{store_id}/memory_versions", Permission.READ_HISTORY)
def list_versions(tx: Transaction, caller: Caller, store_id: str, query: VersionQuery) -> Paged[MemoryVersion]:
    page = versions.list_store_versions(tx, caller, store_id, query.page_request, memory_id=query.memory_id or None)
    return render_page(page, (render_version(store_id, version) for version in page.items))


@api.get("/memory_stores/{store_id}/memory_versions/{version_id}", Permission.READ_HISTORY)
def get_version(tx: Transaction, caller: Caller, store_id: str, version_id: str) -> MemoryVersion:
    return render_version(store_id, *versions.get_version_with_content(tx, caller, store_id, version_id))


@api.post("/memory_stores/{store_id}/memory_versions/{version_id}/redact", Permission.ERASE)
def redact_version(tx: Transaction, caller: Caller, store_id: str, version_id: str) -> MemoryVersion:
    """Permanently destroys the version's content. Its size and hash remain."""
    return render_version(store_id, redaction.redact_content(tx, caller, store_id, version_id), None)
