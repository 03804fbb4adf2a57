"""A JSON route is declared once, by a decorated function. Validation and `/openapi.json` are both derived from it.

A handler's parameters are the fields of its path, and `query` and `body`, whose annotations are their types. A plain
function also takes `(tx, caller)`, and runs as one read (GET) or one write. A coroutine takes a `RouteCall` instead.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, cast, get_origin, get_type_hints

import msgspec

from memloft.core.auth.authentication import Caller, Credential
from memloft.core.auth.authorization import Permission
from memloft.core.storage.idempotency import IdempotentRequest
from memloft.core.storage.write_batch import StoreWrite
from memloft.db import Transaction
from memloft.errors import Invalid, MemloftError
from memloft.server.http.guard import Guard
from memloft.server.http.messages import JSON, TEXT, Request, Response
from memloft.text.limits import check_text
from memloft.validation import convert, parse_json, parse_pairs

# How a route treats an Idempotency-Key. A required key is valid for as long as the resource that the route creates.
type IdempotencyMode = Literal["optional", "required", "ignored"]

_MAX_KEY_BYTES = 256
_encode_json = msgspec.json.Encoder().encode


class ErrorDetail(msgspec.Struct):
    type: str
    message: str
    code: str | msgspec.UnsetType = msgspec.UNSET
    param: str | msgspec.UnsetType = msgspec.UNSET


class ErrorReply(msgspec.Struct, tag="error"):
    request_id: str
    error: ErrorDetail


class Api:
    """A family of routes and its conventions. The defaults are Forward's; other APIs override some.

    A caller needs `base_permissions` for every route, in addition to the route's own permission.
    """

    default_idempotency: IdempotencyMode = "optional"

    def __init__(self, name: str, prefix: str, max_body_bytes: int, *base_permissions: Permission) -> None:
        self.name = name
        self.prefix = prefix
        self.max_body_bytes = max_body_bytes
        self.base_permissions = base_permissions
        self.routes: list[Route] = []
        self.get = partial(self._declare_route, "GET")
        self.post = partial(self._declare_route, "POST")
        self.delete = partial(self._declare_route, "DELETE")

    def _declare_route[Handler: Callable[..., Any]](
        self,
        method: str,
        path: str,
        permission: Permission | Literal["public"],
        *,
        status: int = 200,
        idempotency: IdempotencyMode | None = None,
    ) -> Callable[[Handler], Handler]:
        """The handler of a public route is a coroutine that takes only the `Request`."""
        required = permission if isinstance(permission, Permission) else None
        mode = "ignored" if method == "GET" else idempotency or self.default_idempotency

        def register(handler: Handler) -> Handler:
            self.routes.append(Route(self, method, self.prefix + path, required, status, mode, handler))
            return handler

        return register

    def get_secret(self, request: Request) -> str | None:
        return request.get_bearer_token()

    def build_headers(self, request: Request, content_type: str = JSON) -> list[tuple[str, str]]:
        return [("content-type", content_type), ("x-request-id", request.id)]

    def get_key_namespace(self, caller: Caller) -> str | None:
        """What separates idempotency keys within an account."""
        return caller.identity_id

    def describe_error(self, error: MemloftError) -> tuple[int, dict[str, Any]]:
        """The HTTP status, and the `error` object of the body."""
        code = {"code": error.code} if error.code else {}
        return error.status, {"type": error.type, "message": error.message, **code, **error.details}

    def render_error(self, request: Request, error: MemloftError) -> Response:
        status, detail = self.describe_error(error)
        headers = self.build_headers(request)
        if status == 401:
            headers.append(("www-authenticate", "Bearer"))
        elif error.status == 503:
            headers.append(("retry-after", "1"))
        return Response(status, headers, _encode_json({"type": "error", "request_id": request.id, "error": detail}))


class Route:
    """Checks run in this order: token (401), permission (403), input (400), idempotency key, then the handler."""

    def __init__(
        self,
        api: Api,
        method: str,
        path: str,
        permission: Permission | None,
        status: int,
        idempotency: IdempotencyMode,
        handler: Callable[..., Any],
    ) -> None:
        self.api, self.method, self.path, self.status, self.handler = api, method, path, status, handler
        self.permission, self.idempotency = permission, idempotency
        hints = get_type_hints(handler, include_extras=True)
        self.query_type, self.body_type, self.response_type = hints.get("query"), hints.get("body"), hints["return"]
        fields = msgspec.structs.fields(self.query_type) if self.query_type else ()
        self._list_names = frozenset(field.encode_name for field in fields if get_origin(field.type) is list)
        self._is_coroutine = inspect.iscoroutinefunction(handler)
        self.render_error = api.render_error

    async def respond(self, request: Request, params: dict[str, Any]) -> Response:
        if self.permission is None:
            result = await self.handler(request)
        else:
            credential = Credential(self.api.get_secret(request))
            guard = Guard(credential, self.permission, params.get("identity_id"), self.api.base_permissions)
            if self.method == "GET" and not self._is_coroutine:
                result = await request.services.db.read(partial(self._handle_read, request, guard, params))
            else:
                result = await self._handle_call(request, guard, params)
        if self.response_type is bytes:
            return Response(self.status, self.api.build_headers(request, TEXT), result)
        return Response(self.status, self.api.build_headers(request), _encode_json(result))

    def _handle_read(self, request: Request, guard: Guard, params: dict[str, Any], tx: Transaction) -> Any:
        caller = guard.check_access(tx)
        self._parse_url(request, params)
        return self.handler(tx, caller, **params)

    async def _handle_call(self, request: Request, guard: Guard, params: dict[str, Any]) -> Any:
        call = RouteCall(request, guard, await request.services.db.read(guard.check_access))
        self._parse_url(request, params)
        if self.method != "GET":
            call.caller.run = request.get_run_label()
            document = parse_json(await guard.read_body(request, self.api.max_body_bytes))
            if self.body_type:
                params["body"] = convert(document, self.body_type)
            if self.idempotency != "ignored" and not getattr(params.get("body"), "dry_run", False):
                call.idempotent_request = self._parse_idempotency_key(request, call.caller, document)
        if self._is_coroutine:
            return await self.handler(call, **params)
        return await call.write(lambda tx: self.handler(tx, call.caller, **params))

    def _parse_url(self, request: Request, params: dict[str, Any]) -> None:
        check_text(request.path, "The URL")
        if self.query_type:
            fields = parse_pairs(request.scope.query_string, self._list_names)
            params["query"] = convert(fields, self.query_type, from_strings=True)

    def _parse_idempotency_key(self, request: Request, caller: Caller, document: Any) -> IdempotentRequest | None:
        key = request.get_ascii_header("idempotency-key")
        if key is None:
            key = request.get_ascii_header("x-idempotency-key")
        if key is None and self.idempotency == "optional":
            return None
        if not key or len(key) > _MAX_KEY_BYTES:
            raise Invalid(f"Send an Idempotency-Key header of 1 to {_MAX_KEY_BYTES} bytes.", param="Idempotency-Key")
        scope = (self.api.get_key_namespace(caller), self.method, request.path, key)
        body = (request.scope.query_string if self.query_type else "", document)
        return IdempotentRequest(caller.account, scope, body, is_permanent=self.idempotency == "required")


class RouteCall:
    """An authorized request, for a handler whose work is not exactly one transaction."""

    __slots__ = ("caller", "db", "guard", "idempotent_request", "services")

    def __init__(self, request: Request, guard: Guard, caller: Caller) -> None:
        self.guard = guard
        self.caller = caller
        self.services = request.services
        self.db = request.services.db
        self.idempotent_request: IdempotentRequest | None = None

    async def get_cached_response(self) -> msgspec.Raw | None:
        """For a handler that does costly work before it writes."""
        cached = await self.db.read(self.idempotent_request.get_cached_response) if self.idempotent_request else None
        return msgspec.Raw(cached) if cached else None

    async def write(self, work: Callable[[Transaction], Any]) -> Any:
        """Run the write that produces the response, unless one is cached for the request's idempotency key."""
        if (request := self.idempotent_request) is None:
            return await self.db.write(work)
        cached = await self.db.write(lambda tx: request.execute_once(tx, lambda tx: _encode_json(work(tx)).decode()))
        return msgspec.Raw(cached)

    async def commit[T, Rendered](self, write: StoreWrite[T], render: Callable[[T], Rendered]) -> Rendered:
        """Like `write`, for a commit that can share its transaction with others."""
        if (request := self.idempotent_request) is None:
            return render(await self.services.write_queue.submit(write))
        cached = await self.services.write_queue.submit(
            write.make_idempotent(request, lambda result: _encode_json(render(result)).decode())
        )
        return cast("Rendered", msgspec.Raw(cached))
