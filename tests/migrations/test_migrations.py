"""Which commands migrate a database of schema version 1, and what a migration produces."""

import asyncio
import json
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from memloft.cli.database import DatabaseLocation
from memloft.db import open_database, schema
from memloft.errors import Unavailable
from tests.support.commands import get_error_message, get_output
from tests.support.database import connect, count_rows, dump_all_rows, fetch_all
from tests.support.deployment import Deployment, wait_until

FIRST_RELEASE = Path(__file__).parents[1] / "releases/0.1.0.tar.xz"

SQLITE_SCHEMA_QUERIES = ["SELECT type, name, tbl_name, sql FROM sqlite_schema", "SELECT * FROM sqlite_stat1"]
POSTGRES_SCHEMA_QUERIES = [
    """
    SELECT table_name, ordinal_position, column_name, data_type, collation_name, is_nullable, column_default
    FROM information_schema.columns WHERE table_schema = 'public'
    """,
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
    "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'public'::regnamespace",
    "SELECT attrelid::regclass::text, attstattarget FROM pg_attribute WHERE attname = 'store'",
]


def dump_schema(deployment):
    queries = POSTGRES_SCHEMA_QUERIES if deployment.database_url else SQLITE_SCHEMA_QUERIES
    return [set(fetch_all(deployment, sql)) for sql in queries]


def get_schema_version(deployment):
    return fetch_all(deployment, schema.SELECT_VERSION)[0][0]


@pytest.fixture
def first_release(tmp_path):
    with tarfile.open(FIRST_RELEASE) as archive:
        archive.extractall(tmp_path / "release")
    return tmp_path / "release"


@pytest.fixture
def older(deployment, first_release):
    """A deployment with release 0.1.0's database: the recorded file or, on PostgreSQL, a copy of its rows."""
    file = first_release / "memloft.db"
    if not deployment.database_url:
        deployment.data.mkdir()
        file.rename(deployment.data / file.name)
        return deployment

    def copy_rows(tx):
        schema.reset_schema(tx, 1)
        with closing(apsw.Connection(str(file))) as source:
            for table, columns in tx.describe_tables().items():
                if table != "migrations":
                    tx.insert_rows(table, columns, source.execute(f"SELECT * FROM {table}").fetchall())

    DatabaseLocation(deployment.data, deployment.database_url).write(copy_rows)
    return deployment


@pytest.fixture
def create_deployment(create_database, tmp_path):
    """A function that returns another deployment, on an empty database of the same kind."""
    return lambda name: Deployment(tmp_path / name, create_database())


def test_a_migrated_database_equals_a_fresh_one_and_a_restored_one(older, first_release, create_deployment, tmp_path):
    fresh, restored = create_deployment("fresh"), create_deployment("restored")
    get_output(restored.run("restore", first_release / "memloft.backup"))
    result = json.loads(get_output(older.run("migrate", "--json")))
    # Restoring a current backup inserts rows into a newly created schema, and migrates nothing.
    get_output(older.run("backup", tmp_path / "current.backup"))
    get_output(fresh.run("restore", tmp_path / "current.backup"))

    assert result == {"previous_version": 1, "version": schema.LATEST_VERSION}
    assert dump_schema(older) == dump_schema(fresh) == dump_schema(restored)
    assert dump_all_rows(older) == dump_all_rows(fresh) == dump_all_rows(restored)
    assert sorted(fetch_all(older, "SELECT access, is_default FROM mounts")) == [("read_only", 0), ("read_write", 1)]
    assert "up to date" in older.run("migrate").stderr


def test_backup_check_and_token_commands_work_without_migrating(older, create_deployment, tmp_path):
    schema_before = dump_schema(older)

    token = json.loads(get_output(older.run("token", "create", "--json")))
    assert token["id"] in get_output(older.run("token", "list"))
    get_output(older.run("token", "revoke", token["id"]))
    assert token["id"] not in get_output(older.run("token", "list"))
    assert get_output(older.run("check")) == "ok\n"
    get_output(older.run("backup", tmp_path / "older.backup"))
    assert "not empty" in get_error_message(older.run("restore", tmp_path / "older.backup"))

    assert (get_schema_version(older), dump_schema(older)) == (1, schema_before)
    restored = create_deployment("restored")
    get_output(restored.run("restore", tmp_path / "older.backup"))
    get_output(older.run("migrate"))
    assert dump_all_rows(restored) == dump_all_rows(older)


def test_opening_an_older_database_asks_for_a_migration_by_default(older):
    with pytest.raises(Unavailable, match="run `memloft migrate`"):
        DatabaseLocation(older.data, older.database_url).open(create=True)
    assert get_schema_version(older) == 1


def test_serve_migrates(older):
    older.serve()
    assert get_schema_version(older) == schema.LATEST_VERSION


def test_mcp_migrates(older):
    get_output(older.run("mcp", input=""))
    assert get_schema_version(older) == schema.LATEST_VERSION


@pytest.mark.parametrize("create_database", ["postgres"], indirect=True)
def test_a_migration_waits_for_a_write_that_has_checked_the_schema_version(older):
    with ThreadPoolExecutor() as pool, connect(older) as older_server:
        older_server.execute(f"BEGIN; {schema.SELECT_VERSION}")
        migration = pool.submit(older.run, "migrate")
        wait_until(lambda: count_rows(older, "pg_locks WHERE NOT granted AND relation = 'migrations'::regclass"))
        older_server.execute(
            "INSERT INTO mounts (identity_id, template_id, store_id, access, suffix, created_at) "
            "VALUES ('late', 'late', 'late', 'read_write', '', 0); COMMIT"
        )
        get_output(migration.result())
    assert fetch_all(older, "SELECT is_default FROM mounts WHERE store_id = 'late'") == [(1,)]


def test_a_failed_migration_changes_nothing(older, monkeypatch, tmp_path):
    script = tmp_path / "failing.sql"
    script.write_text("CREATE TABLE added (id $ordered);\nSELECT unknown_column FROM added;\n")
    monkeypatch.setattr(schema, "MIGRATIONS", [schema.MIGRATIONS[0], script])
    before = dump_schema(older), dump_all_rows(older)

    with closing(open_database(older.data, older.database_url, older_schema="accept")) as db:
        with pytest.raises(Exception, match="unknown_column"):
            asyncio.run(db.write(schema.migrate_schema))
        assert (dump_schema(older), dump_all_rows(older)) == before
