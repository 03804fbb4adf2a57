"""MCP over streamable HTTP. It is stateless, so that any worker can serve any request, and responses are JSON."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from memloft.core.auth.authentication import Caller
from memloft.core.services import Services
from memloft.mcp import protocol, tools
from memloft.mcp.errors import explain_parse_error

type _AsgiMessage = MutableMapping[str, Any]

_CALLER_KEY = "memloft.caller"


@dataclass
class BufferedResponse:
    """Collects what an ASGI application sends. `headers` omits Content-Length, since `body` may be replaced."""

    status: int = 500
    headers: list[tuple[str, str]] = field(default_factory=list)
    body: bytes = b""

    async def send(self, message: _AsgiMessage) -> None:
        self.status = message.get("status", self.status)
        headers = message.get("headers", ())
        self.headers += [(name.decode(), value.decode()) for name, value in headers if name != b"content-length"]
        self.body += message.get("body", b"")


class HttpTransport:
    """Passes authenticated requests to the SDK's session manager, which is an ASGI application."""

    def __init__(self, services: Services, max_body_bytes: int) -> None:
        self._services = services
        self._max_body_bytes = max_body_bytes
        self._manager: StreamableHTTPSessionManager
        self._is_running = asyncio.Event()
        services.start_task("MCP sessions", self._run_manager)

    async def handle_post(
        self,
        caller: Caller,
        headers: Iterable[tuple[str, str]],
        body: bytes,
        wait_for_disconnect: Callable[[], Awaitable[object]],
    ) -> BufferedResponse:
        pending_messages = [{"type": "http.request", "body": body}]

        async def receive() -> _AsgiMessage:
            if pending_messages:
                return pending_messages.pop()
            await wait_for_disconnect()
            return {"type": "http.disconnect"}

        scope = {
            "type": "http",
            "method": "POST",
            "path": "/mcp",
            "query_string": b"",
            "headers": [(name.encode(), value.encode()) for name, value in headers],
            _CALLER_KEY: caller,
        }
        response = BufferedResponse()
        await self._is_running.wait()
        await self._manager.handle_request(scope, receive, response.send)
        if response.status == 400:
            response.body = explain_parse_error(response.body)
        return response

    async def _run_manager(self) -> None:
        """A manager can run only once, so each restart of this task creates one."""
        self._manager = StreamableHTTPSessionManager(
            protocol.build_server(self._call_tool),
            json_response=True,
            stateless=True,
            max_request_body_size=self._max_body_bytes,
        )
        async with self._manager.run():
            self._is_running.set()
            try:
                await asyncio.Event().wait()
            finally:
                self._is_running.clear()

    async def _call_tool(self, context: protocol.Context, name: str, arguments: dict[str, Any]) -> str:
        assert context.request
        return await tools.call_tool(self._services, context.request.scope[_CALLER_KEY], name, arguments)
