"""HTTP requests and responses, on Granian's RSGI interface."""

import uuid
from random import getrandbits
from typing import Any, Protocol

from granian.rsgi import RSGIProtocolClosed, RSGIProtocolError, RSGIReadError, Scope
from msgspec import Struct

from memloft.core.services import Services
from memloft.errors import BodyTooLarge, Invalid, MemloftError
from memloft.text.limits import MAX_RUN_CHARS

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"

# Request IDs reuse the middle of one UUID: generating a whole uuid4 costs as much as checking the token.
_UUID_MIDDLE = str(uuid.uuid4())[8:24]


class Response(Struct, gc=False):
    status: int
    headers: list[tuple[str, str]]
    body: bytes = b""


class Request:
    __slots__ = ("headers", "id", "path", "protocol", "scope", "services")

    def __init__(self, scope: Scope, protocol: Any, services: Services) -> None:
        self.scope = scope
        self.protocol = protocol
        self.services = services
        self.path = scope.path
        self.headers = scope.headers
        self.id: str = self.headers.get("x-request-id") or f"{getrandbits(32):08x}{_UUID_MIDDLE}{getrandbits(48):012x}"

    def get_ascii_header(self, name: str) -> str | None:
        """Granian hides a value that is not ASCII. This raises `Invalid` for one, so that it is not ignored."""
        if name not in self.headers:
            return None
        value: str | None = self.headers.get(name)
        if value is None:
            raise Invalid(f"The {name} header must be printable ASCII.", param=name)
        return value

    def get_bearer_token(self) -> str | None:
        scheme, _, secret = self.headers.get("authorization", "").partition(" ")
        return str(secret).strip() if scheme.lower() == "bearer" else None

    def get_run_label(self) -> str | None:
        run = self.get_ascii_header("x-memloft-run")
        if run and len(run) > MAX_RUN_CHARS:
            raise Invalid(
                f"X-Memloft-Run is {len(run)} characters; the limit is {MAX_RUN_CHARS}.", param="X-Memloft-Run"
            )
        return run or None

    async def read_body(self, max_bytes: int) -> bytes:
        """A larger body is rejected before it is read whole."""
        try:
            if length := self.headers.get("content-length"):
                _check_body_size(int(length), max_bytes)
                return bytes(await self.protocol.read())
            body = bytearray()
            async for chunk in self.protocol.reader():
                body += chunk
                _check_body_size(len(body), max_bytes)
            return bytes(body)
        except RSGIProtocolClosed, RSGIProtocolError, RSGIReadError:
            raise Invalid("The request body ended early.") from None


def _check_body_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise BodyTooLarge(f"The request body is over the limit of {max_bytes} bytes.")


class Endpoint(Protocol):
    """Handles one method on one path."""

    method: str
    path: str

    async def respond(self, request: Request, params: dict[str, Any]) -> Response: ...

    def render_error(self, request: Request, error: MemloftError) -> Response: ...
