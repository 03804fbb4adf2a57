"""A store of 1,000,000 memories of 1 KB: which operations slow down, and which jobs delay other requests."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from benchmarks.drivers.forward import ForwardDriver
from benchmarks.machine import require_programs
from benchmarks.operations import OPERATIONS
from benchmarks.runner import compute_percentiles_ms, time_call
from benchmarks.servers import run_memloft_server
from benchmarks.table import Latency, Row
from benchmarks.workload import Workload
from memloft import Client, Delete
from memloft.text.limits import MAX_MEMORIES_PER_STORE
from tests.support.account import assert_status

RESERVED_CAPACITY = 100_000  # left free until creates have been measured, because a full store rejects them
PREFIXES = {"none": "zzz", "a few": "notes/000123", "only the oldest tenth": "notes/00", "all": "notes/"}


def run_suite(runner):
    if not any(map(runner.is_selected, ("1,000,000", "page of", "gets beside"))):
        return
    require_programs(wrk="wrk")
    with (
        run_memloft_server() as baseline_account,
        run_memloft_server() as account,
        Client(account.server.url, account.token) as client,
    ):
        small = ForwardDriver(baseline_account, Workload())
        large = ForwardDriver(account, Workload(MAX_MEMORIES_PER_STORE - RESERVED_CAPACITY))

        def compare_with_small_store(name):
            targets = OPERATIONS[name](large), OPERATIONS[name](small)
            short_runner = replace(runner, seconds=1)
            return short_runner.measure_throughput(f"{name}, among 1,000,000", *targets, "among 10,000")

        yield compare_with_small_store("durable create")
        large.fill_store(client, MAX_MEMORIES_PER_STORE)
        yield from map(compare_with_small_store, ("get", "list of 20"))
        client.commit(large.store, [Delete(large.workload.paths[0])])
        del large.memory_ids[0]
        yield from _measure_list_pages(runner, account, large.store)
        yield from _measure_gets_during_jobs(account, client, large)


def _measure_list_pages(runner, account, store):
    forward, anthropic, native = (
        f"{api}/{store}" for api in ("/api/v1/forward/memory_stores", "/v1/memory_stores", "/api/v1/stores")
    )
    pages = {
        f"path_prefix matching {label}": f"{forward}/memories?path_prefix={prefix}"
        for label, prefix in PREFIXES.items()
    }
    pages |= {
        "depth=1": f"{anthropic}/memories?depth=1",
        "deletions": f"{anthropic}/memory_versions?operation=deleted",
        "edits, of which there are none": f"{anthropic}/memory_versions?operation=modified",
        "files at the first commit": f"{native}/files?at=1",
        "files before the first commit": f"{native}/files?at=0",
        "changes by an unknown actor": f"{native}/changes?actor=nobody",
        "changes by an unknown run": f"{native}/changes?run=none",
        "changes to one path": f"{native}/changes?path=notes/0000007.md",
    }
    with account.http() as http:
        for name, url in pages.items():
            yield runner.measure_latency(
                f"page of {name}", lambda url=url: time_call(lambda: assert_status(http.get(url)))[0], 1
            )


def _measure_gets_during_jobs(account, client, large):
    """Report the highest per-second p99 of gets during each job. CLI jobs are not pinned to the server's core."""
    deployment = account.server.deployment
    connection_env = {"MEMLOFT_URL": client.url, "MEMLOFT_TOKEN": account.token}
    jobs = {
        "an export of a tenth": partial(
            deployment.run,
            "export",
            large.store,
            deployment.directory / "out",
            "--prefix=new/",
            env=connection_env,
            check=True,
        ),
        "a backup": partial(deployment.run, "backup", deployment.directory / "backup", check=True),
        "an erasure of a text": partial(client.erase, text="no such text"),
        "a first search": partial(client.search, large.store, "notes"),
    }
    ids = [(memory_id,) for memory_id in large.workload.shuffle(large.memory_ids)[:20_000]]
    get_load = large.build_load(
        f"{large.memories_path}/$1", values=ids, expected_text=large.workload.filler, connections=4
    )
    for name, job in jobs.items():
        with ThreadPoolExecutor(1) as pool:
            job_future, samples = pool.submit(time_call, job), [get_load.run(1)]
            while not job_future.done():
                samples.append(get_load.run(1))
        p50, _ = compute_percentiles_ms([sample.p50_ms / 1000 for sample in samples])
        max_p99 = max(sample.p99_ms for sample in samples)
        yield Row(f"gets beside {name}, which takes {job_future.result()[0]:.0f} s", Latency(p50, max_p99))
