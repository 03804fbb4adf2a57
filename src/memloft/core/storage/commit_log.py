"""Reading a store's commits. The calling code obtained the `Store` with the permission to read its history."""

from collections.abc import Iterable
from itertools import starmap
from typing import NamedTuple

from memloft.core.storage import versions
from memloft.core.storage.stores import Store
from memloft.core.storage.versions import Version
from memloft.db import Transaction


class CommitSummary(NamedTuple):
    seq: int
    created_at: int
    change_count: int
    actor_id: str
    actor_name: str
    run: str | None


def list_commits(tx: Transaction, store: Store, last_seq: int, limit: int) -> list[CommitSummary]:
    """Newest first, starting at `last_seq`."""
    rows = tx.fetch_all(
        """
        SELECT seq, created_at, changes, actor_id, actor_name, run FROM commits WHERE store = ? AND seq <= ?
        ORDER BY seq DESC LIMIT (SELECT ?)
        """,
        (store.key, last_seq, limit),
    )
    return list(starmap(CommitSummary, rows))


def list_commit_versions(tx: Transaction, store: Store, seqs: Iterable[int], limit_per_commit: int) -> list[Version]:
    """The last versions that each of these commits wrote, newest first."""
    order = f"ORDER BY v.id DESC LIMIT (SELECT {limit_per_commit})"
    sql = f"{versions.SELECT_BY_COMMIT} AND c.store = ? AND c.seq = ? {order}"
    return list(starmap(Version, sorted(tx.fetch_batch(sql, [(store.key, seq) for seq in seqs]), reverse=True)))
