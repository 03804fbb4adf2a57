"""Conventions of all native routes: points in history and pagination."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from memloft.core.accounts import mounts
from memloft.core.auth.authentication import Caller
from memloft.core.storage.change_feed import Point
from memloft.errors import Invalid
from memloft.model import Agent, Listing, StoreMount
from memloft.server.api.wire import AwareDatetime
from memloft.server.http.routing import Api
from memloft.text.limits import MAX_NATIVE_BODY_BYTES


class NativeApi(Api):
    def get_key_namespace(self, caller: Caller) -> str:
        return caller.id


api = NativeApi("native", "/api/v1", MAX_NATIVE_BODY_BYTES)


class PageQuery(Struct):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: str = ""


def parse_point(value: int | str | None, param: str) -> Point | None:
    if not isinstance(value, str):
        return value
    if value.isascii() and value.isdigit() and len(value) < 19:
        return int(value)
    return parse_time(value, param, expected="a seq, or an RFC 3339 time")


def parse_time(value: str, param: str, expected: str = "an RFC 3339 time") -> datetime:
    try:
        timestamp: datetime = msgspec.convert(value, AwareDatetime)
    except msgspec.ValidationError:
        raise Invalid(f"{param} must be {expected} such as 2027-01-31T09:00:00Z.", param=param) from None
    return timestamp


def build_listing[T](items: list[T], limit: int, get_cursor: Callable[[T], str]) -> Listing[T]:
    """`items` has one more than `limit` if there is a next page."""
    has_more = len(items) > limit
    return Listing(items[:limit], get_cursor(items[limit - 1]) if has_more else None, has_more)


def encode_agent_cursor(agent: Agent | StoreMount) -> str:
    return f"{agent.identity_id}.{agent.template_id}"


def decode_agent_cursor(cursor: str) -> mounts.AgentKey:
    identity_id, _, template_id = cursor.partition(".")
    return mounts.AgentKey(identity_id, template_id)
