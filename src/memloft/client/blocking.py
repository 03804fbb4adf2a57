"""The synchronous client, which executes the requests of `Routes` on a transport."""

import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, Self

lazy import httpx

from memloft.client import network, settings
from memloft.client.exchange import Exchange
from memloft.client.requests import PagedRequest, Request
from memloft.client.routes import Routes


def _bind_request[**Params, Result](
    build_request: Callable[Concatenate[Routes, Params], Request[Result]],
) -> Callable[Concatenate[Client, Params], Result]:
    @functools.wraps(build_request)
    def method(self: Client, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        return self._execute(build_request(self._routes, *args, **kwargs))

    return method


def _bind_paged_request[**Params, Item](
    build_request: Callable[Concatenate[Routes, Params], PagedRequest[Item]],
) -> Callable[Concatenate[Client, Params], Iterator[Item]]:
    @functools.wraps(build_request)
    def method(self: Client, /, *args: Params.args, **kwargs: Params.kwargs) -> Iterator[Item]:
        return self._iterate(build_request(self._routes, *args, **kwargs))

    return method


class Client:
    """A thread-safe client of a memloft server. `store` is always a store's ID, and a point is a `seq` or a time.

    `url` and `token` default to MEMLOFT_URL and MEMLOFT_TOKEN, and then to the local server and the token file in the
    `data` directory. `run` labels every write. An httpx `transport` replaces the network, and `token` then has no
    default. Closing the client closes its transport.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        run: str | None = None,
        retries: int = 3,
        data: Path | None = None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self.url = settings.resolve_url(url)
        resolved_token = None if transport and token is None else settings.resolve_token(token, self.url, data)
        headers = settings.build_headers(resolved_token, run)
        self.transport = transport or network.create_transport(httpx.HTTPTransport, self.url)
        self._http = httpx.Client(
            base_url=self.url, headers=headers, timeout=httpx.Timeout(600, connect=10), transport=self.transport
        )
        self._routes = Routes(self.url)
        self._max_retries = retries
        self._token_path = resolved_token.source if resolved_token else None

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _execute[Result](self, request: Request[Result]) -> Result:
        exchange = Exchange(request, self.url, self._max_retries, self._token_path)
        http_request = exchange.encode_request(self._http)
        while True:
            try:
                response = self._http.send(http_request)
            except httpx.TransportError as error:
                time.sleep(exchange.record_transport_error(error))
            else:
                if response.is_success:
                    return exchange.decode_result(response)
                time.sleep(exchange.record_error_response(response))

    def _iterate[Item](self, paged_request: PagedRequest[Item]) -> Iterator[Item]:
        request: Request[Any] | None = paged_request.first
        while request:
            page = self._execute(request)
            yield from paged_request.get_items(page)
            request = paged_request.build_next_request(page)

    create_store = _bind_request(Routes.create_store)
    stores = _bind_paged_request(Routes.stores)
    store = _bind_request(Routes.store)
    find_store = _bind_request(Routes.find_store)
    update_store = _bind_request(Routes.update_store)
    archive_store = _bind_request(Routes.archive_store)
    delete_store = _bind_request(Routes.delete_store)
    mounts = _bind_paged_request(Routes.mounts)

    read = _bind_request(Routes.read)
    files = _bind_paged_request(Routes.files)
    file_pages = _bind_paged_request(Routes.file_pages)
    commit = _bind_request(Routes.commit)
    put = _bind_request(Routes.put)
    append = _bind_request(Routes.append)
    replace = _bind_request(Routes.replace)
    move = _bind_request(Routes.move)
    delete = _bind_request(Routes.delete)
    search = _bind_request(Routes.search)
    grep = _bind_paged_request(Routes.grep)

    changes = _bind_paged_request(Routes.changes)
    poll = _bind_request(Routes.poll)
    follow = _bind_paged_request(Routes.follow)
    undo = _bind_request(Routes.undo)
    erase = _bind_request(Routes.erase)

    add_agent = _bind_request(Routes.add_agent)
    agents = _bind_paged_request(Routes.agents)

    workspace = _bind_request(Routes.workspace)
    search_workspace = _bind_request(Routes.search_workspace)
    run_memory_tool = _bind_request(Routes.run_memory_tool)
    run_mcp_tool = _bind_request(Routes.run_mcp_tool)

    console_link = _bind_request(Routes.console_link)
    tokens = _bind_paged_request(Routes.tokens)
    revoke_token = _bind_request(Routes.revoke_token)
