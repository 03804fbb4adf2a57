"""Backing up and restoring the whole database, at any schema version up to this release's."""

from pathlib import Path

from memloft.core.maintenance import backup_format
from memloft.db import Transaction, schema
from memloft.db.tables import BACKED_UP_TABLES, STORE_TABLES
from memloft.errors import Conflict, Invalid


def write_backup(tx: Transaction, file: Path) -> dict[str, int]:
    """Write one snapshot of the database, without its deleted stores. Return the row count of each table."""
    if file.exists() and file.stat().st_size and not backup_format.is_backup(file):
        raise Invalid(f"{file} exists and is not a memloft backup. Choose another name.")
    tx.snapshot()
    version = schema.get_version(tx)
    schema.reject_newer_schema(version)
    columns = _describe_backed_up_tables(tx)
    tables = ((table, tx.stream(_build_select(table, columns[table]))) for table in columns)
    return backup_format.write_file(file, backup_format.Header(backup_format.FORMAT_VERSION, version, columns), tables)


def restore_backup(tx: Transaction, file: Path) -> dict[str, int]:
    """Load `file` into an empty database at the file's schema version, then migrate. Return each table's row count."""
    header = backup_format.verify_file(file)
    schema.lock_schema(tx)
    if any(tx.fetch_one(f"SELECT 1 FROM {table} LIMIT 1") for table in _describe_backed_up_tables(tx)):
        raise Conflict("The database is not empty. Restore into a new one, before any server is started on it.")
    schema.reset_schema(tx, header.schema_version)

    schema_columns = _describe_backed_up_tables(tx)
    file_columns = header.columns or schema_columns
    row_counts = dict.fromkeys(schema_columns, 0)
    for table, rows in backup_format.read_batches(file):
        # The names are interpolated into SQL, so each must be one of the schema's.
        columns = file_columns.get(table, ())
        has_schema_columns = table in schema_columns and sorted(columns) == sorted(schema_columns[table])
        if not has_schema_columns or any(len(row) != len(columns) for row in rows):
            raise Invalid(f"{file} does not match schema version {header.schema_version}. Nothing was restored.")
        tx.insert_rows(table, columns, rows)
        row_counts[table] += len(rows)
    schema.migrate_schema(tx)
    return row_counts


def _describe_backed_up_tables(tx: Transaction) -> dict[str, tuple[str, ...]]:
    """An older schema lacks some of the registry's tables."""
    columns = tx.describe_tables()
    return {table: columns[table] for table in BACKED_UP_TABLES if table in columns}


def _build_select(table: str, columns: tuple[str, ...]) -> str:
    select = f"SELECT {', '.join(columns)} FROM {table}"
    if table in STORE_TABLES:
        return f"{select} WHERE store NOT IN (SELECT key FROM stores WHERE deleted_at IS NOT NULL)"
    return f"{select} WHERE deleted_at IS NULL" if table == "stores" else select
