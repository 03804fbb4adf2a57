"""Each promise in the docstrings of `Transaction` and `Database`, on both drivers."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest

from memloft.db import interface, open_database, schema
from memloft.errors import Conflict, Unavailable
from tests.support.deployment import sqlite_only

COLUMNS = ("id", "name", "data")
ITEMS = [(1, "one", b"\x00\xff"), (2, "é ? $1 %s '", None), (2**62, "", b"")]
TIMEOUT_SECONDS = 30


def write(db, operation):
    return asyncio.run(db.write(operation))


def read(db, operation):
    return asyncio.run(db.read_long(operation))


def insert_item(tx, item_id, name=""):
    tx.insert_rows("items", ("id", "name"), [(item_id, name)])


def list_ids(tx):
    return [item_id for (item_id,) in tx.fetch_all("SELECT id FROM items ORDER BY id")]


@pytest.fixture
def db(deployment):
    """A database with the empty table `items`."""
    with closing(open_database(deployment.data, deployment.database_url)) as db:
        write(db, create_items_table)
        yield db


def create_items_table(tx):
    types = tx.schema_variables
    tx.execute(f"CREATE TABLE items (id BIGINT PRIMARY KEY, name {types['ordered']}, data {types['bytes']})")


@pytest.fixture
def other_db(db, deployment):
    """The same database, as another process would open it."""
    with closing(open_database(deployment.data, deployment.database_url)) as other_db:
        yield other_db


def test_a_shared_lookup_sees_each_write_that_committed_before_its_read_was_scheduled(db, other_db):
    def fetch_name(tx):
        return tx.fetch_shared("SELECT name FROM items WHERE id = ?", (1,))

    def set_name(name):
        write(other_db, lambda tx: tx.execute("UPDATE items SET name = ?", (name,)))

    async def read_after_each_write():
        reads = []
        for name in "abc":
            thread = threading.Thread(target=set_name, args=[name])
            thread.start()
            thread.join()  # blocks the loop, which gets no extra iteration
            reads.append(await asyncio.create_task(db.read(fetch_name)))
        return reads

    write(db, lambda tx: insert_item(tx, 1))
    assert asyncio.run(read_after_each_write()) == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize("method", ["read", "read_long"])
def test_a_read_returns_values_as_they_were_written(db, method):
    write(db, lambda tx: tx.insert_rows("items", COLUMNS, ITEMS))
    assert asyncio.run(getattr(db, method)(lambda tx: tx.fetch_all("SELECT * FROM items ORDER BY id"))) == ITEMS


@pytest.mark.parametrize("method", ["read", "read_long", "write"])
def test_an_operations_exception_reaches_the_caller(db, method):
    with pytest.raises(ZeroDivisionError):
        asyncio.run(getattr(db, method)(lambda tx: 1 / len(list_ids(tx))))
    assert read(db, list_ids) == []


@pytest.mark.parametrize(
    ("condition", "args", "expected"),
    [
        ("id > ? AND id < ?", (1, 4), [2, 3]),
        ("id > ?2 AND id < ?1", (4, 1), [2, 3]),
        ("id = ?1 OR id = ?1 + 2", (1,), [1, 3]),
        (f"id IN ({', '.join('?' * 11)})", (*range(100, 110), 4), [4]),
        (f"id IN ({', '.join(f'?{number}' for number in range(11, 0, -1))})", (*range(100, 110), 4), [4]),
        ("id % 2 = ?", (0,), [2, 4]),
        ("id > ? ORDER BY id LIMIT (SELECT ?)", (1, 2), [2, 3]),
    ],
)
def test_parameters_are_positional_or_numbered(db, condition, args, expected):
    write(db, lambda tx: tx.insert_rows("items", ("id",), [(1,), (2,), (3,), (4,)]))
    rows = read(db, lambda tx: tx.fetch_all(f"SELECT id FROM items WHERE {condition}", args))
    assert sorted(item_id for (item_id,) in rows) == expected


def test_ordered_text_sorts_by_bytes(db):
    names = ["b", "B", "a-b", "a/b", "ab", "é", "z"]
    write(db, lambda tx: tx.insert_rows("items", ("id", "name"), list(enumerate(names))))
    rows = read(db, lambda tx: tx.fetch_all("SELECT name FROM items ORDER BY name"))
    assert [name for (name,) in rows] == sorted(names, key=str.encode)


def test_fetch_one_and_fetch_value_return_the_first_result_or_none(db):
    def fetch_first(tx):
        return tx.fetch_one("SELECT * FROM items ORDER BY id"), tx.fetch_value("SELECT * FROM items ORDER BY id")

    assert read(db, fetch_first) == (None, None)
    write(db, lambda tx: tx.insert_rows("items", COLUMNS, ITEMS))
    assert read(db, fetch_first) == (ITEMS[0], 1)


@pytest.mark.parametrize("row_count", [0, 1, 2, 2500])
def test_batches_of_any_size_apply_to_every_row_and_are_visible_at_once(db, row_count):
    def run_batches(tx):
        tx.insert_rows("items", ("name", "id"), [("old", index) for index in range(row_count)])
        tx.execute_batch("UPDATE items SET name = ? WHERE id = ?", [(str(index), index) for index in range(row_count)])
        return tx.fetch_batch("SELECT id, name FROM items WHERE id = ?", [(index,) for index in range(row_count)])

    assert sorted(write(db, run_batches)) == [(index, str(index)) for index in range(row_count)]


def test_execute_batch_applies_its_rows_in_order(db):
    write(db, lambda tx: insert_item(tx, 1))
    write(db, lambda tx: tx.execute_batch("UPDATE items SET name = name || ?", [("a",), ("b",), ("c",)]))
    assert read(db, lambda tx: tx.fetch_value("SELECT name FROM items")) == "abc"


def test_fetch_batch_applies_the_limit_to_each_row_of_arguments(db):
    write(db, lambda tx: tx.insert_rows("items", ("id",), [(index,) for index in range(10)]))
    sql = "SELECT id FROM items WHERE id >= ? ORDER BY id LIMIT (SELECT ?)"
    assert sorted(read(db, lambda tx: tx.fetch_batch(sql, [(0, 2), (5, 1), (99, 2)]))) == [(0,), (1,), (5,)]


@pytest.mark.parametrize("run", [read, write])
def test_other_statements_run_during_a_stream(db, run):
    write(db, lambda tx: tx.insert_rows("items", ("id", "name"), [(index, str(index)) for index in range(450)]))

    def look_up_names(tx):
        rows = tx.stream("SELECT id FROM items WHERE id >= ? ORDER BY id", (10,))
        return [tx.fetch_value("SELECT name FROM items WHERE id = ?", row) for row in rows]

    assert run(db, look_up_names) == [str(index) for index in range(10, 450)]


@pytest.mark.parametrize("ending", ["", ";", ";\n", "; -- a comment", ";\n-- a comment;\n", "\n/* a; comment */"])
def test_a_script_runs_completely_and_in_order(db, ending):
    def run_script(tx):
        insert_item(tx, 1, "before")
        tx.execute_script(f"""
            -- Is a semicolon in a comment harmless?;
            SELECT 1; UPDATE items SET name = name || ';\n? -- 100%';
            INSERT INTO items (id, name) VALUES (2, 'last'){ending}""")

    write(db, run_script)
    rows = read(db, lambda tx: tx.fetch_all("SELECT name FROM items ORDER BY id"))
    assert rows == [("before;\n? -- 100%",), ("last",)]


def test_describe_tables_lists_columns_in_definition_order(db):
    write(db, lambda tx: tx.execute_script("ALTER TABLE items DROP name; ALTER TABLE items ADD added BIGINT"))
    assert read(db, lambda tx: tx.describe_tables())["items"] == ("id", "data", "added")


def test_check_files_reports_nothing_for_an_intact_database(db):
    assert read(db, lambda tx: tx.check_files()) == []


@sqlite_only
def test_check_files_reports_a_violated_constraint(db):
    write(db, lambda tx: tx.insert_rows("items", ("id",), [(1,)]))
    write(
        db,
        lambda tx: tx.execute_script("""
            PRAGMA writable_schema = ON;
            UPDATE sqlite_schema SET sql = replace(sql, 'BLOB', 'BLOB NOT NULL') WHERE name = 'items'
        """),
    )
    assert read(db, lambda tx: tx.check_files()) == ["SQLite: NULL value in items.data"]


def raise_conflict(tx):
    raise Conflict("Rejected.")


@pytest.mark.parametrize(
    ("fail", "expected"), [(raise_conflict, "Rejected"), (lambda tx: insert_item(tx, 2), "(?i)unique")]
)
def test_a_failed_write_changes_and_notifies_nothing_and_spares_concurrent_writes(db, fail, expected):
    notified_ids = set()
    db.listeners.append(notified_ids.update)

    def write_item(item_id):
        def operation(tx):
            insert_item(tx, item_id)
            tx.notify_on_commit(f"store {item_id}", 1)
            if item_id == 2:
                fail(tx)

        return db.write(operation)

    async def write_concurrently():
        return await asyncio.gather(*map(write_item, (1, 2, 3)), return_exceptions=True)

    first, error, third = asyncio.run(write_concurrently())

    assert (first, third) == (None, None)
    with pytest.raises(Exception, match=expected):
        raise error
    assert read(db, list_ids) == [1, 3]
    assert notified_ids == {"store 1", "store 3"}


def test_a_write_is_visible_to_another_process_when_it_returns(db, other_db):
    write(db, lambda tx: insert_item(tx, 1))
    assert read(other_db, list_ids) == [1]


def test_a_write_fails_after_a_newer_release_has_migrated(db):
    write(db, lambda tx: tx.insert_rows("migrations", ("number",), [(schema.LATEST_VERSION + 1,)]))
    with pytest.raises(Unavailable, match="Upgrade memloft"):
        write(db, lambda tx: insert_item(tx, 1))
    assert read(db, list_ids) == []


@pytest.mark.parametrize("method", ["lock", "lock_table"])
def test_a_lock_serializes_writes_across_processes(db, other_db, method):
    def insert_next_item(tx):
        getattr(tx, method)("items")
        insert_item(tx, len(list_ids(tx)))  # a duplicate key unless the previous holder's row is visible

    async def write_concurrently():
        await asyncio.gather(*(database.write(insert_next_item) for database in [db, other_db] * 25))

    asyncio.run(write_concurrently())
    assert read(db, list_ids) == list(range(50))


def test_a_snapshot_does_not_see_a_later_write(db):
    def read_around_write(tx):
        tx.snapshot()
        before = list_ids(tx)
        write(db, lambda tx: insert_item(tx, 1))
        return before, list_ids(tx)

    assert read(db, read_around_write) == ([], [])
    assert read(db, list_ids) == [1]


def test_a_slow_query_does_not_block_the_event_loop(db):
    sql = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500000) SELECT max(i) FROM n"

    async def start_read():
        task = asyncio.create_task(db.read(lambda tx: tx.fetch_value(sql)))
        await asyncio.sleep(0)
        return task.done(), await task

    assert asyncio.run(start_read()) == (False, 500_000)


def test_a_write_that_waited_too_long_is_rejected(db, monkeypatch):
    monkeypatch.setattr(interface, "_QUEUE_TIMEOUT_SECONDS", -1)
    with pytest.raises(Unavailable, match="waited"):
        write(db, lambda tx: insert_item(tx, 1))
    monkeypatch.undo()
    assert read(db, list_ids) == []


def test_a_write_is_rejected_when_the_queue_is_full(db, monkeypatch):
    monkeypatch.setattr(interface, "MAX_QUEUE_DEPTH", 0)
    with pytest.raises(Unavailable, match="waiting"):
        write(db, lambda tx: insert_item(tx, 1))


def test_close_waits_for_a_running_write(other_db, deployment):
    closed_db, has_started = open_database(deployment.data, deployment.database_url), threading.Event()

    def insert_slowly(tx):
        has_started.set()
        time.sleep(0.1)
        insert_item(tx, 1)

    with ThreadPoolExecutor() as pool:
        pool.submit(write, closed_db, insert_slowly)
        assert has_started.wait(TIMEOUT_SECONDS)
        closed_db.close()
        assert read(other_db, list_ids) == [1]


def test_scrub_succeeds_when_no_read_is_open(db):
    assert asyncio.run(db.scrub())


@sqlite_only
def test_scrub_removes_deleted_text_from_the_files_once_no_read_is_open(db, deployment):
    def has_text():
        return any(b"zqwombat71" in file.read_bytes() for file in deployment.data.iterdir())

    def scrub_during_read(tx):
        list_ids(tx)
        write(db, lambda tx: tx.execute("DELETE FROM items"))
        return asyncio.run(db.scrub())

    write(db, lambda tx: insert_item(tx, 1, "zqwombat71"))
    assert (read(db, scrub_during_read), has_text()) == (False, True)
    assert (asyncio.run(db.scrub()), has_text()) == (True, False)


def test_every_sqlite_connection_has_the_durability_settings(tmp_path, monkeypatch):
    pragmas_by_connection = []

    def record_pragmas(connection):
        pragmas_by_connection.append(pragmas := {})

        def authorize(action, name, value, *_):
            if action == apsw.SQLITE_PRAGMA:
                pragmas[name] = value
            return apsw.SQLITE_OK

        connection.authorizer = authorize

    monkeypatch.setattr(apsw, "connection_hooks", [record_pragmas])
    with closing(open_database(tmp_path)) as db:
        write(db, create_items_table)
        write(db, lambda tx: tx.insert_rows("items", COLUMNS, [(1, "", bytes(6 * 2**20))]))  # starts a checkpoint
        read(db, list_ids)
        asyncio.run(db.scrub())

    assert "TRUNCATE" in [pragmas.get("wal_checkpoint") for pragmas in pragmas_by_connection]
    for pragmas in pragmas_by_connection:
        assert (pragmas["synchronous"], pragmas["fullfsync"], pragmas["secure_delete"]) == ("FULL", "ON", "ON")
