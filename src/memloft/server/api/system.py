"""Health, readiness, metrics and OpenAPI routes."""

import asyncio
from functools import cache
from typing import Any

from msgspec import Struct

from memloft.core.auth.authorization import Permission
from memloft.db import schema
from memloft.errors import Unavailable
from memloft.server import metrics
from memloft.server.api import anthropic, forward, native
from memloft.server.http import openapi
from memloft.server.http.messages import Request
from memloft.server.http.routing import Api, RouteCall

_READINESS_TIMEOUT_SECONDS = 3

api = Api("system", "", max_body_bytes=0)

APIS = [forward.api, native.api, anthropic.api, api]


class Health(Struct):
    status: str = "ok"


@api.get("/healthz", "public")
async def get_health(request: Request) -> Health:
    """200 while the process is running. It does not query the database."""
    return Health()


@api.get("/readyz", "public")
async def get_readiness(request: Request) -> Health:
    """503 unless the database responds and accepts writes, with a schema version that this process can write."""
    db = request.services.db
    try:
        async with asyncio.timeout(_READINESS_TIMEOUT_SECONDS):
            await db.require_writable()
            schema.reject_newer_schema(await db.read(lambda tx: tx.fetch_value(schema.SELECT_VERSION)))
    except TimeoutError:
        raise Unavailable(f"The database did not respond within {_READINESS_TIMEOUT_SECONDS} s.") from None
    return Health()


@api.get("/metrics", Permission.READ_METRICS)
async def get_metrics(call: RouteCall) -> bytes:
    """In Prometheus's text format, for all workers together."""
    return metrics.render_metrics(call.services)


@api.get("/openapi.json", "public")
async def get_openapi(request: Request) -> dict[str, Any]:
    return _build_document()


@cache
def _build_document() -> dict[str, Any]:
    return openapi.build_document([route for api in APIS for route in api.routes])
