"""Short reads, which run on the event loop. Concurrent reads that send the same query share one statement."""

import asyncio
import time
from collections.abc import Callable

import psycopg

from memloft.db.interface import Row, Transaction, check_queue_depth, check_queue_timeout
from memloft.db.postgres.connection import Connection
from memloft.db.postgres.greenlets import GreenletRunner, wait_for, wait_in_greenlet
from memloft.db.postgres.planning import needs_custom_plan
from memloft.db.postgres.pool import ConnectionPool
from memloft.db.postgres.statements import Statement, build_batch_query, build_statement
from memloft.db.postgres.transaction import PipelinedTransaction, build_timeout_statement

type _QueryKey = tuple[str, Row | None]  # the text, and the arguments if only equal ones can share a statement

# A statement delays the reads that share it, or that wait for its connection, by at most this long.
_STATEMENT_TIMEOUT_SECONDS = 0.05
_SILENCE_TIMEOUT_SECONDS = 10
_MAX_READS_PER_STATEMENT = 64


class ShortReadFailed(Exception):
    """A statement was slow or failed, perhaps because of another read that shared it. The read must be run alone."""


class _SharedQuery:
    """The reads that have joined a query. The first sends it, and the others wait for their rows."""

    def __init__(self, args: Row) -> None:
        self.indexes_by_args = {args: 0}
        self.followers: list[tuple[int, asyncio.Future[list[Row] | None]]] = []


class ShortReader:
    """For one event loop."""

    def __init__(self, pool: ConnectionPool, connection_limit: int) -> None:
        self.loop = asyncio.get_running_loop()
        self.active_count = 0
        self.queue_depth = 0  # the reads that wait for a connection, alone or in a shared query
        self._pool = pool
        self._connection_slots = asyncio.Semaphore(connection_limit)
        self._runner = GreenletRunner()
        self._unsent_queries: dict[_QueryKey, _SharedQuery] = {}

    async def run_operation[T](self, operation: Callable[[Transaction], T]) -> T:
        check_queue_depth(self.queue_depth)

        def run_transaction() -> T:
            tx = _ShortReadTransaction(self)
            try:
                return operation(tx)
            finally:
                if tx.connection:
                    self.release_connection(tx.connection)

        try:
            return await self._runner.run_function(run_transaction)
        except psycopg.Error as error:
            raise ShortReadFailed from error

    def fetch_shared(self, sql: str, args: Row) -> list[Row]:
        """A read joins only a query that has not been sent, so it sees every write that committed before this call."""
        key = (sql, args if needs_custom_plan(sql) else None)  # a batch would hide the arguments from the planner
        query = self._unsent_queries.get(key)
        if query is None or len(query.followers) + 1 >= _MAX_READS_PER_STATEMENT:
            return self._lead_query(key, args)
        future: asyncio.Future[list[Row] | None] = self.loop.create_future()
        query.followers.append((query.indexes_by_args.setdefault(args, len(query.indexes_by_args)), future))
        self.queue_depth += 1
        if (rows := wait_for(future)) is None:
            raise ShortReadFailed
        return rows

    def _lead_query(self, key: _QueryKey, args: Row) -> list[Row]:
        query = self._unsent_queries[key] = _SharedQuery(args)
        results = None
        try:
            try:
                wait_for(asyncio.sleep(0))  # lets the other reads that are ready to run join
                connection = self.acquire_connection()
            finally:
                self.queue_depth -= len(query.followers)
                if self._unsent_queries.get(key) is query:
                    del self._unsent_queries[key]
            try:
                results = _fetch_for_each(connection, key[0], list(query.indexes_by_args))
            finally:
                self.release_connection(connection)
            return results[0]
        finally:
            for index, future in query.followers:
                if not future.cancelled():
                    future.set_result(results[index].copy() if results else None)

    def acquire_connection(self) -> Connection:
        queued_at = time.monotonic()
        self.queue_depth += 1
        try:
            wait_for(self._connection_slots.acquire())
        finally:
            self.queue_depth -= 1
        try:
            check_queue_timeout(queued_at)
            connection = self._pool.take_idle_connection() or wait_for(asyncio.to_thread(self._pool.connect))
        except BaseException:
            self._connection_slots.release()
            raise
        self.active_count += 1
        return connection

    def release_connection(self, connection: Connection) -> None:
        try:
            connection.roll_back(wait_in_greenlet)
        finally:
            self._pool.release(connection)
            self.active_count -= 1
            self._connection_slots.release()


def _execute_briefly(connection: Connection, begin_statements: list[Statement], statements: list[Statement]) -> None:
    timeout_statement = build_timeout_statement(_STATEMENT_TIMEOUT_SECONDS)
    connection.execute([*begin_statements, timeout_statement, *statements], wait_in_greenlet, _SILENCE_TIMEOUT_SECONDS)


def _fetch_for_each(connection: Connection, sql: str, arg_rows: list[Row]) -> list[list[Row]]:
    """Return the rows of the query `sql` for each row of arguments."""
    if len(arg_rows) == 1:
        _execute_briefly(connection, [], [statement := build_statement(sql, arg_rows[0])])
        return [statement.rows]
    try:
        statement = build_batch_query(sql, arg_rows, with_index=True)
    except Exception as error:  # one read's argument does not fit into the array of its parameter
        raise ShortReadFailed from error
    _execute_briefly(connection, [], [statement])
    results: list[list[Row]] = [[] for _ in arg_rows]
    for row in statement.rows:
        results[row[0]].append(row[1:])
    return results


class _ShortReadTransaction(PipelinedTransaction):
    """It shares its queries until it needs a connection of its own, for a snapshot or a batch."""

    def __init__(self, reader: ShortReader) -> None:
        super().__init__()
        self.connection: Connection | None = None
        self._reader = reader

    def fetch_all(self, sql: str, args: Row = ()) -> list[Row]:
        if self.connection or self._has_begun or self._queue:
            return super().fetch_all(sql, args)
        return self._reader.fetch_shared(sql, args)

    def _send_statements(self, begin_statements: list[Statement], statements: list[Statement]) -> None:
        self.connection = self.connection or self._reader.acquire_connection()
        _execute_briefly(self.connection, begin_statements, statements)

    def execute_script(self, script: str) -> None:
        raise ShortReadFailed  # it would block the event loop
