"""Listing, issuing and revoking tokens."""

from memloft.core.auth import tokens
from memloft.db import Transaction
from memloft.server.console.request import ConsoleRequest
from memloft.server.console.routing import get, post
from memloft.server.http.messages import Response

_PAGE_SIZE = 50


@get("/tokens")
def list_tokens(tx: Transaction, request: ConsoleRequest) -> Response:
    active_tokens = tokens.list_active_tokens(tx, request.caller, request["after"], _PAGE_SIZE + 1)
    return request.render("tokens.html", tokens=active_tokens[:_PAGE_SIZE], has_more=len(active_tokens) > _PAGE_SIZE)


@post("/tokens")
def issue_token(tx: Transaction, request: ConsoleRequest) -> Response:
    return request.render(
        "new_token.html", secret=tokens.issue_admin_token(tx, request.caller, request["name"]), added=None
    )


@post("/tokens/{token_id}/revoke")
def revoke_token(tx: Transaction, request: ConsoleRequest, token_id: str) -> Response:
    tokens.revoke_token(tx, request.caller, token_id)
    return request.redirect("tokens", notice="revoked")
