"""Replacing a text in the metadata of stores, identities and templates."""

from collections.abc import Iterable, Iterator

from memloft.core.accounts.scanning import RecordKind, replace_record_metadata, scan_records
from memloft.core.auth.authentication import Caller, lock_account
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.erasure.pattern import ErasurePattern
from memloft.core.storage import rewriting, scanning, stores
from memloft.db import Row, Transaction
from memloft.model import Destroyed

_RECORD_KINDS: tuple[RecordKind, ...] = ("identity", "template")


def erase_from_metadata(
    caller: Caller, store_id: str | None, pattern: ErasurePattern, tx: Transaction, *, dry_run: bool
) -> list[Destroyed]:
    """With `store_id`, only that store's metadata is affected."""
    authorize(tx, caller, Permission.ERASE)
    if not dry_run:
        lock_account(tx, caller)
    destroyed = []
    store_rows = scanning.scan_store_metadata(tx, caller.account, pattern.json_substring, store_id)
    for matching_id, _ in _replace_in_rows(pattern, store_rows):
        destroyed.append(Destroyed("metadata", matching_id, matching_id))
        if not dry_run:  # the metadata is read again under the store's lock, which orders this with a concurrent edit
            store = stores.lock_store(tx, caller, matching_id, Permission.ERASE)
            rewriting.replace_store_metadata(tx, store, pattern.replace_in_json(store.metadata))
    for kind in () if store_id else _RECORD_KINDS:
        rows = list(scan_records(tx, caller.account, kind, "metadata", pattern.json_substring))
        for record_id, metadata in _replace_in_rows(pattern, rows):
            destroyed.append(Destroyed("metadata", record_id))
            if not dry_run:
                replace_record_metadata(tx, caller.account, kind, record_id, metadata)
    return destroyed


def _replace_in_rows(pattern: ErasurePattern, rows: Iterable[Row]) -> Iterator[tuple[str, str]]:
    """Yield the ID and new metadata of each row that contains the text."""
    for row_id, metadata in rows:
        if pattern.matches_json(metadata) and (replaced := pattern.replace_in_json(metadata)) != metadata:
            yield row_id, replaced
