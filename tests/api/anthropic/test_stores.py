"""Stores, authentication and errors in the Anthropic API."""

from datetime import datetime, timedelta, timezone

import pytest

from tests.support.account import assert_error, assert_status
from tests.support.anthropic_http import (
    STORES_PATH,
    AnthropicStore,
    assert_invalid_request,
    assert_not_found,
    iterate_items,
)
from tests.support.deployment import sqlite_only

MAX_SIZE_METADATA = {f"k{number}": "v" for number in range(16)}


def test_a_new_store_has_exactly_the_documented_fields(account):
    http = account.http()
    store = assert_status(http.post(STORES_PATH, json={"name": "notes"}))
    assert store["id"].startswith("memstore_")
    assert store == {
        "type": "memory_store",
        "id": store["id"],
        "name": "notes",
        "description": "",
        "metadata": {},
        "created_at": store["created_at"],
        "updated_at": store["created_at"],
        "archived_at": None,
    }
    assert assert_status(http.get(f"{STORES_PATH}/{store['id']}")) == store


@sqlite_only
def test_x_api_key_authenticates_and_vendor_headers_and_parameters_are_ignored(account):
    http = account.http()
    del http.headers["Authorization"]
    headers = {"x-api-key": account.token, "anthropic-version": "any", "anthropic-beta": "any"}
    response = http.get(STORES_PATH, params={"beta": "true", "order": "asc", "order_by": "x"}, headers=headers)
    assert assert_status(response) == {"data": [], "next_page": None}
    assert response.headers["request-id"]
    assert assert_error(http.get(STORES_PATH, headers={"x-api-key": "wrong"}), 401)["type"] == "authentication_error"


@sqlite_only
def test_every_error_has_the_same_envelope(account):
    http = account.http()
    for response, status, error_type in [
        (http.post(STORES_PATH, content="{"), 400, "invalid_request_error"),
        (http.get(f"{STORES_PATH}/memstore_none"), 404, "not_found_error"),
        (http.get("/v1/nothing"), 404, "not_found_error"),
        (http.post(STORES_PATH, json={"name": "x" * 2**22}), 413, "request_too_large"),
    ]:
        body = assert_status(response, status)
        error = {"type": error_type, "message": body["error"]["message"]}
        assert body == {"type": "error", "error": error, "request_id": response.headers["request-id"]}


@sqlite_only
def test_field_limits_are_exact(account):
    http = account.http()
    max_size_fields = {"name": "茶" * 255, "description": "茶" * 1024, "metadata": {"茶" * 64: "茶" * 512}}
    store = assert_status(http.post(STORES_PATH, json=max_size_fields))
    assert store == store | max_size_fields
    assert_invalid_request(http.post(STORES_PATH, json={}))
    for url in (STORES_PATH, f"{STORES_PATH}/{store['id']}"):
        for fields in [
            *({"name": name} for name in ("", "x" * 256, "a\nb", "a\x85", 1)),
            {"description": "x" * 1025},
            *({"metadata": metadata} for metadata in ({"": "v"}, {"k" * 65: "v"}, {"k": "v" * 513}, {"k": 1})),
            {"metadata": MAX_SIZE_METADATA | {"more": "v"}},
        ]:
            assert_invalid_request(http.post(url, json={"name": "n"} | fields))
    assert list(iterate_items(http, STORES_PATH)) == [store]


@pytest.mark.parametrize("text", [r"a\u0000b", r"a\ud83d"])
def test_nul_and_lone_surrogates_are_rejected_in_every_field(account, text):
    store = AnthropicStore(account)
    memory = store.add("/a")
    before = assert_status(store.http.get(store.url)), store.list_versions()
    for urls, bodies in [
        ((STORES_PATH, store.url), ['{"name":"?"}', '{"name":"n","description":"?"}']),
        ((STORES_PATH, store.url), ['{"name":"n","metadata":{"?":"v"}}', '{"name":"n","metadata":{"k":"?"}}']),
        ((store.memories, store.get_url(memory)), ['{"path":"/?","content":""}', '{"path":"/b","content":"?"}']),
    ]:
        for url in urls:
            for body in bodies:
                assert_invalid_request(store.http.post(url, content=body.replace("?", text)))
    assert (assert_status(store.http.get(store.url)), store.list_versions()) == before


def test_an_update_patches_metadata_and_ignores_null_fields(account):
    http = account.http()
    store = assert_status(http.post(STORES_PATH, json={"name": "a", "description": "d", "metadata": MAX_SIZE_METADATA}))
    url = f"{STORES_PATH}/{store['id']}"
    patch = {"k0": None, "k1": "changed", "new": "v", "absent": None}
    patched = assert_status(http.post(url, json={"name": None, "description": None, "metadata": patch}))
    metadata = {key: value for key, value in (MAX_SIZE_METADATA | patch).items() if value}
    assert patched == store | {"metadata": metadata, "updated_at": patched["updated_at"]}
    assert patched["updated_at"] != store["updated_at"]
    assert_invalid_request(http.post(url, json={"metadata": {"seventeenth": "v"}}))
    cleared = assert_status(http.post(url, json={"name": "b", "description": "", "metadata": None}))
    assert (cleared["name"], cleared["description"], cleared["metadata"]) == ("b", "", metadata)


def test_stores_list_newest_first_within_inclusive_bounds(account):
    http = account.http()
    first, second, third = (assert_status(http.post(STORES_PATH, json={"name": "same"})) for _ in range(3))
    assert list(iterate_items(http, STORES_PATH, limit=1)) == [third, second, first]
    offset_timestamp = datetime.fromisoformat(second["created_at"]).astimezone(timezone(timedelta(hours=2))).isoformat()
    assert list(iterate_items(http, STORES_PATH, limit=1, **{"created_at[gte]": offset_timestamp})) == [third, second]
    assert list(iterate_items(http, STORES_PATH, limit=1, **{"created_at[lte]": offset_timestamp})) == [second, first]
    third = assert_status(http.post(f"{STORES_PATH}/{third['id']}/archive"))
    assert list(iterate_items(http, STORES_PATH)) == [second, first]
    for actual, expected in zip(
        iterate_items(http, STORES_PATH, limit=1, include_archived=True), [third, second, first], strict=True
    ):
        assert actual == expected
        assert_status(http.delete(f"{STORES_PATH}/{actual['id']}"))


def test_invalid_query_values_are_rejected(account):
    store = AnthropicStore(account)
    pagination_queries = ["limit=0", "limit=101", "limit=x", "page=x", "page=page_", "page=page_x", "page=%00"]
    time_queries = ["created_at[gte]=yesterday", "created_at[lte]=1"]
    prefix_queries = [f"path_prefix={prefix}" for prefix in ("a/", "/a", "/a%00/")]
    for url, queries in {
        STORES_PATH: [*time_queries, "include_archived=maybe"],
        store.memories: [*prefix_queries, "view=all", "depth=2", "depth=-1"],
        store.versions: [*time_queries, "view=all", "operation=updated", "memory_id=%00", "api_key_id=apikey_%00"],
    }.items():
        for query in pagination_queries + queries:
            assert_invalid_request(store.http.get(f"{url}?{query}"))
    store.add("/a"), store.add("/b")
    page_token = assert_status(store.http.get(store.memories, params={"limit": 1}))["next_page"]
    assert_invalid_request(store.http.get(store.versions, params={"page": page_token}))


def test_only_updating_or_archiving_a_store_advances_updated_at(account):
    store = AnthropicStore(account)
    before = assert_status(store.http.get(store.url))
    store.add("/a")
    assert assert_status(store.http.get(store.url)) == before
    archived = assert_status(store.http.post(f"{store.url}/archive", headers={"content-type": "application/json"}))
    assert archived["updated_at"] == archived["archived_at"] != before["updated_at"]
    assert (
        assert_status(store.http.post(f"{store.url}/archive")) == assert_status(store.http.get(store.url)) == archived
    )


def test_an_archived_store_allows_only_reads_deletes_and_redaction(account):
    store = AnthropicStore(account)
    memory = store.add("/a")
    assert_status(store.http.post(f"{store.url}/archive"))
    assert_invalid_request(store.http.post(store.url, json={"name": "new"}))
    assert_invalid_request(store.create("/a"))
    assert_invalid_request(store.update(memory, content="text"))
    assert_not_found(store.update(memory | {"id": "mem_none"}, content="text"))
    assert store.read(memory)["content"] == "text"
    store.delete(memory)
    version = store.list_versions()[-1]
    assert assert_status(store.http.post(f"{store.get_url(version)}/redact"))["redacted_at"]
    assert assert_status(store.http.delete(store.url)) == {"id": store.id, "type": "memory_store_deleted"}
    for url in (store.url, store.memories, f"{store.memories}?depth=1", store.versions, store.get_url(version)):
        assert_not_found(store.http.get(url))
    assert_not_found(store.http.delete(store.url))
