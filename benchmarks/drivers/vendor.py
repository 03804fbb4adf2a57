"""The base class of the vendor API drivers. Every request is authenticated."""

import time
from abc import ABC, abstractmethod
from functools import cache, partial
from hashlib import sha256

from benchmarks.drivers.native import write_files
from benchmarks.wrk import HttpLoad
from memloft import Client


class VendorDriver(ABC):
    route_prefix: str  # the common prefix of the API's routes
    path_root: str  # the prefix that the API adds to a memory's path

    def __init__(self, account, workload):
        self.workload = workload
        with Client(account.server.url, account.token) as client:
            self.store = store = client.create_store("notes").id
            files = ((path, workload.initial_content) for path in workload.paths)
            batch_size = min(1000, 4_000_000 // len(workload.initial_content))
            self.memory_ids = sorted(write_files(client, store, files, batch_size))  # oldest first
        self.memories_path = f"{self.route_prefix}/memory_stores/{store}/memories"
        self.http = account.http()
        self.build_load = partial(HttpLoad, account.server.url, headers={"Authorization": f"Bearer {account.token}"})

    @abstractmethod
    def iter_pages(self, limit):
        """Yield every page of the memory list."""

    @abstractmethod
    def build_precondition(self, content_sha256):
        """Return the body fields that make an update conditional on `content_sha256`."""

    def fill_store(self, client, memory_count):
        missing_count = memory_count - client.store(self.store).entry_count
        write_files(
            client,
            self.store,
            ((f"new/fill-{number}.md", self.workload.initial_content) for number in range(missing_count)),
        )

    def call_empty_handler(self, seconds):
        return self.build_load("/healthz", expected_text="ok").run(seconds)

    def get(self, seconds):
        ids = zip(self.workload.shuffle(self.memory_ids))
        return self.build_load(f"{self.memories_path}/$1", values=ids, expected_text=self.workload.filler).run(seconds)

    def update(self, seconds):
        filler = self.workload.filler
        body = {"content": "$2" + filler, **self.build_precondition("$3")}
        return self.build_write_load(
            f"{self.memories_path}/$1", body=body, values=self._generate_updates(seconds), expected_text=filler
        ).run(seconds)

    def create(self, seconds):
        content = self.workload.initial_content
        body = {"path": self.path_root + "$1", "content": content}
        paths = zip(self.workload.generate_new_paths(seconds))
        return self.build_write_load(self.memories_path, body=body, values=paths, expected_text=content).run(seconds)

    def build_write_load(self, path, **options):
        """Build a load of writes whose responses include the content."""
        return self.build_load(path, **options)

    def _generate_updates(self, seconds):
        time.sleep(0.5)  # the last round's final requests may still be queued, and would change the hashes
        hashes = {memory["id"]: memory["content_sha256"] for page in self.iter_pages(100) for memory in page["data"]}
        compute_hash = cache(lambda tag: sha256((tag + self.workload.filler).encode()).hexdigest())
        for memory_id, tag in self.workload.generate_updates(self.memory_ids, seconds):
            yield memory_id, tag, hashes[memory_id]
            hashes[memory_id] = compute_hash(tag)
