"""Undo: a new commit that reverts selected changes and preserves later ones.

It uses optimistic concurrency. The plan is computed outside the write transaction. Under the store's lock, an edit
made since then is merged into the plan, and any other change to one of its memories causes a new plan.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import structs

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.history import reversions
from memloft.core.history.rewind import Content, RewindConflict, apply_edit
from memloft.core.history.undo_plan import UndoPlan, plan_undo
from memloft.core.history.undo_steps import UndoStep, batch_edits, load_entries, read_contents, stage_paths
from memloft.core.storage import commits, deltas, rewriting, stores
from memloft.core.storage.change_feed import ChangeFilter
from memloft.core.storage.commits import Commit
from memloft.core.storage.idempotency import ANY_COMMIT, record_subject
from memloft.core.storage.staging import StagedMemory, StagingArea
from memloft.db import Database, Transaction
from memloft.errors import Conflict
from memloft.model import Undone
from memloft.text.limits import MAX_MEMORY_BYTES, MIB

_MAX_OPTIMISTIC_ATTEMPTS = 3
_MAX_LOCKED_PLANNING_CPU_SECONDS = 0.05
_MAX_REBASED_BYTES = 2 * MAX_MEMORY_BYTES
_MAX_LOADED_BYTES = 16 * MIB


class _StalePlanError(Exception):
    """The store changed after the plan was computed."""


async def undo_changes[T](
    db: Database,
    caller: Caller,
    store_id: str,
    change_filter: ChangeFilter,
    *,
    skip_conflicts: bool,
    write: Callable[[Callable[[Transaction], Undone]], Awaitable[T]],
    if_fingerprint: str | None = None,
) -> T:
    """Commit the undo through `write`, which is `db.write` or an idempotent wrapper of it, and return its result.

    With `if_fingerprint`, from a preview's plan, raise `Conflict` (`preview_changed`) if the effect would differ.
    """

    def create_plan(tx: Transaction) -> tuple[UndoPlan, float]:
        """Also return the CPU time that planning took, in seconds."""
        started_at = time.thread_time()
        return plan_undo(tx, caller, store_id, change_filter), time.thread_time() - started_at

    def check_and_commit(plan: UndoPlan, tx: Transaction) -> Undone:
        """The check is inside `write`, so that a duplicate request gets the cached response instead of a conflict."""
        _check_plan(plan, skip_conflicts=skip_conflicts, if_fingerprint=if_fingerprint)
        return _commit_plan(tx, caller, plan)

    def plan_and_commit(tx: Transaction) -> Undone:
        stores.lock_store(tx, caller, store_id, Permission.UNDO_CHANGES)
        return check_and_commit(plan_undo(tx, caller, store_id, change_filter), tx)

    for _ in range(_MAX_OPTIMISTIC_ATTEMPTS):
        plan, cpu_seconds = await db.read_long(create_plan)
        with suppress(_StalePlanError):
            return await write(partial(check_and_commit, plan))
    if cpu_seconds > _MAX_LOCKED_PLANNING_CPU_SECONDS:
        message = "Other writes kept changing the memories to undo. Nothing was undone. Try again when they stop."
        raise Conflict(message, code="undo_contended")
    return await write(plan_and_commit)


def _check_plan(plan: UndoPlan, *, skip_conflicts: bool, if_fingerprint: str | None) -> None:
    if if_fingerprint is not None and if_fingerprint != plan.fingerprint:
        message = "The undo's effect has changed since the preview. Nothing was undone. Preview it again."
        raise Conflict(message, code="preview_changed")
    if plan.result.conflicts and not skip_conflicts:
        first, count = plan.result.conflicts[0], plan.result.conflict_count
        raise Conflict(
            f"Nothing was undone. Conflicts: {count}. '{first.path or first.memory_id}': {first.message}",
            code="undo_conflict",
            conflicts=msgspec.to_builtins(plan.result.conflicts),
            conflict_count=count,
        )


def _commit_plan(tx: Transaction, caller: Caller, plan: UndoPlan) -> Undone:
    staging = commits.begin_commit(tx, caller, plan.store.id, Permission.UNDO_CHANGES)
    if staging.store.erasures != plan.store.erasures:
        raise _StalePlanError
    entries = load_entries(staging, plan.steps)
    rebased_contents = _rebase_steps(staging, plan.steps, entries)
    if stage_paths(staging, plan.steps, entries):
        raise _StalePlanError
    if plan.result.conflicts:  # the response names memories that the commit does not touch
        record_subject(tx, plan.store.id, ANY_COMMIT)
    commit = _write_steps(staging, caller, plan.steps, entries, rebased_contents)
    effects = {step.memory_id: step.effects for step in plan.steps}
    undos = ((written.memory.id, written.version_id, effects[written.memory.id]) for written in commit.written)
    reversions.record_effects(tx, staging.store, undos)
    return structs.replace(plan.result, seq=commit.seq)


def _write_steps(
    staging: StagingArea,
    caller: Caller,
    steps: list[UndoStep],
    entries: dict[str, StagedMemory],
    rebased_contents: dict[str, Content],
) -> Commit:
    """Only the first batch of content is staged. Later ones are committed empty and then filled in, one at a time."""

    def read_batch(batch: list[UndoStep]) -> dict[str, str]:
        contents = {step.memory_id: rebased_contents.get(step.memory_id, step.new_content) for step in batch}
        return read_contents(staging.tx, staging.store, contents)

    batches = batch_edits((step for step in steps if step.target), _MAX_LOADED_BYTES)
    texts = read_batch(next(batches, []))
    staging.load_contents(entries[memory_id] for memory_id in texts)
    for step in steps:
        if step.target:
            content = texts.get(step.memory_id, "") if step.changes_content else None
            staging.restore_content(entries[step.memory_id], content, step.target.metadata)
    commit = commits.queue_commit(staging, caller, "Undo", allow_unchanged=True, is_last=True)
    for batch in batches:
        rewriting.fill_empty_heads(staging.tx, staging.store, read_batch(batch))
    return commit


def _rebase_steps(staging: StagingArea, steps: list[UndoStep], entries: dict[str, StagedMemory]) -> dict[str, Content]:
    """By memory ID, the new content of each step whose memory was edited since the plan.

    That takes one merge per memory, however many versions the step reverts. Raise `_StalePlanError` if a memory
    changed in another way or was affected by another undo, or if the merges conflict or exceed `_MAX_REBASED_BYTES`.
    """
    tx, store = staging.tx, staging.store
    edited, edited_bytes, current_version_ids = [], 0, {}
    for step in steps:
        current = entry.before if (entry := entries.get(step.memory_id)) else None
        if (current and current.version_id) == (step.live and step.head_id):
            continue
        if not (current and step.live and step.target):
            raise _StalePlanError
        edited_bytes += current.size
        if (current.path, current.metadata) != (step.live.path, step.live.metadata):
            raise _StalePlanError
        edited.append(step)
        current_version_ids[step.memory_id] = current.version_id
    if not edited:
        return {}
    undos = reversions.load_effects(tx, store, (step.memory_id for step in edited))
    if edited_bytes > _MAX_REBASED_BYTES or any(max(undos.get(s.memory_id, [""])) > s.head_id for s in edited):
        raise _StalePlanError
    edited = [step for step in edited if step.changes_content]
    sources = deltas.read_texts(tx, store.key, {step.memory_id: step.head_id for step in edited})
    targets = read_contents(tx, store, {step.memory_id: step.new_content for step in edited})
    currents = deltas.read_texts(tx, store.key, {id: current_version_ids[id] for id in sources})
    try:
        rebased = {id: apply_edit(sources[id], targets[id], currents[id]) for id in sources}
    except RewindConflict:
        raise _StalePlanError from None
    if any(text == currents[id] for id, text in rebased.items()):  # the edit has reverted the same lines
        raise _StalePlanError
    return dict(rebased)
