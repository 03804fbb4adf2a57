"""MCP over standard input and output."""

import io
from collections.abc import Awaitable, Callable
from typing import Any, BinaryIO

import anyio
from mcp.server.stdio import stdio_server

from memloft.core.accounts import agents
from memloft.core.services import Services
from memloft.core.workspace.preloading import preload_indexes
from memloft.db import Database
from memloft.mcp import protocol, tools
from memloft.mcp.errors import explain_parse_error


class _MessageStream(io.TextIOWrapper):
    """A stream of JSON-RPC messages, one per line."""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        """Invalid UTF-8 becomes JSON escapes of lone surrogates, which the SDK rejects.

        The SDK's own stream decodes it as U+FFFD, which would be stored in a memory.
        """
        return super().readline(size).encode(errors="backslashreplace").decode()

    def write(self, line: str, /) -> int:
        super().write(explain_parse_error(line.rstrip("\n").encode()).decode() + "\n")
        return len(line)


def _wrap_stream(stream: BinaryIO) -> anyio.AsyncFile[str]:
    return anyio.wrap_file(_MessageStream(stream, "utf-8", "surrogateescape", "\n"))


async def serve(run_tool: Callable[[str, dict[str, Any]], Awaitable[str]]) -> None:
    """Serve until the end of standard input."""
    server = protocol.build_server(lambda _, name, arguments: run_tool(name, arguments))
    with open(0, "rb", closefd=False) as stdin, open(1, "wb", closefd=False) as stdout:
        async with stdio_server(_wrap_stream(stdin), _wrap_stream(stdout)) as (read_stream, write_stream):
            await server.run(read_stream, write_stream, server.create_initialization_options())


async def serve_database(db: Database, agent: str, user: str, label: str | None, run: str) -> None:
    """Serve an agent's workspace directly from `db`, with no server process."""
    services = Services(db)

    async def run_tool(name: str, arguments: dict[str, Any]) -> str:
        caller = await agents.authenticate_local_agent(db, agent, user, label, run)
        return await tools.call_tool(services, caller, name, arguments)

    services.start()
    services.start_task("index preloading", lambda: preload_indexes(db, services.searcher, agent, user))
    try:
        await serve(run_tool)
    finally:
        await services.stop()
