"""Heavy undos and erasures, for the isolation suite."""

from functools import partial

from benchmarks.heavy_requests import LARGE_CONTENT, HeavyRequest, write_large_files
from benchmarks.machine import BenchmarkError
from memloft import Delete, Move

_SECRET = "hunter2"


def _build_undo_sender(client, store, expected_count, **filters):
    def send_undo():
        if (change_count := client.undo(store, **filters).change_count) != expected_count:
            raise BenchmarkError(f"The undo changed {change_count} memories instead of {expected_count}.")

    return send_undo


def _prepare_directory_undo(operation, account, client, store, file_count):
    write_large_files(client, store, file_count)
    return _build_undo_sender(client, store, file_count, seq=client.commit(store, [operation]).seq)


def _prepare_alternating_appends(account, client, store, append_count):
    client.put(store, "log.md", "# Log\n")
    with account.client(run="bad") as bad_client:
        for number in range(append_count):
            bad_client.append(store, "log.md", f"- wrong entry {number}\n")
            client.append(store, "log.md", f"- right entry {number}\n")
    return _build_undo_sender(client, store, 1, run="bad")


def _prepare_erasure(write_version, account, client, store, version_count):
    client.put(store, "log.md", f"{_SECRET}\n{LARGE_CONTENT}")
    for number in range(version_count - 1):
        write_version(client, store, number)

    def send_erasure():
        if [item.count for item in client.erase(store=store, text=_SECRET).destroyed] != [version_count]:
            raise BenchmarkError(f"The erasure did not find the text in {version_count} versions.")

    return send_erasure


def _append_line(client, store, number):
    client.append(store, "log.md", f"{number}\n")


def _rewrite_both_ends(client, store, number):
    """Each version's delta is then as large as the file."""
    client.put(store, "log.md", f"{number} {_SECRET}\n{LARGE_CONTENT}{number}\n")


HISTORY_REQUESTS = [
    HeavyRequest("undo a move of 300 x 1 MB", partial(_prepare_directory_undo, Move("old", "new", folder=True)), 300),
    HeavyRequest("undo a deletion of 300 x 1 MB", partial(_prepare_directory_undo, Delete("old", folder=True)), 300),
    HeavyRequest("undo 1,000 alternating appends", _prepare_alternating_appends, 1000),
    HeavyRequest("erase from 1,000 appends to 1 MB", partial(_prepare_erasure, _append_line), 1000),
    HeavyRequest("erase from 300 rewrites of 1 MB", partial(_prepare_erasure, _rewrite_both_ends), 300),
]
