"""In-place changes to a store's history, for erasure, redaction and large undos. Each requires the store's lock."""

from collections.abc import Mapping
from hashlib import sha256

from memloft.core.ids import get_time_us
from memloft.core.storage import deltas
from memloft.core.storage.stores import Store
from memloft.core.storage.versions import Version
from memloft.db import Transaction

_IS_REDACTED_WITH_HASH = "store = ? AND redacted_at IS NOT NULL AND sha256 IS NOT NULL"


def fill_empty_heads(tx: Transaction, store: Store, contents: Mapping[str, str]) -> None:
    """Set the content of memories, by ID, that this transaction committed as empty."""
    deltas.detach_empty_heads(tx, store.key, contents)
    rows = []
    for memory_id, content in contents.items():
        data = content.encode()
        rows.append((store.key, memory_id, sha256(data).hexdigest(), len(data), content))
        store.total_size += len(data)
    tx.execute_batch(
        "UPDATE memories SET sha256 = ?3, size = ?4, chain = 0, content = ?5 WHERE store = ?1 AND id = ?2", rows
    )
    tx.execute_batch(
        """
        UPDATE versions SET sha256 = ?3, size = ?4
        WHERE store = ?1 AND id = (SELECT version_id FROM memories WHERE store = ?1 AND id = ?2)
        """,
        [row[:-1] for row in rows],
    )
    tx.execute("UPDATE stores SET total_size = ? WHERE id = ?", (store.total_size, store.id))


def destroy_histories(tx: Transaction, store: Store, memory_ids: list[str]) -> None:
    """Clear every version of these deleted memories. The rows remain, so that cursors and `seq` stay valid."""
    deltas.destroy_all_texts(tx, store.key, memory_ids)
    tx.execute_batch(
        """
        UPDATE versions SET path = NULL, old_path = NULL, sha256 = NULL, size = NULL, metadata = NULL, erased_at = ?
        WHERE store = ? AND memory_id = ?
        """,
        [(get_time_us(), store.key, memory_id) for memory_id in memory_ids],
    )


def destroy_content(tx: Transaction, store: Store, version: Version, redacted_by: str) -> None:
    """Remove the version's text and mark it as redacted, in the database and in `version`."""
    deltas.destroy_text(tx, store.key, version.memory_id, version.id)
    version.redacted_at, version.redacted_by = get_time_us(), redacted_by
    tx.execute(
        "UPDATE versions SET redacted_at = ?, redacted_by = ? WHERE store = ? AND id = ?",
        (version.redacted_at, redacted_by, store.key, version.id),
    )


def destroy_path_and_hash(tx: Transaction, store: Store, version: Version) -> None:
    """Remove the hash, size and path of a redacted, superseded version.

    While another version of the memory shows the same path, the path is only hidden, so that past snapshots still
    have a file there. Redacting the last such version removes the path from all of them.
    """
    tx.execute(
        """
        UPDATE versions SET sha256 = NULL, size = NULL, old_path = NULL, path_redacted_at = ?
        WHERE store = ? AND id = ?
        """,
        (get_time_us(), store.key, version.id),
    )
    args = (store.key, version.memory_id, version.path)
    if not tx.fetch_one(
        "SELECT 1 FROM versions WHERE store = ? AND memory_id = ? AND path = ? AND path_redacted_at IS NULL LIMIT 1",
        args,
    ):
        for column in ("path", "old_path"):
            tx.execute(f"UPDATE versions SET {column} = NULL WHERE store = ? AND memory_id = ? AND {column} = ?", args)


def has_redacted_hashes(tx: Transaction, store: Store) -> bool:
    """Whether a redacted version still has its hash."""
    return bool(tx.fetch_one(f"SELECT 1 FROM versions WHERE {_IS_REDACTED_WITH_HASH} LIMIT 1", (store.key,)))


def destroy_redacted_hashes(tx: Transaction, store: Store) -> None:
    tx.execute(f"UPDATE versions SET sha256 = NULL WHERE {_IS_REDACTED_WITH_HASH}", (store.key,))


def replace_version_metadata(tx: Transaction, store: Store, metadata_by_version_id: Mapping[str, str]) -> None:
    tx.execute_batch(
        "UPDATE versions SET metadata = ? WHERE store = ? AND id = ?",
        [(metadata, store.key, version_id) for version_id, metadata in metadata_by_version_id.items()],
    )


def replace_commit_messages(tx: Transaction, store: Store, messages_by_seq: Mapping[int, str]) -> None:
    tx.execute_batch(
        "UPDATE commits SET message = ? WHERE store = ? AND seq = ?",
        [(message, store.key, seq) for seq, message in messages_by_seq.items()],
    )


def replace_store_metadata(tx: Transaction, store: Store, metadata: str) -> None:
    """Unlike `stores.update_store`, it accepts an archived store and does not change `edited_at`."""
    tx.execute("UPDATE stores SET metadata = ? WHERE id = ?", (metadata, store.id))


def mark_erased(tx: Transaction, store: Store, memory_id: str) -> None:
    """Set `erased_at` on the newest version, so that a feed reader that has any older one learns of the erasure."""
    tx.execute(
        """
        UPDATE versions SET erased_at = ?3
        WHERE store = ?1 AND id = (SELECT max(id) FROM versions WHERE store = ?1 AND memory_id = ?2)
        """,
        (store.key, memory_id, get_time_us()),
    )


def has_erased_version(tx: Transaction, store: Store, memory_id: str) -> bool:
    sql = "SELECT 1 FROM versions WHERE store = ? AND memory_id = ? AND erased_at IS NOT NULL LIMIT 1"
    return bool(tx.fetch_one(sql, (store.key, memory_id)))


def increment_erasure_count(tx: Transaction, store: Store) -> None:
    tx.execute("UPDATE stores SET erasures = erasures + 1 WHERE id = ?", (store.id,))
