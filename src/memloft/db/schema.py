"""Schema versions and migrations.

Migration N is the Nth script in `migrations/`. One script serves both databases through these variables:

    $ordered    a text type that sorts by bytes
    $bytes      a binary type
    $clustered  after CREATE TABLE: store the rows in the primary key's index, where the database can
    $sqlite     at the start of a line that only SQLite runs
    $postgres   at the start of a line that only PostgreSQL runs
    $$          a dollar sign
"""

from pathlib import Path
from string import Template
from typing import Literal, NamedTuple

from memloft.db.interface import Transaction
from memloft.db.tables import TABLES
from memloft.errors import Invalid, Unavailable

MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
LATEST_VERSION = len(MIGRATIONS)
SELECT_VERSION = "SELECT coalesce(max(number), 0) FROM migrations"

type OlderSchemaAction = Literal["reject", "accept", "migrate"]


class SchemaPolicy(NamedTuple):
    """What opening a database does when the database is empty, and when its schema is older than this release's."""

    create: bool
    older_schema: OlderSchemaAction


def get_version(tx: Transaction) -> int:
    """Return the number of the last migration applied, or 0 for an empty database."""
    return int(tx.fetch_value(SELECT_VERSION)) if "migrations" in tx.describe_tables() else 0


def prepare_schema(tx: Transaction, policy: SchemaPolicy) -> None:
    """Check the schema, and create or migrate it as `policy` says. Otherwise nothing is written, as on a replica."""
    tx.lock("schema")
    version = get_version(tx)
    reject_newer_schema(version)
    if version == 0 and not policy.create:
        raise Invalid("The database is empty: memloft has no tables in it. Check --data and --database.")
    if version == 0 or (version < LATEST_VERSION and policy.older_schema == "migrate"):
        migrate_schema(tx)
    elif version < LATEST_VERSION and policy.older_schema == "reject":
        raise Unavailable(
            f"The database has schema version {version}, and this memloft needs {LATEST_VERSION}. "
            "Stop any older server, then run `memloft migrate`.",
            code="schema_older",
        )


def migrate_schema(tx: Transaction, target_version: int = LATEST_VERSION) -> None:
    """Apply the missing migrations up to `target_version`. The caller holds the lock "schema"."""
    tx.execute("CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY)")
    _exclude_other_writes(tx)
    for number in range(get_version(tx) + 1, target_version + 1):
        tx.execute_script(Template(MIGRATIONS[number - 1].read_text("utf-8")).substitute(tx.schema_variables))
        tx.insert_rows("migrations", ("number",), [(number,)])


def lock_schema(tx: Transaction) -> None:
    """Exclude migrations and all other writes until this write ends."""
    tx.lock("schema")
    _exclude_other_writes(tx)


def _exclude_other_writes(tx: Transaction) -> None:
    # Every write begins by reading `migrations`, so an older server cannot commit rows that a migration has missed.
    tx.lock_table("migrations")


def reset_schema(tx: Transaction, version: int) -> None:
    """Bring a database that holds no data to exactly `version`. The caller has called `lock_schema`."""
    if get_version(tx) > version:
        tx.execute("DELETE FROM migrations")
        for table in (tx.describe_tables().keys() & TABLES.keys()) - {"migrations"}:
            tx.execute(f"DROP TABLE {table}")
    migrate_schema(tx, version)


def reject_newer_schema(version: int) -> None:
    if version > LATEST_VERSION:
        raise Unavailable(
            f"The database has schema version {version}, and this memloft supports up to {LATEST_VERSION}. "
            "Upgrade memloft.",
            code="schema_newer",
        )
