"""Direct access to a deployment's database and server processes."""

import subprocess
from contextlib import closing, contextmanager

import apsw
import psycopg


def list_processes(server):
    """Return the PIDs of the server's running processes, including orphans and excluding zombies."""
    result = subprocess.run(["ps", "-o", "pid=,stat=", "-g", str(server.process.pid)], capture_output=True, text=True)
    return [int(pid) for pid, state in map(str.split, result.stdout.splitlines()) if not state.startswith("Z")]


def connect(deployment):
    if deployment.database_url:
        return closing(psycopg.connect(deployment.database_url, autocommit=True))
    connection = apsw.Connection(str(deployment.data / "memloft.db"), flags=apsw.SQLITE_OPEN_READWRITE)
    connection.set_busy_timeout(30_000)
    return closing(connection)


def execute(deployment, statement):
    with connect(deployment) as connection:
        connection.execute(statement)


def fetch_all(deployment, statement):
    with connect(deployment) as connection:
        return connection.execute(statement).fetchall()


def count_rows(deployment, from_clause):
    return fetch_all(deployment, f"SELECT count(*) FROM {from_clause}")[0][0]


def dump_all_rows(deployment):
    tables_query = (
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"
        if deployment.database_url
        else "SELECT name FROM sqlite_schema WHERE type = 'table'"
    )
    return {
        table: set(fetch_all(deployment, f"SELECT * FROM {table}")) for (table,) in fetch_all(deployment, tables_query)
    }


@contextmanager
def block_writes(deployment, table):
    """Hold a lock that blocks writes to `table` inside the block. On SQLite it blocks all writes."""
    with connect(deployment) as connection:
        connection.execute(f"BEGIN; LOCK {table} IN SHARE MODE" if deployment.database_url else "BEGIN IMMEDIATE")
        yield connection


def assert_integrity(deployment):
    result = deployment.run("check")
    assert result.returncode == 0, result.stdout + result.stderr
