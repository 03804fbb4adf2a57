"""Restoring a past version as a new commit."""

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.queries import PageRequest
from memloft.core.storage import commits, versions
from memloft.core.storage.path_writes import PathWriteResult
from memloft.db import Transaction
from memloft.errors import NotFound, PreconditionFailed


def restore_version(tx: Transaction, caller: Caller, store_id: str, version_id: str, *, if_seq: int) -> PathWriteResult:
    """Restore the version's content, metadata and path, even if its memory is deleted.

    Raise `PreconditionFailed`, with `memory_id`, if the memory changed after the store's commit `if_seq`.
    """
    staging = commits.begin_commit(tx, caller, store_id, Permission.WRITE_MEMORIES)
    version = versions.get_version(tx, staging.store, version_id)
    memory_id = version.memory_id
    [newest] = versions.list_versions(tx, staging.store, PageRequest(1), memory_id=memory_id).items
    if newest.seq > if_seq:
        raise PreconditionFailed(f"Memory '{memory_id}' changed after seq {if_seq}.", memory_id=memory_id)
    if (content := versions.read_content(tx, staging.store, version)) is None or version.path is None:
        raise NotFound(f"Version '{version.id}' has no content to restore.")
    entry = staging.find_memory(memory_id) or staging.undelete_memory(memory_id, version.path)
    staging.move_memory(entry, version.path)
    staging.restore_content(entry, content, version.metadata or entry.metadata)
    commit = commits.write_commit(staging, caller, f"Restore from seq {version.seq}")
    return PathWriteResult(version.path, is_changed=bool(commit.written))
