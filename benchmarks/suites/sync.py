"""Import, export and sync of 1 KB files. Each command's duration includes process startup."""

import asyncio
import json
import os
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families
lazy import anthropic
lazy from anthropic.lib.tools._memories import SessionMemoryStores

from benchmarks.machine import LOAD_CORE, BenchmarkError, pin_to_core
from benchmarks.runner import compute_percentiles_ms, time_call
from benchmarks.servers import run_memloft_server
from benchmarks.table import Latency, Row
from benchmarks.text_generator import TextGenerator
from memloft import Client
from tests.support.deployment import MEMLOFT_COMMAND

FILE_COUNT, LARGE_FILE_COUNT = 10_000, 100_000
FILES_PER_DIRECTORY = 100
EDIT_PATH = "0000/0000000.md"
EDIT_INTERVAL_SECONDS = 2  # long enough that an edit does not queue behind the syncs of the previous one
EDIT_TIMEOUT_SECONDS = 60


def run_suite(runner):
    for name, (file_count, measure) in BENCHMARKS.items():
        if runner.is_selected(name):
            with run_memloft_server() as account, TemporaryDirectory() as root, pin_to_core(LOAD_CORE):
                yield measure(runner, name, SyncFixture(account, Path(root), file_count))


class SyncFixture:
    """A source directory of `file_count` files, and timed commands that transfer it."""

    def __init__(self, account, root, file_count):
        self.account, self.file_count = account, file_count
        self.env = account.server.deployment.env | {"MEMLOFT_URL": account.server.url, "MEMLOFT_TOKEN": account.token}
        self._unused_paths = (root / str(number) for number in count())
        self.source, text_generator = self.create_directory(), TextGenerator()
        for number in range(file_count):
            file = self.source / f"{number // FILES_PER_DIRECTORY:04}/{number:07}.md"
            file.parent.mkdir(exist_ok=True)
            file.write_text(text_generator.generate_memory())

    def create_directory(self):
        directory = next(self._unused_paths)
        directory.mkdir()
        return directory

    def create_store(self):
        with Client(self.account.server.url, self.account.token) as client:
            return client.create_store("notes").id

    def create_populated_store(self):
        store = self.create_store()
        self.time_command("import", store, self.source, "uploaded")
        return store

    def create_synced_directory(self, store):
        directory = self.create_directory()
        self.time_command("sync", store, directory, "downloaded")
        return directory

    def time_command(self, command, store, directory, outcome):
        """Return the command's duration in seconds, and check that it reports every file under `outcome`."""
        os.sync()  # otherwise the command's fsync would also flush earlier writes
        argv = [*MEMLOFT_COMMAND, command, store, directory, "--json"]
        seconds, process = time_call(subprocess.run, argv, env=self.env, capture_output=True, text=True)
        if process.returncode:
            raise BenchmarkError(f"memloft {command} failed:\n{process.stderr}")
        reported = json.loads(process.stdout)[outcome]
        self.check_file_count(reported if outcome == "unchanged" else len(reported), outcome)
        return seconds

    def check_file_count(self, actual_count, outcome):
        if actual_count != self.file_count:
            raise BenchmarkError(f"Wrong result: {actual_count} of {self.file_count} files were {outcome}.")


def _prepare_import(fixture):
    return lambda: fixture.time_command("import", fixture.create_store(), fixture.source, "uploaded")


def _prepare_export(fixture):
    store = fixture.create_populated_store()
    return lambda: fixture.time_command("export", store, fixture.create_directory(), "downloaded")


def _measure_each_round(prepare, runner, name, fixture):
    return runner.measure_latency(name, prepare(fixture), 1)


def _measure_once(prepare, runner, name, fixture):
    return Row(name, Latency(*compute_percentiles_ms([prepare(fixture)()])))


def _measure_noop_sync(runner, name, fixture):
    store, request_counts = fixture.create_populated_store(), []
    directory = fixture.create_synced_directory(store)

    def trial():
        before = _count_requests(fixture.account)
        seconds = fixture.time_command("sync", store, directory, "unchanged")
        request_counts.append(_count_requests(fixture.account) - before)
        return seconds

    row = runner.measure_latency(name, trial, 1)
    return row._replace(name=f"{name} (requests: {max(request_counts):.0f})")


def _count_requests(account):
    with account.http() as http:
        families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == "memloft_request_duration_seconds_count" and sample.labels["route"] != "/metrics"
    )


def _measure_watched_edit(runner, name, fixture):
    store, texts = fixture.create_populated_store(), (f"Edit {number}\n" for number in count())
    source, target = fixture.create_synced_directory(store), fixture.create_synced_directory(store)

    def trial():
        time.sleep(EDIT_INTERVAL_SECONDS)
        text, start = next(texts), time.perf_counter()
        (source / EDIT_PATH).write_text(text)
        while (target / EDIT_PATH).read_text() != text:
            if time.perf_counter() - start > EDIT_TIMEOUT_SECONDS:
                raise BenchmarkError(f"A watched edit did not reach {target} within {EDIT_TIMEOUT_SECONDS} s.")
            time.sleep(0.002)
        return time.perf_counter() - start

    with _run_watcher(fixture, store, source), _run_watcher(fixture, store, target):
        return runner.measure_latency(name, trial, 1)


@contextmanager
def _run_watcher(fixture, store, directory):
    argv = [*MEMLOFT_COMMAND, "sync", store, directory, "--watch"]
    with subprocess.Popen(argv, env=fixture.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            if not (first_line := process.stderr.readline()).startswith(b"Watching"):
                raise BenchmarkError(f"memloft sync --watch did not start: {first_line.decode()}")
            yield
        finally:
            process.terminate()


def _measure_first_download(runner, name, fixture):
    store = fixture.create_populated_store()
    row = runner.measure_latency(
        name, lambda: fixture.time_command("sync", store, fixture.create_directory(), "downloaded"), 1
    )
    sdk_row = runner.measure_latency(f"{name}, by the SDK", lambda: asyncio.run(_time_sdk_download(fixture, store)), 1)
    return row._replace(baseline_name="anthropic SDK", baseline=sdk_row.result)


async def _time_sdk_download(fixture, store):
    """The SDK runs in process, so unlike memloft's duration, this one excludes Python startup and imports."""
    account, http = fixture.account, anthropic.DefaultAsyncHttpxClient(trust_env=False)
    resource = SimpleNamespace(
        type="memory_store", memory_store_id=store, mount_path=None, name="notes", access="read_write"
    )
    async with anthropic.AsyncAnthropic(base_url=account.server.url, api_key=account.token, http_client=http) as client:
        sync = SessionMemoryStores(client, workdir=fixture.create_directory())
        os.sync()
        start = time.perf_counter()
        await sync.download(SimpleNamespace(resources=[resource]))
        seconds = time.perf_counter() - start
    fixture.check_file_count(len(list(sync.roots[0].rglob("*.md"))), "downloaded by the SDK")
    return seconds


BENCHMARKS = {
    f"import of {FILE_COUNT:,} files": (FILE_COUNT, partial(_measure_each_round, _prepare_import)),
    f"export of {FILE_COUNT:,} files": (FILE_COUNT, partial(_measure_each_round, _prepare_export)),
    f"sync of {FILE_COUNT:,} files with nothing to do": (FILE_COUNT, _measure_noop_sync),
    f"watched edit among {FILE_COUNT:,} files, to the other directory": (FILE_COUNT, _measure_watched_edit),
    f"first download of {FILE_COUNT:,} files": (FILE_COUNT, _measure_first_download),
    f"import of {LARGE_FILE_COUNT:,} files, once": (LARGE_FILE_COUNT, partial(_measure_once, _prepare_import)),
    f"export of {LARGE_FILE_COUNT:,} files, once": (LARGE_FILE_COUNT, partial(_measure_once, _prepare_export)),
}
