"""A `Database` on a pool of PostgreSQL connections."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

import psycopg
from psycopg import errors

from memloft.db import schema
from memloft.db.interface import CommitEvent, Database, LockTimeout, PoolUsage, Transaction, check_queue_depth
from memloft.db.postgres.connection import Connection, wait_in_thread
from memloft.db.postgres.executor import BoundedExecutor
from memloft.db.postgres.pool import ConnectionPool
from memloft.db.postgres.short_reads import ShortReader, ShortReadFailed
from memloft.db.postgres.statements import Statement
from memloft.db.postgres.transaction import ThreadTransaction
from memloft.errors import Invalid, Unavailable
from memloft.text.limits import MIN_POOL_SIZE

_MAX_ATTEMPTS = 5
_READ_TIMEOUT_SECONDS = 30
_LOCK_TIMEOUT_SECONDS = 30
_BRIEF_LOCK_TIMEOUT = "20ms"
# After this long, a blocked write goes to the back of its queue, so that a few locked stores cannot stall the rest.
_BLOCKED_LOCK_TIMEOUT = "250ms"

# Without the idle timeout, a suspended process (on a sleeping laptop, say) would hold its store's lock for hours.
_SET_WRITE_TIMEOUTS = """
    SELECT set_config('lock_timeout', $1, true), set_config('idle_in_transaction_session_timeout', '60s', true)
"""

log = logging.getLogger("memloft")


def _prepare_database(pool: ConnectionPool, policy: schema.SchemaPolicy) -> None:
    try:
        with closing(pool.connect()) as connection:
            if (encoding := connection.server_encoding) != "UTF8":
                raise Invalid(f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'.")
            tx = ThreadTransaction(connection)
            tx.begin("READ COMMITTED")
            schema.prepare_schema(tx, policy)
            tx.commit()
    except (psycopg.OperationalError, psycopg.ProgrammingError, errors.ReadOnlySqlTransaction) as error:
        cause = str(error).splitlines()[0]
        raise Unavailable(f"Cannot use PostgreSQL: {cause}. Check --database, and PGPASSWORD or ~/.pgpass.") from error


def _run_write[T](
    operation: Callable[[Transaction], T], lock_timeout: str, tx: ThreadTransaction
) -> tuple[T, list[CommitEvent]]:
    tx.begin("READ COMMITTED")
    # Both are sent in the operation's first round trip.
    tx.enqueue_statement(Statement(_SET_WRITE_TIMEOUTS, (lock_timeout,)))
    tx.enqueue_statement(select_version := Statement(schema.SELECT_VERSION))
    result = operation(tx)
    if not select_version.rows:
        tx.flush()
    schema.reject_newer_schema(select_version.rows[0][0])
    tx.commit()
    return result, tx.commit_events


def _require_writable_session(tx: Transaction) -> None:
    if tx.fetch_value("SHOW transaction_read_only") == "on":
        raise errors.ReadOnlySqlTransaction


class Postgres(Database):
    """Five kinds of operation each have a fifth of the connections, so that no kind can starve another.

    A short read runs on the event loop. If a statement is slow, the read restarts in a thread, as a slow read.
    A write waits briefly for each lock. If that is not enough, it restarts in another thread, as a blocked write.
    """

    def __init__(self, url: str, policy: schema.SchemaPolicy | None, pool_size: int) -> None:
        super().__init__()
        self._pool = ConnectionPool(url)
        if policy:
            _prepare_database(self._pool, policy)
        self._share, remainder = divmod(pool_size, MIN_POOL_SIZE)
        self._short_reader: ShortReader | None = None
        self._slow_readers = BoundedExecutor(self._share, "slow-reader")
        self._long_readers = BoundedExecutor(self._share, "long-reader")
        self._writers = BoundedExecutor(self._share + remainder, "writer")
        self._blocked_writers = BoundedExecutor(self._share, "blocked-writer")

    async def read[T](self, operation: Callable[[Transaction], T]) -> T:
        deadline = time.monotonic() + _READ_TIMEOUT_SECONDS
        # A command may call `asyncio.run` more than once.
        if not self._short_reader or self._short_reader.loop is not asyncio.get_running_loop():
            self._short_reader = ShortReader(self._pool, self._share)
        try:
            return await self._short_reader.run_operation(operation)
        except ShortReadFailed:
            pass
        return await self._slow_readers.run_job(partial(self._run_with_retries, operation, deadline))

    async def read_long[T](self, operation: Callable[[Transaction], T]) -> T:
        return await self._long_readers.run_job(partial(self._run_with_retries, operation))

    async def write[T](self, operation: Callable[[Transaction], T], *, wait_for_locks: bool = True) -> T:
        check_queue_depth(self._writers.pending_count + self._blocked_writers.pending_count)
        deadline = time.monotonic() + (_LOCK_TIMEOUT_SECONDS if wait_for_locks else 0)
        executor, lock_timeout = self._writers, _BRIEF_LOCK_TIMEOUT
        while True:
            try:
                run_transaction = partial(_run_write, operation, lock_timeout)
                result, events = await executor.run_job(partial(self._run_with_retries, run_transaction))
            except LockTimeout:
                if time.monotonic() >= deadline:
                    raise
                executor, lock_timeout = self._blocked_writers, _BLOCKED_LOCK_TIMEOUT
            else:
                self._notify_listeners(events)
                return result

    async def require_writable(self) -> None:
        deadline = time.monotonic() + _READ_TIMEOUT_SECONDS
        await self._writers.run_job(partial(self._run_with_retries, _require_writable_session, deadline))

    def _run_with_retries[T](self, operation: Callable[[ThreadTransaction], T], deadline: float | None = None) -> T:
        """Retry after a deadlock. Retry on a new connection if the old one was lost before COMMIT, or is outdated."""
        must_reconnect = was_read_only = False
        for _ in range(_MAX_ATTEMPTS):
            idle_connection = None if must_reconnect else self._pool.take_idle_connection()
            connection = idle_connection or self._connect()
            tx = ThreadTransaction(connection, deadline)
            try:
                result = operation(tx)
                if was_read_only:  # the other connections may lead to a former primary, whose data is now stale
                    self._pool.invalidate_connections()
                return result
            except errors.DeadlockDetected, errors.SerializationFailure:
                pass
            except errors.LockNotAvailable as error:
                raise LockTimeout("Another transaction holds a lock. Nothing was changed.") from error
            except errors.DiskFull as error:
                raise Unavailable("The disk is full. Nothing was written.", code="disk_full") from error
            except errors.ReadOnlySqlTransaction as error:
                # The session may stay read-only when the database is writable again, or another host has taken over.
                was_read_only = True
                connection.close()
                if not idle_connection:
                    raise Unavailable("The database is read-only. Nothing was changed.") from error
            except errors.FeatureNotSupported:  # a migration has changed the columns that a prepared statement returns
                connection.close()
                if not idle_connection:
                    raise
            except (psycopg.OperationalError, errors.IdleInTransactionSessionTimeout) as error:
                log.warning("PostgreSQL failed: %s", type(error).__name__)
                if deadline and time.monotonic() >= deadline - 0.001:  # `statement_timeout` is in whole milliseconds
                    raise Unavailable(f"The database did not respond within {_READ_TIMEOUT_SECONDS} s.") from error
                if not connection.is_closed:
                    break
                self._pool.invalidate_connections()
                if tx.is_committing:
                    message = "The database connection was lost during the commit, which may or may not have happened."
                    raise Unavailable(message, code="outcome_unknown") from error
            finally:
                connection.roll_back(wait_in_thread)
                must_reconnect = connection.is_closed
                self._pool.release(connection)
        raise Unavailable("The database is unavailable. Nothing was changed.")

    def _connect(self) -> Connection:
        try:
            return self._pool.connect()
        except psycopg.OperationalError as error:
            log.warning("Cannot connect to PostgreSQL: %s", str(error).splitlines()[0])
            raise Unavailable("The database is unavailable. Nothing was changed.") from error

    def get_pool_usage(self) -> dict[str, PoolUsage]:
        reader = self._short_reader
        return {
            "read": PoolUsage(self._share, reader.active_count if reader else 0, reader.queue_depth if reader else 0),
            "slow_read": self._slow_readers.get_usage(),
            "long_read": self._long_readers.get_usage(),
            "write": self._writers.get_usage(),
            "blocked_write": self._blocked_writers.get_usage(),
        }

    async def scrub(self) -> bool:
        """PostgreSQL manages its own files."""
        return True

    def close(self) -> None:
        for executor in (self._slow_readers, self._long_readers, self._writers, self._blocked_writers):
            executor.close()
        self._pool.invalidate_connections()
