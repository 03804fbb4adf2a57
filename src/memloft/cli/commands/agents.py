"""`agent add` and `agent list`."""

import sys
from typing import Annotated
lazy from json import dumps

import typer

from memloft.cli.options import DEFAULT_NAME, Label, User, format_agent_store_name, resolve_store_id, with_client
from memloft.cli.output import Json, print_json, print_note, print_table
from memloft.errors import Conflict
lazy from memloft.cli.local_transport import DatabaseNotFound
lazy from memloft.client import Client

app = typer.Typer(help="Add and list agents.", no_args_is_help=True)


@app.command("add")
@with_client
def add_agent(
    client: Client,
    name: Annotated[str, typer.Argument(help="Agents with the same name share a memory.")],
    user: User = DEFAULT_NAME,
    label: Label = None,
    mount: Annotated[
        list[str] | None, typer.Option(metavar="STORE", help="Mount a store read-only. Repeatable.")
    ] = None,
    json: Json = False,
) -> None:
    """Print a token for an agent's memory. NAME selects the memory, and --label names the actor in history.

    Example: `memloft agent add planner --mount handbook`
    """
    if not label and _has_default_store(client, name, user):
        raise Conflict(f"'{name}' already has a memory. To join it, pass --label. Otherwise choose another name.")
    added = client.add_agent(name, user, label=label, mounts=[resolve_store_id(client, store) for store in mount or ()])
    print_json(added) if json else print(added.token)
    store_name = format_agent_store_name(name, user) or added.memory_store_id
    print_note(
        f"Created a new memory, {store_name}." if added.created else f"Joined the memory {store_name} as '{label}'."
    )
    # A script's log must not contain the token.
    secret = added.token if sys.stderr.isatty() else "<token>"
    server = {"type": "http", "url": f"{client.url}/mcp", "headers": {"Authorization": f"Bearer {secret}"}}
    print_note(
        f"To connect an MCP client to `memloft serve`, paste:\n{dumps({'mcpServers': {'memloft': server}}, indent=2)}"
    )


def _has_default_store(client: Client, name: str, user: str) -> bool:
    try:
        return any(agent.memory_store_id for agent in client.agents(agent=name, user=user))
    except DatabaseNotFound:
        return False


@app.command("list")
@with_client
def list_agents(client: Client, json: Json = False) -> None:
    """List the agents and users that have a memory or a mount.

    Example: `memloft agent list`
    """
    if json:
        return print_json(list(client.agents()))
    rows = (
        (agent.agent, agent.user, agent.memory_store_id, ", ".join(mount.name for mount in agent.mounts))
        for agent in client.agents()
    )
    return print_table(["Agent", "User", "Store", "Mounts"], rows)
