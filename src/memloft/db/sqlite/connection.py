"""One SQLite connection, as a `Transaction`."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import apsw

from memloft.db.interface import Row, Transaction
from memloft.errors import Unavailable
from memloft.gil import release_gil_periodically

_BUSY_POLL_SECONDS = 0.0005
# Any connection may run a checkpoint, if only when it closes, so each needs the durability settings.
_PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 33554432;
"""
_FILE_ERRORS = (
    apsw.BusyError,
    apsw.CantOpenError,
    apsw.CorruptError,
    apsw.IOError,
    apsw.NotADBError,
    apsw.ReadOnlyError,
)


def open_connection(file: Path, busy_timeout_seconds: float = 30) -> apsw.Connection:
    """Open a connection for use by one thread at a time."""
    with suppress(FileExistsError):
        file.touch(0o600, exist_ok=False)  # SQLite gives the WAL and its index the same mode
    flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_NOMUTEX
    connection = apsw.Connection(str(file), flags=flags, statementcachesize=256)
    # The query planner stability guarantee keeps SQLite from planning a statement again for each bound value.
    connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
    busy_since = 0.0

    def wait_for_lock(attempt_count: int) -> bool:
        # SQLite's default handler backs off to 100 ms, far longer than a commit holds the lock.
        nonlocal busy_since
        if attempt_count == 0:
            busy_since = time.monotonic()
        time.sleep(_BUSY_POLL_SECONDS)
        return time.monotonic() - busy_since < busy_timeout_seconds

    connection.set_busy_handler(wait_for_lock)
    connection.execute(_PRAGMAS).fetchall()
    return connection


def translate_error(error: BaseException) -> BaseException:
    """Convert a failure of the disk, or a lock held by another process, to `Unavailable`. Return others unchanged."""
    if isinstance(error, apsw.FullError):
        return Unavailable("The disk is full. Nothing was written.", code="disk_full")
    if isinstance(error, _FILE_ERRORS):
        hint = " The disk may be full." if isinstance(error, apsw.IOError) else ""
        return Unavailable(f"The database file cannot be used: {error}.{hint}")
    return error


@lru_cache(maxsize=64)
def _build_insert(table: str, columns: tuple[str, ...]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


class SQLiteTransaction(Transaction):
    """It is reused for all transactions of its connection. Its owner begins and ends them."""

    schema_variables = {
        "ordered": "TEXT",
        "bytes": "BLOB",
        "clustered": "WITHOUT ROWID",
        "sqlite": "",
        "postgres": "--",
    }

    def __init__(self, file: Path, cache_mib: int = 2) -> None:
        super().__init__()
        self.connection = open_connection(file)
        self._cursor = self.connection.cursor()
        self.execute(f"PRAGMA cache_size = -{cache_mib * 1024}")

    def fetch_all(self, sql: str, args: Row = ()) -> list[Row]:
        return self._cursor.execute(sql, args).fetchall()

    def fetch_batch(self, sql: str, arg_rows: Sequence[Row]) -> list[Row]:
        return self._cursor.executemany(sql, arg_rows).fetchall() if arg_rows else []

    def stream(self, sql: str, args: Row = ()) -> Iterator[Row]:
        return release_gil_periodically(self.connection.execute(sql, args))

    def execute(self, sql: str, args: Row = ()) -> None:
        self._cursor.execute(sql, args).fetchall()

    def execute_batch(self, sql: str, arg_rows: Sequence[Row]) -> None:
        if arg_rows:
            self._cursor.executemany(sql, arg_rows)

    def insert_rows(self, table: str, columns: tuple[str, ...], rows: Sequence[Row]) -> None:
        if rows:
            self._cursor.executemany(_build_insert(table, columns), rows)

    def execute_script(self, script: str) -> None:
        self.execute(script)

    def lock(self, name: str) -> None:
        """SQLite runs one write at a time."""

    def lock_table(self, table: str) -> None:
        """SQLite runs one write at a time."""

    def snapshot(self) -> None:
        """Every read transaction is a snapshot."""

    def describe_tables(self) -> dict[str, tuple[str, ...]]:
        tables = self.fetch_all("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")
        select_columns = "SELECT name FROM pragma_table_info(?) ORDER BY cid"
        return {table: tuple(name for (name,) in self.fetch_all(select_columns, (table,))) for (table,) in tables}

    def check_files(self) -> list[str]:
        return [f"SQLite: {message}" for (message,) in self.fetch_all("PRAGMA integrity_check") if message != "ok"]

    def roll_back(self) -> None:
        if self.connection.in_transaction:
            try:
                self._cursor.execute("ROLLBACK")
            except apsw.IncompleteExecutionError:
                # An error left statements pending on the cursor. Raising this exception has discarded them.
                self._cursor.execute("ROLLBACK")
