"""Heavy requests within the limits, each beside gets and writes to another store."""

from functools import partial

from benchmarks.drivers.native import write_files
from benchmarks.heavy_requests import LARGE_CONTENT, HeavyRequest, measure_heavy_request, write_large_files
from benchmarks.history_requests import HISTORY_REQUESTS
from benchmarks.machine import BenchmarkError
from memloft import Append, Delete, Move, Put, Replace
from memloft.text.limits import MAX_MESSAGE_CHARS


def run_suite(runner):
    for request in HEAVY_REQUESTS + HISTORY_REQUESTS:
        if runner.is_selected(request.name):
            yield from measure_heavy_request(request)


def _build_commit_sender(client, store, operations, message=None):
    def send_commit():
        if not client.commit(store, operations, message).changes:
            raise BenchmarkError("The commit changed nothing.")

    return send_commit


def _prepare_deep_puts(account, client, store, put_count):
    return _build_commit_sender(client, store, [Put(f"{number}/{'d/' * 498}f", "") for number in range(put_count)])


def _prepare_large_files(operation, account, client, store, file_count):
    write_large_files(client, store, file_count)
    return _build_commit_sender(client, store, [operation])


def _prepare_small_files(account, client, store, file_count):
    write_files(client, store, ((f"old/{number}.md", "text") for number in range(file_count)))
    return _build_commit_sender(client, store, [Move("old", "new", folder=True)], "m" * MAX_MESSAGE_CHARS)


def _prepare_edits(build_operation, account, client, store, edit_count):
    client.put(store, "log.md", LARGE_CONTENT)
    return _build_commit_sender(client, store, [build_operation(number) for number in range(edit_count)])


HEAVY_REQUESTS = [
    HeavyRequest("1,000 puts at a depth of 500", _prepare_deep_puts, 1000),
    HeavyRequest("move 300 x 1 MB", partial(_prepare_large_files, Move("old", "new", folder=True)), 300),
    HeavyRequest("delete 300 x 1 MB", partial(_prepare_large_files, Delete("old", folder=True)), 300),
    HeavyRequest("move 30,000 files with a long message", _prepare_small_files, 30_000),
    HeavyRequest(
        "1,000 appends to 1 MB", partial(_prepare_edits, lambda number: Append("log.md", f"{number}\n")), 1000
    ),
    HeavyRequest(
        "1,000 replaces in 1 MB",
        partial(_prepare_edits, lambda number: Replace("log.md", f"line {10 * number:06}", "edited")),
        1000,
    ),
]
