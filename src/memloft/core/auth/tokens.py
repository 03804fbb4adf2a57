"""Issuing, listing and revoking tokens. Only the hashes of their secrets are stored."""

import uuid

from msgspec import Struct, structs

from memloft.core.auth.authentication import Caller, TokenKind, hash_secret, lock_account, require_active_token
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.ids import generate_id, generate_secret, get_time_us, next_timestamp_us
from memloft.core.queries import Where
from memloft.db import Transaction
from memloft.errors import NotFound
from memloft.text.limits import MAX_ACCOUNT_CHARS, check_label

DEFAULT_ACCOUNT = "default"

SECRET_PREFIXES: dict[TokenKind, str] = {
    "admin": "pt-",
    "admin-sat": "sat-",
    "identity-sat": "sat-",
    "service-key": "sak-",
    "agent": "at-",
}


class TokenRecord(Struct):
    id: str
    account: str
    kind: TokenKind
    name: str
    created_by: str | None
    identity_id: str | None
    template_id: str | None
    created_at: int
    expires_at: int | None


_COLUMNS = ", ".join(TokenRecord.__struct_fields__)
_SELECT_ACTIVE = f"SELECT {_COLUMNS} FROM tokens WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > ?)"


def issue_token(
    tx: Transaction,
    account: str,
    kind: TokenKind,
    name: str,
    *,
    created_by: str | None = None,
    identity_id: str | None = None,
    template_id: str | None = None,
    expires_at: int | None = None,
) -> tuple[TokenRecord, str]:
    """Return the new token and its secret. The calling code authorizes the request."""
    check_label(account, "account", MAX_ACCOUNT_CHARS)
    check_label(name, "name")
    created_at = next_timestamp_us()
    prefix = "sak_" if kind == "service-key" else "tok_"
    token_id = str(uuid.uuid4()) if kind.endswith("-sat") else generate_id(prefix, created_at)
    token = TokenRecord(token_id, account, kind, name, created_by, identity_id, template_id, created_at, expires_at)
    secret = generate_secret(SECRET_PREFIXES[kind])
    tx.insert_rows("tokens", ("hash", *TokenRecord.__struct_fields__), [(hash_secret(secret), *structs.astuple(token))])
    return token, secret


def issue_admin_token(tx: Transaction, caller: Caller, name: str) -> str:
    """Return the secret of a new admin token, which expires no later than the caller's."""
    authorize(tx, caller, Permission.MANAGE_TOKENS)
    require_active_token(tx, caller)
    return issue_token(tx, caller.account, "admin", name, created_by=caller.id, expires_at=caller.expires_at)[1]


def list_active_tokens(
    tx: Transaction, caller: Caller, after_id: str, limit: int, agent_key: tuple[str, str] | None = None
) -> list[TokenRecord]:
    """List the tokens that are neither revoked nor expired, by ID. `agent_key` is an identity's and a template's ID."""
    authorize(tx, caller, Permission.MANAGE_TOKENS)
    where = Where(f"{_SELECT_ACTIVE} AND account = ? AND id > ?", get_time_us(), caller.account, after_id)
    if agent_key:
        where.add("identity_id = ? AND template_id = ?", *agent_key)
    return [
        TokenRecord(*row) for row in tx.fetch_all(f"{where.sql} ORDER BY id LIMIT (SELECT ?)", (*where.args, limit))
    ]


def revoke_token(tx: Transaction, caller: Caller, token_id: str, *, include_issued: bool = False) -> list[str]:
    """Revoke a token and, with `include_issued`, all that descend from it. Return their IDs. It is idempotent."""
    authorize(tx, caller, Permission.MANAGE_TOKENS)
    if include_issued:
        lock_account(tx, caller)
    mark_revoked(tx, token_id, Where("account = ?", caller.account))
    if not include_issued:
        return [token_id]
    rows = tx.fetch_all(
        """
        WITH RECURSIVE issued (id) AS (
            SELECT id FROM tokens WHERE account = ?1 AND created_by = ?2
            UNION SELECT tokens.id FROM issued JOIN tokens ON account = ?1 AND created_by = issued.id)
        UPDATE tokens SET revoked_at = ?3 WHERE revoked_at IS NULL AND id IN (SELECT id FROM issued)
        RETURNING id
        """,
        (caller.account, token_id, get_time_us()),
    )
    return [token_id, *sorted(issued_id for (issued_id,) in rows)]


def mark_revoked(tx: Transaction, token_id: str, condition: Where) -> None:
    """Raise `NotFound` unless the token exists and meets `condition`."""
    sql = f"UPDATE tokens SET revoked_at = coalesce(revoked_at, ?) WHERE id = ? AND {condition.sql} RETURNING id"
    if not tx.fetch_one(sql, (get_time_us(), token_id, *condition.args)):
        raise NotFound("The token was not found.")  # a secret that was sent in place of the ID must not be echoed


def delete_identity_tokens(tx: Transaction, account: str, identity_id: str) -> None:
    tx.execute("DELETE FROM tokens WHERE account = ? AND identity_id = ?", (account, identity_id))


def find_token_name(tx: Transaction, account: str, token_id: str) -> str | None:
    name: str | None = tx.fetch_value("SELECT name FROM tokens WHERE account = ? AND id = ?", (account, token_id))
    return name


# For the operator, who has direct access to the database and therefore to every account. No route calls these.


def issue_first_admin_token(tx: Transaction) -> str | None:
    """Return the secret of a new admin token, or None if the database ever had one."""
    tx.lock("first token")
    if tx.fetch_one("SELECT 1 FROM tokens WHERE kind = 'admin' LIMIT 1"):
        return None
    return issue_token(tx, DEFAULT_ACCOUNT, "admin", "admin")[1]


def list_tokens_of_all_accounts(tx: Transaction) -> list[TokenRecord]:
    return [TokenRecord(*row) for row in tx.fetch_all(f"{_SELECT_ACTIVE} ORDER BY id", (get_time_us(),))]


def revoke_token_in_any_account(tx: Transaction, token_id: str) -> None:
    mark_revoked(tx, token_id, Where("TRUE"))
