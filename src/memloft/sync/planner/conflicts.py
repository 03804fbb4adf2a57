"""Conflict copies, and conflicts between a file and a directory at one path."""

from pathlib import PurePosixPath

from memloft.sync.planner.steps import Step
from memloft.text.paths import list_ancestors


def build_conflict_copy_path(path: str, sha256: str) -> str:
    """The name derives from the content's `sha256`, so a sync that is repeated after a crash creates the same copy."""
    name = PurePosixPath(path)
    suffix = name.suffix if len(name.suffix) <= 10 else ""
    return str(name.with_name(f"{name.name.removesuffix(suffix)[:50]}.conflict-{sha256[:8]}{suffix}"))


def resolve_path_conflicts(steps: list[Step]) -> list[Step]:
    """Move aside each file whose path is a directory on the other side, and defer the steps below that path."""
    remaining = {
        step.path: step
        for step in steps
        if (step.local or step.remote) and not (step.deletes_in_store or step.deletes_in_directory)
    }
    conflicting_paths = {ancestor for path in remaining for ancestor in list_ancestors(path) if ancestor in remaining}
    move_steps = [
        step._replace(action="move_local_aside" if step.local and step.local_path == step.path else "move_remote_aside")
        for step in map(remaining.__getitem__, conflicting_paths)
        if step.action != "hold"
    ]
    return move_steps + [
        step for step in steps if conflicting_paths.isdisjoint([step.path, *list_ancestors(step.path)])
    ]
