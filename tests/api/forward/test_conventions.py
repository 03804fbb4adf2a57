"""Conventions shared by all Forward routes: bodies, IDs, timestamps and the error envelope."""

import json
import re
import uuid
from datetime import UTC, datetime

import pytest

from tests.support.account import FORWARD_PREFIX, assert_error, assert_status

IDEMPOTENCY_HEADER = {"Idempotency-Key": "key"}
INVALID_TEXTS = ["a\x00b", "a\ud83d"]


def create_store(account, body):
    return account.forward.post(
        "/memory_stores", content=body, headers=IDEMPOTENCY_HEADER | {"Content-Type": "application/json"}
    )


def list_stores(account):
    return assert_status(account.forward.get("/memory_stores"))["data"]


def test_ids_have_their_prefix_and_sort_in_creation_order_across_processes(account, second_server):
    store_path = f"/memory_stores/{account.store()['id']}"
    clients = [account.forward, account.http(FORWARD_PREFIX, server=second_server)] * 10
    ids_by_prefix = {"memstore": [], "mem": [], "memver": []}
    for n, client in enumerate(clients):
        ids_by_prefix["memstore"].append(account.store()["id"])
        ids_by_prefix["mem"].append(
            assert_status(client.post(f"{store_path}/memories", json={"path": f"{n}.md", "content": "x"}))["id"]
        )
        ids_by_prefix["memver"].append(
            assert_status(client.get(f"{store_path}/memory_versions?memory_id={ids_by_prefix['mem'][-1]}"))["first_id"]
        )
    for prefix, ids in ids_by_prefix.items():
        assert all(re.fullmatch(rf"{prefix}_[0-9a-z]{{20}}", id_) for id_ in ids)
        assert ids == sorted(set(ids))


def test_timestamps_are_whole_seconds_in_utc(account):
    before = datetime.now(UTC).replace(microsecond=0)
    store = account.store()
    store_path = f"/memory_stores/{store['id']}"
    memory = account.memory(store["id"], "a.md")
    version = account.post(
        f"{store_path}/memory_versions/{assert_status(account.forward.get(f'{store_path}/memory_versions'))['first_id']}/redact"
    )
    archived = account.post(f"{store_path}/archive")
    timestamps = [
        value for resource in (archived, memory, version) for name, value in resource.items() if name.endswith("_at")
    ]
    assert len(timestamps) == 7
    for timestamp in timestamps:
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", timestamp)
        assert before <= datetime.fromisoformat(timestamp) <= datetime.now(UTC)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"null",
        b'"notes"',
        b'{"name": "a"} trailing',
        b'{"name": "\xff"}',
        b'{"name": "a", "extra": NaN}',
        pytest.param(b'{"name": "a", "extra": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", id="deeply nested"),
    ],
)
def test_a_body_that_is_not_a_json_object_is_rejected(account, body):
    assert assert_error(create_store(account, body), 400)["type"] == "invalid_request_error"
    assert list_stores(account) == []


def test_json_nesting_is_limited_to_64_levels(account):
    def build_nested_body(depth):
        return '{"name": "a", "extra": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    assert "64" in assert_error(create_store(account, build_nested_body(65)), 400)["message"]
    assert_status(create_store(account, build_nested_body(64)))


@pytest.mark.parametrize("encode_body", [bytes, lambda body: iter([body])], ids=["with a length", "chunked"])
def test_body_size_is_limited_to_4_mib(account, encode_body):
    body = b'{"name": "a"}'
    assert "4" in assert_error(create_store(account, encode_body(body.ljust(4 * 2**20 + 1))), 400)["message"]
    assert_status(create_store(account, encode_body(body.ljust(4_000_000))))


@pytest.mark.parametrize("body", [None, {}])
def test_routes_without_parameters_accept_an_empty_object_or_no_body(account, body):
    store_id = account.store()["id"]
    store_path = f"/memory_stores/{store_id}"
    memory_id = account.memory(store_id, "a.md")["id"]
    version_id = assert_status(account.forward.get(f"{store_path}/memory_versions"))["first_id"]
    for method, path in [
        ("POST", f"{store_path}/memory_versions/{version_id}/redact"),
        ("DELETE", f"{store_path}/memories/{memory_id}"),
        ("DELETE", store_path),
        ("POST", f"/memory_stores/{account.store()['id']}/archive"),
    ]:
        assert_status(account.forward.request(method, path, json=body))


def test_unknown_fields_parameters_and_vendor_headers_are_ignored(account):
    response = account.forward.post(
        "/memory_stores?beta=true",
        json={"name": "a", "colour": [1]},
        headers=IDEMPOTENCY_HEADER | {"X-Qoder-Client": "cli"},
    )
    assert "colour" not in assert_status(response)
    assert assert_status(account.forward.get("/memory_stores?name=other&status=archived"))["data"] == [response.json()]


@pytest.mark.parametrize("text", INVALID_TEXTS, ids=ascii)
def test_nul_and_lone_surrogates_are_rejected_in_every_text_field(account, text):
    store_id = account.store()["id"]
    store_path = f"/memory_stores/{store_id}"
    memory = account.memory(store_id, "a.md")
    before = list_stores(account)
    metadata = [{"metadata": {text: "v"}}, {"metadata": {"k": text}}]
    store_fields = [{"name": text}, {"description": text}, *metadata]
    for path, valid_fields, invalid_cases in [
        ("/memory_stores", {"name": "a"}, [*store_fields, {"mount": {"identity_id": text, "template_id": text}}]),
        (store_path, {}, store_fields),
        (f"{store_path}/memories", {"path": "b.md", "content": "x"}, [{"path": text}, {"content": text}, *metadata]),
        (f"{store_path}/memories/{memory['id']}", {"content": "x"}, [{"path": text}, {"content": text}, *metadata]),
    ]:
        for invalid_fields in invalid_cases:
            assert_error(
                account.forward.post(
                    path, content=json.dumps(valid_fields | invalid_fields), headers=IDEMPOTENCY_HEADER
                ),
                400,
            )
    assert list_stores(account) == before
    assert assert_status(account.forward.get(f"{store_path}/memories/{memory['id']}")) == memory


@pytest.mark.parametrize("query", ["memories?path_prefix=", "memories?after_id=mem_", "memory_versions?memory_id=mem_"])
@pytest.mark.parametrize("text", ["a%00b", "a%ED%A0%BD"])
def test_nul_and_lone_surrogates_are_rejected_in_query_values(account, query, text):
    assert_error(account.forward.get(f"/memory_stores/{account.store()['id']}/{query}{text}"), 400)


@pytest.mark.parametrize(
    "unknown_id", ["memstore_" + "0" * 20, "mem_" + "z" * 20, "memver_" + "0" * 20, "7", "茶", "x" * 500]
)
def test_an_unknown_id_of_any_format_is_not_found(account, unknown_id):
    store_path = f"/memory_stores/{account.store()['id']}"
    missing_store_path = f"/memory_stores/{unknown_id}"
    for methods, path in [
        ("GET POST DELETE", missing_store_path),
        ("POST", f"{missing_store_path}/archive"),
        ("GET POST", f"{missing_store_path}/memories"),
        ("GET", f"{missing_store_path}/memory_versions"),
        ("GET POST DELETE", f"{store_path}/memories/{unknown_id}"),
        ("GET", f"{store_path}/memory_versions/{unknown_id}"),
        ("POST", f"{store_path}/memory_versions/{unknown_id}/redact"),
    ]:
        for method in methods.split():
            body = {"name": "a", "path": "a.md", "content": "x"} if method == "POST" else None
            assert assert_error(account.forward.request(method, path, json=body), 404)["type"] == "not_found_error"


@pytest.mark.parametrize("invalid_id", ["a%00b", "a%ED%A0%BD"])
def test_an_id_with_nul_or_a_lone_surrogate_is_a_client_error(account, invalid_id):
    for path in (f"/memory_stores/{invalid_id}", f"/memory_stores/{account.store()['id']}/memories/{invalid_id}"):
        assert account.forward.get(path).status_code in (400, 404)


def test_every_error_uses_the_same_envelope(account):
    store_id = account.store()["id"]
    account.post(f"/memory_stores/{store_id}/archive")
    unauthenticated = account.http(FORWARD_PREFIX, token="pt-unknown").get("/memory_stores")
    for response, status, error_type in [
        (account.forward.get("/memory_stores?limit=0"), 400, "invalid_request_error"),
        (unauthenticated, 401, "authentication_error"),
        (account.forward.get("/memory_stores/unknown"), 404, "not_found_error"),
        (account.forward.get("/sessions"), 404, "not_found_error"),
        (account.forward.put("/memory_stores"), 404, "not_found_error"),
        (account.forward.post(f"/memory_stores/{store_id}/archive"), 409, "conflict_error"),
    ]:
        body = assert_status(response, status)
        assert body == {"type": "error", "request_id": response.headers["x-request-id"], "error": body["error"]}
        assert response.headers["content-type"].startswith("application/json")
        assert body["error"].keys() <= {"type", "message", "param", "code"}
        assert body["error"]["type"] == error_type
        assert body["error"]["message"]
    assert assert_error(unauthenticated, 401)["code"] == "authentication_required"


@pytest.mark.parametrize("path", ["/memory_stores", "/memory_stores/unknown", "/no-such-route"])
def test_the_request_id_is_echoed_or_generated_as_a_uuid(account, path):
    assert account.forward.get(path, headers={"x-request-id": "mine"}).headers["x-request-id"] == "mine"
    assert len({uuid.UUID(account.forward.get(path).headers["x-request-id"]) for _ in range(3)}) == 3


def test_check_order_is_token_input_idempotency_key_existence_conflict(account):
    assert_error(account.http(FORWARD_PREFIX, token="pt-unknown").post("/memory_stores", content="{"), 401)
    assert_error(account.forward.post("/memory_stores/unknown/memories", json={"path": "/a", "content": "x"}), 400)
    assert_error(account.forward.get("/memory_stores/unknown/memories?limit=0"), 400)
    store_id = assert_status(create_store(account, '{"name": "a"}'))["id"]
    assert_error(create_store(account, '{"name": ""}'), 400)
    assert_error(create_store(account, '{"name": "a", "mount": {"identity_id": "x", "template_id": "y"}}'), 409)
    account.post(f"/memory_stores/{store_id}/archive")
    assert_error(account.forward.post(f"/memory_stores/{store_id}", json={"name": ""}), 400)
    assert_error(account.forward.post(f"/memory_stores/{store_id}/memories/unknown", json={"content": "x"}), 404)
    assert_error(account.forward.delete(f"/memory_stores/{store_id}/memories/unknown"), 404)
