"""The Forward API on PostgreSQL compared with etcd, on 10,000 memories of 1 KB.

PostgreSQL and every memloft server share one core. etcd is local and has one member in every row.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle

from benchmarks.drivers.etcd import EtcdDriver
from benchmarks.drivers.forward import ForwardDriver
from benchmarks.machine import LOAD_CORE, SERVER_CORE, pin_to_core, require_programs
from benchmarks.operations import OPERATIONS
from benchmarks.servers import run_etcd_server, run_memloft_server, run_postgres_server
from benchmarks.table import Throughput
from benchmarks.workload import Workload
from tests.support.counting_proxy import CountingProxy

STORE_COUNT = 1000
SPREAD_CREATE = f"create over {STORE_COUNT:,} stores"
OPERATION_NAMES = ["get", "list of 20", "list of 100", "conditional update", "durable create", SPREAD_CREATE]


def run_suite(runner):
    for setup_name, start_driver in SETUPS.items():
        names = {operation: f"{operation}, {setup_name}" for operation in OPERATION_NAMES}
        if not (selected := {operation: name for operation, name in names.items() if runner.is_selected(name)}):
            continue
        require_programs(wrk="wrk", etcd="etcd-server")
        with (
            run_postgres_server() as postgres,
            start_driver(postgres.create_database()) as (account, memloft),
            run_etcd_server() as client,
        ):
            etcd = EtcdDriver(client, Workload())
            for operation, name in selected.items():
                if operation == SPREAD_CREATE:
                    store_ids = [account.store(f"store {number}")["id"] for number in range(STORE_COUNT)]
                    subject, baseline = partial(_create_in_stores, memloft, store_ids), etcd.create
                else:
                    subject, baseline = OPERATIONS[operation](memloft), OPERATIONS[operation](etcd)
                yield runner.measure_throughput(name, subject, baseline, etcd.name)


def _create_in_stores(driver, store_ids, seconds):
    content = driver.workload.initial_content
    return driver.build_load(
        f"{driver.route_prefix}/memory_stores/$1/memories",
        body={"path": "$2", "content": content},
        values=zip(cycle(store_ids), driver.workload.generate_new_paths(seconds)),
        expected_text=content,
    ).run(seconds)


@contextmanager
def _start_one_server(database_url):
    with run_memloft_server(database_url=database_url) as account:
        yield account, ForwardDriver(account, Workload())


@contextmanager
def _start_distant_server(database_url):
    with pin_to_core(LOAD_CORE):
        proxy = CountingProxy(database_url, delay_seconds=0.001)
    with closing(proxy), _start_one_server(proxy.url) as account_and_driver:
        yield account_and_driver


@contextmanager
def _start_two_servers(database_url):
    with _start_one_server(database_url) as (account, driver):
        with pin_to_core(SERVER_CORE):
            urls = [account.server.url, account.server.deployment.serve().url]
        build_load = driver.build_load
        driver.build_load = lambda *args, **options: _SplitLoad(build_load(*args, **options), urls)
        yield account, driver


class _SplitLoad:
    """Divides a load's connections and requests among servers. The latencies are those of the slower server."""

    def __init__(self, load, urls):
        values = list(load.values)
        self._loads = [
            replace(load, url=url, connections=load.connections // len(urls), values=values[index :: len(urls)])
            for index, url in enumerate(urls)
        ]

    def run(self, seconds):
        with ThreadPoolExecutor(len(self._loads)) as pool:
            rates, p50s, p99s = zip(*pool.map(lambda load: load.run(seconds), self._loads), strict=True)
        return Throughput(sum(rates), max(p50s), max(p99s))


SETUPS = {
    "PostgreSQL": _start_one_server,
    "PostgreSQL with 1 ms of delay": _start_distant_server,
    "PostgreSQL with two servers": _start_two_servers,
}
