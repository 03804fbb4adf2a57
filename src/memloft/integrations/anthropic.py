"""Anthropic's memory tool on a memloft workspace, for the SDK's tool runner. Needs `memloft[anthropic]`."""

import asyncio
from typing import Any

from memloft.client import Client
from memloft.errors import Invalid

try:
    from anthropic.lib.tools import ToolError
    from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
except ImportError as error:
    raise ImportError("The memory tool needs an extra: install memloft[anthropic].") from error


def _execute_command(client: Client, command: Any) -> str:
    try:
        result = client.run_memory_tool(command.model_dump(exclude_none=True, warnings=False))
    except Invalid as error:
        raise ToolError(f"Error: {error.message}") from error
    if result.is_error:
        raise ToolError(result.content)
    return result.content


class MemoryTool(BetaAbstractMemoryTool):
    """The parameters are those of `Client`. `token` must be an agent's."""

    def __init__(self, url: str | None = None, token: str | None = None, *, run: str | None = None) -> None:
        super().__init__()
        self.client = Client(url, token, run=run)

    def execute(self, command: Any) -> str:
        return _execute_command(self.client, command)

    view = create = str_replace = insert = delete = rename = execute


class AsyncMemoryTool(BetaAsyncAbstractMemoryTool):
    """`MemoryTool`, for `AsyncAnthropic`."""

    def __init__(self, url: str | None = None, token: str | None = None, *, run: str | None = None) -> None:
        super().__init__()
        self.client = Client(url, token, run=run)

    async def execute(self, command: Any) -> str:
        return await asyncio.to_thread(_execute_command, self.client, command)

    view = create = str_replace = insert = delete = rename = execute
