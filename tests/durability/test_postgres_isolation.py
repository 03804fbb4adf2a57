"""On PostgreSQL, a blocked write or a slow read delays only itself, and reads that share a statement stay separate."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest

from memloft.db import LockTimeout, open_database
from memloft.db.postgres import database as postgres_database
from memloft.errors import Unavailable
from tests.support.account import Account, assert_status
from tests.support.database import connect, count_rows
from tests.support.deployment import wait_until
from tests.support.gauges import get_gauges

# It returns at once unless `hold_locks` holds the lock of that number.
WAIT_FOR_LOCK = "SELECT ?1 FROM pg_advisory_xact_lock_shared(?1)"


@pytest.fixture
def deployment(postgres, create_deployment):
    return create_deployment(postgres.create_database())


@pytest.fixture
def db(deployment):
    with closing(open_database(deployment.data, deployment.database_url, pool_size=5)) as db:
        yield db


@contextmanager
def hold_locks(deployment, *names):
    """Hold what `Transaction.lock` takes for a string, and the advisory lock itself for a number."""
    with connect(deployment) as connection:
        for name in names:
            key = "hashtextextended(%s, 0)" if isinstance(name, str) else "%s"
            connection.execute(f"SELECT pg_advisory_lock({key})", (name,))
        yield


def count_waiting_sessions(deployment, wait_event):
    return count_rows(
        deployment, f"pg_stat_activity WHERE datname = current_database() AND wait_event = '{wait_event}'"
    )


def fetch_value(db, sql, *args):
    return db.read(lambda tx: tx.fetch_value(sql, args))


def run_concurrently(*coroutines):
    async def gather_results():
        return await asyncio.gather(*coroutines, return_exceptions=True)

    return asyncio.run(gather_results())


def test_writes_that_wait_for_postgres_locks_block_neither_reads_nor_other_stores(deployment):
    account = Account(deployment.serve("--pool-size", "5"))
    free_id, *locked_ids = (account.store()["id"] for _ in range(7))

    with ThreadPoolExecutor(36) as pool, hold_locks(deployment, *(f"store {account.name} {id}" for id in locked_ids)):
        futures = [pool.submit(account.memory, id, f"{index}.md") for id in locked_ids for index in range(3)]
        futures += [pool.submit(account.post, f"/memory_stores/{id}", name="renamed") for id in locked_ids * 3]
        wait_until(lambda: get_gauges(account, "memloft_queue_depth")["blocked_write"] >= 18)
        assert get_gauges(account, "memloft_pool_connections_active")["blocked_write"] == 1

        account.memory(free_id, "free.md")
        account.post(f"/memory_stores/{free_id}", name="renamed")
        assert assert_status(account.forward.get(f"/memory_stores/{locked_ids[0]}/memories"))["data"] == []
        assert_status(account.server.get("/readyz"))
        assert not any(future.done() for future in futures)

    assert all(future.result() for future in futures)
    assert count_rows(deployment, "memories") == 19


def test_a_postgres_write_proceeds_when_its_lock_is_released_while_earlier_writes_still_wait(db, deployment):
    async def write_behind_blocked_write():
        with hold_locks(deployment, "first"):
            with hold_locks(deployment, "second"):
                first, second = (
                    asyncio.create_task(db.write(lambda tx, name=name: tx.lock(name))) for name in ("first", "second")
                )
                while not db.get_pool_usage()["blocked_write"].queue_depth:
                    await asyncio.sleep(0.01)
            await second
            assert not first.done()
        await first

    asyncio.run(write_behind_blocked_write())


@pytest.mark.parametrize("wait_for_locks", [False, True])
def test_a_postgres_write_fails_when_its_lock_timeout_expires(db, deployment, monkeypatch, wait_for_locks):
    if wait_for_locks:
        monkeypatch.setattr(postgres_database, "_LOCK_TIMEOUT_SECONDS", 0.1)
    with hold_locks(deployment, "held"), pytest.raises(LockTimeout):
        asyncio.run(db.write(lambda tx: tx.lock("held"), wait_for_locks=wait_for_locks))


def test_slow_postgres_reads_do_not_block_other_reads_or_writes(db, deployment):
    async def read_beside_slow_reads():
        with hold_locks(deployment, 1):
            slow_reads = [asyncio.create_task(fetch_value(db, WAIT_FOR_LOCK, 1)) for _ in range(30)]
            await asyncio.sleep(0)
            assert await fetch_value(db, "SELECT ? + 1", 1) == 2
            assert await fetch_value(db, WAIT_FOR_LOCK, 2) == 2
            await db.write(lambda tx: tx.lock("free"))
            assert not any(read.done() for read in slow_reads)
        assert await asyncio.gather(*slow_reads) == [1] * 30

    asyncio.run(read_beside_slow_reads())


def test_a_read_past_its_timeout_is_cancelled_in_postgres_and_frees_its_connection(db, deployment, monkeypatch):
    monkeypatch.setattr(postgres_database, "_READ_TIMEOUT_SECONDS", 1)
    with pytest.raises(Unavailable, match="did not respond"):
        asyncio.run(fetch_value(db, "SELECT pg_sleep(600)"))
    assert count_waiting_sessions(deployment, "PgSleep") == 0
    assert not any(usage.active_count for usage in db.get_pool_usage().values())
    assert asyncio.run(fetch_value(db, "SELECT 1 FROM pg_sleep(0.06)")) == 1


def test_concurrent_postgres_reads_share_statements_and_each_gets_its_own_rows_in_order(db, monkeypatch):
    monkeypatch.setattr("memloft.db.postgres.short_reads._STATEMENT_TIMEOUT_SECONDS", 30)
    sql = "SELECT ?1, n, now() FROM generate_series(5, 6 - ?2, -1) n"
    arg_rows = [(f"é ? ' {index % 50}", index % 5) for index in range(100)]
    results = run_concurrently(*(db.read(lambda tx, args=args: tx.fetch_all(sql, args)) for args in arg_rows))

    expected = [[(text, 5 - offset) for offset in range(limit)] for text, limit in arg_rows]
    assert [[row[:2] for row in rows] for rows in results] == expected
    assert len({row[2] for rows in results for row in rows}) == 2  # `now()` is the start of the transaction


def test_a_failing_postgres_read_does_not_fail_the_reads_that_share_its_statement(db):
    first, error, third = run_concurrently(*(fetch_value(db, "SELECT 6 / ?", divisor) for divisor in (1, 0, 2)))
    assert (first, type(error), third) == (6, psycopg.errors.DivisionByZero, 3)


@pytest.mark.parametrize("other_value", [2**40, 2**70, "text", None])
def test_postgres_reads_whose_arguments_differ_in_type_each_get_their_result(db, other_value):
    sql = "SELECT CAST(? AS TEXT)"
    expected = ["1", other_value and str(other_value)]
    assert run_concurrently(fetch_value(db, sql, 1), fetch_value(db, sql, other_value)) == expected


@pytest.mark.parametrize("cancelled_index", [0, 1])
@pytest.mark.parametrize("loop_iterations", [1, 2])
def test_a_cancelled_postgres_read_does_not_fail_the_reads_that_share_its_statement(
    db, cancelled_index, loop_iterations
):
    async def cancel_one_read():
        await fetch_value(db, "SELECT 1")  # opens the connection
        reads = [asyncio.create_task(fetch_value(db, "SELECT ? + 0", index)) for index in range(3)]
        for _ in range(loop_iterations):  # the statement is sent in the second
            await asyncio.sleep(0)
        reads.pop(cancelled_index).cancel()
        return await asyncio.gather(*reads)

    assert asyncio.run(cancel_one_read()) == [1 - cancelled_index, 2]
    assert db.get_pool_usage()["read"] == (1, 0, 0)


def test_a_postgres_read_does_not_join_a_statement_that_was_sent_before_it_arrived(db, deployment, monkeypatch):
    monkeypatch.setattr("memloft.db.postgres.short_reads._STATEMENT_TIMEOUT_SECONDS", 30)
    sql = f"SELECT (SELECT count(*) FROM migrations WHERE number = -1), ({WAIT_FOR_LOCK})"

    async def read_around_write():
        with hold_locks(deployment, 1):
            early_read = asyncio.create_task(fetch_value(db, sql, 1))
            while not count_waiting_sessions(deployment, "advisory"):
                await asyncio.sleep(0.01)
            await db.write(lambda tx: tx.insert_rows("migrations", ("number",), [(-1,)]))
            late_read = asyncio.create_task(fetch_value(db, sql, 1))
            await asyncio.sleep(0)
        return await early_read, await late_read

    assert asyncio.run(read_around_write()) == (0, 1)


@pytest.mark.parametrize("method", ["read", "read_long", "write"])
def test_a_prepared_postgres_statement_survives_a_change_of_its_columns(db, method):
    def select_all():
        return asyncio.run(getattr(db, method)(lambda tx: tx.fetch_one("SELECT * FROM migrations WHERE number = 1")))

    assert select_all() == (1,)
    asyncio.run(db.write(lambda tx: tx.execute("ALTER TABLE migrations ADD note TEXT")))
    assert select_all() == (1, None)
