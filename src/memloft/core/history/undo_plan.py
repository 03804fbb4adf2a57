"""Planning an undo. It only reads, and it holds the content of a bounded number of memories."""

import re
from collections.abc import Iterator
from hashlib import sha256
from itertools import batched

import msgspec
from msgspec import Struct, structs

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.history import reversions
from memloft.core.history.rewind import MemoryRewinder, RewindConflict
from memloft.core.history.undo_steps import UndoStep, batch_edits, load_entries, read_contents, stage_paths
from memloft.core.storage import change_feed, stores, versions
from memloft.core.storage.change_feed import ChangeFilter
from memloft.core.storage.staging import StagingArea
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import Invalid
from memloft.gil import release_gil_periodically
from memloft.model import Reversal, UndoConflict, Undone
from memloft.text.diff import format_unified_diff, truncate_diff
from memloft.text.limits import MAX_LISTED_CHANGES, MIB

_MAX_DIFF_CHARS = 2 * MIB  # for all diffs of one response
_MAX_MERGED_MIB = 64
_FEED_PAGE_SIZE = 5000
_MEMORIES_PER_BATCH = 500
_CHANGED_LINE = re.compile(r"^[-+].*\n", re.MULTILINE)


class UndoPlan(Struct):
    """`steps` is complete, whereas `result` lists only the first changes. `fingerprint` identifies the effect."""

    store: Store
    steps: list[UndoStep]
    result: Undone
    fingerprint: str


def plan_undo(tx: Transaction, caller: Caller, store_id: str, change_filter: ChangeFilter) -> UndoPlan:
    _require_filter(change_filter)
    tx.snapshot()
    store = stores.get_store(tx, caller, store_id, Permission.UNDO_CHANGES)
    store.require_active()
    _require_unambiguous_actor(tx, store, change_filter.actor)
    selected_ids = _select_versions(tx, store, change_filter)
    steps, conflicts, already_undone_count, merged_chars = [], [], 0, 0
    for rewinder in release_gil_periodically(_create_rewinders(tx, store, selected_ids)):
        head = rewinder.head
        version_ids = set(selected_ids[head.memory_id])
        already_undone_count += rewinder.count_already_undone(version_ids)
        try:
            state, effects = rewinder.compute_state(version_ids)
        except RewindConflict as conflict:
            conflicts.append(UndoConflict(head.path, head.memory_id, conflict.reason, conflict.message))
            continue
        if state != rewinder.live:
            steps.append(UndoStep(head.memory_id, head.id, rewinder.live, state, effects))
            merged_chars += len(state.content) if state and isinstance(state.content, str) else 0
            _check_merged_size(merged_chars)
    # A dropped step leaves its memory at its current path, which may conflict with another step's target.
    while path_conflicts := _find_path_conflicts(tx, store, steps):
        conflicts += path_conflicts
        conflicting_ids = {conflict.memory_id for conflict in path_conflicts}
        steps = [step for step in steps if step.memory_id not in conflicting_ids]
    result = Undone(
        store.seq,
        _build_reversals(tx, store, sorted(steps, key=lambda step: step.path)[:MAX_LISTED_CHANGES]),
        conflicts[:MAX_LISTED_CHANGES],
        already_undone_count,
        change_count=len(steps),
        conflict_count=len(conflicts),
        has_more=max(len(steps), len(conflicts)) > MAX_LISTED_CHANGES,
    )
    return UndoPlan(store, steps, result, _compute_fingerprint(steps, result.changes, conflicts))


def _compute_fingerprint(steps: list[UndoStep], reversals: list[Reversal], conflicts: list[UndoConflict]) -> str:
    """It excludes the diffs' context and line numbers, so that an unrelated edit does not invalidate a preview."""
    effects = [(step.memory_id, step.operation, step.path, step.old_path, step.effects) for step in steps]
    changed_lines = ["".join(_CHANGED_LINE.findall(reversal.diff)) for reversal in reversals]
    conflicting_ids = sorted(conflict.memory_id for conflict in conflicts)
    return sha256(msgspec.json.encode((effects, changed_lines, conflicting_ids))).hexdigest()


def _require_filter(change_filter: ChangeFilter) -> None:
    """An empty filter would select the store's whole history. The two flags only qualify the other fields."""
    if structs.replace(change_filter, actor_is_id=False, without_run=False) == ChangeFilter():
        raise Invalid("Say what to undo: give at least one of actor, run, seq, since, until and path.")


def _require_unambiguous_actor(tx: Transaction, store: Store, actor: str | None) -> None:
    if actor and len(actor_ids := change_feed.list_actor_ids(tx, store, actor)) > 1:
        message = f"Several tokens wrote as '{actor}'. Name one by its ID: {', '.join(actor_ids)}."
        raise Invalid(message, code="ambiguous_actor", param="actor", actor_ids=actor_ids)


def _check_merged_size(merged_chars: int) -> None:
    if merged_chars > _MAX_MERGED_MIB * MIB:
        raise Invalid(
            f"The undo would merge later edits into more than {_MAX_MERGED_MIB} MiB of memories. Nothing was undone. "
            "Undo it in parts, with since, until or path.",
            code="undo_too_large",
        )


def _select_versions(tx: Transaction, store: Store, change_filter: ChangeFilter) -> dict[str, list[str]]:
    """By memory ID, the IDs of the matching versions, oldest first."""
    version_ids: dict[str, list[str]] = {}
    position, has_more = None, True
    while has_more:
        page = change_feed.read_feed(tx, store, change_filter, position, _FEED_PAGE_SIZE)
        position, has_more = page.position, page.has_more
        for version in page.items:
            version_ids.setdefault(version.memory_id, []).append(version.id)
    return version_ids


def _create_rewinders(tx: Transaction, store: Store, selected_ids: dict[str, list[str]]) -> Iterator[MemoryRewinder]:
    for memory_ids in batched(selected_ids, _MEMORIES_PER_BATCH, strict=False):
        undos = reversions.load_effects(tx, store, memory_ids)
        first_version_ids = {  # undoing an undo needs the history of the versions that it affected
            memory_id: min(
                first_id
                for version_id in selected_ids[memory_id]
                for first_id in (version_id, *undos.get(memory_id, {}).get(version_id, ()))
            )
            for memory_id in memory_ids
        }
        for memory_id, history in versions.load_histories(tx, store, first_version_ids).items():
            yield MemoryRewinder(tx, store, history, undos.get(memory_id, {}))


def _find_path_conflicts(tx: Transaction, store: Store, steps: list[UndoStep]) -> list[UndoConflict]:
    if not any(step.operation == "created" or step.old_path for step in steps):
        return []
    staging = StagingArea(tx, store)
    return stage_paths(staging, steps, load_entries(staging, steps))


def _build_reversals(tx: Transaction, store: Store, steps: list[UndoStep]) -> list[Reversal]:
    """Diffs are computed in order until they total `_MAX_DIFF_CHARS`. The content of later steps is not read."""
    reversals = {
        step.memory_id: Reversal(step.operation, step.path, step.old_path, step.memory_id, "", step.changes_content)
        for step in steps
    }
    remaining_chars = _MAX_DIFF_CHARS
    for memory_id, diff in _iterate_diffs(tx, store, steps):
        reversal = reversals[memory_id]
        reversal.diff, reversal.diff_truncated = truncate_diff(diff, remaining_chars), len(diff) > remaining_chars
        if (remaining_chars := remaining_chars - len(diff)) <= 0:
            break
    return list(reversals.values())


def _iterate_diffs(tx: Transaction, store: Store, steps: list[UndoStep]) -> Iterator[tuple[str, str]]:
    for batch in batch_edits(steps, MIB):
        old_texts = read_contents(tx, store, {step.memory_id: step.old_content for step in batch})
        new_texts = read_contents(tx, store, {step.memory_id: step.new_content for step in batch})
        for step in release_gil_periodically(batch):
            yield step.memory_id, format_unified_diff(old_texts[step.memory_id], new_texts[step.memory_id])
