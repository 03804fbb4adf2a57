"""The change feed and long polling."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import product
from urllib.parse import urlencode

import pytest

from tests.support.account import Account, assert_error, assert_status
from tests.support.deployment import sqlite_only
from tests.support.native_store import NATIVE_PREFIX, NativeStore, append, delete, move, put


class Follower:
    """An in-flight long poll for the next change, with a 60-second wait."""

    def __init__(self, account, store, server=None, token=None, **query):
        server = server or account.server
        self.connection = HTTPConnection("127.0.0.1", server.port, timeout=30)
        headers = {"Authorization": f"Bearer {token or account.token}"}
        self.connection.request("GET", f"{store.path}/changes?{urlencode(query | {'wait': 60})}", headers=headers)
        with account.http(store.path, server=server) as http:
            assert_status(http.get("changes"))  # once this returns, the server has received the long poll

    def read_response(self, status=200):
        with closing(self.connection):
            response = self.connection.getresponse()
            assert response.status == status
            return json.load(response)


def test_writes_through_forward_are_in_the_feed(account, store):
    memory = account.memory(store.id, "a")
    url = f"/memory_stores/{store.id}/memories/{memory['id']}"
    account.post(url, content="new")
    assert_status(account.forward.delete(url, headers={"X-Memloft-Run": "tidy"}))
    assert [
        (change["seq"], change["operation"], change["path"], change["memory_id"], change["run"])
        for change in store.changes()
    ] == [
        (1, "created", "a", memory["id"], None),
        (2, "updated", "a", memory["id"], None),
        (3, "deleted", "a", memory["id"], "tidy"),
    ]


def test_filters_combine_in_either_order_and_across_pages(account, store):
    other_token = account.create_token(name="other")
    commits = [
        store.commit(put("a"), put("b"), put("c")),
        store.commit(append("a", "1"), append("b", "1"), append("c", "1"), token=other_token, run="night"),
        store.commit(move("a", "z"), put("a"), delete("b"), run="night"),
        store.commit(append("z", "2"), delete("a"), token=other_token),
    ]
    changes = [change for commit in commits for change in commit["changes"]]
    second = commits[1]["changes"][0]
    range_cases = [
        ({}, {1, 2, 3, 4}),
        ({"since": 2, "until": 3}, {2, 3}),
        ({"since": second["created_at"], "until": second["created_at"]}, {2}),
        ({"since": 0, "until": 0}, set()),
        ({"since": 4, "until": 99}, {4}),
        ({"since": 99}, set()),
    ]
    filters = [
        ({}, lambda change: True),
        ({"path": "a"}, lambda change: "a" in (change["path"], change["old_path"])),
        ({"run": "night"}, lambda change: change["run"] == "night"),
        ({"actor": "other"}, lambda change: change["actor"] == second["actor"]),
        ({"actor": second["actor"]["id"], "run": "night", "path": "a"}, lambda change: change == second),
    ]
    for (range_query, seqs), (query, matches) in product(range_cases, filters):
        expected = [change for change in changes if change["seq"] in seqs and matches(change)]
        assert store.changes(limit=2, **range_query, **query) == expected, (range_query, query)
        assert store.changes(limit=2, order="desc", **range_query, **query) == expected[::-1], (range_query, query)


def test_an_empty_page_has_a_cursor_that_returns_later_changes(store):
    cursor = ""
    for path in "ab":
        empty = assert_status(store.get("changes", cursor=cursor, wait=0.01))
        assert (empty["data"], empty["has_more"]) == ([], False)
        written = store.commit(put(path))["changes"]
        page = assert_status(store.get("changes", cursor=empty["next"]))
        assert page["data"] == written
        cursor = page["next"]


def test_a_cursor_from_another_history_is_a_conflict(account, store):
    other_store = NativeStore(account)
    other_store.commit(put("a"))
    store.commit(put("a"))
    cursor = assert_status(other_store.get("changes"))["next"]
    assert assert_error(store.get("changes", cursor=cursor), 409)["code"] == "history_changed"


def test_invalid_queries_are_rejected(store):
    for name, values in {
        "wait": [61, -1, "nan", "soon"],
        "order": ["up"],
        "since": ["today", "-1"],
        "until": [""],
        "path": ["/a", "a\0"],
        "actor": ["", "a\0"],
        "run": ["", "a\0"],
        "cursor": ["a\0"],
    }.items():
        for value in values:
            assert assert_error(store.get("changes", **{name: value}), 400)["param"] == name
    assert_error(store.get("changes", wait=1, order="desc"), 400)


def test_followers_on_either_server_wait_for_a_change_that_matches_their_filter(account, store, second_server):
    followers = [Follower(account, store, server, path="b") for server in (account.server, second_server)]
    store.commit(put("a"))
    written = store.commit(put("b"))["changes"]
    assert [follower.read_response()["data"] for follower in followers] == [written, written]


def test_deleting_the_store_releases_its_followers(account, store, second_server):
    followers = [Follower(account, store, server) for server in (account.server, second_server)]
    assert_status(account.http().delete(store.path))
    assert [follower.read_response(404)["error"]["type"] for follower in followers] == ["not_found_error"] * 2


def test_a_follower_whose_token_is_revoked_receives_no_further_changes(account, store):
    follower = Follower(account, store, token=account.create_token(name="leaked"))
    native = account.http(NATIVE_PREFIX)
    (leaked_token_id,) = (
        token["id"] for token in assert_status(native.get("tokens"))["data"] if token["name"] == "leaked"
    )
    assert_status(native.delete(f"tokens/{leaked_token_id}"))
    store.commit(put("a"))
    assert follower.read_response(401)["error"]["type"] == "authentication_error"


@sqlite_only
@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_releases_waiting_followers(deployment, workers):
    server = deployment.serve("--workers", workers)
    account = Account(server)
    store = NativeStore(account)
    followers = [Follower(account, store) for _ in range(4)]
    server.process.terminate()
    assert [follower.read_response()["data"] for follower in followers] == [[]] * 4
    assert server.process.wait(30) == 0


def test_a_follower_rebuilds_a_store_that_is_written_through_two_servers(account, store, second_server):
    clients = [account.http(store.path, server=server) for server in (account.server, second_server)]
    writer_count, round_count, page_size = 4, 15, 7

    def write(writer):
        written = []
        for round_index in range(round_count):
            path_prefix = f"{writer}/{round_index}"
            ops = [
                append("log", f"{path_prefix}\n"),
                *(put(f"{path_prefix}/{n}", path_prefix) for n in range(2 + round_index % 3 * page_size)),
            ]
            if round_index:
                ops += [
                    delete(f"{writer}/{round_index - 1}/0"),
                    move(f"{writer}/{round_index - 1}/1", f"moved/{path_prefix}"),
                ]
            written += assert_status(clients[writer % 2].post("commits", json={"ops": ops}))["changes"]
        return written

    received, cursor = [], ""
    with ThreadPoolExecutor(writer_count) as pool:
        results = pool.map(write, range(writer_count))
        while not (received and received[-1]["seq"] == writer_count * round_count and received[-1]["last_in_commit"]):
            client = clients[len(received) % 2]
            page = assert_status(client.get("changes", params={"cursor": cursor, "limit": page_size, "wait": 30}))
            assert page["data"]
            received, cursor = received + page["data"], page["next"]
    assert received == sorted((change for written in results for change in written), key=lambda change: change["seq"])

    rebuilt = {change["memory_id"]: (change["path"], change["sha256"]) for change in received}
    live = [(file["path"], file["sha256"]) for file in store.all("files", limit=1000)]
    assert sorted((path, sha256) for path, sha256 in rebuilt.values() if sha256) == live
