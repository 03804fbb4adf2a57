"""A request to the console: its fields and session, and the responses to it.

Browsers send a cookie to every port of a host, so the cookie holds only part of a session's secret. The rest, the
session key, is in the URL: every page that requires a session is under `/~{key}/`.
"""

import re
from typing import Any
from urllib.parse import urlencode, urlsplit

from memloft.core.auth.authentication import Caller, Credential, hash_secret
from memloft.core.auth.authorization import Permission
from memloft.core.ids import generate_secret
from memloft.errors import Invalid, MemloftError, Unauthenticated
from memloft.server.console.submissions import Submission
from memloft.server.http.guard import Guard
from memloft.server.http.messages import Request, Response
lazy from memloft.server.console.rendering import render_template

_SESSION_ROOT = re.compile(r"/~([0-9a-f]+)/")
_MAX_INTEGER_DIGITS = 17

# Memories are untrusted, because models write them after reading the web. Only the console's own files may load.
_SECURITY_HEADERS = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
]


class ConsoleRequest:
    """`request["name"]` is a field of the query or form, and empty if it is absent.

    The route sets `caller` once the session is authenticated and, for a POST, `submission`.
    """

    caller: Caller
    submission: Submission

    def __init__(self, http: Request) -> None:
        self.http = http
        self.services, self.db = http.services, http.services.db
        self.fields: dict[str, str] = {}
        self._root_path, session_key = match.group(0, 1) if (match := _SESSION_ROOT.match(http.path)) else ("/", "")
        # The name includes the port, so that two servers on one host do not overwrite each other's cookie.
        port = http.headers.get("host", "").rpartition(":")[2]
        self.cookie_name = f"memloft_session_{port}" if port.isdigit() else "memloft_session"
        cookies = (cookie.strip().partition("=") for cookie in http.headers.get("cookie", "").split(";"))
        self.session_secret = session_key + next((value for name, _, value in cookies if name == self.cookie_name), "")

    def __getitem__(self, name: str) -> str:
        return self.fields.get(name, "")

    def get_integer(self, name: str) -> int | None:
        if not (text := self[name]):
            return None
        if not (text.isascii() and text.isdigit() and len(text) <= _MAX_INTEGER_DIGITS):
            raise Invalid(f"{name} must be a non-negative integer of at most {_MAX_INTEGER_DIGITS} digits.")
        return int(text)

    def get_multiline_text(self, name: str) -> str:
        """The field with LF line endings. A form sends every newline as CRLF."""
        return self[name].replace("\r\n", "\n")

    @property
    def guard(self) -> Guard:
        return Guard(Credential(self.session_secret, "browser"), Permission.USE_CONSOLE)

    @property
    def is_signed_in(self) -> bool:
        return hasattr(self, "caller")

    @property
    def form_token(self) -> str:
        """The CSRF token of the session."""
        return hash_secret(f"form {self.session_secret}")

    @staticmethod
    def generate_nonce() -> str:
        return generate_secret("")

    @property
    def origin(self) -> str:
        headers = self.http.headers
        is_secure = self.http.scope.scheme == "https" or headers.get("x-forwarded-proto") == "https"
        return f"{'https' if is_secure else 'http'}://{headers.get('host', '')}"

    def create_submission(self, account: str, store_id: str | None = None) -> Submission:
        return Submission(self.db, account, self.http.path, self.fields, store_id)

    def build_url(self, *segments: str, **query: object) -> str:
        """`segments` are not escaped, so they must be literals or IDs. User input belongs in `query`."""
        return self._root_path + "/".join(segments) + _encode_query(**query)

    def build_response(self, status: int, content_type: str, body: bytes) -> Response:
        headers = [*_SECURITY_HEADERS, ("content-type", content_type), ("x-request-id", self.http.id)]
        return Response(status, headers, body)

    def redirect(self, *segments: str, **query: object) -> Response:
        """Redirect to a page of the current session."""
        return self.redirect_to_url(self.build_url(*segments, **query))

    def redirect_to_url(self, url: str) -> Response:
        return Response(303, [*_SECURITY_HEADERS, ("location", url), ("x-request-id", self.http.id)])

    def render(self, template_name: str, status: int = 200, **context: Any) -> Response:
        accept_language = self.http.headers.get("accept-language", "")
        html = render_template(template_name, accept_language, request=self, url=self.build_url, **context)
        return self.build_response(status, "text/html; charset=utf-8", html.encode())

    def render_error(self, error: MemloftError) -> Response:
        if not isinstance(error, Unauthenticated):
            return self.render("error.html", error.status, error=error)
        scope = self.http.scope
        if scope.method != "POST":
            return self.redirect_to_url(self._build_sign_in_url(scope.path, scope.query_string))
        referrer = urlsplit(self.http.headers.get("referer", ""))
        sign_in_url = self._build_sign_in_url(referrer.path, referrer.query)
        return self.render("session_ended.html", error.status, sign_in_url=sign_in_url)

    def _build_sign_in_url(self, path: str, query: str) -> str:
        """The sign-in page, which continues to the page at `path` in the browser's current session."""
        return "/" + _encode_query(next=f"{path.removeprefix(self._root_path)}?{query}".rstrip("?"))


def _encode_query(**params: object) -> str:
    non_empty = {name: value for name, value in params.items() if value not in (None, "")}
    return f"?{urlencode(non_empty)}" if non_empty else ""
