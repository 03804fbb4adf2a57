"""`log` and `diff`."""

import sys
from itertools import islice
from typing import Annotated

import typer

from memloft.cli.options import Actor, Run, Seq, Since, StoreName, Until, parse_span, with_client
from memloft.cli.output import Json, print_diff, print_json, print_note, print_table
from memloft.errors import Invalid, NotFound
lazy from memloft.client import Client
lazy from memloft.model import Change
lazy from memloft.text.diff import format_unified_diff

OptionalPath = Annotated[str | None, typer.Argument(help="Only this memory.")]


@with_client
def log(
    client: Client,
    store: StoreName,
    path: OptionalPath = None,
    actor: Actor = None,
    run: Run = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=1, metavar="N", help="Default: 50 on a terminal, else all.")
    ] = None,
    json: Json = False,
) -> None:
    """List changes with their actors, newest first.

    Example: `memloft log notes --since 2h --actor planner`
    """
    max_rows = limit or (50 if sys.stdout.isatty() and not json else None)
    page_size = min((max_rows or 1000) + 1, 1000)
    changes = client.changes(
        store, path=path, actor=actor, run=run, order="desc", page_size=page_size, **parse_span(since, until)
    )
    selected = islice(changes, max_rows)
    if json:
        return print_json(list(selected))
    rows = map(_build_log_row, selected)
    print_table(["Seq", "Time", "Actor", "Run", "Change", "Path", "Message"], rows)
    if not limit and next(changes, None):
        print_note("There are more changes: raise --limit.")
    return None


def _build_log_row(change: Change) -> list[object]:
    path = _format_path(change)
    return [change.seq, change.created_at, change.actor.name, change.run, change.operation, path, change.message]


def _format_path(change: Change) -> str:
    path = change.path or ("(erased)" if change.erased else "(redacted)")
    return f"{change.old_path} -> {path}" if change.old_path else path


@with_client
def diff(
    client: Client,
    store: StoreName,
    path: OptionalPath = None,
    seq: Seq = None,
    since: Since = None,
    until: Until = None,
    json: Json = False,
) -> None:
    """Show how memories changed over a span of commits; by default, in the last one.

    Example: `memloft diff notes --since 1d`
    """
    if seq and (since or until):
        raise Invalid("Pass either --seq, or --since and --until.")
    span = {"since": seq, "until": seq} if seq else parse_span(since, until)
    if span["since"] is None:
        last = next(client.changes(store, path=path, until=span["until"], order="desc", page_size=1), None)
        span = {"since": last.seq, "until": last.seq} if last else {"until": 0}
    first_and_last: dict[str, tuple[Change, Change]] = {}
    for change in client.changes(store, path=path, **span):
        first_and_last[change.memory_id] = (first_and_last.get(change.memory_id, (change,))[0], change)
    diffs = []
    for first, last in first_and_last.values():
        old_path = None if first.operation == "created" else first.old_path or first.path
        new_path = None if last.operation == "deleted" else last.path
        old, new = (
            _read_content(client, store, old_path, first.seq - 1),
            _read_content(client, store, new_path, last.seq),
        )
        if old is None or new is None or last.path is None:
            print_note(f"{_format_path(last)}: a version was redacted or erased.")
        elif (old_path, old) != (new_path, new):
            diffs.append({"old_path": old_path, "path": new_path, "diff": format_unified_diff(old, new)})
            if not json:
                print_diff(old_path, new_path, str(diffs[-1]["diff"]))
    if json:
        print_json(diffs)


def _read_content(client: Client, store: str, path: str | None, at: int) -> str | None:
    try:
        return client.read(store, path, at=at).content if path else ""
    except NotFound:
        return None
