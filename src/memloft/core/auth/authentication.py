"""Turning a credential into a `Caller`. Nothing is cached, so a revocation applies at once in every process."""

from hashlib import sha256
from typing import Literal, NamedTuple

from msgspec import Struct

from memloft.core.ids import get_time_us
from memloft.db import Transaction
from memloft.errors import Unauthenticated

type TokenKind = Literal["admin", "admin-sat", "identity-sat", "service-key", "agent"]
type SessionPurpose = Literal["browser", "link"]

# It reads `identities`, which the accounts package owns, so that authentication is a single statement.
_SELECT_ACTIVE_TOKEN = """
    SELECT id, name, kind, account, identity_id, template_id, expires_at FROM tokens
    WHERE revoked_at IS NULL AND (identity_id IS NULL OR EXISTS (
        SELECT 1 FROM identities i WHERE i.id = identity_id AND disabled_at IS NULL AND deleted_at IS NULL))
"""
_BY_HASH = f"{_SELECT_ACTIVE_TOKEN} AND hash = ?"
_BY_ID = f"{_SELECT_ACTIVE_TOKEN} AND id = ?"
_BY_SESSION = f"""
    {_SELECT_ACTIVE_TOKEN} AND id = (SELECT token_id FROM sessions WHERE hash = ? AND purpose = ? AND expires_at > ?)
"""


class Credential(NamedTuple):
    """A token's secret or, with a `session_purpose`, the secret of a console session."""

    secret: str | None
    session_purpose: SessionPurpose | None = None


class Caller(Struct):
    """The authenticated token. Its `id` and `name` are recorded as the actor of what it writes."""

    id: str
    name: str
    kind: TokenKind
    account: str
    identity_id: str | None = None
    template_id: str | None = None
    expires_at: int | None = None
    run: str | None = None


def hash_secret(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


def authenticate(tx: Transaction, credential: Credential) -> Caller:
    secret, session_purpose = credential
    if session_purpose:
        return _load_caller(tx, _BY_SESSION, hash_secret(secret or ""), session_purpose, get_time_us())
    if not secret:
        raise Unauthenticated("Send a token as 'Authorization: Bearer <token>'.")
    return _load_caller(tx, _BY_HASH, hash_secret(secret))


def require_active_token(tx: Transaction, caller: Caller) -> None:
    """Lock the account and check the caller's token again.

    Call it before issuing a token, which would otherwise escape a revocation that committed while the request waited.
    """
    lock_account(tx, caller)
    _load_caller(tx, _BY_ID, caller.id)


def lock_account(tx: Transaction, caller: Caller) -> None:
    """Serialize changes to the account's tokens, identities, templates and mounts, so that a read can check a rule."""
    tx.lock(f"account {caller.account}")


def _load_caller(tx: Transaction, sql: str, *args: object) -> Caller:
    # The time is no argument of the query, so that concurrent requests with one token can share one lookup.
    row = tx.fetch_shared(sql, args)
    caller = Caller(*row) if row else None
    if caller is None or (caller.expires_at is not None and caller.expires_at <= get_time_us()):
        raise Unauthenticated("The token is unknown, expired or revoked, or its identity is disabled.")
    return caller
