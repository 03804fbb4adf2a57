"""Concurrent writers that record which changes the server acknowledged."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random
from threading import Event
from typing import NamedTuple

import httpx

from tests.support.account import FORWARD_PREFIX, assert_status, list_oldest_first
from tests.support.deployment import wait_until
from tests.support.native_store import compute_sha256

WRITER_COUNT = 8


class Change(NamedTuple):
    path: str
    operation: str
    content: str | None

    @property
    def version(self):
        return self.path, self.operation, self.content and compute_sha256(self.content)


class Writer:
    """Creates, updates and deletes the memories of one directory, one request at a time."""

    def __init__(self, client, directory, seed):
        self.client = client
        self.directory = directory
        self.random = Random(f"{seed} {directory}")
        self.memories_by_path = {}
        self.acknowledged = []
        self.unconfirmed_change = None

    def write_until(self, stop):
        while not stop.is_set() and self.write_change():
            pass

    def write_change(self):
        """Retry the unconfirmed change, or else send a new one. Return whether it was acknowledged."""
        change = self.unconfirmed_change = self.unconfirmed_change or self._generate_change()
        try:
            response = self._send_change(change)
        except httpx.TransportError:
            return False
        if response.status_code == 503:
            return False
        memory = assert_status(response)
        if change.operation == "deleted":
            del self.memories_by_path[change.path]
        else:
            self.memories_by_path[change.path] = memory
        self.acknowledged.append(change)
        self.unconfirmed_change = None
        return True

    def _generate_change(self):
        path = f"{self.directory}/{self.random.randrange(4)}.md"
        line = self.random.randbytes(self.random.choice([10, 500, 10_000])).hex() + "\n"
        if path not in self.memories_by_path:
            return Change(path, "created", line)
        if self.random.random() < 0.2:
            return Change(path, "deleted", None)
        return Change(path, "updated", self.memories_by_path[path]["content"][-50_000:] + line)

    def _send_change(self, change):
        headers = {"Idempotency-Key": f"{self.directory} {len(self.acknowledged)}"}
        body = {"path": change.path, "content": change.content}
        if change.operation == "created":
            return self.client.post("/memories", json=body, headers=headers)
        url = f"/memories/{self.memories_by_path[change.path]['id']}"
        if change.operation == "updated":
            return self.client.post(url, json=body, headers=headers)
        return self.client.delete(url, headers=headers)

    def list_possible_histories(self):
        acknowledged_versions = [change.version for change in self.acknowledged]
        if not self.unconfirmed_change:
            return [acknowledged_versions]
        return [acknowledged_versions, [*acknowledged_versions, self.unconfirmed_change.version]]


class Workload:
    """Writers on one new store, distributed over the servers."""

    def __init__(self, account, servers, seed):
        self.account = account
        self.store_path = f"/memory_stores/{account.store()['id']}"
        self.writers = [
            Writer(
                account.http(FORWARD_PREFIX + self.store_path, server=servers[n % len(servers)]), f"writer-{n}", seed
            )
            for n in range(WRITER_COUNT)
        ]

    @contextmanager
    def run_writers(self, write_count):
        """Enter the block after `write_count` acknowledgements, while the writers continue."""
        stop = Event()
        with ThreadPoolExecutor(WRITER_COUNT) as pool:
            futures = [pool.submit(writer.write_until, stop) for writer in self.writers]

            def has_enough_acknowledgements():
                assert not [future.result() for future in futures if future.done()], "a write failed before any fault"
                return sum(len(writer.acknowledged) for writer in self.writers) >= write_count

            try:
                wait_until(has_enough_acknowledgements)
                yield
            finally:
                stop.set()
        for future in futures:
            future.result()

    def retry_unconfirmed_changes(self):
        """Each retry has the idempotency key of the first attempt."""
        for writer in self.writers:
            if writer.unconfirmed_change:
                wait_until(writer.write_change)
            writer.client.close()

    def assert_durable(self):
        """Assert that the history holds the acknowledged changes, and that the memories and counts agree with it."""
        history_by_directory, heads = defaultdict(list), {}
        for version in self._list_records("memory_versions"):
            path, operation, sha256 = version["path"], version["operation"], version["content_sha256"]
            history_by_directory[path.partition("/")[0]].append((path, operation, sha256))
            heads[path] = sha256
        for writer in self.writers:
            assert history_by_directory[writer.directory] in writer.list_possible_histories()

        memories = [self._get_json(f"/memories/{item['id']}") for item in self._list_records("memories")]
        digests = {memory["path"]: compute_sha256(memory["content"]) for memory in memories}
        assert digests == {path: sha256 for path, sha256 in heads.items() if sha256}
        store = self._get_json("")
        assert store["entry_count"] == len(memories)
        assert store["total_size"] == sum(len(memory["content"]) for memory in memories)

    def _get_json(self, path, **params):
        return assert_status(self.account.forward.get(self.store_path + path, params=params))

    def _list_records(self, collection):
        return list_oldest_first(self.account.forward, f"{self.store_path}/{collection}", limit=100)
