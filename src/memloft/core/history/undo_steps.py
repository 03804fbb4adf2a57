"""The steps of an undo, one for each memory that it changes: reading their content, and staging their paths."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from memloft.batching import batch_by_size
from memloft.core.history.reversions import Effects
from memloft.core.history.rewind import Content, MemoryState, StoredContent, get_length
from memloft.core.storage import deltas
from memloft.core.storage.staging import StagedMemory, StagingArea
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import PathConflict
from memloft.model import Operation, UndoConflict


class UndoStep(Struct):
    """Change a memory from `live`, its version `head_id`, to `target`. None means deleted."""

    memory_id: str
    head_id: str
    live: MemoryState | None
    target: MemoryState | None
    effects: Effects

    @property
    def operation(self) -> Operation:
        return "deleted" if self.target is None else "updated" if self.live else "created"

    @property
    def path(self) -> str:
        state = self.target or self.live
        assert state, "a step always changes its memory"
        return state.path

    @property
    def old_path(self) -> str | None:
        return self.live.path if self.live and self.live.path != self.path else None

    @property
    def old_content(self) -> Content:
        return self.live.content if self.live else ""

    @property
    def new_content(self) -> Content:
        return self.target.content if self.target else ""

    @property
    def changes_content(self) -> bool:
        return self.old_content != self.new_content


def batch_edits(steps: Iterable[UndoStep], max_size: int) -> Iterator[list[UndoStep]]:
    """Batches of the steps that change content, by the size of their old and new content."""
    edits = (step for step in steps if step.changes_content)
    return batch_by_size(edits, lambda step: get_length(step.old_content) + get_length(step.new_content), max_size)


def read_contents(tx: Transaction, store: Store, contents: Mapping[str, Content]) -> dict[str, str]:
    """Resolve the references in `contents`. Both mappings are by memory ID."""
    version_ids = {id: content.version_id for id, content in contents.items() if isinstance(content, StoredContent)}
    texts = {id: content for id, content in contents.items() if isinstance(content, str)}
    return texts | deltas.read_texts(tx, store.key, version_ids)


def load_entries(staging: StagingArea, steps: Iterable[UndoStep]) -> dict[str, StagedMemory]:
    """By memory ID, the entry of each step whose memory is live. Content is not loaded."""
    entries = staging.load_memories((step.memory_id for step in steps), content=False)
    return {str(entry.id): entry for entry in entries}


def stage_paths(staging: StagingArea, steps: list[UndoStep], entries: dict[str, StagedMemory]) -> list[UndoConflict]:
    """Delete, move and undelete the memories, adding the undeleted ones to `entries`.

    Return the conflict of each step whose target path is occupied. `staging` must then be discarded.
    """
    placed = [step for step in steps if step.operation == "created" or step.old_path]
    for step in steps:
        if step.operation == "deleted" or step.old_path:
            staging.delete_memory(entries[step.memory_id])
    staging.load_paths(step.path for step in placed)
    conflicts: dict[str, UndoConflict] = {}

    def record_conflict(memory_id: str, path: str | None, message: str) -> None:
        conflicts[memory_id] = UndoConflict(path, memory_id, "path_taken", message)

    for step in placed:
        try:
            if step.live:
                staging.move_memory(entries[step.memory_id], step.path)
            else:
                entries[step.memory_id] = staging.undelete_memory(step.memory_id, step.path)
        except PathConflict as error:
            record_conflict(step.memory_id, step.path, error.message)
    for entry, conflict in staging.find_path_conflicts():
        record_conflict(str(entry.id), entry.path, conflict.message)

    # A memory that cannot move blocks the step that targets its path, and so on along a chain of renames.
    steps_by_path = {step.path: step for step in placed if step.memory_id not in conflicts}
    blocked = [step for step in placed if step.memory_id in conflicts]
    while blocked:
        if (path := blocked.pop().old_path) and (next_step := steps_by_path.pop(path, None)):
            record_conflict(next_step.memory_id, path, f"A memory already exists at '{path}'.")
            blocked.append(next_step)
    return list(conflicts.values())
