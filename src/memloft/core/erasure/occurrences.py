"""Finding where a text occurs in one store. It only reads, so it blocks no writer."""

from typing import NamedTuple

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.erasure import remaining
from memloft.core.erasure.pattern import ErasurePattern
from memloft.core.erasure.preview import describe_memory
from memloft.core.storage import deltas, rewriting, scanning, stores, versions
from memloft.core.storage.staging import StagingArea
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.gil import release_gil_periodically
from memloft.model import Destroyed, Remaining


class Occurrences(NamedTuple):
    """`messages` has one item, which counts the commit messages that contain the text, or none.

    `matching_version_ids` has, for each of `memories`, the ID of its newest version that contains the text.
    """

    memories: list[Destroyed]
    matching_version_ids: dict[str, str]
    messages: list[Destroyed]
    remaining: list[Remaining]
    has_redacted_hashes: bool


def find_occurrences(caller: Caller, store_id: str, pattern: ErasurePattern, tx: Transaction) -> Occurrences:
    tx.snapshot()
    store = stores.get_store(tx, caller, store_id, Permission.ERASE)
    live_rows = scanning.scan_live_memories(tx, store, pattern.substring, pattern.json_substring)
    candidate_ids = {
        memory_id
        for memory_id, content, metadata in release_gil_periodically(live_rows)
        if pattern.matches_text(content) or pattern.matches_json(metadata)
    }
    candidate_ids.update(deltas.list_memories_with_history(tx, store.key))  # SQL cannot search a delta
    memories, matching_version_ids = [], {}
    for memory_id in release_gil_periodically(sorted(candidate_ids)):
        if version_ids := _find_matching_versions(tx, store, memory_id, pattern):
            memories.append(_describe_matches(tx, store, memory_id, version_ids, pattern))
            matching_version_ids[memory_id] = max(version_ids)
    message_count = len(compute_replaced_messages(tx, store, pattern))
    return Occurrences(
        memories,
        matching_version_ids,
        [Destroyed("messages", store.id, store.id, count=message_count)] if message_count else [],
        list(remaining.find_in_store(tx, store, pattern)),
        rewriting.has_redacted_hashes(tx, store),
    )


def _find_matching_versions(tx: Transaction, store: Store, memory_id: str, pattern: ErasurePattern) -> set[str]:
    """The IDs of the memory's versions whose content or metadata contains the text."""
    texts = deltas.iterate_texts(tx, store.key, memory_id)
    matching_ids = {version_id for version_id, text in texts if pattern.matches_bytes(text)}
    return matching_ids.union(compute_replaced_metadata(tx, store, memory_id, pattern))


def _describe_matches(
    tx: Transaction, store: Store, memory_id: str, matching_ids: set[str], pattern: ErasurePattern
) -> Destroyed:
    history = versions.load_histories(tx, store, {memory_id: ""})[memory_id]
    memory = describe_memory(store.id, history, [version for version in history if version.id in matching_ids])
    if live := StagingArea(tx, store).find_memory(memory_id):
        memory.match_count, memory.excerpts = pattern.preview_matches(live.content)
    return memory


def compute_replaced_metadata(tx: Transaction, store: Store, memory_id: str, pattern: ErasurePattern) -> dict[str, str]:
    """By version ID, the new metadata of each version whose metadata contains the text."""
    return {
        version_id: replaced
        for version_id, metadata in scanning.scan_version_metadata(tx, store, memory_id, pattern.json_substring)
        if (replaced := pattern.replace_in_json(metadata)) != metadata
    }


def compute_replaced_messages(tx: Transaction, store: Store, pattern: ErasurePattern) -> dict[int, str]:
    """By seq, the new message of each commit whose message contains the text."""
    return {
        seq: replaced
        for seq, message in scanning.scan_commit_messages(tx, store, pattern.substring)
        if (replaced := pattern.replace_in_text(message)) != message
    }
