"""The `undo` command."""

from typing import Annotated, Any

import typer

from memloft.cli.options import Actor, DryRun, Run, Seq, Since, StoreName, Until, Yes, parse_span, with_client
from memloft.cli.output import Json, confirm, print_diff, print_json, print_note
from memloft.errors import Conflict
lazy from memloft.client import Client
lazy from memloft.model import UndoConflict, Undone


@with_client
def undo(
    client: Client,
    store: StoreName,
    actor: Actor = None,
    run: Run = None,
    seq: Seq = None,
    since: Since = None,
    until: Until = None,
    path: Annotated[str | None, typer.Option(help="Only this memory.")] = None,
    skip_conflicts: Annotated[
        bool, typer.Option("--skip-conflicts", help="Skip the memories that conflict, and undo the rest.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Revert changes with a new commit, keeping later changes. It needs at least one filter.

    Example: `memloft undo notes --run nightly-42`
    """
    filters: dict[str, Any] = {"actor": actor, "run": run, "seq": seq, "path": path} | parse_span(since, until)
    undone = client.undo(store, dry_run=True, **filters)
    _print_preview(undone, to_stderr=json)
    if undone.conflicts and not skip_conflicts and not dry_run:
        raise Conflict("Nothing was undone. To undo all but the conflicts, add --skip-conflicts.")
    if undone.conflicts and not skip_conflicts:
        print_note(f"Conflicts: {undone.conflict_count:,}. Without --skip-conflicts, this undo would be rejected.")
    if not undone.changes:
        if not undone.conflicts:
            print_note(f"There is nothing to undo: {_explain_empty_undo(undone)}")
    elif not dry_run:
        confirm(yes)
        undone = _apply_preview(client, store, filters, undone, skip_conflicts)
    if json:
        print_json(undone)


def _explain_empty_undo(undone: Undone) -> str:
    if undone.already_undone:
        return f"already undone (changes: {undone.already_undone:,})."
    return "no change matches, or later changes have overwritten it. See `memloft log`."


def _apply_preview(
    client: Client, store: str, filters: dict[str, Any], preview: Undone, skip_conflicts: bool
) -> Undone:
    """Exclude changes that were committed after the preview, even if they match `filters`."""
    last = next(client.changes(store, until=filters["until"], order="desc", page_size=1))
    filters = filters | {"until": min(last.seq, preview.seq)}
    undone = client.undo(store, skip_conflicts=skip_conflicts, **filters)
    _print_conflicts([conflict for conflict in undone.conflicts if conflict not in preview.conflicts])
    if undone.changes:
        print_note(f"Undone at seq {undone.seq}. To revert this: memloft undo {store} --seq {undone.seq}")
    elif not undone.conflicts:
        print_note("There is nothing left to undo.")
    return undone


def _print_preview(undone: Undone, *, to_stderr: bool) -> None:
    for change in undone.changes:
        old_path = None if change.operation == "created" else change.old_path or change.path
        print_diff(old_path, None if change.operation == "deleted" else change.path, change.diff, to_stderr=to_stderr)
    if truncated_count := sum(change.diff_truncated for change in undone.changes):
        print_note(f"Diffs that are truncated or omitted: {truncated_count:,}. To see one, add --dry-run --path PATH.")
    if undone.change_count > len(undone.changes):
        print_note(f"The undo changes {undone.change_count:,} memories. The first {len(undone.changes):,} are shown.")
    _print_conflicts(undone.conflicts)
    if undone.conflict_count > len(undone.conflicts):
        print_note(f"{undone.conflict_count:,} memories conflict. The first {len(undone.conflicts):,} are shown.")


def _print_conflicts(conflicts: list[UndoConflict]) -> None:
    for conflict in conflicts:
        print_note(f"Conflict in {conflict.path or conflict.memory_id}: {conflict.message}")
