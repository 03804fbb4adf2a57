"""Forward's routes for service account tokens."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from memloft.core.accounts import service_accounts
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.ids import to_microseconds
from memloft.db import Transaction
from memloft.server.api.forward.conventions import api, to_whole_seconds
from memloft.server.api.wire import AwareDatetime


class TokenRequest(Struct):
    ttl_seconds: Annotated[int, Meta(ge=1, le=43_200)] | None = None
    metadata: dict[str, Any] | None = None


class RevokeRequest(Struct):
    target_credential_id: str | None = None
    target_expires_at: AwareDatetime | None = None
    reason: str | None = None


class ServiceAccountToken(Struct, tag="service_account_token"):
    access_token: str
    expires_in: int
    expires_at: datetime
    auth_token_id: str
    service_account_id: str
    credential_id: str
    subject_type: Literal["admin", "identity"]
    identity_id: str | UnsetType = UNSET
    token_type: str = "Bearer"


class Revoked(Struct):
    revoked: bool = True


def _mint_token(tx: Transaction, key: Caller, body: TokenRequest, identity_id: str | None) -> ServiceAccountToken:
    ttl_seconds = body.ttl_seconds or 3600
    token, secret = service_accounts.mint_token(tx, key, ttl_seconds, identity_id)
    assert token.expires_at
    return ServiceAccountToken(
        access_token=secret,
        expires_in=ttl_seconds,
        expires_at=to_whole_seconds(token.expires_at),
        auth_token_id=token.id,
        service_account_id=service_accounts.get_service_account_id(key.id),
        credential_id=key.id,
        subject_type="identity" if identity_id else "admin",
        identity_id=identity_id or UNSET,
    )


@api.post("/service_account_tokens", Permission.MINT_TOKENS, status=201, idempotency="ignored")
def mint_admin_token(tx: Transaction, caller: Caller, body: TokenRequest) -> ServiceAccountToken:
    return _mint_token(tx, caller, body, None)


@api.post("/identities/{identity_id}/service_account_tokens", Permission.MINT_TOKENS, status=201, idempotency="ignored")
def mint_identity_token(tx: Transaction, caller: Caller, identity_id: str, body: TokenRequest) -> ServiceAccountToken:
    return _mint_token(tx, caller, body, identity_id)


@api.post("/service_account_tokens/{token_id}/revoke", Permission.MINT_TOKENS, idempotency="ignored")
def revoke_token(tx: Transaction, caller: Caller, token_id: str, body: RevokeRequest) -> Revoked:
    expiry = to_microseconds(body.target_expires_at) if body.target_expires_at else None
    service_accounts.revoke_minted_token(
        tx, caller, token_id, expected_key_id=body.target_credential_id, expected_expiry=expiry
    )
    return Revoked()
