"""The Forward API with content sizes, scripts and connection counts for which it was not tuned."""

from dataclasses import replace
from functools import partial

from benchmarks.drivers.forward import ForwardDriver
from benchmarks.drivers.native import write_files
from benchmarks.machine import require_programs
from benchmarks.operations import OPERATIONS
from benchmarks.servers import run_memloft_server
from benchmarks.workload import Workload
from memloft import Client
from tests.support.account import FORWARD_PREFIX

SHAPES = {
    "100 bytes": (partial(Workload, size=100), 32),
    "100 KB": (partial(Workload, 1000, 100_000), 32),
    "Chinese": (partial(Workload, size=350, alphabet="记忆缓存订单周五用户服务，。"), 32),
    "1 connection": (Workload, 1),
    "256 connections": (Workload, 256),
}


def run_suite(runner):
    require_programs(wrk="wrk")
    runner = replace(runner, seconds=1)
    with run_memloft_server() as account:
        for shape, (create_workload, connections) in SHAPES.items():
            if selected := [
                name for name in ("get", "list of 20", "durable create") if runner.is_selected(f"{name}, {shape}")
            ]:
                driver = ForwardDriver(account, create_workload())
                driver.build_load = partial(driver.build_load, connections=connections)
                yield from (
                    runner.measure_throughput(f"{name}, {shape}", OPERATIONS[name](driver)) for name in selected
                )
        if runner.is_selected(name := "get, 10,000 small stores"):
            yield runner.measure_throughput(name, _build_multi_store_load(account).run)


def _build_multi_store_load(account):
    workload = Workload(memory_count=3)
    files = [(path, workload.initial_content) for path in workload.paths]
    with Client(account.server.url, account.token) as client:
        stores = [client.create_store("small").id for _ in range(10_000)]
        store_and_memory_ids = workload.shuffle(
            [(store, memory_id) for store in stores for memory_id in write_files(client, store, files)]
        )
    build_load = ForwardDriver(account, workload).build_load
    return build_load(
        f"{FORWARD_PREFIX}/memory_stores/$1/memories/$2", values=store_and_memory_ids, expected_text=workload.filler
    )
