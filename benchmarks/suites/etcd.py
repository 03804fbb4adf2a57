"""The Forward API compared with etcd's JSON gateway, on 10,000 memories of 1 KB."""

from benchmarks.drivers.etcd import EtcdDriver
from benchmarks.drivers.forward import ForwardDriver
from benchmarks.machine import require_programs
from benchmarks.operations import OPERATIONS
from benchmarks.servers import run_etcd_server, run_memloft_server
from benchmarks.workload import Workload


def run_suite(runner):
    selected = {name: operation for name, operation in OPERATIONS.items() if runner.is_selected(name)}
    if not selected:
        return
    require_programs(wrk="wrk", etcd="etcd-server")
    with run_memloft_server() as account, run_etcd_server() as client:
        memloft, etcd = ForwardDriver(account, Workload()), EtcdDriver(client, Workload())
        for name, operation in selected.items():
            yield runner.measure_throughput(name, operation(memloft), operation(etcd), etcd.name)
