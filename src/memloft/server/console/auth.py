"""Signing in and out, and the static files, which require no session."""

import re
from functools import cache
from pathlib import Path

from memloft.core.auth import sessions
from memloft.core.auth.authentication import Credential
from memloft.core.auth.authorization import Permission
from memloft.core.ids import SECOND
from memloft.db import Transaction
from memloft.errors import Forbidden, NotFound, Unauthenticated
from memloft.server.console.request import ConsoleRequest
from memloft.server.console.routing import get, post
from memloft.server.http.guard import Guard
from memloft.server.http.messages import Response

_CONTENT_TYPES = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
_RELATIVE_URL = re.compile(r"\w[!-~]*", re.ASCII)
_SESSION_KEY_CHARS = 16


@get("/static/{name}", is_public=True)
async def get_static_file(request: ConsoleRequest, name: str) -> Response:
    if name not in _CONTENT_TYPES:
        raise NotFound.for_id("Static file", name)
    return request.build_response(200, f"{_CONTENT_TYPES[name]}; charset=utf-8", _read_static_file(name))


@cache
def _read_static_file(name: str) -> bytes:
    return (Path(__file__).parent / "static" / name).read_bytes()


@get("/", is_public=True)
@get("/login", is_public=True)
async def show_sign_in_form(request: ConsoleRequest) -> Response:
    if not request["code"]:
        return request.render("login.html", rejected_credential=None)
    try:
        # Check the code in a read first, so that an unauthenticated request cannot start a write transaction.
        await request.db.read(Guard(Credential(request["code"], "link"), Permission.USE_CONSOLE).check_access)
        secret = await request.db.write(lambda tx: sessions.redeem_link(tx, request["code"]))
        return _create_session_response(request, secret)
    except Unauthenticated:
        return request.render("login.html", 401, rejected_credential="link")


@post("/login", is_public=True)
async def sign_in(request: ConsoleRequest) -> Response:
    try:
        caller = await request.db.read(Guard(Credential(request["token"].strip()), Permission.USE_CONSOLE).check_access)
        submission = request.create_submission(caller.account)
        return await submission.write(
            lambda tx: _create_session_response(request, sessions.create_session(tx, caller, "browser"))
        )
    except Unauthenticated, Forbidden:
        return request.render("login.html", 401, rejected_credential="token")


@post("/logout")
def sign_out(tx: Transaction, request: ConsoleRequest) -> Response:
    sessions.delete_session(tx, request.session_secret)
    return _redirect_with_cookie(request, "", "/")


def _create_session_response(request: ConsoleRequest, secret: str) -> Response:
    next_path = request["next"] if _RELATIVE_URL.fullmatch(request["next"]) else ""
    return _redirect_with_cookie(request, secret[_SESSION_KEY_CHARS:], f"/~{secret[:_SESSION_KEY_CHARS]}/{next_path}")


def _redirect_with_cookie(request: ConsoleRequest, value: str, url: str) -> Response:
    response = request.redirect_to_url(url)
    max_age = sessions.LIFETIMES["browser"] // SECOND if value else 0
    secure_attribute = "; Secure" if request.origin.startswith("https:") else ""
    cookie = f"{request.cookie_name}={value}; Path=/; Max-Age={max_age}; HttpOnly; SameSite=Lax{secure_attribute}"
    response.headers.append(("set-cookie", cookie))
    return response
