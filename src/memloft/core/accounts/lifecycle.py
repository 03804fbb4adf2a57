"""Archiving and deleting stores, and clearing and deleting identities. Each must keep the mounts consistent."""

from msgspec import Struct

from memloft.core.accounts import identities, mounts
from memloft.core.auth.authentication import Caller, lock_account
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.maintenance import purge
from memloft.core.storage import idempotency, stores
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import Mounted


class ClearedIdentity(Struct):
    deleted_mount_count: int
    archived_store_count: int


def archive_store(tx: Transaction, caller: Caller, store_id: str, *, allow_archived: bool = False) -> Store:
    """Archive a store permanently. A default store is unmounted and later replaced; others must have no mounts."""
    lock_account(tx, caller)
    store = stores.lock_store(tx, caller, store_id, Permission.MANAGE_STORES)
    idempotency.record_subject(tx, store.id)
    if store.archived_at and allow_archived:
        return store
    store.require_active()
    if store.identity_id:
        mounts.delete_store_mounts(tx, store)
    _require_unmounted(store)
    stores.mark_archived(tx, store)
    return store


def delete_store(tx: Transaction, caller: Caller, store_id: str, *, allow_archived: bool) -> None:
    """The store disappears at once. The first batch of its rows is purged here, and the rest in the background."""
    lock_account(tx, caller)
    store = stores.lock_store(tx, caller, store_id, Permission.MANAGE_STORES)
    _require_unmounted(store)
    if not allow_archived:
        store.require_active()
    stores.mark_deleted(tx, store)
    idempotency.clear_subject_responses(tx, caller.account, store.id)
    idempotency.record_subject(tx, store.id)
    purge.purge_store_batch(tx, store.key)


def _require_unmounted(store: Store) -> None:
    if store.mount_count and store.identity_id:
        raise Mounted("This is an agent's default store, which cannot be unmounted. Archive it first.")
    if store.mount_count:
        raise Mounted(f"The store is mounted for {store.mount_count} identity and template pairs. Unmount it first.")


def clear_identity(tx: Transaction, caller: Caller, identity_id: str) -> ClearedIdentity:
    """Delete all of the identity's mounts, and archive its default stores."""
    authorize(tx, caller, Permission.MANAGE_AGENTS)
    lock_account(tx, caller)
    identities.load_identity(tx, caller.account, identity_id)
    idempotency.record_subject(tx, identity_id)
    active_stores = [s for s in stores.list_default_stores(tx, caller.account, identity_id) if not s.archived_at]
    for store in active_stores:  # archiving deletes the store's one mount
        archive_store(tx, caller, store.id)
    return ClearedIdentity(len(active_stores) + mounts.delete_identity_mounts(tx, identity_id), len(active_stores))


def delete_identity(tx: Transaction, caller: Caller, identity_id: str) -> None:
    clear_identity(tx, caller, identity_id)
    identities.mark_deleted(tx, identity_id)
