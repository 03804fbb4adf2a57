"""The `search` command."""

import sys
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal

import typer

from memloft.cli.options import StoreName, parse_point, with_client
from memloft.cli.output import Json, escape_control_characters, format_cell, print_json, print_note, print_table
from memloft.errors import Invalid
lazy from memloft.client import Client, Hits
lazy from memloft.model import Hit

_TIME_HELP = "An age such as 2h, a date, or an RFC 3339 time."


@with_client
def search(
    client: Client,
    store: StoreName,
    query: Annotated[list[str], typer.Argument(help="Words, or a whole question.")],
    prefix: Annotated[str, typer.Option(help="Only paths that start with this.")] = "",
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, max=1000, metavar="N", help="The maximum number of hits.")
    ] = 10,
    mode: Annotated[
        Literal["hybrid", "keyword"] | None,
        typer.Option(help="hybrid also matches by meaning. Default: hybrid if a model is installed."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help=f"Only memories last updated at or after this. {_TIME_HELP}")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help=f"Only memories last updated at or before this. {_TIME_HELP}")
    ] = None,
    json: Json = False,
) -> None:
    """Find memories by content and path, best match first.

    Example: `memloft search notes "when do we ship?"`
    """
    hits = client.search(
        store,
        " ".join(query),
        prefix=prefix,
        limit=limit,
        highlight=True,
        mode=mode,
        since=_parse_time(since, "--since"),
        until=_parse_time(until, "--until", end_of_day=True),
    )
    if json:
        print_json(hits)
    elif not hits:
        print_note("Nothing matches.")
    elif sys.stdout.isatty():
        print("\n\n".join(map(_format_hit, hits)))
    else:
        print_table(["Path", "Line", "Snippet"], ((hit.path, hit.line, hit.snippet) for hit in hits))
    sys.stdout.flush()  # the notes follow the hits, also when both streams share a pipe
    _print_notes(hits)


def _parse_time(text: str | None, option: str, *, end_of_day: bool = False) -> datetime | None:
    """Unlike `parse_point`, it rejects a seq."""
    with suppress(Invalid):
        if isinstance(point := parse_point(text, end_of_day=end_of_day), datetime | None):
            return point
    raise Invalid(f"{option} '{text}' is not a time. Try 2h, 2027-01-31 or 2027-01-31T09:00:00Z.")


def _print_notes(hits: Hits) -> None:
    for word, correction in hits.corrections.items():
        print_note(f"Searched for '{correction}' instead of '{word}'.")
    if hits.has_more:
        print_note("There are more results. Raise --limit, or narrow the search.")
    if hits.notice:
        print_note(hits.notice)


def _format_hit(hit: Hit) -> str:
    text = "".join(
        typer.style(escape_control_characters(part), fg="yellow", bold=True)
        if is_match
        else escape_control_characters(part)
        for part, is_match in hit.split_snippet()
    )
    location = f"{typer.style(format_cell(hit.path), fg='magenta')}:{hit.line}"
    return f"{location}  {typer.style(format_cell(hit.updated_at), dim=True)}\n  " + text.replace("\n", "\n  ")
