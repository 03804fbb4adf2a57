"""`ls`, `cat`, `put`, `rm` and `mv`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from memloft.cli.options import At, Message, StoreName, Yes, parse_point, with_client
from memloft.cli.output import Json, confirm, escape_control_characters, print_json, print_note, print_table
from memloft.cli.paths import LocalPath
from memloft.errors import Invalid, NotFound, PreconditionFailed
lazy from memloft.client import Client
lazy from memloft.model import Append, Committed, Delete, Move, Put
lazy from memloft.text.limits import MAX_MEMORY_BYTES, decode_content
lazy from memloft.text.paths import resolve_move_destination

MemoryPath = Annotated[str, typer.Argument(help="The path in the store, such as people/ada.md.")]

_MAX_PREVIEWED_PATHS = 10


@with_client
def ls(
    client: Client,
    store: StoreName,
    prefix: Annotated[str, typer.Argument(help="Only paths that start with this.")] = "",
    at: At = None,
    long: Annotated[bool, typer.Option("--long", "-l", help="Show sizes and times, also in a pipe.")] = False,
    json: Json = False,
) -> None:
    """List a store's memories.

    Example: `memloft ls notes people/ --at 2h`
    """
    files = client.files(store, prefix, at=parse_point(at, end_of_day=True))
    if json:
        print_json(list(files))
    elif long or sys.stdout.isatty():
        print_table(["Path", "Bytes", "Updated"], ((file.path, file.size, file.updated_at) for file in files))
    else:
        print_table(["Path"], ((file.path,) for file in files))


@with_client
def cat(client: Client, store: StoreName, path: MemoryPath, at: At = None, json: Json = False) -> None:
    """Print a memory. In a pipe or file, the output is its exact bytes.

    Example: `memloft cat notes todo.md --at 2027-01-31`
    """
    file = client.read(store, path, at=parse_point(at, end_of_day=True))
    if json:
        print_json(file)
    elif file.content is None:
        raise NotFound(f"That version of '{path}' was redacted.")
    elif sys.stdout.isatty():
        print(escape_control_characters(file.content).removesuffix("\n"))
    else:
        sys.stdout.buffer.write(file.content.encode())


@with_client
def put(
    client: Client,
    store: StoreName,
    path: MemoryPath,
    file: Annotated[LocalPath, typer.Argument(allow_dash=True, help="UTF-8 text; - is standard input.")] = Path("-"),
    append: Annotated[bool, typer.Option("--append", "-a", help="Append instead of replacing.")] = False,
    message: Message = None,
    json: Json = False,
) -> None:
    """Write a memory. The text that it replaces stays in history.

    Example: `echo "Buy oats" | memloft put notes todo.md --append`
    """
    if (is_stdin := file == Path("-")) and sys.stdin.isatty():
        print_note("Type the text, and end it with Ctrl-D.")
    with nullcontext(sys.stdin.buffer) if is_stdin else file.open("rb") as stream:
        content = decode_content(stream.read(MAX_MEMORY_BYTES + 1))
    _print_commit(client.commit(store, [(Append if append else Put)(path, content)], message), json)


@with_client
def rm(
    client: Client,
    store: StoreName,
    path: Annotated[str, typer.Argument(help="A memory, or a directory with a trailing slash.")],
    recursive: Annotated[bool, typer.Option("--recursive", "-r", help="PATH is a directory.")] = False,
    yes: Yes = False,
    message: Message = None,
    json: Json = False,
) -> None:
    """Delete a memory or a directory. History keeps them; to destroy them, see `erase`.

    Example: `memloft rm notes drafts/`
    """
    bare_path = path.removesuffix("/")
    is_directory = recursive or path.endswith("/")
    pages = list(client.file_pages(store, bare_path + "/")) if is_directory else []
    if paths := [file.path for page in pages for file in page.data]:
        overflow = [f"… and {len(paths) - _MAX_PREVIEWED_PATHS:,} more"] if len(paths) > _MAX_PREVIEWED_PATHS else []
        print_note("\n  ".join(["This deletes:", *paths[:_MAX_PREVIEWED_PATHS], *overflow]))
        confirm(yes)
    # --yes approves the directory whatever it contains, so a concurrent write must not fail a script.
    previewed_seq = pages[0].seq if pages and not yes else None
    try:
        _print_commit(client.commit(store, [Delete(bare_path, is_directory, previewed_seq)], message), json)
    except PreconditionFailed as error:
        raise PreconditionFailed(f"{error.message} Nothing was deleted. Run the command again to review it.") from None
    except NotFound:
        if not is_directory and _is_directory(client, store, bare_path):
            raise Invalid(f"'{bare_path}' is a directory. To delete its contents, pass '{bare_path}/'.") from None
        raise


@with_client
def mv(
    client: Client,
    store: StoreName,
    path: Annotated[str, typer.Argument(help="A memory or a directory.")],
    to: Annotated[str, typer.Argument(help="The new path or, with a trailing slash, the directory to move it into.")],
    message: Message = None,
    json: Json = False,
) -> None:
    """Move a memory or a directory. Each memory keeps its ID and history, and nothing is overwritten.

    Example: `memloft mv notes todo.md archive/`
    """
    bare_path = path.removesuffix("/")
    is_directory = _is_directory(client, store, bare_path)
    _print_commit(
        client.commit(store, [Move(bare_path, resolve_move_destination(path, to), is_directory)], message), json
    )


def _is_directory(client: Client, store: str, bare_path: str) -> bool:
    return next(client.files(store, bare_path + "/"), None) is not None


def _print_commit(committed: Committed, json: bool) -> None:
    if json:
        print_json(committed)
    elif not committed.changes:
        print_note("Nothing changed.")
    else:
        first, change_count = committed.changes[0], committed.change_count
        subject = first.path if change_count == 1 else f"{change_count:,} memories"
        print_note(f"{'Moved' if first.old_path else first.operation.capitalize()} {subject} at seq {committed.seq}.")
