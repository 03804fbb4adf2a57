"""The `grep` command."""

from functools import cache, partial
from itertools import chain
from typing import Annotated

import typer
lazy from msgspec import structs

from memloft.cli.options import format_agent_store_name, get_display_name, resolve_store_id, with_client
from memloft.cli.output import Json, print_json, print_note, print_table
from memloft.errors import Forbidden, NotFound
lazy from memloft.client import Client


@with_client
def grep(
    client: Client,
    text: Annotated[str, typer.Argument(help="A literal, not a pattern. Case is ignored.")],
    store_name: Annotated[
        str | None,
        typer.Argument(metavar="STORE", help="An ID, a unique name, or @AGENT[/USER]. Default: every store."),
    ] = None,
    prefix: Annotated[str, typer.Option(help="Only paths that start with this.")] = "",
    json: Json = False,
) -> None:
    """List the lines that contain a text, in one store or in all.

    Example: `memloft grep "Acme Router"`
    """
    store_id = None if store_name is None else resolve_store_id(client, store_name)
    matches = client.grep(text, store_id, prefix=prefix)
    get_name = cache(partial(_fetch_store_name, client))
    if json:
        print_json([{"store": get_name(match.memory_store_id)} | structs.asdict(match) for match in matches])
    elif first_match := next(matches, None):
        rows = (
            (get_name(match.memory_store_id), match.path, match.line, match.text)
            for match in chain([first_match], matches)
        )
        print_table(["Store", "Path", "Line", "Text"], rows)
    else:
        print_note("Nothing matches.")


def _fetch_store_name(client: Client, store_id: str) -> str:
    """Return a default store's @AGENT[/USER], or its ID if it has no such name. Other stores have their own name."""
    try:
        store = client.store(store_id)
        name = get_display_name(client, store)
    except NotFound:  # the store was deleted after it matched
        return store_id
    except Forbidden:  # an agent token cannot read a store's record
        workspace = client.workspace()
        default_store, *mounted_stores = workspace.stores
        if store_id == default_store.memory_store_id:
            return format_agent_store_name(workspace.agent, workspace.user) or store_id
        return next((mount.name for mount in mounted_stores if mount.memory_store_id == store_id), store_id)
    return store_id if store.system_managed and name == store.name else name
