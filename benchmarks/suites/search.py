"""Search and grep over one connection. Unless a row says otherwise: sentence-length queries, and memories of 1 KB.

Search is hybrid if a model is installed in MEMLOFT_MODEL_DIR. Each row names the mode that the responses reported.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from urllib.parse import quote

from benchmarks.drivers.native import write_files
from benchmarks.machine import LOAD_CORE, SERVER_CORE, BenchmarkError, get_memory_mb, pin_to_core, require_programs
from benchmarks.runner import compute_percentiles_ms, time_call
from benchmarks.servers import run_memloft_server, use_installed_model
from benchmarks.table import Latency, Quantity, Row
from benchmarks.text_generator import TextGenerator
from benchmarks.wrk import HttpLoad
from memloft import Client
from memloft.text.limits import DEFAULT_SEARCH_MEMORY_MIB, MIB


def run_suite(runner):
    for memory_count, benchmarks in BENCHMARK_GROUPS:
        if selected := [name for name in benchmarks if runner.is_selected(name)]:
            with run_memloft_server() as account, Client(account.server.url, account.token) as client:
                fixture = SearchFixture(account.server, account.token, client, memory_count)
                for name in selected:
                    fixture.reported_modes.clear()
                    row = benchmarks[name](runner, name, fixture)
                    modes = " and ".join(sorted(fixture.reported_modes))
                    yield row._replace(name=f"{row.name}, {modes}") if modes else row


class SearchFixture:
    """A server, and a `store` of `memory_count` memories, which the benchmarks of one group share."""

    def __init__(self, server, token, client, memory_count):
        self.server = server
        self.token = token
        self.client = client
        self.text_generator = TextGenerator()
        self.reported_modes = set()
        self.store = self.create_store(memory_count)

    def create_store(self, memory_count):
        store = self.client.create_store("notes").id
        write_files(self.client, store, self.text_generator.generate_files(memory_count))
        return store

    def time_search(self, store=None, query=None, expected_path=None):
        query = query or self.text_generator.generate_query()
        seconds, hits = time_call(self.client.search, store or self.store, query)
        if not any(expected_path in (None, hit.path) for hit in hits):
            raise BenchmarkError(f"Wrong result: {query!r} did not find {expected_path or 'anything'}.")
        self.reported_modes.add(hits.mode)
        return seconds

    def restart_server(self):
        self.server.stop()
        with pin_to_core(SERVER_CORE):
            self.server.start()

    def get_private_memory_mb(self):
        """It excludes mapped files: the database, and the model's vectors, which processes share."""
        return get_memory_mb(self.server.process.pid, "Pss_Anon")


def _measure_warm_search(runner, name, fixture):
    require_programs(wrk="wrk")
    fixture.time_search()  # builds the index
    load = HttpLoad(
        fixture.server.url,
        f"/api/v1/stores/{fixture.store}/search?q=$1",
        expected_text='"snippet"',
        expected_count=10,
        values=[(quote(fixture.text_generator.generate_query()),) for _ in range(5000)],
        headers={"Authorization": f"Bearer {fixture.token}"},
        connections=1,
    )
    return runner.measure_throughput(name, load.run)


def _measure_search_after_write(runner, name, fixture):
    paths = (f"new/{number}.md" for number in count())

    def run_trial():
        path, content = next(paths), fixture.text_generator.generate_memory()
        write_files(fixture.client, fixture.store, [(path, content)])
        return fixture.time_search(query=content.splitlines()[0], expected_path=path)

    return runner.measure_latency(name, run_trial, 100)


def _measure_cold_search(runner, name, fixture):
    return runner.measure_latency(name, lambda: fixture.time_search(fixture.create_store(1000)), 3)


def _measure_search_in_new_process(runner, name, fixture):
    """The time includes loading the libraries and the model, and building the index."""
    seconds = []
    for _ in range(runner.rounds):
        fixture.restart_server()
        seconds.append(fixture.time_search())
    return Row(name, Latency(*compute_percentiles_ms(seconds)))


def _measure_many_stores(runner, name, fixture):
    stores = [fixture.create_store(5) for _ in range(5000)]
    fixture.time_search(query="notes")  # loads the libraries and the model, which the bound does not cover
    before = peak = fixture.get_private_memory_mb()
    seconds = []
    for store in stores:
        seconds.append(fixture.time_search(store, f"{fixture.text_generator.generate_query()} notes"))
        peak = max(peak, fixture.get_private_memory_mb())
    memory_summary = f"the server allocated {(peak - before) * 1e6 / MIB:.0f} MiB, bound {DEFAULT_SEARCH_MEMORY_MIB}"
    return Row(f"{name} ({memory_summary})", Latency(*compute_percentiles_ms(seconds)))


def _measure_idle_model_memory(runner, name, fixture):
    deployment = fixture.server.deployment
    deployment.env["MEMLOFT_MODEL_DIR"] = str(deployment.model_directory)  # has no model
    fixture.restart_server()
    without_model = fixture.get_private_memory_mb()
    use_installed_model(deployment)
    fixture.restart_server()
    with_model = fixture.get_private_memory_mb()
    fixture.time_search(query="notes")  # reports whether there was a model to load
    return Row(name, Quantity(with_model - without_model, "MB"))


def _measure_loaded_model_memory(runner, name, fixture):
    fixture.restart_server()
    fixture.client.search(fixture.store, "notes", mode="keyword")  # loads the libraries, but not the model
    before = fixture.get_private_memory_mb()
    fixture.time_search(query="notes")
    return Row(name, Quantity(fixture.get_private_memory_mb() - before, "MB"))


def _measure_gets_during_indexing(runner, name, fixture):
    seconds = []
    for _ in range(runner.rounds):
        fixture.restart_server()
        seconds += _time_gets_during(fixture, fixture.time_search)
    return _build_gets_row(name, seconds)


def _measure_gets_during_large_search(runner, name, fixture):
    store = fixture.client.create_store("large").id
    files = ((f"{number}.md", fixture.text_generator.generate_memory(10**6)) for number in range(20))
    write_files(fixture.client, store, files, batch_size=5)
    distinct_words = dict.fromkeys(fixture.text_generator.generate_memory(4096).lower().replace(".", "").split())
    query = " ".join(list(distinct_words)[:64])
    fixture.time_search(store, query)  # builds the index

    def repeat_search():
        deadline = time.monotonic() + runner.seconds * runner.rounds
        while time.monotonic() < deadline:
            fixture.time_search(store, query)

    return _build_gets_row(name, _time_gets_during(fixture, repeat_search))


def _time_gets_during(fixture, operation):
    """Return the durations of sequential gets, which are sent for as long as `operation` runs in another thread."""
    path = next(fixture.client.files(fixture.store)).path
    seconds = []
    with pin_to_core(LOAD_CORE), ThreadPoolExecutor(1) as pool:
        future = pool.submit(operation)
        while not (seconds and future.done()):
            seconds.append(time_call(fixture.client.read, fixture.store, path)[0])
        future.result()
    return seconds


def _build_gets_row(name, seconds):
    """A stall delays only one sequential get, so p99 can hide it. The name therefore includes the maximum."""
    return Row(f"{name} (max {1000 * max(seconds):.0f} ms)", Latency(*compute_percentiles_ms(seconds)))


def _measure_grep(runner, name, fixture):
    """The time covers all pages."""
    write_files(fixture.client, fixture.store, [("products.md", "Owns an Acme Router.")])

    def run_trial():
        seconds, matches = time_call(list, fixture.client.grep("acme router", fixture.store))
        if [match.path for match in matches] != ["products.md"]:
            raise BenchmarkError(f"Wrong result: grep found {matches}, not only products.md.")
        return seconds

    return runner.measure_latency(name, run_trial, 10)


# The memory count of a group's store, and its benchmarks. A warm search reuses the index of the row before it.
BENCHMARK_GROUPS = [
    (2000, {"first search in a new process, of 2,000": _measure_search_in_new_process}),
    (
        10_000,
        {
            "get during indexing of 10,000": _measure_gets_during_indexing,
            "search of 10,000": _measure_warm_search,
            "grep of 10,000": _measure_grep,
            "search straight after a write, of 10,000": _measure_search_after_write,
        },
    ),
    (
        100_000,
        {
            "first search in a new process, of 100,000": _measure_search_in_new_process,
            "search of 100,000": _measure_warm_search,
        },
    ),
    (
        5,
        {
            "private memory that the model adds to an idle server": _measure_idle_model_memory,
            "private memory that the model adds once loaded": _measure_loaded_model_memory,
            "first search of 1,000": _measure_cold_search,
            "get during a 64-word search of 20 memories of 1 MB": _measure_gets_during_large_search,
        },
    ),
    (5, {"search of 5,000 stores of 5 in turn": _measure_many_stores}),
]
