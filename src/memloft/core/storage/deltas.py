"""Reverse deltas: how the content of versions is stored. No other module reads or writes those columns.

A live memory's text is whole, in `memories`. An older version is a splice against the next one, or a full copy:

    version    v1          v2       v3          v4 (head)
    stored     splice ->   full     splice ->   memories.content

So v1 is read from v2, and v3 from the head. A deletion or a redacted version stores no text, and the version before
it is a full copy.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from string import Template
from typing import NamedTuple

from memloft.db import Row, Transaction
from memloft.gil import release_gil_periodically
from memloft.text.delta import compute_splice
from memloft.text.paths import get_next_key

_SPLICE_OVERHEAD_BYTES = 256  # the approximate size of a version's row without its text
_CHAIN_ALLOWANCE_BYTES = 16 * 1024  # keeps a small memory from being copied every few versions
_ROWS_PER_PAGE = 16

# A redacted head keeps its text only while it is the live memory.
_SUPERSEDE = """
    UPDATE versions SET superseded = ?,
        splice_offset = CASE WHEN redacted_at IS NULL THEN CAST(? AS BIGINT) END,
        splice_length = CASE WHEN redacted_at IS NULL THEN CAST(? AS BIGINT) END,
        text = CASE WHEN redacted_at IS NULL THEN ? END
    WHERE store = ? AND id = ?
"""
_SUPERSEDE_WITH_COPY = Template("""
    UPDATE versions SET superseded = ?1, text = CASE WHEN redacted_at IS NULL THEN (
        $sqlite SELECT CAST(content AS BLOB)
        $postgres SELECT convert_to(content, 'UTF8')
        FROM memories m WHERE m.store = ?2 AND m.id = versions.memory_id) END
    WHERE store = ?2 AND id = ?3
""")
_SELECT_DELTAS = """
    SELECT id, splice_offset, splice_length, text,
        CASE WHEN superseded IS NULL THEN (SELECT content FROM memories m WHERE m.store = ?1 AND m.id = ?2) END,
        memory_id
    FROM versions WHERE store = ?1 AND memory_id = ?2
"""
# The rows from version ?3 up to the nearest full copy or head, but none from version ?4 on.
_SELECT_CHAIN = f"""
    {_SELECT_DELTAS} AND id >= ?3 AND id < ?4 AND id <= coalesce((
        SELECT id FROM versions WHERE store = ?1 AND memory_id = ?2 AND id >= ?3 AND id < ?4 AND splice_offset IS NULL
        ORDER BY id LIMIT 1), ?4)
    ORDER BY id DESC
"""
_AFTER_EVERY_ID = "~"
_UPDATE_DELTA = "UPDATE versions SET splice_offset = ?, splice_length = ?, text = ? WHERE store = ? AND id = ?"


class Rewritten(NamedTuple):
    """A version's new delta. `hash_and_size` is None if its text is unchanged and only its successor's differs."""

    id: str
    delta: Row
    hash_and_size: tuple[str, int] | None


class Chain(NamedTuple):
    """A memory's versions with IDs from `first_id` to `last_id`, whose deltas depend on no other version.

    `last_id` is a full copy, a version without text, or None for the chain that ends at the head. `size` is the number
    of bytes that the chain takes, including the live content.
    """

    memory_id: str
    first_id: str
    last_id: str | None
    size: int


def encode_delta(text: bytes, successor: bytes | None, chain: int) -> tuple[Row, int]:
    """Return the columns that store `text`, and the new read cost of its chain of splices.

    A full copy is stored once the chain costs more to read than the copy, so copies at most double the storage.
    """
    if successor is not None:
        splice = compute_splice(successor, text)
        chain += _SPLICE_OVERHEAD_BYTES + len(splice.text)
        if chain <= len(text) + _CHAIN_ALLOWANCE_BYTES:
            return splice, chain
    return (None, None, text), 0


def encode_empty_delta(size: int, chain: int) -> tuple[Row, int] | None:
    """Like `encode_delta` for a text of `size` bytes that equals its successor. None if a full copy is due."""
    chain += _SPLICE_OVERHEAD_BYTES
    return ((size, 0, b""), chain) if chain <= size + _CHAIN_ALLOWANCE_BYTES else None


def supersede_heads_with_copies(tx: Transaction, heads: list[Row]) -> None:
    """Copy live content inside the database. Each row is the superseding `seq`, the store's key and the head's ID."""
    tx.execute_batch(_SUPERSEDE_WITH_COPY.substitute(tx.schema_variables), heads)


def supersede_heads(tx: Transaction, heads: list[Row]) -> None:
    """Each row is the superseding `seq`, the columns from `encode_delta`, the store's key and the former head's ID."""
    tx.execute_batch(_SUPERSEDE, heads)


class TextReader:
    """Reads versions of one memory. In newest-first order, each read continues from the previous one."""

    def __init__(self, tx: Transaction, store_key: int, memory_id: str) -> None:
        self._tx, self._memory_key = tx, (store_key, memory_id)
        self._version_id, self._buffer = "", bytearray()

    def read_text(self, version_id: str) -> str:
        """The version must have content."""
        if version_id != self._version_id:
            end_id = self._version_id if version_id < self._version_id else _AFTER_EVERY_ID
            for row in self._tx.fetch_all(_SELECT_CHAIN, (*self._memory_key, version_id, end_id)):
                _apply_delta(self._buffer, row)
            self._version_id = version_id
        return self._buffer.decode()


def read_text(tx: Transaction, store_key: int, memory_id: str, version_id: str) -> str:
    """The version must have content. It reads the chain from the nearest later full copy."""
    return TextReader(tx, store_key, memory_id).read_text(version_id)


def read_texts(tx: Transaction, store_key: int, version_ids: Mapping[str, str]) -> dict[str, str]:
    """Like `read_text` for one version of each memory, in one round trip. Both mappings are by memory ID."""
    rows = tx.fetch_batch(_SELECT_CHAIN, [(store_key, *ids, _AFTER_EVERY_ID) for ids in version_ids.items()])
    buffers = {memory_id: bytearray() for memory_id in version_ids}
    for row in sorted(rows, key=itemgetter(0), reverse=True):
        _apply_delta(buffers[row[-1]], row)
    return {memory_id: buffer.decode() for memory_id, buffer in buffers.items()}


def iterate_texts(tx: Transaction, store_key: int, memory_id: str) -> Iterator[tuple[str, bytearray]]:
    """Yield the ID and text of each version that has content, newest first. The buffer is reused."""
    rows = release_gil_periodically(_iterate_delta_rows(tx, store_key, memory_id))
    return ((row[0], text) for row, text in _decode_chain(rows))


def _iterate_delta_rows(tx: Transaction, store_key: int, memory_id: str) -> Iterator[Row]:
    """Newest first. The pages are smaller than those of `tx.stream`, because every row may be a full copy."""
    tx.snapshot()
    sql, end_id = f"{_SELECT_DELTAS} AND id < ?3 ORDER BY id DESC LIMIT (SELECT {_ROWS_PER_PAGE})", _AFTER_EVERY_ID
    while len(rows := tx.fetch_all(sql, (store_key, memory_id, end_id))) == _ROWS_PER_PAGE:
        yield from rows
        end_id = rows[-1][0]
    yield from rows


def list_memories_with_history(tx: Transaction, store_key: int) -> list[str]:
    """The IDs of the memories that have a superseded version."""
    sql = "SELECT DISTINCT memory_id FROM versions WHERE store = ? AND superseded IS NOT NULL"
    return [id for (id,) in tx.fetch_all(sql, (store_key,))]


def _decode_chain(newest_first: Iterable[Row]) -> Iterator[tuple[Row, bytearray]]:
    buffer = bytearray()
    return ((row, buffer) for row in newest_first if _apply_delta(buffer, row))


def _apply_delta(buffer: bytearray, row: Row) -> bool:
    """Turn the successor's text in `buffer` into that of the version in `row`. Return False if it has no text."""
    _, offset, length, text, live_content, _ = row
    if offset is not None:
        buffer[offset : offset + length] = text
    elif live_content is not None:
        buffer[:] = live_content.encode()
    elif text is not None:
        buffer[:] = text
    else:
        return False
    return True


def destroy_text(tx: Transaction, store_key: int, memory_id: str, version_id: str) -> None:
    """Remove one version's text. Its predecessor becomes a full copy, so that all others stay readable."""
    previous_id, previous_offset = tx.fetch_one(
        "SELECT id, splice_offset FROM versions WHERE store = ? AND memory_id = ? AND id < ? ORDER BY id DESC LIMIT 1",
        (store_key, memory_id, version_id),
    ) or (None, None)
    if previous_id and previous_offset is not None:
        text = read_text(tx, store_key, memory_id, previous_id).encode()
        tx.execute(_UPDATE_DELTA, (None, None, text, store_key, previous_id))
    tx.execute(_UPDATE_DELTA, (None, None, None, store_key, version_id))


def detach_empty_heads(tx: Transaction, store_key: int, memory_ids: Iterable[str]) -> None:
    """Make the version before each empty head a full copy. A splice against an empty text has the whole text."""
    tx.execute_batch(
        """
        UPDATE versions SET splice_offset = NULL, splice_length = NULL
        WHERE store = ?1 AND splice_offset IS NOT NULL AND id = (
            SELECT id FROM versions WHERE store = ?1 AND memory_id = ?2 ORDER BY id DESC LIMIT 1 OFFSET 1)
        """,
        [(store_key, memory_id) for memory_id in memory_ids],
    )


def destroy_all_texts(tx: Transaction, store_key: int, memory_ids: list[str]) -> None:
    """The memories must be deleted."""
    tx.execute_batch(
        "UPDATE versions SET splice_offset = NULL, splice_length = NULL, text = NULL WHERE store = ? AND memory_id = ?",
        [(store_key, memory_id) for memory_id in memory_ids],
    )


def list_chains(tx: Transaction, store_key: int, memory_ids: list[str]) -> list[Chain]:
    """Each memory's chains, oldest first. Its last chain is the one that later versions extend, and may be empty.

    A version that ends a chain always will, because neither a commit nor an erasure turns it into a splice.
    """
    rows = tx.fetch_batch(
        """
        SELECT memory_id, id, superseded IS NOT NULL AND splice_offset IS NULL,
            coalesce(CASE WHEN superseded IS NULL THEN size ELSE length(text) END, 0)
        FROM versions WHERE store = ? AND memory_id = ?
        """,
        [(store_key, memory_id) for memory_id in memory_ids],
    )
    chains = []
    for memory_id, versions in groupby(sorted(rows), itemgetter(0)):
        first_id, chain_size = "", 0
        for _, version_id, ends_chain, size in versions:
            chain_size += _SPLICE_OVERHEAD_BYTES + size
            if ends_chain:
                chains.append(Chain(memory_id, first_id, version_id, chain_size))
                first_id, chain_size = get_next_key(version_id), 0
        chains.append(Chain(memory_id, first_id, None, chain_size))
    return chains


def read_chain_states(tx: Transaction, store_key: int, chains: list[Chain]) -> set[Row]:
    """One row for each version, starting with its ID. Only an erasure or a redaction changes the row."""
    sql = "SELECT id, sha256, redacted_at FROM versions WHERE store = ? AND memory_id = ? AND id BETWEEN ? AND ?"
    return set(tx.fetch_batch(sql, [(store_key, *_get_chain_range(chain)) for chain in chains]))


def _get_chain_range(chain: Chain) -> tuple[str, str, str]:
    return chain.memory_id, chain.first_id, chain.last_id or _AFTER_EVERY_ID


def plan_rewrite(
    tx: Transaction, store_key: int, chain: Chain, transform: Callable[[bytes], bytes], *, include_head: bool = False
) -> list[Rewritten]:
    """Compute the deltas that result from applying `transform` to the superseded versions of `chain`.

    With `include_head`, they assume that the current head will be superseded and transformed in the same way.
    """
    planned = []
    successor, is_successor_changed = b"", False
    sql = f"{_SELECT_DELTAS} AND id BETWEEN ?3 AND ?4 ORDER BY id DESC"
    rows = release_gil_periodically(tx.fetch_all(sql, (store_key, *_get_chain_range(chain))))
    for (version_id, offset, _, _, live_content, _), buffer in _decode_chain(rows):
        is_head = live_content is not None
        text = transform(bytes(buffer)) if include_head or not is_head else bytes(buffer)
        is_changed = text != buffer
        if not is_head and (is_changed or (offset is not None and is_successor_changed)):
            delta = (None, None, text) if offset is None else compute_splice(successor, text)
            planned.append(Rewritten(version_id, delta, (sha256(text).hexdigest(), len(text)) if is_changed else None))
        successor, is_successor_changed = text, is_changed
    return planned


def write_rewritten(tx: Transaction, store_key: int, planned: list[Rewritten]) -> None:
    tx.execute_batch(_UPDATE_DELTA, [(*version.delta, store_key, version.id) for version in planned])
    tx.execute_batch(
        "UPDATE versions SET sha256 = ?, size = ? WHERE store = ? AND id = ?",
        [(*version.hash_and_size, store_key, version.id) for version in planned if version.hash_and_size],
    )
