"""The names and paths that contain an erased text. Erasure reports them and does not modify them."""

from collections.abc import Iterator

from memloft.core.accounts.scanning import RecordKind, TextColumn, scan_records
from memloft.core.auth.scanning import scan_token_names
from memloft.core.erasure.pattern import ErasurePattern
from memloft.core.storage import scanning
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.model import Remaining


def find_in_store(tx: Transaction, store: Store, pattern: ErasurePattern) -> Iterator[Remaining]:
    if pattern.matches_text(store.name) or pattern.matches_text(store.description):
        yield Remaining("store", store.id, store.id)
    for memory_id, path in scanning.scan_paths(tx, store, pattern.substring):
        if pattern.matches_text(path):
            yield Remaining("path", memory_id, store.id, path)
    if any(map(pattern.matches_text, scanning.scan_commit_labels(tx, store, "run", pattern.substring))):
        yield Remaining("run", store.id, store.id)
    if any(map(pattern.matches_text, scanning.scan_commit_labels(tx, store, "actor_name", pattern.substring))):
        yield Remaining("actor", store.id, store.id)


def find_in_account(account: str, pattern: ErasurePattern, tx: Transaction) -> list[Remaining]:
    def find_records(kind: RecordKind, *columns: TextColumn) -> list[Remaining]:
        record_ids = set()
        for column in columns:
            is_json = column == "document"
            matches = pattern.matches_json if is_json else pattern.matches_text
            rows = scan_records(tx, account, kind, column, pattern.json_substring if is_json else pattern.substring)
            record_ids |= {record_id for record_id, text in rows if matches(text)}
        return [Remaining(kind, record_id) for record_id in sorted(record_ids)]

    token_names = sorted(scan_token_names(tx, account, pattern.substring))
    return [
        *find_records("identity", "external_id", "name"),
        *find_records("template", "name", "description", "document"),
        *(Remaining("token", token_id) for token_id, name in token_names if pattern.matches_text(name)),
    ]
