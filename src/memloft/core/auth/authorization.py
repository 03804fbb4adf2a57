"""The one access decision. Whatever the tables below do not grant is denied."""

from enum import StrEnum, auto

from memloft.core.auth.authentication import Caller, TokenKind
from memloft.db import Transaction
from memloft.errors import Forbidden, MemloftError, NotFound, Unauthenticated
from memloft.text.paths import SHARED_PREFIX


class Permission(StrEnum):
    READ_MEMORIES = auto()
    READ_HISTORY = auto()
    WRITE_MEMORIES = auto()
    UNDO_CHANGES = auto()
    ERASE = auto()  # also redaction
    MANAGE_STORES = auto()
    MANAGE_AGENTS = auto()  # also identities and templates
    READ_IDENTITY = auto()
    MANAGE_MOUNTS = auto()
    MANAGE_TOKENS = auto()
    MINT_TOKENS = auto()
    READ_METRICS = auto()
    USE_CONSOLE = auto()
    USE_VENDOR_APIS = auto()
    USE_WORKSPACE = auto()


_ADMIN_PERMISSIONS = frozenset(
    {
        Permission.READ_MEMORIES,
        Permission.READ_HISTORY,
        Permission.WRITE_MEMORIES,
        Permission.UNDO_CHANGES,
        Permission.ERASE,
        Permission.MANAGE_STORES,
        Permission.MANAGE_AGENTS,
        Permission.READ_IDENTITY,
        Permission.MANAGE_MOUNTS,
        Permission.MANAGE_TOKENS,
        Permission.READ_METRICS,
        Permission.USE_CONSOLE,
        Permission.USE_VENDOR_APIS,
    }
)
_PERMISSIONS_BY_MOUNT_ACCESS = {
    "read_only": frozenset({Permission.READ_MEMORIES}),
    "read_write": frozenset({Permission.READ_MEMORIES, Permission.READ_HISTORY, Permission.WRITE_MEMORIES}),
}
_PERMISSIONS_BY_TOKEN_KIND: dict[TokenKind, frozenset[Permission]] = {
    "admin": _ADMIN_PERMISSIONS,
    "admin-sat": _ADMIN_PERMISSIONS,
    "identity-sat": frozenset({Permission.USE_VENDOR_APIS, Permission.READ_IDENTITY, Permission.MANAGE_MOUNTS}),
    "service-key": frozenset({Permission.USE_VENDOR_APIS, Permission.MINT_TOKENS}),
    "agent": _PERMISSIONS_BY_MOUNT_ACCESS["read_write"] | {Permission.USE_WORKSPACE},
}


def authorize(
    tx: Transaction,
    caller: Caller,
    permission: Permission,
    *,
    store_id: str | None = None,
    identity_id: str | None = None,
) -> None:
    """Raise unless the caller has `permission`, on the store or identity if one is given.

    The token's kind is checked first, so that this error reveals nothing about what exists. An agent reaches only
    the stores that are mounted for it. The caller's account is a condition of every query, and is not checked here.
    """
    if permission not in _PERMISSIONS_BY_TOKEN_KIND.get(caller.kind, ()):
        raise _build_denial(caller, permission)
    if identity_id and caller.identity_id and identity_id != caller.identity_id:
        raise Forbidden("This token belongs to another identity.")
    if store_id is not None and caller.kind == "agent":
        # It reads `mounts`, which the accounts package owns, because that package depends on this one.
        access = tx.fetch_value(
            "SELECT access FROM mounts WHERE identity_id = ? AND template_id = ? AND store_id = ?",
            (caller.identity_id, caller.template_id, store_id),
        )
        if access is None:
            raise NotFound.for_id("Store", store_id)
        if permission not in _PERMISSIONS_BY_MOUNT_ACCESS.get(access, ()):
            raise Forbidden("A mounted store is read-only, and an agent cannot read its history.")


def has_permission(tx: Transaction, caller: Caller, permission: Permission, *, store_id: str) -> bool:
    try:
        authorize(tx, caller, permission, store_id=store_id)
    except Forbidden:
        return False
    return True


def require_writable_path(caller: Caller, path: str | None) -> None:
    """An agent's mounts appear under `shared/`, so it cannot use that directory in its default store."""
    if caller.kind == "agent" and f"{path}/".startswith(SHARED_PREFIX):
        raise Forbidden(f"Everything under {SHARED_PREFIX} is read-only. Write to a path outside it.", param="path")


def _build_denial(caller: Caller, permission: Permission) -> MemloftError:
    """Forward's contract treats a service account key as a separate credential: a mix-up is 401, not 403."""
    if caller.kind == "service-key":
        return Unauthenticated("A service account key only mints and revokes tokens. Mint one, and send that.")
    if permission is Permission.MINT_TOKENS and caller.kind != "agent":
        return Unauthenticated("This call requires a service account key.")
    return Forbidden(f"An {caller.kind} token may not make this call: it lacks the permission '{permission}'.")
