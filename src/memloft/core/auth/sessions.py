"""Console sessions and one-time sign-in links. Each is backed by a token, and ends when that token does."""

from memloft.core.auth.authentication import Caller, Credential, SessionPurpose, authenticate, hash_secret
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.ids import DAY, SECOND, generate_secret, get_time_us
from memloft.db import Transaction
from memloft.errors import Unauthenticated

LIFETIMES: dict[SessionPurpose, int] = {"browser": 14 * DAY, "link": 120 * SECOND}


def create_session(tx: Transaction, caller: Caller, purpose: SessionPurpose) -> str:
    """Return the secret of a new browser session, or the code of a new link."""
    authorize(tx, caller, Permission.USE_CONSOLE)
    secret = generate_secret("")
    tx.execute(
        "INSERT INTO sessions (hash, token_id, purpose, expires_at) VALUES (?, ?, ?, ?)",
        (hash_secret(secret), caller.id, purpose, get_time_us() + LIFETIMES[purpose]),
    )
    return secret


def redeem_link(tx: Transaction, code: str) -> str:
    """Exchange a link's code for the secret of a browser session. It succeeds once."""
    caller = authenticate(tx, Credential(code, "link"))
    if not delete_session(tx, code):
        raise Unauthenticated("The link was already used.")
    return create_session(tx, caller, "browser")


def delete_session(tx: Transaction, secret: str) -> bool:
    """Return whether the session existed."""
    return bool(tx.fetch_all("DELETE FROM sessions WHERE hash = ? RETURNING hash", (hash_secret(secret),)))
