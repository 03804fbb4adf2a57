"""Short-lived tokens that a service account key mints and revokes."""

from memloft.core.accounts import identities
from memloft.core.auth import tokens
from memloft.core.auth.authentication import Caller, TokenKind, require_active_token
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.auth.tokens import TokenRecord
from memloft.core.ids import SECOND, get_time_us
from memloft.core.queries import Where
from memloft.db import Transaction
from memloft.errors import Conflict


def mint_token(tx: Transaction, key: Caller, ttl_seconds: int, identity_id: str | None) -> tuple[TokenRecord, str]:
    """Return a new token and its secret. It covers one identity, or the whole account if `identity_id` is None."""
    authorize(tx, key, Permission.MINT_TOKENS)
    require_active_token(tx, key)
    if identity_id and not identities.load_identity(tx, key.account, identity_id).enabled:
        raise Conflict(f"Identity '{identity_id}' is disabled.")
    kind: TokenKind = "identity-sat" if identity_id else "admin-sat"
    expires_at = (get_time_us() // SECOND + ttl_seconds) * SECOND
    return tokens.issue_token(
        tx, key.account, kind, key.name, created_by=key.id, identity_id=identity_id, expires_at=expires_at
    )


def revoke_minted_token(
    tx: Transaction, key: Caller, token_id: str, *, expected_key_id: str | None, expected_expiry: int | None
) -> None:
    """Revoke a token that `key` minted. It counts as not found if it differs from an expected value that is given."""
    authorize(tx, key, Permission.MINT_TOKENS)
    condition = Where("account = ? AND created_by = ?", key.account, key.id)
    condition.add_optional("created_by = ?", expected_key_id)
    condition.add_optional("expires_at = ?", expected_expiry)
    tokens.mark_revoked(tx, token_id, condition)


def get_service_account_id(key_id: str) -> str:
    """Each key is a service account of its own."""
    return "sa_" + key_id.removeprefix("sak_")
