"""Deleting expired tokens, sessions and cached responses."""

from datetime import timedelta

from memloft.core.ids import get_time_us
from memloft.db import Database
from memloft.db.tables import EXPIRING_TABLES, Expiry

_MAX_BATCH_ROWS = 1000


async def delete_expired_rows(db: Database) -> None:
    for table, expiry in EXPIRING_TABLES.items():
        await _delete_from_table(db, table, expiry)


async def _delete_from_table(db: Database, table: str, expiry: Expiry) -> None:
    args = (get_time_us() - expiry.grace_period // timedelta(microseconds=1), _MAX_BATCH_ROWS)
    select = f"SELECT {expiry.key_column} FROM {table} WHERE expires_at < ?1 LIMIT (SELECT ?2)"
    # The outer condition spares a row that a concurrent write has renewed since the subquery's snapshot.
    delete = f"DELETE FROM {table} WHERE expires_at < ?1 AND {expiry.key_column} IN ({select})"
    while await db.read(lambda tx: tx.fetch_one(select, args)):
        await db.write(lambda tx: tx.execute(delete, args))
