"""A memory's history as text for a model."""

from memloft.core.auth.authorization import Permission
from memloft.core.storage import change_feed, stores, versions
from memloft.core.storage.change_feed import ChangeFilter
from memloft.core.workspace.formatting import truncate_text
from memloft.core.workspace.layout import Workspace
from memloft.core.workspace.viewing import MAX_VIEW_CHARS, find_file
from memloft.errors import Invalid, NotFound
from memloft.model import to_datetime
from memloft.text.diff import format_unified_diff

_MAX_CHANGES = 20
_MAX_DIFFS = 5
_MAX_DIFF_CHARS = 1500
_FULL_HISTORY_HINT = "A person can see all with `memloft log`."


def describe_history(workspace: Workspace, path: str) -> str:
    """List the changes to the memory that is or was at `path`, newest first, with diffs of the latest ones."""
    if not path:
        raise Invalid("The root of the memory has no history. Name a file in it.")
    tx = workspace.tx
    store, store_path = workspace.resolve_path(path)
    store = stores.get_store(tx, workspace.caller, store.id, Permission.READ_HISTORY)
    file = find_file(workspace, path)
    change_filter = ChangeFilter(memory_id=file.memory_id) if file else ChangeFilter(path=store_path)
    page = change_feed.read_feed(tx, store, change_filter, None, _MAX_CHANGES, descending=True)
    if not page.items:
        raise NotFound(f"No memory is or was at {path}. Name a file; directories have no history.")
    lines = [f"Changes to {path}, newest first:"]
    for index, version in enumerate(page.items):
        move_note = f", moved from {version.old_path}" if version.old_path else ""
        timestamp = f"{to_datetime(version.created_at):%Y-%m-%d %H:%M:%S} UTC"
        lines.append(f"seq {version.seq}, {timestamp}: {version.operation} by {version.actor_name}{move_note}")
        if index < _MAX_DIFFS and (before_and_after := versions.read_before_and_after(tx, store, version)):
            diff = format_unified_diff(*before_and_after)
            lines.append(truncate_text(diff, _MAX_DIFF_CHARS, "View the file for its current text.").rstrip("\n"))
    if page.has_more:
        lines.append(f"[Only the latest {_MAX_CHANGES} changes are shown. {_FULL_HISTORY_HINT}]")
    return truncate_text("\n".join(filter(None, lines)), MAX_VIEW_CHARS, _FULL_HISTORY_HINT)
