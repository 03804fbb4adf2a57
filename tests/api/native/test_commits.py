"""Atomic commits through the native API."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.account import assert_error, assert_status
from tests.support.native_store import append, compute_sha256, delete, move, put, replace

MIB = 2**20
INITIAL_FILES = {"a": "a\nb\nc\n", "d/x": "xxx", "d/y": "y", "d2/z": "z"}
STALE_HASH = compute_sha256("stale")


@pytest.fixture
def store(store):
    store.commit(*(put(path, content) for path, content in INITIAL_FILES.items()))
    return store


def test_a_commit_returns_the_same_changes_as_the_feed_and_forward(account, store):
    ops = [put("new", "1"), append("new", "2"), move("a", "b"), delete("d/x")]
    commit = store.commit(*ops, message="tidy", run="night")
    assert [
        (change["operation"], change["path"], change["old_path"], change["sha256"], change["last_in_commit"])
        for change in commit["changes"]
    ] == [
        ("created", "new", None, compute_sha256("12"), False),
        ("updated", "b", "a", compute_sha256(INITIAL_FILES["a"]), False),
        ("deleted", "d/x", None, None, True),
    ]
    assert {
        (change["seq"], change["message"], change["run"], change["actor"]["name"]) for change in commit["changes"]
    } == {(commit["seq"], "tidy", "night", "test")}
    assert store.changes(since=2) == commit["changes"]
    memory_id = commit["changes"][0]["memory_id"]
    assert assert_status(account.forward.get(f"/memory_stores/{store.id}/memories/{memory_id}"))["content"] == "12"


# (operations, expected differences from INITIAL_FILES). None marks a removed file.
EDIT_CASES = {
    "append creates": ([append("n", "1"), append("n", "2")], {"n": "12"}),
    "replace is literal": ([replace("a", "a\nb", r"$&\1"), replace("a", "c", "")], {"a": "$&\\1\n\n"}),
    "preconditions apply after earlier operations": (
        [put("n", "1", if_absent=True), append("n", "2", if_sha256=compute_sha256("1"))],
        {"n": "12"},
    ),
    "swap": ([move("d/x", "t"), move("d/y", "d/x"), move("t", "d/y")], {"d/x": "y", "d/y": "xxx"}),
    "delete and create": ([delete("a"), put("a", "", if_absent=True)], {"a": ""}),
    "file becomes directory": ([move("a", "a/v1")], {"a": None, "a/v1": INITIAL_FILES["a"]}),
    "directory becomes file": ([delete("d/x"), move("d/y", "d")], {"d/x": None, "d/y": None, "d": "y"}),
    "delete a directory": ([put("d/new"), delete("d", folder=True)], {"d/x": None, "d/y": None}),
    "move a directory": ([move("d", "e/f", folder=True)], {"d/x": None, "d/y": None, "e/f/x": "xxx", "e/f/y": "y"}),
    "no wildcards": ([put("d_/n"), put("d%/n"), delete("d_", folder=True), delete("d%", folder=True)], {}),
    "same text": ([put("d/y", "y"), append("a", ""), move("a", "a")], {}),
    "move and move back": ([move("a", "b"), move("b", "a")], {}),
    "no operations": ([], {}),
}


@pytest.mark.parametrize(("ops", "expected_changes"), EDIT_CASES.values(), ids=EDIT_CASES)
def test_operations_apply_in_order_and_only_a_change_increments_seq(store, ops, expected_changes):
    commit = store.commit(*ops)
    assert store.contents() == {
        path: text for path, text in (INITIAL_FILES | expected_changes).items() if text is not None
    }
    assert (commit["seq"], bool(commit["changes"])) == ((2, True) if expected_changes else (1, False))


ERROR_CASES = [
    (put("a", if_absent=True), 409, "already exists"),
    (put("missing", if_sha256=STALE_HASH), 409, "does not exist"),
    *(
        (op | {"if_sha256": STALE_HASH}, 409, "expected hash")
        for op in [put("a"), append("a", "x"), replace("a", "a", "b"), move("a", "b"), delete("a")]
    ),
    *((op, 404, "missing") for op in [replace("missing", "a", "b"), move("missing", "b"), delete("missing")]),
    (delete("a", folder=True), 404, "a/"),
    (replace("a", "q", ""), 409, "does not occur"),
    (replace("a", "\n", ""), 409, "lines 1, 2, 3"),
    (replace("d/x", "xx", ""), 409, "several"),
    (replace("a", "", "x"), 400, "old"),
    (move("a", "d/x"), 409, "d/x"),
    (move("d", "d/e", folder=True), 400, "itself"),
    (put("a/b"), 409, "'a'"),
    (put("d"), 409, "'d/x'"),
    (put("first/b"), 409, "'first'"),
    *((put(path), 400, "path") for path in ["", "/a", "a/", "../a", "a\\b", " a", "a\u202eb"]),
    (move("a", "b/../c"), 400, "to"),
    (put("n", "茶" * (MIB // 3 + 1)), 400, str(MIB)),
    (append("a", "x" * MIB), 400, str(MIB)),
    (put("n", colour="red"), 400, "colour"),
    (put("n", if_sha256="abc"), 400, "if_sha256"),
    ({"op": "copy", "path": "a"}, 400, "op"),
    ({"op": "put", "path": "a"}, 400, "content"),
]


def test_a_rejected_operation_is_identified_by_index_and_nothing_is_written(store):
    for op, status, expected_text in ERROR_CASES:
        error = assert_error(store.send(put("first"), op, put("last")), status)
        assert error.get("index") == 1, error
        assert expected_text in error["message"], error
    assert store.contents() == INITIAL_FILES


@pytest.mark.parametrize("text", ["a\0b", "a\ud83d"], ids=ascii)
def test_nul_and_lone_surrogates_are_rejected_in_every_field(store, text):
    ops = [put(text), put("n", text), append("a", text), replace("a", text, ""), replace("a", "a", text)]
    for body in [*({"ops": [op]} for op in [*ops, move("a", text)]), {"ops": [put("n")], "message": text}]:
        assert_error(store.http.post("commits", content=json.dumps(body)), 400)
    assert store.contents() == INITIAL_FILES


def test_the_operation_limit_does_not_apply_to_the_files_of_a_directory_operation(store):
    ops = [put(f"big/{number}") for number in range(2500)]
    assert "1000" in assert_error(store.send(*ops[:1001]), 400)["message"]
    for start in range(0, len(ops), 1000):
        store.commit(*ops[start : start + 1000])
    assert store.commit(delete("big", folder=True))["change_count"] == 2500
    assert store.contents() == INITIAL_FILES


def test_a_response_lists_1000_changes_and_the_feed_has_the_rest(store, memloft):
    commit = store.commit(*(put(f"big/{number}") for number in range(1000)))
    assert (len(commit["changes"]), commit["change_count"], commit["has_more"]) == (1000, 1000, False)
    ops = [put("big/last"), put("big/more"), move("big", "moved", folder=True)]
    commit = store.commit(*ops, key="move")
    assert (len(commit["changes"]), commit["change_count"], commit["has_more"]) == (1000, 1002, True)
    assert store.commit(*ops, key="move") == commit
    assert "1,002 memories" in memloft.run("mv", store.id, "moved", "big").stderr
    remaining_changes = store.changes(cursor=commit["changes"][-1]["version_id"], until=commit["seq"])
    assert commit["changes"] + remaining_changes == store.changes(since=commit["seq"], until=commit["seq"], limit=1000)


def test_a_caller_cannot_choose_the_actor(store):
    assert "actor" in assert_error(store.send(put("n"), actor="someone"), 400)["message"]


def test_an_archived_store_can_be_read_but_not_written(account, store):
    account.post(f"/memory_stores/{store.id}/archive")
    assert assert_error(store.send(put("n")), 409)["code"] == "archived"
    assert store.contents() == INITIAL_FILES


def test_an_idempotency_key_applies_a_commit_once_for_each_token(account, store):
    with ThreadPoolExecutor(4) as pool:
        first, *retries = pool.map(lambda _: store.commit(append("n", "x"), key="once"), range(4))
    assert retries == [first] * 3
    assert_error(store.send(append("n", "y"), key="once"), 409)
    store.commit(append("n", "x"), key="once", token=account.create_token())
    assert store.contents(prefix="n") == {"n": "xx"}


def test_exactly_one_of_two_updates_with_the_same_expected_hash_succeeds(account, store, second_server):
    def send_update(server):
        body = {"ops": [put("a", server.url, if_sha256=compute_sha256(INITIAL_FILES["a"]))]}
        return account.http(store.path, server=server).post("commits", json=body).status_code

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(send_update, [account.server, second_server])) == [200, 409]


APPEND_SCRIPT = """
import sys, memloft
url, token, store, writer = sys.argv[1:]
client = memloft.Client(url, token, retries=0)
print(flush=True)
sys.stdin.read()
for line in range(100):
    client.append(store, "log.md", f"{writer} {line}\\n")
"""


def test_sixteen_processes_append_through_two_servers_without_a_loss_or_a_retry(account, store, second_server):
    urls = [account.server.url, second_server.url] * 8
    commands = [
        [sys.executable, "-c", APPEND_SCRIPT, url, account.token, store.id, str(n)] for n, url in enumerate(urls)
    ]
    writers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for command in commands]
    for writer in writers:
        with writer.stdout as ready:
            ready.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 16

    log = assert_status(store.get("files/log.md"))
    by_writer = sorted(log["content"].splitlines(), key=lambda line: int(line.split()[0]))
    assert by_writer == [f"{writer} {line}" for writer in range(16) for line in range(100)]
    assert log["seq"] == 1 + 1600


@pytest.mark.parametrize("operation", [delete("d", folder=True, if_seq=1), move("d", "e", folder=True, if_seq=1)])
@pytest.mark.parametrize("concurrent_operation", [put("d/sub/new"), append("d/x", "more"), move("a", "d/a")])
def test_if_seq_fails_after_a_write_under_the_path(store, operation, concurrent_operation):
    store.commit(concurrent_operation)
    expected = store.contents()
    assert assert_error(store.send(operation), 409)["code"] == "precondition_failed"
    assert store.contents() == expected


def test_if_seq_fails_for_a_recreated_file_and_ignores_other_paths_and_deletions(store):
    store.commit(delete("a"), delete("d/x"), put("d2/z", "changed"), put("d.md"))
    store.commit(put("a", INITIAL_FILES["a"]))
    assert assert_error(store.send(delete("a", if_seq=1)), 409)["code"] == "precondition_failed"
    store.commit(delete("d", folder=True, if_seq=1), delete("a", if_seq=3))
    assert list(store.contents()) == ["d.md", "d2/z"]
