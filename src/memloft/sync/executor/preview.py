"""Builds the report of a dry run, including the rounds that would follow a merge or a rename."""

from memloft.sync.executor.merging import merge_texts, resolve_conflict
from memloft.sync.local.directory import LocalDirectory
from memloft.sync.local.scan import compute_sha256
from memloft.sync.planner.conflicts import build_conflict_copy_path
from memloft.sync.planner.steps import Step
from memloft.sync.remote import RemoteStore
from memloft.sync.report import ConflictCopy, MovedFile, Report
from memloft.sync.state.database import SyncState


def preview_steps(
    steps: list[Step], directory: LocalDirectory, remote: RemoteStore, state: SyncState, report: Report
) -> None:
    merges = {}
    for step in steps:
        if step.deletes_in_store or step.deletes_in_directory:
            (report.deleted_in_store if step.deletes_in_store else report.deleted_in_directory).append(step.path)
            continue
        if step.action in ("move_local_aside", "move_remote_aside"):
            side = step.local if step.action == "move_local_aside" else step.remote
            assert side
            report.conflicts.append(ConflictCopy(step.path, build_conflict_copy_path(step.path, side.sha256)))
            continue
        if step.local_path != step.remote_path:
            report.moved.append(MovedFile(step.remote_path if step.action == "push" else step.local_path, step.path))
        is_held = step.local_path in state.holds
        if step.content_action == "merge" and not is_held:
            merges[step.remote_path] = step
        elif step.content_action == "push" and not is_held:
            report.uploaded.append(step.path)
        elif step.content_action == "pull":
            report.downloaded.append(step.path)

    for remote_path, remote_text in remote.read_contents(merges, len(state.remote_files)):
        step = merges[remote_path]
        assert step.local
        local_text = directory.read_file(step.local_path, step.local.sha256)
        text = merge_texts(remote, state, step, local_text, remote_text)
        if text is None:
            text, copy_text = resolve_conflict(step, local_text, remote_text)
            report.conflicts.append(
                ConflictCopy(step.path, copy := build_conflict_copy_path(step.path, compute_sha256(copy_text)))
            )
            report.uploaded.append(copy)
        elif text != remote_text:
            report.merged.append(step.path)
        (report.downloaded if text == remote_text else report.uploaded).append(step.path)
