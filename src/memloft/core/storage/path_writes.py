"""Moving or deleting one memory or directory, addressed by its path. Each is one commit.

Both raise `PreconditionFailed` if a memory at or under the path changed after the store's commit `if_seq`.
"""

from typing import NamedTuple

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.storage import commits, operations
from memloft.db import Transaction
from memloft.model import Delete, Move
from memloft.text.paths import resolve_move_destination


class PathWriteResult(NamedTuple):
    """`path` is the normalized path after the write. If `is_changed` is False, no commit was necessary."""

    path: str
    is_changed: bool


def move_path(
    tx: Transaction, caller: Caller, store_id: str, path: str, destination: str, *, is_directory: bool, if_seq: int
) -> PathWriteResult:
    """A `destination` that ends in `/` is the directory to move into."""
    move = Move(path, resolve_move_destination(path, destination), folder=is_directory, if_seq=if_seq)
    is_changed = _commit_operation(tx, caller, store_id, move)
    return PathWriteResult(move.to, is_changed)


def delete_path(tx: Transaction, caller: Caller, store_id: str, path: str, *, is_directory: bool, if_seq: int) -> None:
    _commit_operation(tx, caller, store_id, Delete(path, folder=is_directory, if_seq=if_seq))


def _commit_operation(tx: Transaction, caller: Caller, store_id: str, operation: Move | Delete) -> bool:
    """Return whether it changed anything."""
    operations.normalize_operation(operation)
    staging = commits.begin_commit(tx, caller, store_id, Permission.WRITE_MEMORIES)
    operations.prefetch_rows(staging, [operation])
    operations.apply_operation(staging, operation)
    return bool(commits.write_commit(staging, caller).written)
