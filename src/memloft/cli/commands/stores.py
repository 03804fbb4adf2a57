"""`store create`, `store list` and `store delete`."""

from typing import Annotated

import typer

from memloft.cli.options import StoreName, Yes, format_agent_store_name, get_display_name, with_client
from memloft.cli.output import Json, confirm, print_json, print_note, print_table
from memloft.errors import Invalid
lazy from memloft.client import Client

app = typer.Typer(help="Create, list and delete stores.", no_args_is_help=True)


@app.command("create")
@with_client
def create_store(
    client: Client,
    name: Annotated[str, typer.Argument(help="Usable as STORE while it is unique.")],
    description: Annotated[str, typer.Option(help="Shown to agents that mount the store.")] = "",
    json: Json = False,
) -> None:
    """Create a store and print its ID.

    Example: `memloft store create handbook --description "How we work"`
    """
    store = client.create_store(name, description)
    print_json(store) if json else print(store.id)
    try:
        client.find_store(name)
    except Invalid:
        print_note(f"Another store is named '{name}' too, so other commands now need an ID for either.")


@app.command("list")
@with_client
def list_stores(client: Client, json: Json = False) -> None:
    """List the stores, newest first.

    Example: `memloft store list`
    """
    if json:
        return print_json(list(client.stores()))
    names = {agent.memory_store_id: format_agent_store_name(agent.agent, agent.user) for agent in client.agents()}
    rows = (
        (
            store.id,
            names.get(store.id) or store.name,
            store.status,
            store.entry_count,
            store.total_size,
            store.updated_at,
        )
        for store in client.stores()
    )
    return print_table(["ID", "Name", "Status", "Memories", "Bytes", "Updated"], rows)


@app.command("delete")
@with_client
def delete_store(client: Client, store: StoreName, yes: Yes = False, json: Json = False) -> None:
    """Destroy a store with all its history. This cannot be undone.

    Example: `memloft store delete scratch`
    """
    record = client.store(store)
    name = get_display_name(client, record)
    print_note(f"This destroys '{name}' ({record.id}) and all its history. Memories in it: {record.entry_count:,}.")
    confirm(yes)
    client.delete_store(store)
    print_json({"id": store, "deleted": True}) if json else print_note("Deleted.")
