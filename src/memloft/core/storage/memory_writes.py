"""Writes of one memory, addressed by its ID. Each is one commit."""

from collections.abc import Mapping

from memloft.core import json_columns
from memloft.core.auth.authentication import Caller
from memloft.core.storage.commits import queue_commit
from memloft.core.storage.memories import Memory
from memloft.core.storage.staging import StagingArea
from memloft.core.storage.write_batch import StoreWrite
from memloft.errors import Invalid
from memloft.text.paths import normalize_path

_MAX_BATCHED_PATH_DEPTH = 32  # a batch looks up every ancestor of a path


def create_memory(
    caller: Caller, store_id: str, path: str, content: str, metadata: Mapping[str, str] | None = None
) -> StoreWrite[Memory]:
    """`path` must be normalized."""

    def apply(staging: StagingArea) -> Memory:
        staging.store.require_active()
        staging.create_memory(path, content, json_columns.encode_object(metadata))
        return queue_commit(staging, caller).written[0].memory

    return StoreWrite(caller, store_id, apply, paths=[path], is_large=path.count("/") > _MAX_BATCHED_PATH_DEPTH)


def overwrite_memory(
    caller: Caller,
    store_id: str,
    memory_id: str,
    content: str,
    *,
    metadata: Mapping[str, str] | None,
    expected_path: str | None,
    expected_sha256: str | None,
) -> StoreWrite[Memory]:
    """Replace the content, and the metadata if given. It adds a version even if both are unchanged."""

    def apply(staging: StagingArea) -> Memory:
        entry = staging.get_memory(memory_id)
        if expected_path not in (None, entry.path):
            raise Invalid("A memory's path cannot change. Delete it and create another.", param="path")
        entry.require_hash(expected_sha256)
        staging.write_content(entry, content, None if metadata is None else json_columns.encode_object(metadata))
        return queue_commit(staging, caller, allow_unchanged=True).written[0].memory

    return StoreWrite(caller, store_id, apply, memory_ids=[memory_id])


def patch_memory(
    caller: Caller,
    store_id: str,
    memory_id: str,
    *,
    content: str | None,
    path: str | None,
    expected_sha256: str | None,
) -> StoreWrite[Memory]:
    """Set the content, the path or both. If that changes nothing, it succeeds whatever `expected_sha256` is."""

    def apply(staging: StagingArea) -> Memory:
        entry = staging.get_memory(memory_id)
        staging.store.require_active()
        assert entry.before
        if content not in (None, entry.content) or path not in (None, entry.path):
            entry.require_hash(expected_sha256)
        if path is not None:
            staging.move_memory(entry, normalize_path(path))
        if content not in (None, entry.content):
            staging.write_content(entry, content or "")
        written = queue_commit(staging, caller).written
        return written[0].memory if written else entry.before

    return StoreWrite(caller, store_id, apply, memory_ids=[memory_id])


def delete_memory(
    caller: Caller, store_id: str, memory_id: str, *, expected_sha256: str | None = None, allow_archived: bool = False
) -> StoreWrite[None]:
    def apply(staging: StagingArea) -> None:
        entry = staging.get_memory(memory_id)
        entry.require_hash(expected_sha256)
        staging.delete_memory(entry)
        queue_commit(staging, caller, allow_archived=allow_archived)

    return StoreWrite(caller, store_id, apply, memory_ids=[memory_id])
