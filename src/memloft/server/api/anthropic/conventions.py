"""Conventions of all Anthropic routes: credentials, errors and pagination."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from memloft.core.auth.authorization import Permission
from memloft.errors import Archived, BodyTooLarge, Invalid, MemloftError, Mounted, PathConflict, PreconditionFailed
from memloft.server.api.wire import AwareDatetime, decode_cursor, encode_cursor, unset_to_none
from memloft.server.http.messages import JSON, Request, Response
from memloft.server.http.routing import Api
from memloft.text.limits import MIB
from memloft.validation import convert

View = Literal["basic", "full"]
# A string, because msgspec would parse the query value `2026` as a datetime in seconds since 1970.
TimeText = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]

_PAGE_TOKEN_PREFIX = "page_"
_MAX_PAGE_SIZE_WITH_CONTENT = 20


class AnthropicApi(Api):
    default_idempotency = "ignored"

    def get_secret(self, request: Request) -> str | None:
        return request.get_bearer_token() or request.headers.get("x-api-key")

    def build_headers(self, request: Request, content_type: str = JSON) -> list[tuple[str, str]]:
        return [("content-type", content_type), ("request-id", request.id)]

    def describe_error(self, error: MemloftError) -> tuple[int, dict[str, Any]]:
        match error:
            case PathConflict(details=details):
                path = f"/{details['conflicting_path']}"
                message = f"The path conflicts with the memory at '{path}'."
                return 409, details | {
                    "type": "memory_path_conflict_error",
                    "message": message,
                    "conflicting_path": path,
                }
            case PreconditionFailed():
                message = "The memory has changed: its content does not have the expected hash."
                return 409, {"type": "memory_precondition_failed_error", "message": message}
            case Archived() | Mounted() | MemloftError(code="history_changed"):
                status, error_type = Invalid.status, Invalid.type
            case BodyTooLarge():
                status, error_type = 413, "request_too_large"
            case MemloftError(code="overloaded"):
                status, error_type = 529, "overloaded_error"
            case _:
                status, error_type = error.status, error.type
        return status, {"type": error_type, "message": error.message}

    def render_error(self, request: Request, error: MemloftError) -> Response:
        response = super().render_error(request, error)
        if response.status == 409 or error.code == "outcome_unknown":
            response.headers.append(("x-should-retry", "false"))  # the SDK retries by default, with no idempotency key
        return response


api = AnthropicApi("anthropic", "/v1", 4 * MIB, Permission.USE_VENDOR_APIS)


class PageQuery(Struct):
    """After validation, `page` holds the sort key that the page token encodes."""

    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    page: str = ""

    def __post_init__(self) -> None:
        if self.page:
            token = self.page.removeprefix(_PAGE_TOKEN_PREFIX) if self.page.startswith(_PAGE_TOKEN_PREFIX) else ""
            query_type, self.page = decode_cursor(token, tuple[str, str], "page")
            if query_type != type(self).__name__:
                raise Invalid("page is a token of a different list endpoint.", param="page")
        if getattr(self, "view", None) == "full":
            self.limit = min(self.limit, _MAX_PAGE_SIZE_WITH_CONTENT)

    def encode_page_token(self, key: str) -> str:
        return _PAGE_TOKEN_PREFIX + encode_cursor((type(self).__name__, key))


class TimeRange(Struct):
    since: AwareDatetime | None = field(name="created_at[gte]")
    until: AwareDatetime | None = field(name="created_at[lte]")


class TimeRangeQuery(PageQuery):
    since: TimeText | UnsetType = field(default=UNSET, name="created_at[gte]")
    until: TimeText | UnsetType = field(default=UNSET, name="created_at[lte]")

    def parse_time_range(self) -> TimeRange:
        return convert(
            {"created_at[gte]": unset_to_none(self.since), "created_at[lte]": unset_to_none(self.until)}, TimeRange
        )


class BasicViewQuery(Struct):
    view: View = "basic"


class FullViewQuery(Struct):
    view: View = "full"


class PageOf[Item](Struct):
    data: list[Item]
    next_page: str | None
