"""Measures one heavy request: its cost, how that scales, and its effect on requests to another store."""

import sys
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from benchmarks.drivers.native import write_files
from benchmarks.machine import SERVER_CORE, get_cpu_seconds, pin_to_core, track_peak_memory
from benchmarks.probes import Probes
from benchmarks.runner import compute_percentiles_ms, time_call
from benchmarks.servers import run_memloft_server
from benchmarks.table import Quantity, Row

LARGE_CONTENT = "".join(f"line {number:06} {'x' * 87}\n" for number in range(10_000))  # 1 MB


class HeavyRequest(NamedTuple):
    """`prepare(account, client, store, size)` fills an empty store, and returns a function that sends the request.

    That function takes no arguments, and raises if the result is wrong. `prepare` is called with `size`, and with a
    tenth of it.
    """

    name: str
    prepare: Callable
    size: int


def write_large_files(client, store, file_count):
    write_files(client, store, ((f"old/{number}.md", LARGE_CONTENT) for number in range(file_count)), batch_size=10)


def measure_heavy_request(request):
    """Yield the table rows of `request`, which runs once at each size on a new server."""
    print(f"Measuring {request.name}", file=sys.stderr)
    with run_memloft_server() as account, account.client() as client, closing(Probes(account)) as probes:
        send_tenth, send_full = (
            request.prepare(account, client, client.create_store("heavy").id, size)
            for size in (request.size // 10, request.size)
        )
        # A restart drops the memory that the preparation freed, which the request could reuse without growing.
        account.server.stop()
        with pin_to_core(SERVER_CORE):
            account.server.start()
        pid = account.server.process.pid
        get_growth_mib = track_peak_memory(pid)
        with probes.record_latencies():
            tenth_seconds, _ = time_call(send_tenth)
        with probes.record_latencies() as latencies:
            initial_cpu_seconds = get_cpu_seconds(pid)
            seconds, _ = time_call(send_full)
            cpu_seconds = get_cpu_seconds(pid) - initial_cpu_seconds
        growth_mib = get_growth_mib()
    quantities = {
        "duration": Quantity(1000 * seconds, "ms"),
        "duration against a tenth of the input": Quantity(seconds / tenth_seconds, "x"),
        "server's CPU time": Quantity(1000 * cpu_seconds, "ms"),
        "peak memory growth": Quantity(growth_mib, "MiB"),
    }
    for kind, samples in latencies.items():
        quantities[f"p99 of other {kind}"] = Quantity(compute_percentiles_ms(samples)[1], "ms")
        quantities[f"maximum of other {kind}"] = Quantity(1000 * max(samples), "ms")
    yield from (Row(f"{request.name}: {label}", quantity) for label, quantity in quantities.items())
