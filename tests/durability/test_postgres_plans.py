"""Prepared statements use the right index, whatever the size of a table or an account at planning time."""

import asyncio
import time
from contextlib import closing

import pytest

from memloft.db import open_database
from memloft.db.postgres import planning
from tests.support.database import execute

ROW_COUNT = 20_000
INSERT_MEMORIES = """
    INSERT INTO memories (store, id, path, sha256, size, metadata, version_id, seq, created_at, updated_at, chain,
        content)
    SELECT 1, 'mem_' || n, 'notes/' || n, '', 0, '', '', 0, 0, 0, 0, '' FROM generate_series({}, {}) n
"""
INSERT_TEMPLATES = """
    INSERT INTO templates (id, account, name, description, created_at, updated_at, metadata, document)
    SELECT lpad(n::text, 5, '0'), CASE n WHEN 1 THEN 'small' ELSE 'large' END, n, '', 0, 0, '', ''
    FROM generate_series(1, 5000) n
"""
QUERIES = {
    "SELECT content FROM memories WHERE store = ? AND id = ?": (1, "mem_1"),
    "SELECT content FROM memories WHERE store = ? AND path = ?": (1, "notes/1"),
    "SELECT size FROM memories WHERE store = ? AND id < ? ORDER BY id DESC LIMIT (SELECT ?)": (1, "~", 5),
    "SELECT size FROM memories WHERE store = ? AND path >= ? AND path < ? ORDER BY path LIMIT 1": (1, "n", "o"),
}
# The counters cover the session's transactions since its last report, so only their differences are meaningful.
COUNT_BLOCK_READS = """
    SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
    WHERE relname IN ('memories', 'memories_by_id', 'memories_by_path')
"""


def count_block_reads(tx):
    """Return the most blocks that one of the queries reads, alone and in a batch of two."""
    counts = []
    for sql, args in QUERIES.items():
        before = tx.fetch_value(COUNT_BLOCK_READS)
        tx.fetch_all(sql, args)
        tx.fetch_batch(sql, [args, args])
        counts.append(tx.fetch_value(COUNT_BLOCK_READS) - before)
    return max(counts)


@pytest.mark.parametrize("initial_row_count", [0, 3])
def test_postgres_plans_made_for_a_tiny_table_do_not_scan_it_when_it_is_large(
    postgres, create_deployment, monkeypatch, initial_row_count
):
    monkeypatch.setattr(planning, "MAX_PLAN_AGE_SECONDS", 0.2)
    deployment = create_deployment(postgres.create_database())
    with closing(open_database(deployment.data, deployment.database_url)) as db:
        execute(deployment, "ALTER TABLE memories SET (autovacuum_enabled = off)")
        execute(deployment, INSERT_MEMORIES.format(1, initial_row_count))
        execute(deployment, "VACUUM ANALYZE memories")
        asyncio.run(db.write(count_block_reads))
        execute(deployment, INSERT_MEMORIES.format(initial_row_count + 1, ROW_COUNT))
        time.sleep(planning.MAX_PLAN_AGE_SECONDS)
        assert 0 < asyncio.run(db.write(count_block_reads)) < 50


def test_postgres_plans_a_range_for_its_arguments_so_a_small_account_does_not_scan_a_large_one(
    postgres, create_deployment
):
    def count_page_reads(tx):
        count_sql = "SELECT pg_stat_get_xact_blocks_fetched('templates'::regclass)"
        before = tx.fetch_value(count_sql)
        sql = "SELECT name FROM templates WHERE account = ? AND id < ? ORDER BY id DESC LIMIT (SELECT ?)"
        assert tx.fetch_all(sql, ("small", "~", 20)) == [("1",)]
        return tx.fetch_value(count_sql) - before

    deployment = create_deployment(postgres.create_database())
    with closing(open_database(deployment.data, deployment.database_url)) as db:
        execute(deployment, INSERT_TEMPLATES)
        execute(deployment, "ANALYZE templates")
        assert 0 < asyncio.run(db.write(count_page_reads)) < 10
