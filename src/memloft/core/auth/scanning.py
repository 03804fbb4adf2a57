"""Scanning the names of tokens for erasure."""

from collections.abc import Iterator

from memloft.core.queries import Where, build_contains_condition
from memloft.db import Row, Transaction


def scan_token_names(tx: Transaction, account: str, substring: str | None) -> Iterator[Row]:
    """The ID and name of each token, including revoked ones, whose name contains `substring` (if given)."""
    where = Where("account = ?", account)
    where.add_optional(build_contains_condition("name"), substring)
    return tx.stream(f"SELECT id, name FROM tokens WHERE {where.sql}", where.args)
