"""Registering the console's routes, and authenticating and dispatching their requests.

A synchronous handler takes `(tx, request)` and runs as one read (GET) or one idempotent write (POST). A coroutine takes
only the `ConsoleRequest`, and writes through `request.submission`.
"""

import hmac
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from memloft.errors import Forbidden, Invalid, MemloftError, Unauthenticated
from memloft.server.console.request import ConsoleRequest
from memloft.server.http.messages import Request, Response
from memloft.text.limits import MAX_MEMORY_BYTES, check_text
from memloft.validation import parse_pairs

_MAX_FORM_BYTES = 7 * MAX_MEMORY_BYTES  # a form encodes a line feed as %0D%0A


class ConsoleRoute:
    def __init__(self, method: str, path: str, is_public: bool, handler: Callable[..., Any]) -> None:
        self.method, self._is_public, self._handler = method, is_public, handler
        self.path = path if is_public else "/~{key}" + path

    async def respond(self, http: Request, params: dict[str, Any]) -> Response:
        request = ConsoleRequest(http)
        params.pop("key", None)
        check_text(http.path, "The URL")
        request.fields = parse_pairs(http.scope.query_string)
        if self.method == "POST":
            if http.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
                raise Forbidden("This form was sent from another site.")
            request.fields |= parse_pairs((await http.read_body(_MAX_FORM_BYTES)).decode("latin-1"))
            request.fields["nonce"] = request["nonce"] or request.generate_nonce()
        try:
            if not self._is_public and (cached_response := await self._authenticate(request, params.get("store_id"))):
                return cached_response
            if inspect.iscoroutinefunction(self._handler):
                response: Response = await self._handler(request, **params)
            else:
                run_transaction = request.db.read_long if self.method == "GET" else request.submission.write
                response = await run_transaction(lambda tx: self._handler(tx, request, **params))
            return response
        except MemloftError as error:
            return request.render_error(error)

    async def _authenticate(self, request: ConsoleRequest, store_id: str | None) -> Response | None:
        """Set `caller` and `submission`, or return the cached response to a submission that ended its own session."""
        if "cookie" in (headers := request.http.headers) and headers.get("cookie") is None:
            raise Invalid(  # Granian withholds the whole header, and cookies are shared among ports
                "Another application on this host has set a cookie that is not ASCII, and it hides the console's. "
                "Clear this host's cookies, or use another of its names."
            )
        try:
            request.caller = await request.db.read(request.guard.check_access)
        except Unauthenticated:
            if self.method == "POST":
                response = await request.create_submission(request["account"]).find_response()
                if response and not response.body:  # only a redirect: a page may contain a token
                    return response
            raise
        if self.method == "POST":
            if not hmac.compare_digest(request["form_token"].encode(), request.form_token.encode()):
                raise Forbidden("This form has expired or does not belong to this session. Reload its page.")
            request.submission = request.create_submission(request.caller.account, store_id)
        return None

    def render_error(self, request: Request, error: MemloftError) -> Response:
        return render_error_page(request, error)


def render_error_page(request: Request, error: MemloftError) -> Response:
    return ConsoleRequest(request).render_error(error)


ROUTES: list[ConsoleRoute] = []


def _register_route[Handler: Callable[..., Any]](
    method: str, path: str, *, is_public: bool = False
) -> Callable[[Handler], Handler]:
    def register_handler(handler: Handler) -> Handler:
        ROUTES.append(ConsoleRoute(method, path, is_public, handler))
        return handler

    return register_handler


get = partial(_register_route, "GET")
post = partial(_register_route, "POST")
