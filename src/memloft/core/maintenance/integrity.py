"""The integrity check, for any schema version up to this release's. A violation names IDs, never content."""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

from memloft.core.storage import deltas
from memloft.db import Transaction, schema
from memloft.db.tables import STORE_TABLES

# Each query takes a store's key and returns one row for each violation, whose value completes the message.
_VIOLATION_QUERIES = {
    "has a wrong entry_count ({})": """
        SELECT entry_count FROM stores
        WHERE key = ?1 AND entry_count <> (SELECT count(*) FROM memories WHERE store = ?1)
    """,
    "has a wrong total_size ({})": """
        SELECT total_size FROM stores
        WHERE key = ?1 AND total_size <> (SELECT coalesce(sum(size), 0) FROM memories WHERE store = ?1)
    """,
    "has a wrong count of mounts ({})": """
        SELECT mount_count FROM stores
        WHERE key = ?1 AND mount_count <> (SELECT count(*) FROM mounts WHERE store_id = stores.id)
    """,
    "is at seq {}, which is not its last commit": """
        SELECT seq FROM stores WHERE key = ?1 AND seq <> (SELECT coalesce(max(seq), 0) FROM commits WHERE store = ?1)
    """,
    "has a gap in seq before commit {}": """
        SELECT seq FROM (SELECT seq, lag(seq) OVER (ORDER BY seq) AS before FROM commits WHERE store = ?1) AS pairs
        WHERE seq <> coalesce(before, 0) + 1
    """,
    "goes back in time at commit {}": """
        SELECT seq FROM (
            SELECT seq, created_at - lag(created_at) OVER (ORDER BY seq) AS step FROM commits WHERE store = ?1) AS steps
        WHERE step <= 0
    """,
    "has the wrong number of versions in commit {}": """
        SELECT seq FROM commits c
        WHERE store = ?1 AND changes <> (
            SELECT count(*) FROM versions v
            WHERE v.store = ?1 AND v.id BETWEEN c.first_version AND c.last_version AND v.seq = c.seq)
    """,
    "has no commit for version {}": """
        SELECT id FROM versions v
        WHERE store = ?1 AND NOT EXISTS (SELECT 1 FROM commits c WHERE c.store = ?1 AND c.seq = v.seq)
    """,
    "has no matching head for memory {}": """
        SELECT id FROM memories m WHERE store = ?1 AND NOT EXISTS (
            SELECT 1 FROM versions v WHERE v.store = ?1 AND v.id = m.version_id AND v.memory_id = m.id
                AND v.superseded IS NULL AND v.seq = m.seq AND v.path = m.path
                AND coalesce(v.sha256, m.sha256) = m.sha256)
    """,
    "has no live memory for the head {}": """
        SELECT id FROM versions v WHERE store = ?1 AND superseded IS NULL AND NOT EXISTS (
            SELECT 1 FROM memories m WHERE m.store = ?1 AND m.id = v.memory_id AND m.version_id = v.id)
    """,
    "has version {} superseded at the wrong seq": """
        SELECT id FROM (
            SELECT id, operation, seq, superseded, lead(seq) OVER (PARTITION BY memory_id ORDER BY id) AS following
            FROM versions WHERE store = ?1) AS chain
        WHERE coalesce(superseded, 0) <> CASE WHEN operation = 'deleted' THEN seq ELSE coalesce(following, 0) END
    """,
}
_VIOLATION_QUERIES_SINCE_SCHEMA_2 = {
    "has a record of an undo, by version {}, that names no version": """
        SELECT DISTINCT version_id FROM reversions r WHERE store = ?1 AND 2 <> (
            SELECT count(*) FROM versions v WHERE v.store = ?1 AND v.id IN (r.version_id, r.target_id))
    """,
}


def find_violations(tx: Transaction) -> list[str]:
    tx.snapshot()
    if file_errors := tx.check_files():
        return file_errors
    violations = [f"The table {table} has rows of a store that does not exist" for table in _find_orphan_tables(tx)]
    queries = _VIOLATION_QUERIES | (_VIOLATION_QUERIES_SINCE_SCHEMA_2 if schema.get_version(tx) >= 2 else {})
    for store_id, store_key in tx.fetch_all("SELECT id, key FROM stores WHERE deleted_at IS NULL ORDER BY id"):
        for message, sql in queries.items():
            violations += [f"{store_id} {message.format(value)}" for (value,) in tx.fetch_all(sql, (store_key,))]
        violations += [
            f"{store_id} has content that does not match its hash and size in {record}"
            for record in _find_corrupt_content(tx, store_key)
        ]
    return violations


def _find_orphan_tables(tx: Transaction) -> Iterator[str]:
    for table in sorted(STORE_TABLES.keys() & tx.describe_tables().keys()):
        if tx.fetch_one(f"SELECT 1 FROM {table} WHERE NOT EXISTS (SELECT 1 FROM stores WHERE key = store) LIMIT 1"):
            yield table


def _find_corrupt_content(tx: Transaction, store_key: int) -> Iterator[str]:
    select_memories = "SELECT id, sha256, size, content FROM memories WHERE store = ?"
    for memory_id, digest, size, content in tx.stream(select_memories, (store_key,)):
        if not _has_digest_and_size(content.encode(), digest, size):
            yield f"memory {memory_id}"
    for memory_id in deltas.list_memories_with_history(tx, store_key):
        rows = tx.fetch_all(
            "SELECT id, sha256, size FROM versions WHERE store = ? AND memory_id = ? "
            "AND size IS NOT NULL AND redacted_at IS NULL",
            (store_key, memory_id),
        )
        unverified = {version_id: (digest, size) for version_id, digest, size in rows}
        with suppress(TypeError):  # a delta with a NULL column: its version and all older ones remain unverified
            for version_id, text in deltas.iterate_texts(tx, store_key, memory_id):
                if version_id in unverified and _has_digest_and_size(text, *unverified[version_id]):
                    del unverified[version_id]
        yield from (f"version {version_id}" for version_id in unverified)


def _has_digest_and_size(data: bytes | bytearray, digest: str, size: int) -> bool:
    return len(data) == size and sha256(data).hexdigest() == digest
