"""The rows of commits, collected so that each table is written once for any number of commits and stores."""

from typing import NamedTuple

from msgspec import structs

from memloft.batching import batch_by_size
from memloft.core.auth.authentication import Caller
from memloft.core.storage import deltas
from memloft.core.storage.memories import Memory
from memloft.core.storage.stores import Store
from memloft.db import Row, Transaction
from memloft.text.limits import MIB

_COPY_BATCH_BYTES = 2 * MIB

_MEMORY_COLUMNS = ("store", *Memory.__struct_fields__)
_VERSION_COLUMNS = (
    "store", "id", "seq", "superseded", "memory_id", "operation", "path", "old_path", "sha256", "size", "metadata",
)  # fmt: skip
_COMMIT_COLUMNS = (
    "store", "seq", "created_at", "changes", "first_version", "last_version", "actor_id", "actor_name", "run",
    "message",
)  # fmt: skip
_UPDATE_MEMORY = """
    UPDATE memories SET sha256 = ?, size = ?, metadata = ?, updated_at = ?, version_id = ?, seq = ?, chain = ?,
        content = ?
    WHERE store = ? AND id = ?
"""
_MOVE_MEMORY = """
    UPDATE memories SET path = ?, metadata = ?, updated_at = ?, version_id = ?, seq = ?, chain = ?
    WHERE store = ? AND id = ?
"""
_VACATE_PATH = "UPDATE memories SET path = '/' || id WHERE store = ? AND id = ?"  # no valid path begins with a slash
_DELETE_MEMORY = "DELETE FROM memories WHERE store = ? AND id = ?"
_UPDATE_STORE = "UPDATE stores SET seq = ?, written_at = ?, entry_count = ?, total_size = ? WHERE id = ?"


class _HeadCopy(NamedTuple):
    """A head version that stores a full copy of `before`'s content, which the database reads itself."""

    store_key: int
    seq: int
    before: Memory
    is_deletion: bool


class CommitRows:
    """Rows are written by table and not in commit order, so at most one pending commit may change each memory."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._reset()

    def _reset(self) -> None:
        self.memory_ids: set[str] = set()
        self._stores: dict[str, Store] = {}
        self._superseded_heads: list[Row] = []
        self._head_copies: list[_HeadCopy] = []
        self._moved_memories: list[tuple[int, str, Memory]] = []  # with the store's key and the old path
        self._deleted_memories: list[Row] = []
        self._updated_memories: list[Row] = []
        self._inserted_memories: list[Row] = []
        self._versions: list[Row] = []
        self._commits: list[Row] = []

    def add_deletion(self, store: Store, version_id: str, before: Memory) -> None:
        """Here and below, `store.seq` is the commit's."""
        key, seq = store.key, store.seq
        if before.has_content:
            self._supersede_head(store, before, None)
            self._deleted_memories.append((key, before.id))
        else:
            self._head_copies.append(_HeadCopy(key, seq, before, is_deletion=True))
        self._versions.append((key, version_id, seq, seq, before.id, "deleted", before.path, None, None, None, None))

    def add_version(self, store: Store, before: Memory | None, memory: Memory, data: bytes) -> None:
        """It sets `memory.chain`. `data` is the encoded content."""
        key, m, old_path = store.key, memory, None
        if before:
            m.chain = self._supersede_head(store, before, data)
            if before.path != m.path:
                # The row is deleted and inserted again, so that two memories can swap paths under the unique index.
                self._deleted_memories.append((key, m.id))
                old_path = before.path
        if before and not old_path:
            self._updated_memories.append(
                (m.sha256, m.size, m.metadata, m.updated_at, m.version_id, m.seq, m.chain, m.content, key, m.id)
            )
        else:
            self._inserted_memories.append((key, *structs.astuple(m)))
        operation = "updated" if before else "created"
        self._versions.append(
            (key, m.version_id, m.seq, None, m.id, operation, m.path, old_path, m.sha256, m.size, m.metadata)
        )
        self.memory_ids.add(m.id)

    def add_move(self, store: Store, before: Memory, memory: Memory) -> None:
        """Like `add_version` if the content is unchanged, and so need not be loaded. The path may be unchanged too."""
        key, m = store.key, memory
        if encoded := deltas.encode_empty_delta(before.size, before.chain):
            delta, m.chain = encoded
            self._superseded_heads.append((m.seq, *delta, key, before.version_id))
        else:
            self._head_copies.append(_HeadCopy(key, m.seq, before, is_deletion=False))
        self._moved_memories.append((key, before.path, m))
        old_path = before.path if before.path != m.path else None
        self._versions.append(
            (key, m.version_id, m.seq, None, m.id, "updated", m.path, old_path, m.sha256, m.size, m.metadata)
        )
        self.memory_ids.add(m.id)

    def _supersede_head(self, store: Store, before: Memory, new_data: bytes | None) -> int:
        """Return the new cost of the memory's delta chain."""
        if not before.has_content:
            self._head_copies.append(_HeadCopy(store.key, store.seq, before, is_deletion=False))
            return 0
        delta, chain = deltas.encode_delta(before.content.encode(), new_data, before.chain)
        self._superseded_heads.append((store.seq, *delta, store.key, before.version_id))
        return chain

    def add_commit(
        self, store: Store, created_at: int, version_ids: list[str], caller: Caller, message: str | None
    ) -> None:
        versions = (len(version_ids), version_ids[0], version_ids[-1])
        self._commits.append((store.key, store.seq, created_at, *versions, caller.id, caller.name, caller.run, message))
        self._stores[store.id] = store

    def flush(self) -> None:
        if not self._commits:
            return
        tx = self._tx
        deltas.supersede_heads(tx, self._superseded_heads)
        if self._head_copies:
            self._copy_heads()
        tx.execute_batch(_DELETE_MEMORY, self._deleted_memories)
        if self._moved_memories:
            self._move_memories()
        tx.execute_batch(_UPDATE_MEMORY, self._updated_memories)
        tx.insert_rows("memories", _MEMORY_COLUMNS, self._inserted_memories)
        tx.insert_rows("versions", _VERSION_COLUMNS, self._versions)
        tx.insert_rows("commits", _COMMIT_COLUMNS, self._commits)
        stores = self._stores.values()
        tx.execute_batch(_UPDATE_STORE, [(s.seq, s.written_at, s.entry_count, s.total_size, s.id) for s in stores])
        for store in stores:
            tx.notify_on_commit(store.id, store.seq)
        self._reset()

    def _copy_heads(self) -> None:
        """Deletions follow each batch, so that SQLite fills the freed pages with the next before it writes them."""
        for batch in batch_by_size(self._head_copies, lambda copy: copy.before.size, _COPY_BATCH_BYTES):
            deltas.supersede_heads_with_copies(self._tx, [(c.seq, c.store_key, c.before.version_id) for c in batch])
            self._tx.execute_batch(_DELETE_MEMORY, [(c.store_key, c.before.id) for c in batch if c.is_deletion])

    def _move_memories(self) -> None:
        """A row whose path another one takes first leaves it, so that memories can swap under the unique index."""
        moves = self._moved_memories
        new_paths = {(key, m.path) for key, old_path, m in moves if m.path != old_path}
        self._tx.execute_batch(
            _VACATE_PATH, [(key, m.id) for key, old_path, m in moves if (key, old_path) in new_paths]
        )
        self._tx.execute_batch(
            _MOVE_MEMORY,
            [(m.path, m.metadata, m.updated_at, m.version_id, m.seq, m.chain, key, m.id) for key, _, m in moves],
        )
