"""Concurrent requests, against one process and against several that share a database."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.support.account import FORWARD_PREFIX, Account, assert_status

CLIENT_COUNT = 32


@pytest.fixture(params=["one process", "two processes"])
def servers(request, server):
    return [server] if request.param == "one process" else [server, request.getfixturevalue("second_server")]


def send_concurrently(account, servers, send):
    """Call `send(client, index)` from CLIENT_COUNT threads on separate connections, and return the responses."""
    barrier = Barrier(CLIENT_COUNT, timeout=60)

    def run(index):
        with account.http(FORWARD_PREFIX, server=servers[index % len(servers)]) as client:
            assert_status(client.get("/memory_stores?limit=1"))  # open the connection before the barrier
            barrier.wait()
            return send(client, index)

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        return list(pool.map(run, range(CLIENT_COUNT)))


def count_statuses(responses):
    return Counter(response.status_code for response in responses)


def create_pair(account):
    pair = {"identity_id": account.identity()["id"], "template_id": account.template()["id"]}
    return pair, "/identities/{identity_id}/templates/{template_id}/memory_stores".format(**pair)


def list_field(account, path, field="id"):
    return [item[field] for item in assert_status(account.forward.get(path, params={"limit": 100}))["data"]]


def create_store(client, key, **body):
    return client.post("/memory_stores", json={"name": "notes"} | body, headers={"Idempotency-Key": key})


def create_store_concurrently(account, servers, pair, mounts_path):
    first, *others = map(
        assert_status,
        send_concurrently(account, servers, lambda client, index: create_store(client, "key", mount=pair)),
    )
    assert others == [first] * (CLIENT_COUNT - 1)
    assert list_field(account, "/memory_stores") == list_field(account, mounts_path, "memory_store_id") == [first["id"]]
    return first


def test_concurrent_creates_with_one_key_create_one_store_and_one_mount(account, servers):
    create_store_concurrently(account, servers, *create_pair(account))


def test_one_key_creates_one_store_across_two_workers_and_a_restart(deployment):
    server = deployment.serve("--workers", "2")
    account = Account(server)
    pair, mounts_path = create_pair(account)
    store = create_store_concurrently(account, [server], pair, mounts_path)
    server.kill()
    server.start()
    assert create_store_concurrently(account, [server], pair, mounts_path) == store


def test_exactly_one_of_different_bodies_with_the_same_key_succeeds(account, servers):
    responses = send_concurrently(account, servers, lambda client, index: create_store(client, "key", name=str(index)))
    assert count_statuses(responses) == {200: 1, 409: CLIENT_COUNT - 1}
    assert len(list_field(account, "/memory_stores")) == 1


def test_concurrent_mounts_never_exceed_ten(account, servers):
    _, mounts_path = create_pair(account)
    store_ids = [account.store()["id"] for _ in range(CLIENT_COUNT)]
    responses = send_concurrently(
        account, servers, lambda client, index: client.post(mounts_path, json={"memory_store_id": store_ids[index]})
    )
    assert count_statuses(responses) == {200: 10, 400: CLIENT_COUNT - 10}
    mounted_ids = [response.json()["memory_store_id"] for response in responses if response.is_success]
    assert sorted(list_field(account, mounts_path, "memory_store_id")) == mounted_ids


def test_concurrent_creates_with_a_mount_create_only_ten_stores(account, servers):
    pair, mounts_path = create_pair(account)
    responses = send_concurrently(account, servers, lambda client, index: create_store(client, str(index), mount=pair))
    assert count_statuses(responses) == {200: 10, 400: CLIENT_COUNT - 10}
    assert sorted(list_field(account, mounts_path, "memory_store_id")) == sorted(list_field(account, "/memory_stores"))


def test_exactly_one_update_with_the_same_expected_hash_succeeds(account, servers):
    memory = account.memory(account.store()["id"], "a.md")
    store_path = f"/memory_stores/{memory['memory_store_id']}"
    url = f"{store_path}/memories/{memory['id']}"
    expected = {"content_sha256": memory["content_sha256"]}
    responses = send_concurrently(
        account, servers, lambda client, index: client.post(url, json={"content": str(index)} | expected)
    )
    assert count_statuses(responses) == {200: 1, 409: CLIENT_COUNT - 1}
    assert [response.json() for response in responses if response.is_success] == [
        assert_status(account.forward.get(url))
    ]
    assert list_field(account, f"{store_path}/memory_versions", "operation") == ["updated", "created"]


def test_every_unconditional_update_is_recorded_in_the_history(account, servers):
    memory = account.memory(account.store()["id"], "a.md", "start")
    store_path = f"/memory_stores/{memory['memory_store_id']}"
    url = f"{store_path}/memories/{memory['id']}"
    responses = send_concurrently(
        account, servers, lambda client, index: client.post(url, json={"content": f"writer {index}"})
    )
    versions = f"{store_path}/memory_versions"
    history = [
        assert_status(account.forward.get(f"{versions}/{id_}"))["content"] for id_ in list_field(account, versions)
    ]
    assert sorted(history) == sorted(["start", *(assert_status(response)["content"] for response in responses)])
    assert history[0] == assert_status(account.forward.get(url))["content"]


@pytest.mark.parametrize(
    ("paths", "success_count"),
    [(["a.md"], 1), (["plan", "plan/v1.md"], 1), ([f"{index}.md" for index in range(CLIENT_COUNT)], CLIENT_COUNT)],
    ids=["one path", "file and directory", "distinct paths"],
)
def test_concurrent_creates_succeed_once_per_path_and_update_the_counters(account, servers, paths, success_count):
    store_path = f"/memory_stores/{account.store()['id']}"
    bodies = [{"path": paths[index * len(paths) // CLIENT_COUNT], "content": "four"} for index in range(CLIENT_COUNT)]
    responses = send_concurrently(
        account, servers, lambda client, index: client.post(f"{store_path}/memories", json=bodies[index])
    )
    assert count_statuses(responses) == Counter({200: success_count, 409: CLIENT_COUNT - success_count})
    store = assert_status(account.forward.get(store_path))
    assert (store["entry_count"], store["total_size"]) == (success_count, 4 * success_count)
    assert len(list_field(account, f"{store_path}/memories")) == success_count
