"""Driver for the native API."""

import resource
import socket
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import batched, islice

from benchmarks.machine import BenchmarkError
from benchmarks.runner import compute_percentiles_ms, time_call
from benchmarks.table import Throughput
from benchmarks.wrk import HttpLoad
from memloft import Put
from memloft.text.limits import MAX_OPERATIONS_PER_REQUEST
from tests.support.account import FORWARD_PREFIX


def write_files(client, store, files, batch_size=MAX_OPERATIONS_PER_REQUEST):
    """Write `(path, content)` pairs in commits of `batch_size`, and return the memory IDs."""
    batches = batched((Put(path, content) for path, content in files), batch_size, strict=False)
    return [change.memory_id for batch in batches for change in client.commit(store, list(batch)).changes]


class NativeDriver:
    def __init__(self, account, client, workload):
        self.account = account
        self.workload = workload
        self.client = client
        self.store = self.client.create_store("notes").id
        self.ids = write_files(self.client, self.store, ((path, workload.initial_content) for path in workload.paths))
        headers = {"Authorization": f"Bearer {account.token}"}
        self._build_get_load = partial(HttpLoad, account.server.url, headers=headers, expected_text=workload.filler)

    def get_by_path(self, seconds, connections=32):
        paths = zip(self.workload.shuffle(self.workload.paths))
        return self._build_get_load(f"/api/v1/stores/{self.store}/files/$1", values=paths, connections=connections).run(
            seconds
        )

    def get_by_id(self, seconds):
        ids = zip(self.workload.shuffle(self.ids))
        return self._build_get_load(f"{FORWARD_PREFIX}/memory_stores/{self.store}/memories/$1", values=ids).run(seconds)

    def commit_batches(self, seconds):
        """Send commits sequentially. The rate counts memories; the latencies are per commit."""
        store, paths, durations = (
            self.client.create_store("batches").id,
            iter(self.workload.generate_new_paths(seconds)),
            [],
        )
        while sum(durations) < seconds and (batch := list(islice(paths, MAX_OPERATIONS_PER_REQUEST))):
            durations.append(
                time_call(write_files, self.client, store, ((path, self.workload.initial_content) for path in batch))[0]
            )
        return Throughput(
            len(durations) * MAX_OPERATIONS_PER_REQUEST / sum(durations), *compute_percentiles_ms(durations)
        )

    @contextmanager
    def open_idle_followers(self, count):
        """Hold `count` long polls open, each on a separate store, which maximizes the server's polling work."""
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        with ExitStack() as stack:
            stores = [self.client.create_store("idle").id for _ in range(count)]
            followers = [stack.enter_context(self._open_follower(store)) for store in stores]
            for _ in range(2):  # each request queues behind one of a follower's two initial reads
                self.client.store(stores[0])
            yield
            for follower in followers:
                with suppress(BlockingIOError):
                    raise BenchmarkError(f"A long poll returned early: {follower.recv(1000, socket.MSG_DONTWAIT)}")

    def _open_follower(self, store):
        follower = socket.create_connection(("127.0.0.1", self.account.server.port))
        headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {self.account.token}\r\n"
        follower.sendall(f"GET /api/v1/stores/{store}/changes?wait=60 HTTP/1.1\r\n{headers}\r\n".encode())
        return follower
