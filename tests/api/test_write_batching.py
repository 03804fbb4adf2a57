"""Concurrent writes share transactions, and each behaves as if it had run alone."""

import asyncio
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from memloft.core.auth import tokens
from memloft.core.auth.authentication import Credential, authenticate
from memloft.core.maintenance.integrity import find_violations
from memloft.core.storage import memories, memory_writes, operations, stores
from memloft.core.storage.idempotency import IdempotentRequest
from memloft.core.storage.write_batch import StoreWrite
from memloft.core.storage.write_queue import WriteQueue
from memloft.db import open_database
from memloft.errors import MemloftError
from memloft.model import Append, Delete, Move, Put
from tests.support.account import Account
from tests.support.native_store import NativeStore, append, put

PATHS = ["a", "a.md", "a/b", "a/b/c", "a/d", "a0", "e", "e/f"]


def test_concurrent_requests_each_get_their_own_result_and_seq(account):
    store = NativeStore(account)

    def send(number):
        kind = ("append", "claim", "retry")[number % 3]
        ops = {
            "append": [append("log.md", f"{number}\n")],
            "claim": [append("claims.md", f"{number}\n"), put("lock.md", str(number), if_absent=True)],
            "retry": [append("once.md", "x")],
        }[kind]
        return kind, store.send(*ops, key="the-key" if kind == "retry" else None)

    with ThreadPoolExecutor(24) as pool:
        responses = list(pool.map(send, range(120)))
    statuses = Counter((kind, response.status_code) for kind, response in responses)
    assert statuses == {("append", 200): 40, ("claim", 200): 1, ("claim", 409): 39, ("retry", 200): 40}
    assert len({response.text for kind, response in responses if kind == "retry"}) == 1
    assert {response.json()["seq"] for _, response in responses if response.is_success} == set(range(1, 43))
    contents = store.contents()
    appends = sorted((response.json()["seq"], number) for number, (_, response) in list(enumerate(responses))[::3])
    assert contents["log.md"].split() == [str(number) for _, number in appends]
    assert (contents["claims.md"], contents["once.md"]) == (contents["lock.md"] + "\n", "x")


def test_metrics_report_the_size_of_batches(sqlite_deployment):
    account = Account(sqlite_deployment.serve())
    store = NativeStore(account)
    for path in "abc":
        store.commit(put(path))
    assert "memloft_write_batch_size_sum 3.0" in account.http().get("/metrics").text.splitlines()


class BatchRunner:
    """A database with two stores. HTTP cannot control which writes share a batch, so these tests use the queue."""

    def __init__(self, db):
        self.db = db
        self.caller, self.store_ids = asyncio.run(db.write(self._create_stores))
        self.batch_sizes = []

    def _create_stores(self, tx):
        caller = authenticate(tx, Credential(tokens.issue_token(tx, "account", "admin", "admin")[1]))
        return caller, [stores.create_store(tx, caller, name).id for name in ("first", "second")]

    def submit_together(self, writes):
        async def submit():
            queue = WriteQueue(self.db)
            queue.batch_listeners.append(self.batch_sizes.append)
            return await asyncio.gather(*map(queue.submit, writes), return_exceptions=True)

        return asyncio.run(submit())

    def read_contents(self, store_id):
        def list_memories(tx):
            return memories.list_memories_by_path(tx, self.caller, store_id, "", "", 100, content=True).items

        return {memory.path: memory.content for memory in asyncio.run(self.db.read_long(list_memories))}


@pytest.fixture
def runner(deployment):
    with closing(open_database(deployment.data, deployment.database_url)) as db:
        yield BatchRunner(db)


def generate_operation(rng):
    path, text = rng.choice(PATHS), str(rng.randrange(10))
    return rng.choice(
        [
            Put(path, text),
            Put(path, text, if_absent=True),
            Append(path, text),
            Move(path, rng.choice(PATHS)),
            Delete(path),
        ]
    )


def apply_to_model(files, ops):
    """Return the files after `ops`, or None if the commit is rejected."""
    files = dict(files)
    for op in ops:
        match op:
            case Put() if not (op.if_absent and op.path in files):
                files[op.path] = op.content
            case Append():
                files[op.path] = files.get(op.path, "") + op.content
            case Move() if op.path in files and (op.to == op.path or op.to not in files):
                files[op.to] = files.pop(op.path)
            case Delete() if op.path in files:
                del files[op.path]
            case _:
                return None
    return None if any(other.startswith(path + "/") for path in files for other in files) else files


def test_batches_of_random_commits_match_a_sequential_model(runner):
    rng, models = random.Random(0), {store_id: {} for store_id in runner.store_ids}
    for _ in range(40):
        commits = [
            (rng.choice(runner.store_ids), [generate_operation(rng) for _ in range(rng.choice([1, 1, 2, 3]))])
            for _ in range(rng.randint(1, 30))
        ]
        writes = [operations.commit_operations(runner.caller, store_id, ops, None) for store_id, ops in commits]
        for (store_id, ops), outcome in zip(commits, runner.submit_together(writes), strict=True):
            expected = apply_to_model(models[store_id], ops)
            assert isinstance(outcome, MemloftError) if expected is None else not isinstance(outcome, Exception), ops
            models[store_id] = models[store_id] if expected is None else expected
        assert {store_id: runner.read_contents(store_id) for store_id in models} == models
    assert max(runner.batch_sizes) > 1
    assert asyncio.run(runner.db.read_long(find_violations)) == []


def test_an_unexpected_failure_after_a_commit_affects_only_its_own_write(runner):
    store_id = runner.store_ids[0]
    first, second, third = (memory_writes.create_memory(runner.caller, store_id, path, "x") for path in "abb")

    def commit_then_fail(staging):
        second.apply(staging)
        raise ZeroDivisionError

    outcomes = runner.submit_together([first, StoreWrite(runner.caller, store_id, commit_then_fail), third])
    assert (outcomes[0].seq, type(outcomes[1]), outcomes[2].seq) == (1, ZeroDivisionError, 2)
    assert runner.read_contents(store_id) == {"a": "x", "b": "x"}


def test_an_idempotency_key_applies_within_a_batch(runner):
    def create(store_id, path):
        request = IdempotentRequest(runner.caller.account, ("key",), path)
        write = memory_writes.create_memory(runner.caller, store_id, path, "x")
        return write.make_idempotent(request, lambda memory: memory.id)

    store_id = runner.store_ids[0]
    writes = [create("memstore_missing", "a"), create(store_id, "a"), create(store_id, "a"), create(store_id, "b")]
    rejected, created, repeated, mismatched = runner.submit_together(writes)
    assert (rejected.status, repeated, mismatched.code) == (404, created, "idempotency_mismatch")
    assert runner.read_contents(store_id) == {"a": "x"}
