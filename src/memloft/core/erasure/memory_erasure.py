"""Erasing a memory with all of its versions."""

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.erasure import redaction
from memloft.core.erasure.preview import confirm_targets, describe_memory
from memloft.core.storage import commits, rewriting, stores, versions
from memloft.core.storage.staging import StagingArea
from memloft.db import Transaction
from memloft.errors import Conflict, NotFound
from memloft.model import Erased, ErasureRequest, Remaining

_MAX_REPORTED_PATHS = 10


def erase_memory(tx: Transaction, caller: Caller, store_id: str, path: str, request: ErasureRequest) -> Erased:
    """Erase the memories that are at `path` or were deleted there or, if there are none, the one that moved away.

    Several that moved away are a `Conflict`: `today.md` may have become every page of an archive.
    """
    tx.snapshot()
    open_store = stores.get_store if request.dry_run else stores.lock_store
    store = open_store(tx, caller, store_id, Permission.ERASE)
    memory_ids = versions.find_memory_ids_by_past_path(tx, store, path)
    histories = versions.load_histories(tx, store, dict.fromkeys(memory_ids, ""))
    candidates = [describe_memory(store_id, history, history) for history in histories.values()]
    if not candidates:
        raise NotFound(f"No memory is or was at '{path}'.")
    moved = [memory for memory in candidates if memory.path != path]
    unmoved = [memory for memory in candidates if memory.path == path]
    if not unmoved and len(moved) > 1:
        paths = ", ".join(f"'{memory.path}'" for memory in moved[:_MAX_REPORTED_PATHS])
        raise Conflict(f"{len(moved)} memories moved away from '{path}'. Name one by its last path: {paths}.")
    targets, excluded = (unmoved, moved) if unmoved else (moved, [])
    remaining = [Remaining("moved_memory", memory.id, store_id, memory.path) for memory in excluded]
    erased = confirm_targets(request, targets, remaining)
    if not request.dry_run:
        _destroy_memories(StagingArea(tx, store), caller, [memory.id for memory in targets])
    return erased


def _destroy_memories(staging: StagingArea, caller: Caller, memory_ids: list[str]) -> None:
    for entry in staging.load_memories(memory_ids, content=False):
        staging.delete_memory(entry)
    commits.write_commit(staging, caller, allow_archived=True)
    rewriting.destroy_histories(staging.tx, staging.store, memory_ids)
    redaction.invalidate_derived_data(staging.tx, staging.store, memory_ids)
