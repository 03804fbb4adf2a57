"""Redaction: destroying the content of one version."""

from collections.abc import Iterable

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.maintenance import scrub
from memloft.core.storage import idempotency, rewriting, stores, versions
from memloft.core.storage.stores import Store
from memloft.core.storage.versions import Version
from memloft.db import Transaction
from memloft.errors import Conflict, Invalid


def redact_content(tx: Transaction, caller: Caller, store_id: str, version_id: str) -> Version:
    """Destroy a version's content, but not its hash, size or path. A head's text remains until it is superseded."""
    store = stores.lock_store(tx, caller, store_id, Permission.ERASE)
    version = versions.get_version(tx, store, version_id)
    if version.redacted_at:
        raise Conflict("The version is already redacted.")
    _destroy_content(tx, caller, store, version)
    return version


def redact_version(tx: Transaction, caller: Caller, store_id: str, version_id: str) -> Version:
    """Destroy a superseded version's content, hash, size and path. It is idempotent."""
    store = stores.lock_store(tx, caller, store_id, Permission.ERASE)
    version = versions.get_version(tx, store, version_id)
    if version.superseded is None:
        raise Invalid("This is the head of a live memory. Update or delete the memory first.")
    if version.redacted_at is None:
        _destroy_content(tx, caller, store, version)
    if version.path:
        rewriting.destroy_path_and_hash(tx, store, version)
        invalidate_derived_data(tx, store, [version.memory_id])
    return version


def _destroy_content(tx: Transaction, caller: Caller, store: Store, version: Version) -> None:
    rewriting.destroy_content(tx, store, version, caller.id)
    invalidate_derived_data(tx, store, [version.memory_id])
    idempotency.record_subject(tx, store.id, version.seq)


def invalidate_derived_data(tx: Transaction, store: Store, memory_ids: Iterable[str]) -> None:
    """Invalidate the copies of these memories: cached responses, search indexes, undo plans and the write-ahead log."""
    idempotency.clear_memory_responses(tx, store.account, store.id, store.key, memory_ids)
    rewriting.increment_erasure_count(tx, store)
    scrub.request_scrub(tx)
