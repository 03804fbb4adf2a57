"""The `erase` command."""

import sys
from functools import cache
from typing import Annotated, Any
lazy from getpass import getpass

import typer

from memloft.cli.options import DryRun, Yes, get_display_name, resolve_store_id, with_client
from memloft.cli.output import Json, confirm, format_cell, print_json, print_note
from memloft.errors import Invalid, NotFound
lazy from memloft.cli.local_transport import DatabaseNotFound
lazy from memloft.client import Client
lazy from memloft.model import Destroyed, Erased, Remaining
lazy from memloft.text.limits import decode_content, strip_secret_input

_TEXT_OPTION_HINT = "--text takes no value: it prompts for the text, or reads it from standard input."


@with_client
def erase(
    client: Client,
    name: Annotated[str | None, typer.Argument(metavar="STORE", help="Optional with --text.")] = None,
    path: Annotated[str | None, typer.Argument(help="A memory's current or former path.")] = None,
    text: Annotated[bool, typer.Option("--text", help="Takes no value: reads a hidden prompt or a pipe.")] = False,
    user: Annotated[str | None, typer.Option(metavar="ID", help="A user, by external ID.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Destroy a memory, a text or a user in all of history. This cannot be undone.

    Examples: `memloft erase notes keys.md`, `memloft erase --text --yes < secret.txt`, `memloft erase --user 1042`
    """
    if [bool(path), text, bool(user)].count(True) != 1 or (user and name):
        hint = f" {_TEXT_OPTION_HINT}" if text else ""
        raise Invalid(f"Specify one target: STORE PATH, [STORE] --text, or --user ID.{hint}")
    try:
        store = None if name is None else resolve_store_id(client, name)
    except DatabaseNotFound:
        raise
    except NotFound:
        if text:  # the name may be the secret, so the message omits it
            raise NotFound(f"No store has that name. {_TEXT_OPTION_HINT}") from None
        raise
    target: dict[str, Any] = {"store": store, "path": path, "user": user, "text": _read_secret() if text else None}
    erased = client.erase(dry_run=True, **target)
    _print_preview(client, erased, is_text_erasure=text)
    if not dry_run:
        confirm(yes)
        # --yes approves every copy of a text, so an agent that keeps copying it must not block the erasure.
        erased = client.erase(if_fingerprint=None if yes and text else erased.fingerprint, **target)
        print_note("Erased. Backups and other copies are not affected." if erased.destroyed else "Nothing was erased.")
    if json:
        print_json(erased)


def _read_secret() -> str:
    # typer's prompt would print before disabling echo
    raw_text = getpass("Text to erase: ", sys.stderr) if sys.stdin.isatty() else decode_content(sys.stdin.buffer.read())
    if not (text := strip_secret_input(raw_text)):
        raise Invalid("--text read an empty text from standard input. Nothing was erased.")
    return text


def _print_preview(client: Client, erased: Erased, *, is_text_erasure: bool) -> None:
    get_store_name = cache(lambda store: get_display_name(client, client.store(store)))

    def format_location(item: Destroyed | Remaining) -> str:
        if item.path:
            return f"{item.path} in {get_store_name(item.memory_store_id)}"
        return f"{get_store_name(item.id)} ({item.id})" if item.id == item.memory_store_id else item.id

    if not erased.destroyed:
        print_note("No memory, message or metadata contains the text. Matching is exact and case-sensitive.")
    else:
        print_note(
            "This replaces the text with [erased], and keeps the rest, in:" if is_text_erasure else "This destroys:"
        )
    for item in erased.destroyed:
        if item.first_written_by:
            origin = f"first written by {item.first_written_by.name} at {format_cell(item.first_written_at)}"
            print_note(f"  {format_location(item)} (versions: {item.count:,}), {origin}")
            for excerpt in item.excerpts:
                print_note(f"    line {excerpt.line}: {format_cell(excerpt.text)}")
            if item.match_count > len(item.excerpts):
                print_note(f"    … and {item.match_count - len(item.excerpts):,} more")
        else:
            counts_by_kind = {"store": f", memories: {item.count:,}", "messages": f", commits: {item.count:,}"}
            print_note(f"  {item.kind} {format_location(item)}{counts_by_kind.get(item.kind, '')}")
    if erased.remaining:
        print_note("This remains:")
    for remainder in erased.remaining:
        print_note(f"  {remainder.kind.replace('_', ' ')} {format_location(remainder)}")
