"""A `Transaction` on one PostgreSQL connection."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import batched, count

from memloft.db.interface import Row, Transaction
from memloft.db.postgres.connection import Connection, wait_in_thread
from memloft.db.postgres.statements import Statement, build_batch_query, build_insert, build_statement

_MAX_ROWS_PER_STATEMENT = 1000
_MAX_QUEUED_STATEMENTS = 1000
_MAX_QUEUED_BYTES = 2**20
_STREAM_FETCH_ROWS = 64  # a row may have 1 MiB of content, which is held twice
_CANCELLATION_GRACE_SECONDS = 2

_SELECT_COLUMNS = """
    SELECT relname, array_agg(attname ORDER BY attnum) FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relkind = 'r' AND relnamespace <> 'pg_catalog'::regnamespace AND pg_table_is_visible(pg_class.oid)
        AND attnum > 0 AND NOT attisdropped
    GROUP BY relname
"""


def build_timeout_statement(seconds: float) -> Statement:
    """Make PostgreSQL cancel each later statement of the transaction that runs for longer than `seconds`."""
    return Statement("SELECT set_config('statement_timeout', $1, true)", (str(max(round(seconds * 1000), 1)),))


class PipelinedTransaction(Transaction):
    """A statement without a result is queued, and shares the round trip of the next statement that has one."""

    schema_variables = {
        "ordered": 'TEXT COLLATE "C"',
        "bytes": "BYTEA",
        "clustered": "",
        "sqlite": "--",
        "postgres": "",
    }

    def __init__(self) -> None:
        super().__init__()
        self._has_begun = False
        self._begin_statements: list[Statement] = []
        self._queue: list[Statement] = []
        self._queued_bytes = 0
        self._cursor_numbers = count()

    @abstractmethod
    def _send_statements(self, begin_statements: list[Statement], statements: list[Statement]) -> None:
        """Run both lists in one round trip. No statement may precede the first."""

    def enqueue_statement(self, statement: Statement) -> None:
        self._queue.append(statement)
        if statement.array_oids:
            self._queued_bytes += sum(map(len, statement.args))
        if len(self._queue) > _MAX_QUEUED_STATEMENTS or self._queued_bytes > _MAX_QUEUED_BYTES:
            self.flush()

    def flush(self) -> None:
        begin_statements, statements = self._begin_statements, self._queue
        self._begin_statements, self._queue, self._queued_bytes = [], [], 0
        self._send_statements(begin_statements, statements)

    def _fetch_rows(self, statement: Statement) -> list[Row]:
        self._queue.append(statement)
        self.flush()
        return statement.rows

    def fetch_all(self, sql: str, args: Row = ()) -> list[Row]:
        return self._fetch_rows(build_statement(sql, args))

    def fetch_batch(self, sql: str, arg_rows: Sequence[Row]) -> list[Row]:
        if len(arg_rows) == 1:
            return self.fetch_all(sql, arg_rows[0])
        batches = batched(arg_rows, _MAX_ROWS_PER_STATEMENT, strict=False)
        return [row for batch in batches for row in self._fetch_rows(build_batch_query(sql, batch))]

    def stream(self, sql: str, args: Row = ()) -> Iterator[Row]:
        name = f"stream_{next(self._cursor_numbers)}"
        self.snapshot()
        declaration = build_statement(f"DECLARE {name} NO SCROLL CURSOR FOR {sql}", args)
        declaration.needs_custom_plan = True  # a sequential scan may be best, as for a backup
        self.enqueue_statement(declaration)
        # A prepared FETCH would keep the columns of the first cursor that had this name.
        while rows := self._fetch_rows(Statement(f"FETCH {_STREAM_FETCH_ROWS} FROM {name}", preparable=False)):
            yield from rows
        self.execute(f"CLOSE {name}")

    def execute(self, sql: str, args: Row = ()) -> None:
        self.enqueue_statement(build_statement(sql, args))

    def execute_batch(self, sql: str, arg_rows: Sequence[Row]) -> None:
        for args in arg_rows:
            self.execute(sql, args)

    def insert_rows(self, table: str, columns: tuple[str, ...], rows: Sequence[Row]) -> None:
        for batch in batched(rows, _MAX_ROWS_PER_STATEMENT, strict=False):
            self.enqueue_statement(build_insert(table, columns, batch))

    def lock(self, name: str) -> None:
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", (name,))

    def lock_table(self, table: str) -> None:
        self.execute(f"LOCK TABLE {table}")

    def snapshot(self) -> None:
        self.begin("REPEATABLE READ READ ONLY")

    def describe_tables(self) -> dict[str, tuple[str, ...]]:
        return {table: tuple(columns) for table, columns in self.fetch_all(_SELECT_COLUMNS)}

    def check_files(self) -> list[str]:
        return []

    def begin(self, isolation_level: str) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._begin_statements.append(Statement(f"BEGIN ISOLATION LEVEL {isolation_level}"))


class ThreadTransaction(PipelinedTransaction):
    """It blocks its thread. At the `deadline`, a time of `time.monotonic`, PostgreSQL cancels its statement."""

    def __init__(self, connection: Connection, deadline: float | None = None) -> None:
        super().__init__()
        self.is_committing = False
        self._connection = connection
        self._deadline = deadline

    def _send_statements(self, begin_statements: list[Statement], statements: list[Statement]) -> None:
        silence_timeout = None
        if self._deadline is not None:
            remaining_seconds = max(self._deadline - time.monotonic(), 0)
            statements.insert(0, build_timeout_statement(remaining_seconds))
            silence_timeout = remaining_seconds + _CANCELLATION_GRACE_SECONDS
        self._connection.execute(begin_statements + statements, wait_in_thread, silence_timeout)

    def execute_script(self, script: str) -> None:
        self.flush()
        self._connection.execute_script(script)

    def commit(self) -> None:
        self.is_committing = True
        self._fetch_rows(Statement("COMMIT"))
