"""The background jobs and their order. Their state is in the database, so any process resumes what another began."""

from memloft.core.maintenance.expiry import delete_expired_rows
from memloft.core.maintenance.purge import purge_deleted_stores
from memloft.core.maintenance.scrub import scrub_files
from memloft.db import Database


async def run_maintenance(db: Database) -> None:
    """Run each job once. The scrub follows the purge, which requests one."""
    await purge_deleted_stores(db)
    await scrub_files(db)
    await delete_expired_rows(db)
