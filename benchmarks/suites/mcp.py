"""MCP tool latency on 1,000 notes of 1 KB, called sequentially by the official client.

If BASIC_MEMORY is the path of the basic-memory executable, it is the baseline of the stdio rows. The servers run one
at a time, so that the background work of one does not slow the other.
"""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath

from anyio.from_thread import start_blocking_portal
from mcp import Client

from benchmarks.drivers.mcp import run_basic_memory_stdio, run_memloft_http, run_memloft_stdio
from benchmarks.machine import LOAD_CORE, BenchmarkError, pin_to_core
from benchmarks.text_generator import TextGenerator

NOTE_COUNT = 1000
CALLS_PER_ROUND = 15
QUERY_WORD_COUNT = 3
IDLE_INTERVAL_SECONDS, IDLE_TIMEOUT_SECONDS = 0.5, 60


def run_suite(runner):
    stdio_rows, baselines = _measure_server(runner, "stdio", run_memloft_stdio), {}
    if program := os.environ.get("BASIC_MEMORY"):
        baselines = {
            row.name: row.result for row in _measure_server(runner, "stdio", partial(run_basic_memory_stdio, program))
        }
    for row in stdio_rows:
        yield row._replace(baseline_name="basic-memory", baseline=baselines[row.name]) if baselines else row
    yield from _measure_server(runner, "HTTP", run_memloft_http)


def _measure_server(runner, transport, run_server):
    startup_name = f"MCP start to first answer, {transport}"
    is_startup_selected = transport == "stdio" and runner.is_selected(startup_name)
    trials_by_name = {
        f"MCP {trial.__name__}, {transport}": trial for trial in (Trials.read, Trials.search, Trials.write)
    }
    selected = {name: trial for name, trial in trials_by_name.items() if runner.is_selected(name)}
    if not (selected or is_startup_selected):
        return []
    text_generator = TextGenerator()
    notes = dict(text_generator.generate_files(NOTE_COUNT))
    with run_server(notes) as driver, ExitStack() as stack:
        with pin_to_core(LOAD_CORE):
            portal = stack.enter_context(start_blocking_portal())
        trials = Trials(driver, portal, text_generator, notes)
        startup_rows = [runner.measure_latency(startup_name, trials.start, 1)] if is_startup_selected else []
        with trials.connect() as call:
            _wait_for_idle_children()
            return startup_rows + [
                runner.measure_latency(name, partial(trial, trials, call), CALLS_PER_ROUND)
                for name, trial in selected.items()
            ]


class Trials:
    """Each trial validates its response and returns its duration in seconds. All servers get the same requests."""

    def __init__(self, driver, portal, text_generator, notes):
        self._driver, self._portal, self._text_generator, self._notes = driver, portal, text_generator, notes
        self._random = random.Random(0)
        self._note_counts = Counter(word for content in notes.values() for word in _list_words(content))
        self._new_paths = (f"new/{number:07}.md" for number in count())

    @contextmanager
    def connect(self):
        with self._portal.wrap_async_context_manager(Client(self._driver.create_transport())) as client:
            yield partial(self._portal.call, _time_tool_call, client)

    def start(self):
        start_time = time.perf_counter()
        with self.connect() as call:
            self.read(call)
            return time.perf_counter() - start_time

    def read(self, call):
        path, content = self._choose_note()
        return call(*self._driver.read(path), _split_lines(content))

    def search(self, call):
        """Search for a note's rarest words, which must rank the note among the hits."""
        path, content = self._choose_note()
        words = sorted(_list_words(content), key=self._note_counts.get)[:QUERY_WORD_COUNT]
        return call(*self._driver.search(" ".join(words)), [PurePosixPath(path).stem])

    def write(self, call):
        path, content = next(self._new_paths), self._text_generator.generate_memory()
        seconds = call(*self._driver.write(path, content), [path])
        call(*self._driver.read(path), _split_lines(content))
        return seconds

    def _choose_note(self):
        return self._random.choice(list(self._notes.items()))


def _list_words(content):
    return list(dict.fromkeys(content.lower().replace(".", "").split()))


def _split_lines(content):
    return content.strip().splitlines()


async def _time_tool_call(client, tool, arguments, expected):
    start_time = time.perf_counter()
    result = await client.call_tool(tool, arguments)
    seconds = time.perf_counter() - start_time
    response = "".join(block.text for block in result.content)
    if result.is_error or not all(text in response for text in expected):
        raise BenchmarkError(f"{tool} with {arguments} returned an unexpected response: {response!r}.")
    return seconds


def _wait_for_idle_children():
    """Wait for background indexing to finish, because it would slow the timed calls."""
    for _ in range(int(IDLE_TIMEOUT_SECONDS / IDLE_INTERVAL_SECONDS)):
        before = _get_child_cpu_seconds()
        time.sleep(IDLE_INTERVAL_SECONDS)
        if _get_child_cpu_seconds() - before < IDLE_INTERVAL_SECONDS / 10:
            return
    raise BenchmarkError(f"The server was still busy {IDLE_TIMEOUT_SECONDS} s after it started.")


def _get_child_cpu_seconds():
    child_pids = [pid for listing in Path("/proc/self/task").glob("*/children") for pid in listing.read_text().split()]
    user_and_system_ticks = (
        Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13] for pid in child_pids
    )
    return sum(int(ticks) for pair in user_and_system_ticks for ticks in pair) / os.sysconf("SC_CLK_TCK")
