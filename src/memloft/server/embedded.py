"""The application in a background thread of a command's own process, for use without `memloft serve`."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, cast

import httpx
from granian.constants import HTTPModes, Interfaces
from granian.rsgi import Scope
lazy from granian.server.embed.asyncio import Server as GranianServer

from memloft.core.maintenance import scheduler
from memloft.core.services import Services
from memloft.db import Database
from memloft.errors import Unavailable
from memloft.server.app import App

_LOOPBACK_ADDRESS = "127.0.0.1"
_LISTEN_POLL_SECONDS = 0.01


class EmbeddedServer(httpx.BaseTransport):
    """A thread-safe transport to the application's RSGI entry point. The calling code closes `db`."""

    def __init__(self, db: Database) -> None:
        self._services = Services(db)
        self._app = App(self._services)
        self._request_tasks: set[asyncio.Task[None]] = set()
        self._listeners: list[tuple[GranianServer, asyncio.Task[None]]] = []
        self._is_closing = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="memloft-embedded", daemon=True)
        self._thread.start()
        self._loop.call_soon_threadsafe(self._services.start)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        return self._run_on_loop(self._respond(request))

    def listen_on_loopback(self) -> str:
        """Also serve HTTP on a free loopback port, until `close`. Return the URL once it accepts connections."""
        return self._run_on_loop(self._listen())

    def close(self) -> None:
        """Finish the requests in progress, and then the purging and scrubbing that a server does in the background."""
        self._run_on_loop(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run_on_loop[Result](self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _respond(self, request: httpx.Request) -> httpx.Response:
        if self._is_closing:
            raise httpx.ConnectError("The command is exiting.")
        scope = SimpleNamespace(
            method=request.method,
            scheme=request.url.scheme,
            path=request.url.path,
            query_string=request.url.query.decode(),
            headers=request.headers,
        )
        protocol = _BufferedProtocol(request.content)
        await self._call_app(cast(Scope, scope), protocol)
        return protocol.response

    async def _call_app(self, scope: Scope, protocol: Any) -> None:
        task = asyncio.create_task(self._app.__rsgi__(scope, protocol))
        self._request_tasks.add(task)
        task.add_done_callback(self._request_tasks.discard)
        await task

    async def _listen(self) -> str:
        with socket.create_server((_LOOPBACK_ADDRESS, 0)) as probe:
            port = probe.getsockname()[1]
        server = GranianServer(
            self._call_app,
            _LOOPBACK_ADDRESS,
            port,
            interface=Interfaces.RSGI,
            http=HTTPModes.http1,
            websockets=False,
            log_enabled=False,
        )
        task = asyncio.create_task(server.serve())
        self._listeners.append((server, task))
        while not task.done():
            with socket.socket() as probe:
                if probe.connect_ex((_LOOPBACK_ADDRESS, port)) == 0:
                    return f"http://{_LOOPBACK_ADDRESS}:{port}"
            await asyncio.sleep(_LISTEN_POLL_SECONDS)
        raise Unavailable(f"Cannot listen on {_LOOPBACK_ADDRESS} port {port}: {task.exception()}.")

    async def _shut_down(self) -> None:
        self._is_closing = True
        self._services.watcher.close()
        for server, _ in self._listeners:
            server.stop()  # type: ignore[no-untyped-call]
        await asyncio.gather(*self._request_tasks, *(task for _, task in self._listeners), return_exceptions=True)
        await self._services.stop()
        with suppress(Unavailable):  # the pending work is recorded in the database, so the next process resumes it
            await scheduler.run_maintenance(self._services.db)


class _BufferedProtocol:
    """The part of RSGI's HTTP protocol that the application uses, on a request and a response in memory."""

    response: httpx.Response

    def __init__(self, body: bytes) -> None:
        self._body = body

    async def read(self) -> bytes:
        return self._body

    async def reader(self) -> AsyncIterator[bytes]:
        yield self._body

    async def watch(self) -> None:
        """Wait for the client to disconnect, which an in-process client never does."""
        await asyncio.Event().wait()

    def write_bytes(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.response = httpx.Response(status, headers=headers, content=body)
