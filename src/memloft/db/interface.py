"""The contract between the core and a database driver. tests/unit/test_driver_contract.py holds both drivers to it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from memloft.errors import Unavailable

Row = tuple[Any, ...]

MAX_QUEUE_DEPTH = 4096
_QUEUE_TIMEOUT_SECONDS = 20


class LockTimeout(Unavailable):
    """Another transaction holds a lock that a write needs."""


class CommitEvent(NamedTuple):
    """A write created, rewrote or deleted this commit of a store."""

    store_id: str
    seq: int


class PoolUsage(NamedTuple):
    """The connections that one kind of operation may use and is using, and the operations that wait for one."""

    connection_limit: int
    active_count: int
    queue_depth: int


class Transaction(ABC):
    """One unit of work. Its SQL must be valid on both databases, since a driver converts only the placeholders.

    - Parameters are all `?`, or all numbered: `?1`, `?2`, … A question mark may appear nowhere else in a statement.
    - Write a limit other than 1 as `LIMIT (SELECT ?)`. When PostgreSQL's planner sees a limit above its estimate of
      the matching rows, it sorts all of them. When a subquery hides the limit, it follows the index.
    """

    schema_variables: ClassVar[Mapping[str, str]]
    """The values of the `$variables` in a migration."""

    def __init__(self) -> None:
        self.commit_events: list[CommitEvent] = []
        # While an idempotent request runs: the ID, and optionally the seq, of each subject of its response.
        self.subjects: list[tuple[str, int | None]] | None = None

    @abstractmethod
    def fetch_all(self, sql: str, args: Row = ()) -> list[Row]:
        """Return the rows of a statement, which sees every earlier statement of this transaction."""

    @abstractmethod
    def fetch_batch(self, sql: str, arg_rows: Sequence[Row]) -> list[Row]:
        """Return the rows of a query for each row of arguments, in any order, without a round trip for each."""

    @abstractmethod
    def stream(self, sql: str, args: Row = ()) -> Iterator[Row]:
        """Iterate over rows that need not fit in memory. Other statements may run during the iteration."""

    @abstractmethod
    def execute(self, sql: str, args: Row = ()) -> None:
        """Run a statement that has no result. It may be deferred, so its error may be raised by a later call."""

    @abstractmethod
    def execute_batch(self, sql: str, arg_rows: Sequence[Row]) -> None:
        """`execute` a statement for each row of arguments, in order."""

    @abstractmethod
    def insert_rows(self, table: str, columns: tuple[str, ...], rows: Sequence[Row]) -> None:
        """Insert `rows` in the way that is fastest on this database. Like `execute`, it may be deferred."""

    @abstractmethod
    def execute_script(self, script: str) -> None:
        """Run any number of statements without parameters. The database's own parser separates them."""

    @abstractmethod
    def lock(self, name: str) -> None:
        """Wait until no other write holds `name`, and hold it until this write ends.

        Later statements see what the previous holders committed. The lock order is: idempotency key, account, store.
        """

    @abstractmethod
    def lock_table(self, table: str) -> None:
        """Wait for every other write that has used `table`, and keep new ones from using it until this write ends."""

    @abstractmethod
    def snapshot(self) -> None:
        """In a read, make all later statements see one state. Without it, each may see a newer state than the last."""

    @abstractmethod
    def describe_tables(self) -> dict[str, tuple[str, ...]]:
        """Return the columns of each table, in the order of their definition. System tables are omitted."""

    @abstractmethod
    def check_files(self) -> list[str]:
        """Describe any corruption of the database's files. A database server checks its own, and reports none here."""

    def fetch_one(self, sql: str, args: Row = ()) -> Row | None:
        """Return the first row, or None."""
        rows = self.fetch_all(sql, args)
        return rows[0] if rows else None

    def fetch_shared(self, sql: str, args: Row) -> Row | None:
        """Like `fetch_one`, for a row that many requests read first. Those that have all arrived may share a lookup."""
        return self.fetch_one(sql, args)

    def fetch_value(self, sql: str, args: Row = ()) -> Any:
        """Return the first column of the first row, or None."""
        rows = self.fetch_all(sql, args)
        return rows[0][0] if rows else None

    def notify_on_commit(self, store_id: str, seq: int) -> None:
        """Pass `store_id` to this process's `Database.listeners` if and when the write commits."""
        self.commit_events.append(CommitEvent(store_id, seq))


class Database(ABC):
    """Runs operations without blocking the event loop for long.

    An operation may be retried, so it must have no effect outside its `Transaction`. Its result or exception is passed
    to the caller. A failure of the disk or the connection, and a full queue, raise `Unavailable`.
    """

    def __init__(self) -> None:
        self.listeners: list[Callable[[set[str]], None]] = []

    @abstractmethod
    async def read[T](self, operation: Callable[[Transaction], T]) -> T:
        """Run a read that spends little time in Python. Its SQL may be slow.

        It starts on the event loop, and other reads may run between its statements, so it must hold no thread lock.
        """

    @abstractmethod
    async def read_long[T](self, operation: Callable[[Transaction], T]) -> T:
        """Run a read that may spend much time in Python."""

    @abstractmethod
    async def write[T](self, operation: Callable[[Transaction], T], *, wait_for_locks: bool = True) -> T:
        """Run a write atomically, and return once it is durable. It fails if a newer release has migrated.

        Without `wait_for_locks`, it raises `LockTimeout` and changes nothing if a lock is held for more than a moment.
        """

    @abstractmethod
    async def require_writable(self) -> None:
        """Raise `Unavailable` if the database is read-only for now, as during a failover."""

    @abstractmethod
    def get_pool_usage(self) -> dict[str, PoolUsage]:
        """Return the current usage by each kind of operation. Call it on the event loop."""

    @abstractmethod
    async def scrub(self) -> bool:
        """Remove deleted text from SQLite's files. Return False if an open read prevents that for now."""

    @abstractmethod
    def close(self) -> None:
        """Wait for the running operations, and close every connection."""

    def _notify_listeners(self, events: list[CommitEvent]) -> None:
        if events:
            for listener in self.listeners:
                listener({event.store_id for event in events})


def check_queue_depth(depth: int) -> None:
    if depth >= MAX_QUEUE_DEPTH:
        raise Unavailable(f"{depth} requests are waiting for the database. Nothing was changed.", code="overloaded")


def check_queue_timeout(queued_at: float) -> None:
    """Reject an operation whose client has probably timed out, and so would not learn that its write happened."""
    if time.monotonic() - queued_at > _QUEUE_TIMEOUT_SECONDS:
        message = f"The request waited over {_QUEUE_TIMEOUT_SECONDS} s for the database. Nothing was changed."
        raise Unavailable(message, code="overloaded")
