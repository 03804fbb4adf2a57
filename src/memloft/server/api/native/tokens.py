"""Native routes for tokens and console links."""

from msgspec import Struct

from memloft.core.auth import sessions, tokens
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.db import Transaction
from memloft.model import ConsoleLink, Listing, Revoked, Token, to_datetime
from memloft.server.api.native.conventions import PageQuery, api, build_listing
from memloft.server.api.wire import Flag


class RevokeQuery(Struct):
    issued: Flag = "false"


@api.get("/tokens", Permission.MANAGE_TOKENS)
def list_tokens(tx: Transaction, caller: Caller, query: PageQuery) -> Listing[Token]:
    """The tokens that are neither revoked nor expired."""
    items = [
        Token(
            token.id,
            token.name,
            token.kind,
            token.created_by,
            to_datetime(token.expires_at) if token.expires_at else None,
        )
        for token in tokens.list_active_tokens(tx, caller, query.cursor, query.limit + 1)
    ]
    return build_listing(items, query.limit, lambda token: token.id)


@api.delete("/tokens/{token_id}", Permission.MANAGE_TOKENS)
def revoke_token(tx: Transaction, caller: Caller, token_id: str, query: RevokeQuery) -> Revoked:
    """With `issued`, also revokes the tokens that this token issued, transitively."""
    return Revoked(tokens.revoke_token(tx, caller, token_id, include_issued=query.issued == "true"))


@api.post("/console_links", Permission.USE_CONSOLE, idempotency="ignored")
def create_console_link(tx: Transaction, caller: Caller) -> ConsoleLink:
    """Creates a link that signs one browser in with this token. It expires after two minutes."""
    return ConsoleLink(f"/login?code={sessions.create_session(tx, caller, 'link')}")
