"""The table registry, from which backup, purge, expiry and the integrity check learn of every table.

Erasing a store or a user ends in a purge, so a table that is registered with a `StoreScope` is erased with its store.
"""

from datetime import timedelta
from typing import Literal, NamedTuple


class StoreScope(NamedTuple):
    """Each row belongs to the store whose `key` is in the column `store`."""

    purge_order: str  # the column that follows `store` in an index; a purge deletes one range of it at a time
    row_size: str = "0"  # an SQL expression for the bytes that deleting the row overwrites


class Expiry(NamedTuple):
    """A row is deleted once its `expires_at` is more than `grace_period` in the past."""

    key_column: str
    grace_period: timedelta = timedelta(0)


class Table(NamedTuple):
    """`owner` is the one package of the core that queries the table.

    Any other `scope` than a `StoreScope` is the column that leads to the row's account, or None if it has no account.
    A table that is not backed up must be transient, or derived from the others.
    """

    owner: Literal["auth", "accounts", "storage", "history", "maintenance"] | None
    scope: StoreScope | Literal["account", "identity_id", "token_id"] | None
    expiry: Expiry | None = None
    is_backed_up: bool = True


TABLES = {
    # With the grace period, revoking a token that has just expired still succeeds.
    "tokens": Table("auth", "account", Expiry("hash", grace_period=timedelta(days=1))),
    "sessions": Table("auth", "token_id", Expiry("hash"), is_backed_up=False),
    "identities": Table("accounts", "account"),
    "templates": Table("accounts", "account"),
    "mounts": Table("accounts", "identity_id"),
    "stores": Table("storage", "account"),
    "memories": Table("storage", StoreScope("id", row_size="size")),
    "versions": Table("storage", StoreScope("id", row_size="coalesce(length(text), 0)")),
    "commits": Table("storage", StoreScope("seq")),
    "reversions": Table("history", StoreScope("memory_id")),
    "replays": Table("storage", "account", Expiry("key")),
    "scrubs": Table("maintenance", None, is_backed_up=False),
    "migrations": Table(None, None, is_backed_up=False),  # a backup's header holds the schema version
}

STORE_TABLES = {name: table.scope for name, table in TABLES.items() if isinstance(table.scope, StoreScope)}
EXPIRING_TABLES = {name: table.expiry for name, table in TABLES.items() if table.expiry}
BACKED_UP_TABLES = [name for name, table in TABLES.items() if table.is_backed_up]
