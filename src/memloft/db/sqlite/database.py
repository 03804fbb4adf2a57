"""A `Database` on one SQLite file."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import apsw

from memloft.db.interface import Database, PoolUsage, Row, Transaction
from memloft.db.schema import SchemaPolicy
from memloft.db.sqlite.checkpoints import truncate_wal
from memloft.db.sqlite.connection import SQLiteTransaction, translate_error
from memloft.db.sqlite.writer import Writer

_INLINE_READ_TIMEOUT_SECONDS = 0.005
_DEADLINE_CHECK_INSTRUCTIONS = 10_000
_READER_THREADS = 8


class _InlineTransaction(SQLiteTransaction):
    """The event loop's connection.

    Shared rows are discarded by a callback that was scheduled before they were read. The loop runs callbacks in
    order, so a request can use a row only if it was ready before the lookup, and a revocation applies at once.
    """

    def __init__(self, file: Path) -> None:
        super().__init__(file, cache_mib=32)
        # In a store larger than the cache, a system call for each page would double the cost of a get.
        self.execute(f"PRAGMA mmap_size = {2**36}")
        self._shared_rows: dict[tuple[str, Row], Row | None] = {}
        self._is_sharing = False

    def begin(self) -> None:
        if not self._is_sharing:
            self._is_sharing = True
            asyncio.get_running_loop().call_soon(self._discard_shared_rows)
        self.execute("BEGIN")

    def _discard_shared_rows(self) -> None:
        self._is_sharing = False
        self._shared_rows.clear()

    def fetch_shared(self, sql: str, args: Row) -> Row | None:
        if (key := (sql, args)) not in self._shared_rows:
            self._shared_rows[key] = self.fetch_one(sql, args)
        return self._shared_rows[key]


class SQLite(Database):
    """Reads start on the event loop, since most cost less than a thread handoff. A slow read restarts in a thread."""

    def __init__(self, file: Path, policy: SchemaPolicy | None) -> None:
        super().__init__()
        self._file = file
        try:
            self._writer = Writer(file, policy, self._notify_listeners)
            self._inline_tx = _InlineTransaction(file)
        except apsw.Error as error:
            raise translate_error(error) from error
        self._deadline = math.inf
        self._inline_tx.connection.set_progress_handler(
            lambda: time.monotonic() > self._deadline, _DEADLINE_CHECK_INSTRUCTIONS
        )
        self._readers = ThreadPoolExecutor(_READER_THREADS, "memloft-reader")
        self._tx_by_thread: dict[int, SQLiteTransaction] = {}

    async def read[T](self, operation: Callable[[Transaction], T]) -> T:
        tx = self._inline_tx
        try:
            tx.begin()
            self._deadline = time.monotonic() + _INLINE_READ_TIMEOUT_SECONDS
            return operation(tx)
        except apsw.InterruptError:
            pass
        except apsw.Error as error:
            raise translate_error(error) from error
        finally:
            self._deadline = math.inf
            tx.roll_back()
        return await self.read_long(operation)

    async def read_long[T](self, operation: Callable[[Transaction], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._readers, self._read_in_thread, operation)
        except apsw.Error as error:
            raise translate_error(error) from error

    def _read_in_thread[T](self, operation: Callable[[Transaction], T]) -> T:
        thread_id = threading.get_ident()
        if not (tx := self._tx_by_thread.get(thread_id)):
            tx = self._tx_by_thread[thread_id] = SQLiteTransaction(self._file)
        try:
            tx.execute("BEGIN")
            return operation(tx)
        finally:
            tx.roll_back()

    async def write[T](self, operation: Callable[[Transaction], T], *, wait_for_locks: bool = True) -> T:
        """SQLite has one lock, which every write must wait for."""
        return await self._writer.submit_write(operation)

    async def require_writable(self) -> None:
        """SQLite has no read-only periods."""

    def get_pool_usage(self) -> dict[str, PoolUsage]:
        return {"write": PoolUsage(1, int(self._writer.is_committing), self._writer.queue_depth)}

    async def scrub(self) -> bool:
        try:
            return await asyncio.to_thread(truncate_wal, self._file)
        except apsw.Error as error:
            raise translate_error(error) from error

    def close(self) -> None:
        self._readers.shutdown(cancel_futures=True)
        for tx in [self._inline_tx, *self._tx_by_thread.values()]:
            tx.connection.close()
        self._writer.close()
