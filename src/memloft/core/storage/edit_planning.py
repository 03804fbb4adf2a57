"""Searching and hashing content outside the write lock, for a commit that does so repeatedly in the same files.

It uses optimistic concurrency: if a file changes before the commit has the lock, the work is repeated under the lock.
"""

from contextlib import suppress

from msgspec import structs

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.storage import operations, stores
from memloft.core.storage.operations import CommitResult
from memloft.core.storage.staging import StagingArea
from memloft.core.storage.write_batch import StoreWrite
from memloft.db import Database, Transaction
from memloft.errors import MemloftError
from memloft.gil import release_gil_periodically
from memloft.model import Move, Op, Replace

_MAX_LOCKED_RESCANS = 16  # each takes about a millisecond for the largest file


def needs_planning(ops: list[Op]) -> bool:
    """The first scan of each file does not count, since `MAX_EDITED_BYTES` bounds the sum of those."""
    if len(ops) <= _MAX_LOCKED_RESCANS:
        return False
    named_paths, rescan_count = set(), 0
    for op in ops:
        rescan_count += op.path in named_paths and (isinstance(op, Replace) or op.if_sha256 is not None)
        named_paths.add(op.to if isinstance(op, Move) else op.path)
    return rescan_count > _MAX_LOCKED_RESCANS


async def plan_commit(
    db: Database, caller: Caller, store_id: str, ops: list[Op], message: str | None
) -> StoreWrite[CommitResult]:
    """Like `commit_operations`, with the same result or error."""

    def create_plan(tx: Transaction) -> tuple[object, list[Op]]:
        tx.snapshot()
        staging = StagingArea(tx, stores.get_store(tx, caller, store_id, Permission.WRITE_MEMORIES))
        return _read_base(staging, ops), _resolve_operations(staging, ops)

    planned_base, resolved_ops = await db.read_long(create_plan)

    def apply(staging: StagingArea) -> CommitResult:
        is_current = _read_base(staging, ops) == planned_base
        return operations.commit_operations(caller, store_id, resolved_ops if is_current else ops, message).apply(
            staging
        )

    return StoreWrite(caller, store_id, apply, is_large=True)


def _read_base(staging: StagingArea, ops: list[Op]) -> object:
    """A value that differs if `ops` would see other content."""
    if any(map(operations.is_directory_operation, ops)):
        return staging.store.seq
    staging.load_paths_in_bulk(paths := operations.list_paths(ops))
    return [entry and entry.before and entry.before.version_id for entry in map(staging.find_by_path, paths)]


def _resolve_operations(staging: StagingArea, ops: list[Op]) -> list[Op]:
    """Equivalent operations that need no search or hash. From the first that fails, they are left as they are."""
    operations.prefetch_rows(staging, ops)
    resolved_ops: list[Op] = []
    with suppress(MemloftError):  # the write raises it, unless it returns the cached response of an earlier attempt
        for op in release_gil_periodically(ops):
            if isinstance(op, Replace) and (entry := staging.find_by_path(op.path)):
                op = operations.locate_replace(staging.open_buffer(entry), op)
            operations.apply_operation(staging, op)
            resolved_ops.append(structs.replace(op, if_sha256=None))
    return resolved_ops + ops[len(resolved_ops) :]
