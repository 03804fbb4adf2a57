"""Memory and disk usage: when idle, with a long history, and under sustained load."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.drivers.forward import ForwardDriver
from benchmarks.machine import BenchmarkError, get_memory_mb, require_programs
from benchmarks.runner import time_call
from benchmarks.servers import run_memloft_server
from benchmarks.table import Quantity, Row
from benchmarks.workload import Workload
from memloft import Client
from tests.support.account import assert_status

LINE_TEMPLATE = "{:06} " + "x" * 92 + "\n"


def run_suite(runner):
    for name, measure in {
        "idle": _measure_idle,
        "history": _measure_history,
        "lasting load": _measure_sustained_load,
    }.items():
        if runner.is_selected(name):
            with run_memloft_server() as account:
                yield from measure(runner, account)


def _measure_idle(runner, account):
    server = account.server
    time.sleep(2)
    yield Row("idle: memory of all processes", Quantity(get_memory_mb(server.process.pid), "MB"))

    def time_startup():
        server.stop()
        return time_call(server.start)[0]

    yield runner.measure_latency("idle: start until ready", time_startup, 1)


def _measure_history(runner, account):
    """The disk figure includes the responses that are cached for a day under the client's idempotency keys."""
    server = account.server
    with Client(server.url, account.token) as client:
        store = client.create_store("log").id

        def append_lines(start, stop):
            for number in range(start, stop):
                client.append(store, "log.md", LINE_TEMPLATE.format(number))

        append_lines(0, 5000)
        if not server.deployment.database_url:
            server.stop()
            size = sum(file.stat().st_size for file in server.deployment.data.iterdir())
            yield Row("history: disk for 5,000 appends up to 500 KB", Quantity(size / 500_000, "x the file"))
            server.start()
        append_lines(5000, 10_000)
        seqs = iter(range(1, 10_000, 97))

        def time_read():
            seconds, file = time_call(client.read, store, "log.md", at=(seq := next(seqs)))
            if file.size != 100 * seq or not file.content.endswith(LINE_TEMPLATE.format(seq - 1)):
                raise BenchmarkError(f"The version at seq {seq} has unexpected content.")
            return seconds

        yield runner.measure_latency("history: read one of 10,000 versions", time_read, 100 // runner.rounds)
        versions = (change.version_id for change in client.changes(store, since=7000))
        format_redact_path = f"/memory_stores/{store}/memory_versions/{{}}/redact".format
        yield runner.measure_latency(
            "history: redact one",
            lambda: time_call(lambda: assert_status(account.forward.post(format_redact_path(next(versions)))))[0],
            1,
        )
        seconds, _ = time_call(client.erase, store=store, text="009000 ")
        yield Row("history: erase a text from the last 1,000", Quantity(seconds, "s"))


def _measure_sustained_load(runner, account):
    """Run gets, lists and updates concurrently for 200 round durations: ten minutes by default."""
    require_programs(wrk="wrk")
    reader, writer = ForwardDriver(account, Workload()), ForwardDriver(account, Workload())
    wal_path = account.server.deployment.data / "memloft.db-wal"
    samples, deadline = [], time.monotonic() + 200 * runner.seconds
    with ThreadPoolExecutor(3) as pool:
        while time.monotonic() < deadline:
            for load in [pool.submit(reader.get, 5), pool.submit(reader.list, 5, 20), pool.submit(writer.update, 5)]:
                load.result()
            samples.append(
                (get_memory_mb(account.server.process.pid), wal_path.stat().st_size / 1e6 if wal_path.exists() else 0)
            )
    quarter_length = len(samples) // 4
    for label, quarter_samples in (
        ("second", samples[quarter_length : 2 * quarter_length]),
        ("last", samples[-quarter_length:]),
    ):
        memory, wal_size = map(median, zip(*quarter_samples, strict=True))
        yield Row(f"lasting load: memory in its {label} quarter", Quantity(memory, "MB"))
        yield Row(f"lasting load: write-ahead log in its {label} quarter", Quantity(wal_size, "MB"))
