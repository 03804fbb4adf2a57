"""The `mcp` command."""

import os
import signal
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated
lazy import asyncio
lazy import secrets

import typer

from memloft.cli.database import Data, DatabaseLocation, DatabaseUrl
from memloft.cli.options import DEFAULT_NAME, Label, User, reject_empty_url
from memloft.cli.output import print_note
from memloft.errors import Invalid
lazy from memloft.client import Client
lazy from memloft.core.accounts.agents import validate_agent_request
lazy from memloft.core.auth.tokens import SECRET_PREFIXES
lazy from memloft.mcp import stdio
lazy from memloft.model import AgentRequest


def mcp(
    data: Data,
    agent: Annotated[str, typer.Option(metavar="NAME", help="Agents with one name share a memory.")] = DEFAULT_NAME,
    user: User = DEFAULT_NAME,
    label: Label = None,
    database: DatabaseUrl = None,
    url: Annotated[
        str | None, typer.Option(envvar="MEMLOFT_URL", callback=reject_empty_url, help="Relay to this server instead.")
    ] = None,
    token: Annotated[
        str | None, typer.Option(envvar="MEMLOFT_TOKEN", help="An agent or admin token for --url.")
    ] = None,
) -> None:
    """Serve an agent's memory as MCP over stdio. Needs no running server. Each process is a separate run.

    Example: `claude mcp add memloft -- memloft mcp --agent coder`
    """
    validate_agent_request(request := AgentRequest(agent=agent, user=user, label=label))
    run = f"mcp-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    if not url and token is not None and token.startswith(SECRET_PREFIXES["agent"]):
        raise Invalid("An agent token requires a server: pass --url. To use the database directly, omit the token.")
    if sys.stdin.isatty():
        print_note(
            "This waits for an MCP client on standard input. Add the command to a client's settings; Ctrl-C stops it."
        )
    with ExitStack() as cleanup:
        _install_signal_handlers(cleanup)
        if url:
            client = cleanup.enter_context(_create_agent_client(url, token, data, request, run, cleanup))
            asyncio.run(stdio.serve(lambda name, arguments: asyncio.to_thread(client.run_mcp_tool, name, arguments)))
        else:
            with closing(DatabaseLocation(data, database).open(create=True, older_schema="migrate")) as db:
                asyncio.run(stdio.serve_database(db, agent, user, label, run))


def _create_agent_client(
    url: str, token: str | None, data: Path, request: AgentRequest, run: str, cleanup: ExitStack
) -> Client:
    """An admin token is exchanged for a new agent token, which `cleanup` revokes."""
    agent, user = str(request.agent), str(request.user)
    if not (token and token.startswith(SECRET_PREFIXES["agent"])):
        admin_client = cleanup.enter_context(Client(url, token, data=data, retries=0))
        added_agent = admin_client.add_agent(agent, user, label=request.label)
        cleanup.callback(admin_client.revoke_token, added_agent.token_id)
        token = added_agent.token
    elif (agent, user, request.label) != (DEFAULT_NAME, DEFAULT_NAME, None):
        raise Invalid("An agent token already determines the agent, user and label. Omit --agent, --user and --label.")
    return Client(url, token, run=run, retries=1)


def _install_signal_handlers(cleanup: ExitStack) -> None:
    def exit_immediately(*_: object) -> None:
        """A normal exit would join the thread that is blocked on standard input."""
        try:
            cleanup.close()
        finally:
            os._exit(0)

    signal.signal(signal.SIGINT, exit_immediately)
    signal.signal(signal.SIGTERM, exit_immediately)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it
        signal.signal(signal.SIGHUP, exit_immediately)
