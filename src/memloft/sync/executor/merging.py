"""Merges a file that both sides edited. A sync and its dry run share these functions."""

from memloft.sync.planner.steps import Step
from memloft.sync.remote import RemoteStore
from memloft.sync.state.database import SyncState
from memloft.sync.state.rebase import find_ancestor
from memloft.text.limits import MAX_MEMORY_BYTES
from memloft.text.merge import merge


def merge_texts(remote: RemoteStore, state: SyncState, step: Step, local_text: str, remote_text: str) -> str | None:
    """Return None if the edits conflict, or the result exceeds `MAX_MEMORY_BYTES`."""
    base_text = read_base_text(remote, state, step)
    merged = None if base_text is None else merge(base_text, remote_text, local_text)
    return merged if merged is not None and len(merged.encode()) <= MAX_MEMORY_BYTES else None


def resolve_conflict(step: Step, local_text: str, remote_text: str) -> tuple[str, str]:
    """Return the text for the path and the text for the conflict copy. After a restore, the local text is newer."""
    return (local_text, remote_text) if step.base and step.base.restored else (remote_text, local_text)


def read_base_text(remote: RemoteStore, state: SyncState, step: Step) -> str | None:
    """A restored base may contain erased text, so it is read from the server and never written to the state."""
    if not (step.base and step.base.restored):
        return state.get_base_text(step.base_path)
    ancestor = find_ancestor(remote, state, step.base.memory_id)
    return remote.read_version(ancestor) if ancestor else None
