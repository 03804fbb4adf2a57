"""Removing destroyed text from the write-ahead log. A row in `scrubs` is a pending request to do so."""

from memloft.core.ids import generate_id, next_timestamp_us
from memloft.db import Database, Transaction


def request_scrub(tx: Transaction) -> None:
    tx.insert_rows("scrubs", ("id",), [(generate_id("scrub_", next_timestamp_us()),)])


async def scrub_files(db: Database) -> bool:
    """Serve the pending requests. Return False if an open read prevents that for now."""
    requests = await db.read(lambda tx: tx.fetch_all("SELECT id FROM scrubs"))
    if not requests:
        return True
    if not await db.scrub():
        return False
    await db.write(lambda tx: tx.execute_batch("DELETE FROM scrubs WHERE id = ?", requests))
    return True
