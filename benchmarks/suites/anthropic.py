"""The Anthropic API compared with the Forward API, each on its own server with 10,000 memories of 1 KB."""

from benchmarks.drivers.anthropic import AnthropicDriver
from benchmarks.drivers.forward import ForwardDriver
from benchmarks.machine import require_programs
from benchmarks.operations import OPERATIONS
from benchmarks.servers import run_memloft_server
from benchmarks.workload import Workload

COMPARED_OPERATIONS = ("get", "list of 20", "list of 100", "conditional update", "durable create")
LARGE_DIRECTORY_ROW = "depth=1 over a directory of 100,000, Anthropic"


def run_suite(runner):
    if selected := {
        name: OPERATIONS[key] for key in COMPARED_OPERATIONS if runner.is_selected(name := f"{key}, Anthropic")
    }:
        require_programs(wrk="wrk")
        with run_memloft_server() as account, run_memloft_server() as baseline_account:
            anthropic, forward = AnthropicDriver(account, Workload()), ForwardDriver(baseline_account, Workload())
            for name, operation in selected.items():
                yield runner.measure_throughput(name, operation(anthropic), operation(forward), "Forward")
    if runner.is_selected(LARGE_DIRECTORY_ROW):
        require_programs(wrk="wrk")
        with run_memloft_server() as account, run_memloft_server() as baseline_account:
            large, small = AnthropicDriver(account, Workload(100_000)), AnthropicDriver(baseline_account, Workload(100))
            yield runner.measure_throughput(LARGE_DIRECTORY_ROW, large.list_root, small.list_root, "directory of 100")
