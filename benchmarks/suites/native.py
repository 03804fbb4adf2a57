"""The native API and the command line, with memories of 1 KB."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

from benchmarks.drivers.native import NativeDriver, write_files
from benchmarks.machine import SERVER_CORE, BenchmarkError, pin_to_core, require_programs
from benchmarks.runner import time_call
from benchmarks.servers import run_memloft_server
from benchmarks.workload import Workload
from memloft import Client
from memloft.text.limits import MIB
from memloft.text.merge import merge


def run_suite(runner):
    short_runner = replace(runner, seconds=1)  # keeps the suite under a minute
    for name, measure in BENCHMARKS.items():
        if runner.is_selected(name):
            with run_memloft_server() as account, Client(account.server.url, account.token) as client:
                yield measure(short_runner, name, account, client)


def _check_result(is_correct, message):
    if not is_correct:
        raise BenchmarkError(f"Wrong result: {message}.")


def _measure_get_by_path(runner, name, account, client):
    require_programs(wrk="wrk")
    driver = NativeDriver(account, client, Workload())
    return runner.measure_throughput(name, driver.get_by_path, driver.get_by_id, "get by ID")


def _measure_get_with_followers(runner, name, account, client):
    require_programs(wrk="wrk")
    driver = NativeDriver(account, client, Workload())
    # The baseline runs first, because a long poll can outlive its socket on the server.
    baseline_row = runner.measure_throughput("get with no followers", driver.get_by_path)
    with driver.open_idle_followers(1000):
        return runner.measure_throughput(name, driver.get_by_path)._replace(
            baseline_name="no followers", baseline=baseline_row.result
        )


def _measure_batched_commits(runner, name, account, client):
    return runner.measure_throughput(name, NativeDriver(account, client, Workload(memory_count=0)).commit_batches)


def _measure_feed_latency(runner, name, account, client, server=None):
    """Measure from sending a write until the follower receives it, which includes the write's fsync."""
    store, rng = client.create_store("feed").id, random.Random(0)
    with Client((server or account.server).url, account.token) as follower, ThreadPoolExecutor(1) as pool:
        feed = follower.follow(store)

        def trial():
            next_change = pool.submit(lambda: (next(feed), time.perf_counter()))
            # The delay lets the long poll start, and its jitter avoids aligning with the server's poll interval.
            time.sleep(rng.uniform(0.01, 0.05))
            sent_at = time.perf_counter()
            commit = client.append(store, "log.md", "line\n")
            change, received_at = next_change.result()
            _check_result(change.seq == commit.seq, "the follower received a different commit")
            return received_at - sent_at

        return runner.measure_latency(name, trial, 15)


def _measure_cross_process_feed_latency(runner, name, account, client):
    with pin_to_core(SERVER_CORE):
        second_server = account.server.deployment.serve()
    return _measure_feed_latency(runner, name, account, client, second_server)


def _measure_undo(runner, name, account, client):
    workload, runs = Workload(memory_count=100_000), map(str, count())
    store = NativeDriver(account, client, workload).store

    def trial():
        run, paths = next(runs), workload.shuffle(workload.paths)[:1000]
        with Client(client.url, account.token, run=run) as writer:
            write_files(writer, store, ((path, workload.initial_content + "\nwrong\n") for path in paths))
        seconds, result = time_call(client.undo, store, run=run)
        _check_result(len(result.changes) == len(paths), "undo did not revert every file")
        return seconds

    return runner.measure_latency(name, trial, 1)


def _measure_merge(runner, name, account, client):
    """The base is a random sequence of three distinct lines. Each side rewrites 100 evenly spaced lines."""
    base = random.Random(0).choices(["- ok\n", "- no\n", "- ??\n"], k=MIB // 5)
    spacing = len(base) // 100

    def edit_lines(*offsets):
        return "".join(
            f"{index % spacing:4}\n" if index % spacing in offsets else line for index, line in enumerate(base)
        )

    *texts, expected = edit_lines(), edit_lines(500), edit_lines(1500), edit_lines(500, 1500)

    def trial():
        seconds, merged = time_call(merge, *texts)
        _check_result(merged == expected, "the merge lost an edit")
        return seconds

    return runner.measure_latency(name, trial, 1)


def _measure_ls(runner, name, account, client):
    store = NativeDriver(account, client, Workload(memory_count=100)).store
    connection_env = {"MEMLOFT_URL": client.url, "MEMLOFT_TOKEN": account.token}

    def trial():
        seconds, result = time_call(account.server.deployment.run, "ls", store, env=connection_env)
        _check_result(len(result.stdout.splitlines()) == 100, f"ls did not list 100 files; stderr: {result.stderr!r}")
        return seconds

    return runner.measure_latency(name, trial, 3)


BENCHMARKS = {
    "get by path (1 s rounds)": _measure_get_by_path,
    "get beside 1,000 idle followers (1 s rounds)": _measure_get_with_followers,
    "memories in commits of 1,000 (1 s rounds)": _measure_batched_commits,
    "write to follower, same process": _measure_feed_latency,
    "write to follower, other process": _measure_cross_process_feed_latency,
    "undo of 1,000 files among 100,000": _measure_undo,
    "merge of 1 MiB of repetitive lines": _measure_merge,
    "memloft ls of 100, start to end": _measure_ls,
}
