"""Probes that send requests on a fixed schedule from another process, to measure the stalls that a request causes."""

import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import count
from multiprocessing import Barrier, Value

from benchmarks.machine import LOAD_CORE, pin_to_core
from memloft import Client

INTERVAL_SECONDS = 0.02
_START_TIMEOUT_SECONDS = 60
_PATH = "probe.md"
_REQUESTS = {
    "gets": lambda client, store, number: client.read(store, _PATH),
    "writes": lambda client, store, number: client.put(store, _PATH, f"{number:01024}"),
}

_start_barrier = _stop_time = None  # inherited by each probe's process


class Probes:
    """One process for each kind of request, so that neither shares a GIL or a connection with the measured request."""

    def __init__(self, account):
        with account.client() as client:
            store = client.create_store("probes").id
            client.put(store, _PATH, "")
        self._target = (account.server.url, account.token, store)
        self._start_barrier = Barrier(len(_REQUESTS) + 1, timeout=_START_TIMEOUT_SECONDS)
        self._stop_time = Value("d")
        self._pool = ProcessPoolExecutor(
            len(_REQUESTS), initializer=_inherit_signals, initargs=(self._start_barrier, self._stop_time)
        )

    def close(self):
        self._pool.shutdown()

    @contextmanager
    def record_latencies(self):
        """Yield a dict that is filled after the block: by kind, the seconds of each request that was due inside it."""
        self._stop_time.value = float("inf")
        with pin_to_core(LOAD_CORE):
            futures = {kind: self._pool.submit(_run_probe, kind, *self._target) for kind in _REQUESTS}
        latencies = {}
        try:
            self._start_barrier.wait()
            yield latencies
        finally:
            self._stop_time.value = time.monotonic()
        latencies |= {kind: future.result() for kind, future in futures.items()}


def _inherit_signals(start_barrier, stop_time):
    global _start_barrier, _stop_time
    _start_barrier, _stop_time = start_barrier, stop_time


def _run_probe(kind, url, token, store):
    """Time each request from its scheduled start, so that a stall counts for every request that it delayed."""
    send_request, latencies = _REQUESTS[kind], []
    with Client(url, token) as client:
        send_request(client, store, 0)  # opens the connection
        _start_barrier.wait()
        for number, scheduled_time in enumerate(count(time.monotonic(), INTERVAL_SECONDS), 1):
            time.sleep(max(scheduled_time - time.monotonic(), 0))
            if latencies and scheduled_time > _stop_time.value:
                break
            send_request(client, store, number)
            latencies.append(time.monotonic() - scheduled_time)
    return latencies
