"""The `reversions` table: which changes are undone. That cannot be derived from content, so every undo records it.

    version     v2: removes milk    v3: adds tea    v4: undo of v2    v5: undo of v4
    records                                         v2 reverted       v2 applied

The latest record about a version is authoritative. Records name only ordinary versions, never those of an undo.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from memloft.core.storage.stores import Store
from memloft.db import Transaction

# For the ID of each ordinary version that an undo affected, whether it left that version reverted.
Effects = Mapping[str, bool]


def load_effects(tx: Transaction, store: Store, memory_ids: Iterable[str]) -> dict[str, dict[str, Effects]]:
    """By memory ID, the effects of each version that an undo wrote, oldest first."""
    rows = tx.fetch_batch(
        "SELECT memory_id, version_id, target_id, is_reverted FROM reversions WHERE store = ? AND memory_id = ?",
        [(store.key, memory_id) for memory_id in memory_ids],
    )
    undos = defaultdict[str, dict[str, dict[str, bool]]](dict)
    for memory_id, version_id, target_id, is_reverted in sorted(rows):
        undos[memory_id].setdefault(version_id, {})[target_id] = bool(is_reverted)
    return {memory_id: dict(versions) for memory_id, versions in undos.items()}


def record_effects(tx: Transaction, store: Store, undos: Iterable[tuple[str, str, Effects]]) -> None:
    """Each of `undos` is a memory's ID, the ID of the version that the undo wrote, and its effects."""
    tx.insert_rows(
        "reversions",
        ("store", "memory_id", "version_id", "target_id", "is_reverted"),
        [
            (store.key, memory_id, version_id, target_id, int(is_reverted))
            for memory_id, version_id, effects in undos
            for target_id, is_reverted in effects.items()
        ],
    )
