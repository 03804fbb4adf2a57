"""Scanning the text of identities and templates for erasure, and replacing their metadata.

A `substring` of None matches every row. The calling code has authorized the request.
"""

from collections.abc import Iterator
from typing import Literal

from memloft.core.queries import Where, build_contains_condition
from memloft.db import Row, Transaction

type RecordKind = Literal["identity", "template"]
type TextColumn = Literal["external_id", "name", "description", "document", "metadata"]

_TABLES: dict[RecordKind, str] = {"identity": "identities", "template": "templates"}


def scan_records(
    tx: Transaction, account: str, kind: RecordKind, column: TextColumn, substring: str | None
) -> Iterator[Row]:
    """The ID and `column` of each record, including deleted and archived ones, where `column` contains `substring`."""
    where = Where("account = ?", account)
    where.add_optional(build_contains_condition(column), substring)
    return tx.stream(f"SELECT id, {column} FROM {_TABLES[kind]} WHERE {where.sql}", where.args)


def replace_record_metadata(tx: Transaction, account: str, kind: RecordKind, record_id: str, metadata: str) -> None:
    """The account must be locked."""
    tx.execute(f"UPDATE {_TABLES[kind]} SET metadata = ? WHERE account = ? AND id = ?", (metadata, account, record_id))
