"""Destroying the rows of deleted stores, in transactions that are small enough not to delay other writes."""

from functools import partial
from operator import itemgetter

from memloft.batching import batch_by_size
from memloft.core.maintenance.scrub import request_scrub
from memloft.db import Database, Transaction
from memloft.db.tables import STORE_TABLES

_MAX_BATCH_ROWS = 500
_MAX_BATCH_BYTES = 4 * 1024 * 1024


def purge_store_batch(tx: Transaction, store_key: int) -> bool:
    """Delete the next rows of a deleted store. Return True once the store's own row is deleted."""
    tx.lock(f"purge {store_key}")
    for table, (column, row_size) in STORE_TABLES.items():
        # One row more than a batch shows whether the batch empties the table.
        sql = f"SELECT {column}, {row_size} FROM {table} WHERE store = ? ORDER BY {column} LIMIT (SELECT ?)"
        if rows := tx.fetch_all(sql, (store_key, _MAX_BATCH_ROWS + 1)):
            batch = next(batch_by_size(rows, itemgetter(1), _MAX_BATCH_BYTES, _MAX_BATCH_ROWS))
            tx.execute(f"DELETE FROM {table} WHERE store = ? AND {column} <= ?", (store_key, batch[-1][0]))
            if len(batch) < len(rows):
                return False
    tx.execute("DELETE FROM stores WHERE key = ?", (store_key,))
    request_scrub(tx)
    return True


async def purge_deleted_stores(db: Database, account: str | None = None) -> None:
    """Purge the deleted stores of `account`, or of every account."""
    select_deleted = "SELECT key, account FROM stores WHERE deleted_at IS NOT NULL"
    for store_key, store_account in await db.read(lambda tx: tx.fetch_all(select_deleted)):
        if account in (None, store_account):
            while not await db.write(partial(purge_store_batch, store_key=store_key)):
                pass
