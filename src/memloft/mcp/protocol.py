"""Registers the tools with a server of the MCP SDK, independent of the transport."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from memloft import __version__
from memloft.core.services import format_traceback, logger
from memloft.errors import MemloftError
from memloft.mcp.tools import INSTRUCTIONS, TOOLS, Tool

type Context = ServerRequestContext[Any]


def _describe_tool(tool: type[Tool]) -> types.Tool:
    [schema] = msgspec.json.schema_components([tool])[1].values()
    del schema["title"]
    return types.Tool(
        name=tool.name,
        title=f"Memory: {tool.__name__.lower()}",
        description=" ".join(schema.pop("description").split()),
        input_schema=schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.is_read_only,
            destructive_hint=tool.is_destructive,
            idempotent_hint=tool.is_read_only,
            open_world_hint=False,
        ),
    )


def build_server(run_tool: Callable[[Context, str, dict[str, Any]], Awaitable[str]]) -> Server[Any]:
    """`run_tool` gets the name of a known tool. A `MemloftError` that it raises becomes a result for the model."""
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # the SDK logs the content of unparsable messages
    tool_list = types.ListToolsResult(tools=[_describe_tool(tool) for tool in TOOLS.values()])
    schemas = {tool.name: tool.input_schema for tool in tool_list.tools}

    async def list_tools(context: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return tool_list

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool. The tools are {', '.join(TOOLS)}.")
        try:
            text, is_error = await run_tool(context, params.name, params.arguments or {}), False
        except MemloftError as error:
            text, is_error = error.message, True
        except Exception as error:
            logger.error("An MCP tool failed: %s", format_traceback(error))
            text, is_error = "The memory server failed. Its log has the traceback.", True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)

    return Server(
        "memloft",
        version=__version__,
        instructions=INSTRUCTIONS,
        get_tool_input_schema=schemas.get,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
