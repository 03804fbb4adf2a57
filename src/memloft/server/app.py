"""The RSGI application of each worker: it routes a request, renders any error, and records the log and metrics."""

import asyncio
import logging
import signal
import time
from typing import Any

from falcon.routing import CompiledRouter
from granian.rsgi import Scope

from memloft.core.services import Services, format_traceback, logger
from memloft.errors import MemloftError, NotFound
from memloft.server import console, mcp_endpoint, metrics
from memloft.server.api import system
from memloft.server.http.messages import Endpoint, Request, Response

_MAX_QUOTED_CHARS = 200


class App:
    def __init__(self, services: Services, access_log: bool = False) -> None:
        self._access_log = access_log
        self._services = services
        services.write_queue.batch_listeners.append(metrics.batch_sizes.observe)
        self._router = CompiledRouter()
        endpoints_by_path: dict[str, dict[str, Endpoint]] = {}
        endpoints: list[Endpoint] = [
            *console.ROUTES,
            *mcp_endpoint.build_endpoints(),
            *(route for api in system.APIS for route in api.routes),
        ]
        for endpoint in endpoints:
            endpoints_by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
        for path, endpoints_by_method in endpoints_by_path.items():
            if "GET" in endpoints_by_method:
                endpoints_by_method["HEAD"] = endpoints_by_method["GET"]
            self._router.add_route(path, endpoints_by_method)

    def __rsgi_init__(self) -> None:
        loop = asyncio.get_event_loop()
        self._services.start()
        # Granian receives signals through the loop's wakeup descriptor, so these handlers do not replace its own.
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop_signal, lambda *_: loop.call_soon_threadsafe(self._services.watcher.close))

    def __rsgi_del__(self) -> None:
        asyncio.get_event_loop().run_until_complete(self._services.stop())
        self._services.db.close()

    async def __rsgi__(self, scope: Scope, protocol: Any) -> None:
        started_at = time.perf_counter()
        request = Request(scope, protocol, self._services)
        route_match: Any = self._router.find(request.path)
        endpoint: Endpoint = (route_match and route_match[0].get(scope.method)) or _FALLBACK_ENDPOINT
        error_detail = ""
        try:
            response = await endpoint.respond(request, route_match and route_match[2])
        except MemloftError as error:
            response = endpoint.render_error(request, error)
            error_detail = f" {error.message}" if error.status >= 500 else ""
        except Exception as error:
            response = endpoint.render_error(request, MemloftError("The server failed. Its log has this request's ID."))
            error_detail = f" {format_traceback(error)}"
        protocol.write_bytes(response.status, response.headers, response.body)

        duration_seconds = time.perf_counter() - started_at
        metrics.get_duration_histogram(endpoint.method, endpoint.path, response.status).observe(duration_seconds)
        if error_detail or self._access_log:
            # Log the route template, since the URL may contain a memory's path or a search query.
            line = f"{endpoint.method} {endpoint.path} {response.status} {duration_seconds * 1000:.1f}ms"
            level = logging.ERROR if error_detail else logging.INFO
            logger.log(level, "%s request_id=%a%s", line, request.id[:_MAX_QUOTED_CHARS], error_detail)


class _FallbackEndpoint:
    """Responds 404 to a request that matches no route, in the format of the API or console that it addressed."""

    method = "ANY"
    path = "unknown"

    async def respond(self, request: Request, params: dict[str, Any]) -> Response:
        raise NotFound(f"Route '{request.scope.method} {request.path[:_MAX_QUOTED_CHARS]}' was not found.")

    def render_error(self, request: Request, error: MemloftError) -> Response:
        api = next((api for api in system.APIS if request.path.startswith(api.prefix)), system.api)
        if api is system.api and "text/html" in request.headers.get("accept", ""):
            return console.render_error_page(request, error)
        return api.render_error(request, error)


_FALLBACK_ENDPOINT = _FallbackEndpoint()
