"""Checkpoints of the write-ahead log (WAL), mostly in a background thread while writes continue."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import apsw

from memloft.db.sqlite.connection import open_connection

_BACKGROUND_INTERVAL_PAGES = 1200
_FINAL_CHECKPOINT_PAGES = 4000


class Checkpointer:
    """SQLite reuses the WAL only after a checkpoint that no write overlaps, so the writer runs the final one itself.

    A failed checkpoint loses no data, and a later commit triggers another.
    """

    def __init__(self, file: Path, writer: apsw.Connection) -> None:
        self._file = file
        self._interval_count = 0
        self._thread = ThreadPoolExecutor(1, "memloft-checkpoint")
        writer.set_wal_hook(self._handle_commit)

    def _handle_commit(self, writer: apsw.Connection, database_name: str, wal_pages: int) -> int:
        interval_count = wal_pages // _BACKGROUND_INTERVAL_PAGES
        if wal_pages >= _FINAL_CHECKPOINT_PAGES:
            with suppress(apsw.Error):
                writer.wal_checkpoint()
        elif interval_count > self._interval_count:
            self._thread.submit(self._run_passive_checkpoint)
        self._interval_count = interval_count
        return apsw.SQLITE_OK

    def _run_passive_checkpoint(self) -> None:
        with closing(open_connection(self._file)) as connection:
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


def truncate_wal(file: Path) -> bool:
    """Return False if a reader still uses the WAL."""
    # The timeout is short because a truncating checkpoint blocks writers while it waits for readers.
    with closing(open_connection(file, busy_timeout_seconds=0.05)) as connection:
        is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").get
        return not is_busy
