"""The `backup`, `restore` and `check` commands."""

import shlex
from typing import Annotated

import typer

from memloft import local_files
from memloft.cli.database import Data, DatabaseLocation, DatabaseUrl
from memloft.cli.output import Json, print_json, print_note
from memloft.cli.paths import LocalPath
lazy from memloft.core.maintenance.backup import restore_backup, write_backup
lazy from memloft.core.maintenance.integrity import find_violations


def backup(
    file: Annotated[LocalPath, typer.Argument(dir_okay=False, help="Replaced only if it is an earlier backup.")],
    data: Data,
    database: DatabaseUrl = None,
    json: Json = False,
) -> None:
    """Copy the whole database to one file. Servers may continue to write.

    Example: `memloft backup memloft.backup`
    """
    row_counts = DatabaseLocation(data, database).read(lambda tx: write_backup(tx, file))
    _print_row_counts(f"Wrote {file}", row_counts, json)


def restore(
    file: Annotated[LocalPath, typer.Argument(exists=True, dir_okay=False, help="A file from `memloft backup`.")],
    data: Data,
    database: DatabaseUrl = None,
    json: Json = False,
) -> None:
    """Load a backup of SQLite or PostgreSQL into an empty database of either kind.

    Example: `memloft restore memloft.backup --database postgresql://localhost/memloft`
    """
    row_counts = DatabaseLocation(data, database).write(lambda tx: restore_backup(tx, file))
    _print_row_counts(f"Restored {file}", row_counts, json)
    if not local_files.get_token_path(data).exists():
        options = f"--data {shlex.quote(str(data))}" + (", with the same --database" if database else "")
        print_note(f"Existing tokens remain valid. To save a new admin token: memloft token create --save {options}")


def _print_row_counts(summary: str, row_counts: dict[str, int], json: bool) -> None:
    if json:
        print_json(row_counts)
    else:
        counts = ", ".join(f"{table} {row_counts[table]:,}" for table in ("stores", "memories", "versions"))
        print_note(f"{summary}: {counts}")


def check(data: Data, database: DatabaseUrl = None, json: Json = False) -> None:
    """Verify every hash, count and sequence. Prints each violation, and exits with 1 if there is one.

    Example: `memloft check`
    """
    violations = DatabaseLocation(data, database).read(find_violations)
    if json:
        print_json({"ok": not violations, "faults": violations})
    else:
        print("\n".join(violations) or "ok")
    raise typer.Exit(1 if violations else 0)
