"""Idempotency keys on the Forward API."""

import pytest

from tests.support.account import FORWARD_PREFIX, assert_error, assert_status

IDEMPOTENCY_HEADER = {"Idempotency-Key": "key"}


def create_store(account, headers=IDEMPOTENCY_HEADER, **body):
    return account.forward.post("/memory_stores", json={"name": "notes"} | body, headers=headers)


def count_items(account, path="/memory_stores"):
    return len(assert_status(account.forward.get(path))["data"])


@pytest.mark.parametrize("key", [None, b"", b"k" * 257, "é".encode()], ids=["absent", "empty", "long", "not ASCII"])
def test_creating_a_store_requires_a_key_of_1_to_256_bytes(account, key):
    error = assert_error(create_store(account, {} if key is None else {"Idempotency-Key": key}), 400)
    assert "idempotency-key" in error["message"].lower()
    assert count_items(account) == 0


@pytest.mark.parametrize("key", [b"k", b"k" * 256], ids=["short", "long"])
def test_a_retry_returns_the_cached_response(account, key):
    first = create_store(account, {"Idempotency-Key": key})
    account.post(f"/memory_stores/{assert_status(first)['id']}", name="renamed")
    for header in ("Idempotency-Key", "X-Idempotency-Key"):
        retry = create_store(account, {header: key})
        assert assert_status(retry) == first.json()
        assert retry.headers.keys() == first.headers.keys()
        assert retry.headers["x-request-id"] != first.headers["x-request-id"]
    assert count_items(account) == 1


def test_a_retry_duplicates_neither_store_nor_mount(account):
    pair = {"identity_id": account.identity()["id"], "template_id": account.template()["id"]}
    assert assert_status(create_store(account, mount=pair)) == assert_status(create_store(account, mount=pair))
    assert count_items(account) == 1
    assert count_items(account, "/identities/{identity_id}/templates/{template_id}/memory_stores".format(**pair)) == 1


def test_bodies_compare_as_parsed_json(account):
    first = assert_status(create_store(account, name="é", metadata={"a": "1", "b": "2"}))
    reformatted_body = '{ "metadata": {"b": "2", "a": "1"},\n "name": "\\u00e9" }'
    assert (
        assert_status(account.forward.post("/memory_stores", content=reformatted_body, headers=IDEMPOTENCY_HEADER))
        == first
    )


@pytest.mark.parametrize("change", [{"name": "other"}, {"description": "new"}, {"metadata": {"k": "v"}}])
def test_the_same_key_with_another_body_conflicts(account, change):
    first = assert_status(create_store(account))
    assert assert_error(create_store(account, **change), 409)["type"] == "conflict_error"
    assert assert_status(create_store(account)) == first
    assert count_items(account) == 1


def test_keys_are_scoped_by_account_not_by_token(account, other_account):
    first = assert_status(create_store(account))
    second_client = account.http(FORWARD_PREFIX, token=account.create_token())
    assert (
        assert_status(second_client.post("/memory_stores", json={"name": "notes"}, headers=IDEMPOTENCY_HEADER)) == first
    )
    assert assert_status(create_store(other_account))["id"] != first["id"]


def test_keys_are_scoped_by_method_and_path(account):
    store_path = f"/memory_stores/{assert_status(create_store(account))['id']}"
    memory = assert_status(
        account.forward.post(
            f"{store_path}/memories", json={"path": "a.md", "content": "x"}, headers=IDEMPOTENCY_HEADER
        )
    )
    url = f"{store_path}/memories/{memory['id']}"
    assert assert_status(account.forward.post(url, json={"content": "y"}, headers=IDEMPOTENCY_HEADER))["content"] == "y"
    assert assert_status(account.forward.delete(url, headers=IDEMPOTENCY_HEADER))["deleted"]


def test_a_rejected_request_does_not_consume_the_key(account):
    assert_error(create_store(account, name=""), 400)
    assert_error(create_store(account, mount={"identity_id": "x", "template_id": "y"}), 404)
    assert_status(create_store(account))


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/memories", {"path": "b.md", "content": "x"}),
        ("POST", "/memories/{memory}", {"content": "y"}),
        ("DELETE", "/memories/{memory}", {}),
        ("POST", "/memory_versions/{version}/redact", {}),
        ("POST", "/archive", {}),
    ],
)
def test_every_write_with_a_key_is_applied_once(account, method, path, body):
    store_id = account.store()["id"]
    store_path = f"/memory_stores/{store_id}"
    memory_id = account.memory(store_id, "a.md")["id"]
    url = store_path + path.format(
        memory=memory_id, version=assert_status(account.forward.get(f"{store_path}/memory_versions"))["first_id"]
    )
    first = assert_status(account.forward.request(method, url, json=body, headers=IDEMPOTENCY_HEADER))
    version_count = count_items(account, f"{store_path}/memory_versions")
    assert assert_status(account.forward.request(method, url, json=body, headers=IDEMPOTENCY_HEADER)) == first
    assert count_items(account, f"{store_path}/memory_versions") == version_count


def test_deleting_a_store_can_be_retried_with_or_without_the_empty_body(account):
    url = f"/memory_stores/{account.store()['id']}"
    assert assert_status(account.forward.delete(url, headers=IDEMPOTENCY_HEADER)) == assert_status(
        account.forward.request("DELETE", url, json={}, headers=IDEMPOTENCY_HEADER)
    )


def test_reads_ignore_the_key(account):
    assert assert_status(account.forward.get("/memory_stores", headers=IDEMPOTENCY_HEADER))["data"] == []
    store = account.store()
    assert assert_status(account.forward.get("/memory_stores", headers=IDEMPOTENCY_HEADER))["data"] == [store]


def test_a_cached_response_for_a_deleted_store_is_not_replayed(account):
    store_path = f"/memory_stores/{assert_status(create_store(account))['id']}"
    request = account.forward.build_request(
        "POST", f"{store_path}/memories", json={"path": "a", "content": "x"}, headers=IDEMPOTENCY_HEADER
    )
    assert_status(account.forward.send(request))
    assert_status(account.forward.delete(store_path))
    assert_error(create_store(account), 409)
    assert_error(account.forward.send(request), 409)
    assert count_items(account) == 0


def test_a_cached_response_with_redacted_text_is_not_replayed(account):
    store_path = f"/memory_stores/{account.store()['id']}"

    def create_memory(path):
        body = {"path": path, "content": f"text of {path}"}
        return account.forward.post(f"{store_path}/memories", json=body, headers={"Idempotency-Key": path})

    unredacted, _ = assert_status(create_memory("public.md")), assert_status(create_memory("secret.md"))
    account.post(
        f"{store_path}/memory_versions/{assert_status(account.forward.get(f'{store_path}/memory_versions'))['first_id']}/redact"
    )
    assert_error(create_memory("secret.md"), 409)
    assert assert_status(create_memory("public.md")) == unredacted
