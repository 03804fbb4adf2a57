"""Conventions of all Forward routes: the prefix, timestamps and pagination."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from memloft.core.auth.authorization import Permission
from memloft.core.queries import Page, PageRequest
from memloft.errors import Invalid
from memloft.model import to_datetimes
from memloft.server.http.routing import Api
from memloft.text.limits import MIB

MAX_PAGE_SIZE = 100


api = Api("forward", "/api/v1/forward", 4 * MIB, Permission.USE_VENDOR_APIS)


def to_whole_seconds(timestamp_us: int) -> datetime:
    return to_datetimes([timestamp_us], whole_seconds=True)[0]


def to_optional_whole_seconds(timestamp_us: int | None) -> datetime | None:
    return None if timestamp_us is None else to_whole_seconds(timestamp_us)


def require_not_blank(text: object, param: str) -> None:
    if isinstance(text, str) and not text.strip():
        raise Invalid(f"{param} must not be blank.", param=param)


class PageQuery(Struct):
    id_prefix: ClassVar[str]

    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_SIZE)] = 20
    after_id: str = ""
    before_id: str = ""

    def __post_init__(self) -> None:
        if self.after_id and self.before_id:
            raise Invalid("Send after_id or before_id, not both.", param="before_id")
        if (cursor := self.after_id or self.before_id) and not cursor.startswith(self.id_prefix):
            param = "after_id" if self.after_id else "before_id"
            raise Invalid(f"{param} must be an ID that starts with '{self.id_prefix}'.", param=param)

    @property
    def page_request(self) -> PageRequest:
        return PageRequest(min(self.limit, MAX_PAGE_SIZE), self.after_id, self.before_id)


class Paged[Item](Struct):
    data: list[Item]
    first_id: str | None
    last_id: str | None
    has_more: bool


def render_page[Item](page: Page[Any], rendered: Iterable[Item]) -> Paged[Item]:
    first_id, last_id = (page.items[0].id, page.items[-1].id) if page.items else (None, None)
    return Paged(list(rendered), first_id, last_id, page.has_more)
