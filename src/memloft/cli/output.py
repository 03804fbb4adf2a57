"""Printing results to stdout and messages to stderr. Control characters in user text never reach a terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated

import typer
lazy import msgspec
lazy from rich.cells import cell_len

from memloft.errors import Invalid

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_MAX_COLUMN_WIDTH = 50
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Tabs and line feeds are not escaped."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def format_cell(value: object) -> str:
    if isinstance(value, datetime):
        local_time = value.astimezone()
        return (
            f"{local_time:%Y-%m-%d %H:%M:%S}" if sys.stdout.isatty() else f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        )
    return "" if value is None else escape_control_characters(str(value)).replace("\n", "\\n").replace("\t", "\\t")


def print_note(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr)


def print_json(result: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(result)).decode()
    print(_CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print an aligned table on a terminal, and tab-separated values in a pipe."""
    lines = ([format_cell(cell) for cell in row] for row in rows)
    if not sys.stdout.isatty():
        sys.stdout.writelines("\t".join(line) + "\n" for line in lines)
        return
    # No cell is wrapped, so that an ID or a run can be copied.
    table = [list(headings), *lines]
    widths = [min(max(map(cell_len, column)), _MAX_COLUMN_WIDTH) for column in zip(*table, strict=True)]
    for line in table:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        typer.secho("  ".join(cells).rstrip(), bold=line is table[0] or None)


def print_diff(old_path: str | None, new_path: str | None, hunks: str, *, to_stderr: bool = False) -> None:
    """Print a unified diff: coloured on a terminal, and verbatim in a pipe so that `patch` accepts it."""
    stream = sys.stderr if to_stderr else sys.stdout
    header = f"--- {f'a/{old_path}' if old_path else '/dev/null'}\n+++ {f'b/{new_path}' if new_path else '/dev/null'}\n"
    if not stream.isatty():
        stream.write(header + hunks)
        return
    typer.secho(escape_control_characters(header), bold=True, nl=False, err=to_stderr)
    for line in escape_control_characters(hunks).split("\n")[:-1]:
        typer.secho(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[0]), err=to_stderr)


def confirm(yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Invalid("Nothing was changed: confirmation needs a terminal. Add --yes to proceed.")
    typer.confirm("Proceed?", abort=True, err=True)
