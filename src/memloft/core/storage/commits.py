"""The commit path: the only way in which a memory changes."""

from hashlib import sha256

from msgspec import Struct, structs

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission, require_writable_path
from memloft.core.ids import generate_id, get_id_timestamp, get_time_us
from memloft.core.storage import memories, stores, versions
from memloft.core.storage.commit_rows import CommitRows
from memloft.core.storage.idempotency import ANY_COMMIT, record_subject
from memloft.core.storage.memories import Memory
from memloft.core.storage.staging import StagedMemory, StagingArea
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import Invalid
from memloft.model import Operation
from memloft.text.limits import MAX_MEMORIES_PER_STORE


class WrittenVersion(Struct, gc=False):
    """What a commit did to one memory. For a deletion, `memory` is its last state.

    `memory` may lack content that the commit did not change, if that was never loaded.
    """

    version_id: str
    operation: Operation
    old_path: str | None
    memory: Memory


class Commit(Struct):
    seq: int
    created_at: int
    written: list[WrittenVersion]


def begin_commit(tx: Transaction, caller: Caller, store_id: str, permission: Permission) -> StagingArea:
    """Lock the store until the transaction ends, and return an empty staging area for it."""
    return StagingArea(tx, stores.lock_store(tx, caller, store_id, permission))


def write_commit(
    staging: StagingArea, caller: Caller, message: str | None = None, *, allow_archived: bool = False
) -> Commit:
    """Like `queue_commit`, outside a batch: the transaction's later statements see the commit."""
    return queue_commit(staging, caller, message, allow_archived=allow_archived, is_last=True)


def queue_commit(
    staging: StagingArea,
    caller: Caller,
    message: str | None = None,
    *,
    allow_unchanged: bool = False,
    allow_archived: bool = False,
    is_last: bool = False,
) -> Commit:
    """Give the staged changes the store's next `seq`, and queue their rows. Without changes, `seq` stays.

    Each version takes one microsecond of the store's logical clock, which never goes back. Version IDs therefore sort
    in commit order, whichever process or machine generated them. `allow_unchanged` adds a version for every touched
    memory. If no later commit uses `staging.cache`, `is_last` writes the rows instead of updating the cache.
    """
    store, rows = staging.store, staging.cache.pending_rows
    if not allow_archived:
        store.require_active()
    entries = [entry for entry in staging.touched if allow_unchanged or entry.is_changed]
    if not entries:
        record_subject(staging.tx, store.id, ANY_COMMIT)
        return Commit(store.seq, store.written_at, [])
    _check_entries(staging, caller, entries)

    if any(entry.id in rows.memory_ids for entry in entries):
        rows.flush()
    created_at = max(get_time_us(), store.written_at + 1)
    store.seq, store.written_at = store.seq + 1, created_at + len(entries) - 1
    written = [_add_version(rows, store, entry, created_at, index) for index, entry in enumerate(entries)]
    rows.add_commit(store, created_at, [version.version_id for version in written], caller, message)
    if is_last:
        rows.flush()
    else:
        for entry in entries:  # every old path is vacated first: one memory may move to another's
            if before := entry.before:
                staging.cache.record_change(store.key, before.id, before.path, None)
        for version in written:
            if version.operation != "deleted":
                staging.cache.record_change(store.key, version.memory.id, version.memory.path, version.memory)
    record_subject(staging.tx, store.id, store.seq)
    return Commit(store.seq, created_at, written)


def _check_entries(staging: StagingArea, caller: Caller, entries: list[StagedMemory]) -> None:
    count_change = 0
    for entry in entries:
        require_writable_path(caller, entry.path)
        require_writable_path(caller, entry.before.path if entry.before else None)
        count_change += (entry.path is not None) - (entry.before is not None)
    staging.check_path_conflicts()
    if count_change > 0 and staging.store.entry_count + count_change > MAX_MEMORIES_PER_STORE:
        raise Invalid(f"The store is full: the limit is {MAX_MEMORIES_PER_STORE} memories.", code="store_full")


def _add_version(rows: CommitRows, store: Store, entry: StagedMemory, updated_at: int, index: int) -> WrittenVersion:
    """Add the rows of the commit's version number `index`, and update the store's totals."""
    before, path, timestamp_us = entry.before, entry.path, updated_at + index
    version_id = generate_id(versions.ID_PREFIX, timestamp_us)
    if before:
        store.entry_count -= 1
        store.total_size -= before.size
    if path is None:
        assert before, "a memory that is created and deleted in one commit is not a change"
        rows.add_deletion(store, version_id, before)
        return WrittenVersion(version_id, "deleted", None, before)

    seq, metadata = store.seq, entry.metadata
    if before and entry.new_content is None:
        memory = structs.replace(
            before, path=path, metadata=metadata, updated_at=updated_at, version_id=version_id, seq=seq, chain=0
        )
        rows.add_move(store, before, memory)
    else:
        id, content = entry.id or generate_id(memories.ID_PREFIX, timestamp_us), entry.content
        created_at = before.created_at if before else get_id_timestamp(id) if entry.id else updated_at
        digest = sha256(data := content.encode()).hexdigest()
        memory = Memory(id, path, digest, len(data), metadata, created_at, updated_at, version_id, seq, 0, content)
        rows.add_version(store, before, memory, data)
    store.entry_count += 1
    store.total_size += memory.size
    old_path = before.path if before and before.path != path else None
    return WrittenVersion(version_id, "updated" if before else "created", old_path, memory)
