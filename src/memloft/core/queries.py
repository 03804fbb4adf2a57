"""Building blocks of many queries: conditions, keyset pagination and upserts."""

from collections.abc import Callable
from itertools import starmap

from msgspec import Struct, structs

from memloft.db import Row, Transaction

_ABOVE_ALL_IDS = "~"


class PageRequest(Struct):
    """The `limit` items right after (older than) or right before (newer than) an ID, which need not exist."""

    limit: int
    after: str = ""
    before: str = ""


class Page[T](Struct):
    items: list[T]
    has_more: bool


def fetch_page[T](
    tx: Transaction, build_record: Callable[..., T], select: str, args: Row, request: PageRequest, id_column: str = "id"
) -> Page[T]:
    """Fetch one page of `select`, newest ID first. `select` must end in a WHERE clause."""
    limit = request.limit
    if request.before:
        sql = f"{select} AND {id_column} > ? ORDER BY {id_column} LIMIT (SELECT ?)"
        rows = tx.fetch_all(sql, (*args, request.before, limit + 1))
        page_rows = rows[:limit][::-1]
    else:
        sql = f"{select} AND {id_column} < ? ORDER BY {id_column} DESC LIMIT (SELECT ?)"
        rows = tx.fetch_all(sql, (*args, request.after or _ABOVE_ALL_IDS, limit + 1))
        page_rows = rows[:limit]
    return Page(list(starmap(build_record, page_rows)), len(rows) > limit)


class Where:
    """A conjunction of SQL conditions, with their arguments."""

    def __init__(self, sql: str, *args: object) -> None:
        self.sql = sql
        self.args = args

    def add(self, sql: str, *args: object) -> None:
        self.sql += f" AND {sql}"
        self.args += args

    def add_optional(self, sql: str, *args: object) -> None:
        """Add a filter unless an argument is None. Never use it for the account or another access condition."""
        if None not in args:
            self.add(sql, *args)


def build_placeholders(count: int) -> str:
    """The contents of `IN (…)` or `VALUES (…)`."""
    return ", ".join("?" * count) or "NULL"


def build_contains_condition(column: str) -> str:
    """A condition that `column` contains the argument literally, in SQL that both databases accept."""
    return f"replace({column}, ?, '') <> {column}"


def upsert_record(tx: Transaction, table: str, record: Struct, **extra_columns: object) -> None:
    """Insert `record`, whose fields are named after the columns, or replace the row that has its `id`."""
    row = structs.asdict(record) | extra_columns
    assignments = ", ".join(f"{column} = excluded.{column}" for column in row if column != "id")
    tx.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({build_placeholders(len(row))}) "
        f"ON CONFLICT (id) DO UPDATE SET {assignments}",
        tuple(row.values()),
    )
