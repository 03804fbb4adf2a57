"""The `/mcp` endpoint: it checks the origin and the token, and passes the request to the MCP transport."""

import asyncio
from importlib import import_module
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from memloft.core.auth.authentication import Credential
from memloft.core.auth.authorization import Permission
from memloft.core.services import Services
from memloft.errors import Forbidden
from memloft.server.api.native import api
from memloft.server.http.guard import Guard
from memloft.server.http.messages import Request, Response
lazy from memloft.mcp.http import HttpTransport

_LOOPBACK_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})


class _TransportLoader:
    """Creates the transport on first use, since importing the MCP SDK takes about a second."""

    def __init__(self) -> None:
        self._transport: HttpTransport | None = None

    async def load_transport(self, services: Services) -> HttpTransport:
        if self._transport is None:
            await asyncio.to_thread(import_module, "memloft.mcp.http")  # in a thread, so other requests are served
            # A concurrent request may have created the transport during the import.
            self._transport = self._transport or HttpTransport(services, api.max_body_bytes)
        return self._transport


class McpEndpoint:
    render_error = staticmethod(api.render_error)

    def __init__(self, method: str, path: str, loader: _TransportLoader) -> None:
        self.method = method
        self.path = path
        self._loader = loader

    async def respond(self, request: Request, params: dict[str, Any]) -> Response:
        if "origin" in request.headers and not _is_trusted_origin(request):
            raise Forbidden("The Origin header is neither a loopback address nor this server's own.", param="Origin")
        guard = Guard(Credential(request.get_bearer_token()), Permission.USE_WORKSPACE)
        caller = await request.services.db.read(guard.check_access)
        if self.method != "POST":  # GET and DELETE apply to a session, and the transport has none
            return Response(405, [("allow", "POST")])
        caller.run = request.get_run_label()
        body = await guard.read_body(request, api.max_body_bytes)
        transport = await self._loader.load_transport(request.services)
        response = await transport.handle_post(caller, request.headers.items(), body, lambda: request.protocol.watch())
        return Response(response.status, [("x-request-id", request.id), *response.headers], response.body)


def build_endpoints() -> list[McpEndpoint]:
    loader = _TransportLoader()
    return [McpEndpoint(method, path, loader) for method in ("POST", "GET", "DELETE") for path in ("/mcp", "/mcp/")]


def _is_trusted_origin(request: Request) -> bool:
    """Whether the page that sent the request is on the loopback interface or on this server.

    After DNS rebinding, Origin and Host both carry the attacker's domain name, so their equality proves nothing. It
    counts only where rebinding is impossible: for an IP address, and for HTTPS, where the browser has verified the
    certificate of that name. A reverse proxy passes the public name in Host or X-Forwarded-Host.
    """
    try:
        origin = urlsplit(request.headers.get("origin", "").lower())
    except ValueError:
        return False
    if origin.scheme not in ("http", "https") or not origin.hostname:
        return False
    if origin.hostname in _LOOPBACK_HOSTS:
        return True
    own_hosts = {request.headers.get(name, "").partition(",")[0].lower() for name in ("host", "x-forwarded-host")}
    return origin.netloc in own_hosts and (origin.scheme == "https" or _is_ip_address(origin.hostname))


def _is_ip_address(hostname: str) -> bool:
    try:
        ip_address(hostname)
    except ValueError:
        return False
    return True
