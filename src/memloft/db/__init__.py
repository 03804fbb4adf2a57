"""The boundary between the core's SQL and a database."""

from pathlib import Path

from memloft import local_files
from memloft.db.interface import Database, LockTimeout, Row, Transaction
from memloft.db.schema import OlderSchemaAction, SchemaPolicy
from memloft.errors import Invalid
from memloft.text.limits import DEFAULT_POOL_SIZE
lazy from memloft.db.postgres import Postgres
lazy from memloft.db.sqlite import SQLite

__all__ = ["Database", "LockTimeout", "OlderSchemaAction", "Row", "Transaction", "open_database"]


def open_database(
    data_directory: Path,
    url: str | None = None,
    *,
    create: bool = True,
    older_schema: OlderSchemaAction = "reject",
    prepared: bool = False,
    pool_size: int = DEFAULT_POOL_SIZE,
) -> Database:
    """Open PostgreSQL at `url` or, without one, SQLite in `data_directory`.

    With `create`, an empty database gets the latest schema. `prepared` skips every check of the schema: a worker's
    parent process has made them, and the worker must start even while PostgreSQL is unreachable.
    """
    policy = None if prepared else SchemaPolicy(create, older_schema)
    if not url:
        file = local_files.get_database_path(data_directory)
        if create:
            local_files.create_private_directory(data_directory)
        elif not file.exists():
            raise Invalid(f"There is no database in {data_directory}. Give its location with --data or --database.")
        return SQLite(file, policy)
    if not url.startswith(("postgresql://", "postgres://")):
        raise Invalid("--database takes a postgresql:// URL. For SQLite, omit it and give a directory with --data.")
    try:
        return Postgres(url, policy, pool_size)
    except ImportError as error:
        raise Invalid("PostgreSQL needs an extra: install memloft[postgres].") from error
