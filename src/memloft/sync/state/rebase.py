"""Rebasing the state onto a server that was restored from an older backup.

Version IDs sort by time, and a feed cursor is a version ID. The restored history lacks the state's cursor, so its
changes below that cursor come from the backup, and those above it were made after the restore.
"""

from collections.abc import Mapping
from itertools import takewhile

from memloft.model import Change
from memloft.sync import erased_text
from memloft.sync.planner.snapshots import BaseFile, RemoteFile
from memloft.sync.remote import RemoteStore
from memloft.sync.state.database import SyncState


def rebase_state(
    remote: RemoteStore, state: SyncState, lost_cursor: str, previous_files: Mapping[str, RemoteFile]
) -> None:
    """Reset each base to the backup's version, so that the changes that the server lost count as local edits.

    `state.remote_files` is the restored store, and `previous_files` is the store as of `lost_cursor`.
    """
    if not any(base.restored for base in state.base_files.values()):
        state.update_settings(lost_cursor=lost_cursor)
    feed = remote.client.changes(remote.store_id, order="desc")
    new_changes = list(takewhile(lambda change: change.version_id > lost_cursor, feed))
    edited_ids = {change.memory_id for change in new_changes}
    new_versions = {(change.memory_id, change.sha256) for change in new_changes}
    paths_by_id = {memory.memory_id: path for path, memory in state.remote_files.items()}
    _flag_reverted_erasures(remote, state, paths_by_id)

    for path, base in list(state.base_files.items()):
        memory = state.remote_files.get(path)
        is_rename_lost = False
        if not memory and (restored_path := paths_by_id.get(base.memory_id)) and restored_path not in state.base_files:
            memory = state.remote_files[restored_path]
            if previous_files.get(path) == base[:2] and (ancestor := find_ancestor(remote, state, base.memory_id)):
                is_rename_lost = remote.to_relative_path(ancestor.path) == restored_path
        has_content = memory and (memory == base[:2] or (memory.memory_id, base.sha256) in new_versions)
        if base.erased or (has_content and not is_rename_lost):
            continue
        if memory and previous_files.get(path) != base[:2] and not base.restored and _has_version(remote, base):
            continue  # the backup is newer than this base
        if not memory:
            rebased = BaseFile(base.memory_id, "")
        elif memory.memory_id in edited_ids:
            ancestor = find_ancestor(remote, state, memory.memory_id)
            rebased = BaseFile(memory.memory_id, (ancestor and ancestor.sha256) or "")
        else:
            rebased = BaseFile(*memory)
        state.delete_base(path)
        state.set_base(path, rebased._replace(identity=base.identity, restored=True))

    state.record_erasures(change for change in new_changes if change.erased)


def find_ancestor(remote: RemoteStore, state: SyncState, memory_id: str) -> Change | None:
    """The memory's last change in the backup, from which both the directory and the restored store descend."""
    lost_cursor = state.settings["lost_cursor"]
    return next((change for change in remote.list_changes(memory_id) if change.version_id <= lost_cursor), None)


def _has_version(remote: RemoteStore, base: BaseFile) -> bool:
    return any(change.sha256 == base.sha256 for change in remote.list_changes(base.memory_id))


def _flag_reverted_erasures(remote: RemoteStore, state: SyncState, paths_by_id: Mapping[str, str]) -> None:
    erased_at = {memory_id: erasure.changed_at for memory_id, erasure in state.erasures.items()}
    for path, base in state.base_files.items():  # format 1 has no record of completed erasures
        if base.erased or erased_text.MARKER in (state.get_base_text(path) or ""):
            erased_at.setdefault(base.memory_id, 0)
    for memory_id in erased_at.keys() & paths_by_id.keys():
        erasure_times = (change.created_at.timestamp() for change in remote.list_changes(memory_id) if change.erased)
        if next(erasure_times, -1) < erased_at[memory_id]:
            state.revert_erasure(memory_id)
