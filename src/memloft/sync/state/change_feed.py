"""Updates the state's remote snapshot from the store's change feed."""

from memloft.errors import Conflict, NotFound
from memloft.model import Change
from memloft.sync.planner.snapshots import RemoteFile
from memloft.sync.remote import RemoteStore
from memloft.sync.state.database import SyncState
from memloft.sync.state.rebase import rebase_state


def read_change_feed(remote: RemoteStore, state: SyncState) -> bool:
    """Return True if the server was restored and `state` was rebased. Costs one request if nothing has changed."""
    if cursor := state.settings.get("cursor"):
        try:
            _apply_changes(remote, state, cursor, None)
            return False
        except Conflict as error:
            if error.code != "history_changed":
                raise
    previous_files = state.remote_files
    remote_files, seq = remote.list_files()
    state.set_remote_files(remote_files)
    if cursor:
        rebase_state(remote, state, cursor, previous_files)
    _apply_changes(remote, state, None, seq + 1)
    return bool(cursor)


def _apply_changes(remote: RemoteStore, state: SyncState, cursor: str | None, since: int | None) -> None:
    latest_changes: dict[str, Change] = {}
    erased_changes: list[Change] = []
    has_more = True
    while has_more:
        page = remote.client.poll(remote.store_id, cursor, since=since)
        latest_changes |= {change.memory_id: change for change in page.data}
        erased_changes += [change for change in page.data if change.erased]
        cursor, has_more = page.next, page.has_more
    if latest_changes:
        remote_files = {
            path: memory for path, memory in state.remote_files.items() if memory.memory_id not in latest_changes
        }
        for change in latest_changes.values():
            if change.operation != "deleted" and (path := remote.to_relative_path(change.path)):
                remote_files[path] = RemoteFile(
                    change.memory_id, change.sha256 or _read_live_hash(remote, str(change.path))
                )
        state.set_remote_files(remote_files)
        state.record_erasures(erased_changes, force=True)
    state.update_settings(cursor=str(cursor))


def _read_live_hash(remote: RemoteStore, path: str) -> str:
    """The feed omits the hash of a redacted version, even if that version is the live one."""
    try:
        return remote.client.read(remote.store_id, path).sha256 or ""
    except NotFound:
        return ""
