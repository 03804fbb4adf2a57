"""Descriptions of requests. A client executes them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct, structs

from memloft.model import Listing


class Request[Result](Struct, frozen=True):
    """The response is decoded as `response_type`, and `get_result` then converts it.

    `is_idempotent` is false for a write whose route ignores idempotency keys. It is retried only if it was never sent.
    """

    method: str
    path: str
    response_type: Any
    query: Mapping[str, object] = {}
    body: object = None
    is_idempotent: bool = True
    get_result: Callable[[Any], Result] = lambda response: response


class PagedRequest[Item](Struct, frozen=True):
    """A request that is repeated with each page's cursor, until the last page or, with `is_endless`, forever."""

    first: Request[Listing[Any]]
    get_items: Callable[[Any], Iterable[Item]] = lambda page: page.data
    is_endless: bool = False

    def build_next_request(self, page: Listing[Any]) -> Request[Listing[Any]] | None:
        if not (page.has_more or self.is_endless):
            return None
        return structs.replace(self.first, query={**self.first.query, "cursor": page.next})
