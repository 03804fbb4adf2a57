"""Identities: an application's end users."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from msgspec import Struct

from memloft.core import json_columns
from memloft.core.auth.authentication import Caller, lock_account
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.ids import generate_id, get_time_us, next_timestamp_us
from memloft.core.queries import (
    Page,
    PageRequest,
    Where,
    build_contains_condition,
    build_placeholders,
    fetch_page,
    upsert_record,
)
from memloft.core.storage.idempotency import record_subject
from memloft.db import Transaction
from memloft.errors import Conflict, NotFound

ID_PREFIX = "idn_"

_ID_DIGITS = 24


class Identity(Struct):
    id: str
    external_id: str
    name: str
    created_at: int
    updated_at: int
    disabled_at: int | None
    metadata: str

    @property
    def enabled(self) -> bool:
        return self.disabled_at is None


_SELECT = f"SELECT {', '.join(Identity.__struct_fields__)} FROM identities WHERE account = ? AND deleted_at IS NULL"


def get_identity(tx: Transaction, caller: Caller, identity_id: str) -> Identity:
    authorize(tx, caller, Permission.READ_IDENTITY, identity_id=identity_id)
    return load_identity(tx, caller.account, identity_id)


def list_identities(
    tx: Transaction,
    caller: Caller,
    request: PageRequest,
    *,
    external_id: str | None = None,
    ids: Collection[str] = (),
    search: str = "",
    enabled: bool | None = None,
) -> Page[Identity]:
    """Newest first. `search` is a case-insensitive substring of the ID, the external ID or the name."""
    authorize(tx, caller, Permission.MANAGE_AGENTS)
    where = Where(_SELECT, caller.account)
    where.add_optional("external_id = ?", external_id)
    where.add_optional(build_contains_condition("searchable"), search.casefold() or None)
    if ids:
        where.add(f"id IN ({build_placeholders(len(ids))})", *ids)
    if enabled is not None:
        where.add("disabled_at IS NULL" if enabled else "disabled_at IS NOT NULL")
    return fetch_page(tx, Identity, where.sql, where.args, request)


def create_identity(
    tx: Transaction,
    caller: Caller,
    external_id: str,
    name: str = "",
    enabled: bool = True,
    metadata: Mapping[str, Any] | None = None,
) -> Identity:
    authorize(tx, caller, Permission.MANAGE_AGENTS)
    lock_account(tx, caller)
    return insert_identity(tx, caller.account, external_id, name, enabled, metadata)


def update_identity(
    tx: Transaction,
    caller: Caller,
    identity_id: str,
    external_id: str | None = None,
    name: str | None = None,
    enabled: bool | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> Identity:
    """Change the fields that are not None. `metadata` is merged."""
    authorize(tx, caller, Permission.MANAGE_AGENTS)
    lock_account(tx, caller)
    identity = load_identity(tx, caller.account, identity_id)
    identity.external_id = external_id or identity.external_id
    identity.name = name or identity.name
    identity.metadata = json_columns.merge_object(identity.metadata, metadata)
    identity.updated_at = max(get_time_us(), identity.updated_at)
    if enabled is not None:
        identity.disabled_at = None if enabled else identity.updated_at
    return _save_identity(tx, caller.account, identity)


# The functions below are for calling code that has authorized the request and, for a write, locked the account.


def load_identity(tx: Transaction, account: str, identity_id: str) -> Identity:
    row = tx.fetch_one(f"{_SELECT} AND id = ?", (account, identity_id))
    if row is None:
        raise NotFound.for_id("Identity", identity_id)
    return Identity(*row)


def find_identity(tx: Transaction, account: str, external_id: str) -> Identity | None:
    row = tx.fetch_one(f"{_SELECT} AND external_id = ?", (account, external_id))
    return Identity(*row) if row else None


def list_ids_including_deleted(tx: Transaction, account: str, external_id: str) -> list[str]:
    rows = tx.fetch_all("SELECT id FROM identities WHERE account = ? AND external_id = ?", (account, external_id))
    return [id for (id,) in rows]


def insert_identity(
    tx: Transaction,
    account: str,
    external_id: str,
    name: str = "",
    enabled: bool = True,
    metadata: Mapping[str, Any] | None = None,
) -> Identity:
    created_at = next_timestamp_us()
    identity = Identity(
        id=generate_id(ID_PREFIX, created_at, _ID_DIGITS),
        external_id=external_id,
        name=name,
        created_at=created_at,
        updated_at=created_at,
        disabled_at=None if enabled else created_at,
        metadata=json_columns.encode_object(metadata),
    )
    return _save_identity(tx, account, identity)


def mark_deleted(tx: Transaction, identity_id: str) -> None:
    tx.execute("UPDATE identities SET deleted_at = ? WHERE id = ?", (get_time_us(), identity_id))


def erase_personal_fields(tx: Transaction, identity_ids: Iterable[str]) -> None:
    """It also deletes the identities."""
    tx.execute_batch(
        """
        UPDATE identities SET external_id = '', name = '', searchable = '', metadata = '{}',
            deleted_at = coalesce(deleted_at, ?)
        WHERE id = ?
        """,
        [(get_time_us(), identity_id) for identity_id in identity_ids],
    )


def _save_identity(tx: Transaction, account: str, identity: Identity) -> Identity:
    if (other := find_identity(tx, account, identity.external_id)) and other.id != identity.id:
        raise Conflict("Another identity has this external_id.", param="external_id")
    searchable = f"{identity.id}\n{identity.external_id}\n{identity.name}".casefold()
    upsert_record(tx, "identities", identity, account=account, searchable=searchable)
    record_subject(tx, identity.id)
    return identity
