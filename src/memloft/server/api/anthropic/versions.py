"""Anthropic's routes for memory versions."""

from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.erasure import redaction
from memloft.core.storage import change_feed, versions
from memloft.db import Transaction
from memloft.model import Operation, to_datetime
from memloft.server.api.anthropic.conventions import FullViewQuery, PageOf, TimeRangeQuery, View, api

AnthropicOperation = Literal["created", "modified", "deleted"]

_ANTHROPIC_OPERATIONS: dict[Operation, AnthropicOperation] = {
    "created": "created",
    "updated": "modified",
    "deleted": "deleted",
}
_CORE_OPERATIONS = {api_name: operation for operation, api_name in _ANTHROPIC_OPERATIONS.items()}
_KEY_PREFIX = "apikey_"
_NO_ACTOR = "none"  # no token has this ID


class ListVersions(TimeRangeQuery):
    view: View = "basic"
    memory_id: str = ""
    operation: AnthropicOperation | UnsetType = UNSET
    api_key_id: str = ""
    session_id: str = ""
    service_account_id: str = ""


class ApiActor(Struct, tag="api_actor"):
    api_key_id: str


class MemoryVersion(Struct, tag="memory_version"):
    id: str
    memory_store_id: str
    memory_id: str
    operation: AnthropicOperation
    path: str | None
    content: str | None
    content_sha256: str | None
    content_size_bytes: int | None
    created_at: datetime
    created_by: ApiActor
    redacted_at: datetime | None
    redacted_by: ApiActor | None


def render_version(store_id: str, version: versions.Version, content: str | None) -> MemoryVersion:
    """A redacted version's path, content, hash and size are null, whichever API redacted it."""
    is_intact = version.redacted_at is None
    return MemoryVersion(
        id=version.id,
        memory_store_id=store_id,
        memory_id=version.memory_id,
        operation=_ANTHROPIC_OPERATIONS[version.operation],
        path=f"/{version.path}" if is_intact and version.path else None,
        content=content,
        content_sha256=version.sha256 if is_intact else None,
        content_size_bytes=version.size if is_intact else None,
        created_at=to_datetime(version.created_at),
        created_by=ApiActor(_KEY_PREFIX + version.actor_id),
        redacted_at=to_datetime(version.redacted_at) if version.redacted_at else None,
        redacted_by=ApiActor(_KEY_PREFIX + version.redacted_by) if version.redacted_by else None,
    )


@api.get("/memory_stores/{store_id}/memory_versions", Permission.READ_HISTORY)
def list_versions(tx: Transaction, caller: Caller, store_id: str, query: ListVersions) -> PageOf[MemoryVersion]:
    """Every writer is an `api_actor`, so `session_id` and `service_account_id` match nothing."""
    created = query.parse_time_range()
    actor_id = query.api_key_id.removeprefix(_KEY_PREFIX)
    if query.session_id or query.service_account_id or (query.api_key_id and actor_id in ("", query.api_key_id)):
        actor_id = _NO_ACTOR
    change_filter = change_feed.ChangeFilter(
        since=created.since,
        until=created.until,
        memory_id=query.memory_id or None,
        operation=None if query.operation is UNSET else _CORE_OPERATIONS[query.operation],
        actor=actor_id or None,
        actor_is_id=True,
    )
    page, contents = change_feed.list_newest_changes_with_content(
        tx, caller, store_id, change_filter, query.page, query.limit, content=query.view == "full"
    )
    items = [render_version(store_id, *item) for item in zip(page.items, contents, strict=True)]
    return PageOf(items, query.encode_page_token(page.position) if page.has_more else None)


@api.get("/memory_stores/{store_id}/memory_versions/{version_id}", Permission.READ_HISTORY)
def get_version(tx: Transaction, caller: Caller, store_id: str, version_id: str, query: FullViewQuery) -> MemoryVersion:
    version, content = versions.get_version_with_content(tx, caller, store_id, version_id)
    return render_version(store_id, version, content if query.view == "full" else None)


@api.post("/memory_stores/{store_id}/memory_versions/{version_id}/redact", Permission.ERASE)
def redact_version(tx: Transaction, caller: Caller, store_id: str, version_id: str) -> MemoryVersion:
    """Destroys the version's content, hash, size and path."""
    return render_version(store_id, redaction.redact_version(tx, caller, store_id, version_id), None)
