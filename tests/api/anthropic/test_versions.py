"""Listing, reading and redacting memory versions through the Anthropic API."""

from itertools import permutations

import pytest

from tests.support.account import assert_status
from tests.support.anthropic_http import AnthropicStore, assert_invalid_request, assert_not_found
from tests.support.deployment import sqlite_only, wait_until
from tests.support.native_store import compute_sha256

ERASED_FIELDS = dict.fromkeys(["path", "content", "content_sha256", "content_size_bytes"])


@pytest.fixture
def store(account):
    return AnthropicStore(account)


def create_rename_and_delete(store, first_path="/a", second_path="/b", first_content="one"):
    """Create a memory, rename and edit it, delete it, and return its versions, oldest first."""
    memory = store.add(first_path, first_content)
    assert_status(store.update(memory, path=second_path, content="two"))
    store.delete(memory)
    return store.list_versions(memory_id=memory["id"], view="full")[::-1]


def redact_version(store, version):
    return store.http.post(f"{store.get_url(version)}/redact", headers={"content-type": "application/json"})


def test_history_remains_after_its_memory_is_deleted(store):
    created, modified, deleted = versions = create_rename_and_delete(store)
    assert created["id"].startswith("memver_")
    assert created["created_by"]["api_key_id"].startswith("apikey_")
    assert created == {
        "type": "memory_version",
        "id": created["id"],
        "memory_store_id": store.id,
        "memory_id": deleted["memory_id"],
        "operation": "created",
        "path": "/a",
        "content": "one",
        "content_sha256": compute_sha256("one"),
        "content_size_bytes": 3,
        "created_at": created["created_at"],
        "created_by": {"type": "api_actor", "api_key_id": created["created_by"]["api_key_id"]},
        "redacted_at": None,
        "redacted_by": None,
    }
    assert modified == modified | {"operation": "modified", "path": "/b", "content": "two"}
    assert deleted == deleted | ERASED_FIELDS | {"operation": "deleted", "path": "/b"}
    assert [store.read(version) for version in versions] == versions
    basic = [version | {"content": None} for version in versions]
    assert [store.read(version, view="basic") for version in versions] == store.list_versions()[::-1] == basic


def test_filters_combine_and_paginate(account, store):
    create_rename_and_delete(store)
    store.http = account.http(token=account.create_token())
    create_rename_and_delete(store)
    all_versions = store.list_versions()
    memory_id, api_key_id = all_versions[0]["memory_id"], all_versions[0]["created_by"]["api_key_id"]
    filters = [
        ({}, range(6)),
        ({"memory_id": memory_id}, {0, 1, 2}),
        ({"api_key_id": api_key_id}, {0, 1, 2}),
        ({"operation": "deleted"}, {0, 3}),
        ({"operation": "modified"}, {1, 4}),
        ({"operation": "created"}, {2, 5}),
        ({"created_at[gte]": all_versions[4]["created_at"]}, range(5)),
        ({"created_at[lte]": all_versions[1]["created_at"]}, range(1, 6)),
    ]
    for (first_filter, first_indexes), (second_filter, second_indexes) in permutations(filters, 2):
        if first_filter.keys() != second_filter.keys():
            expected = [all_versions[index] for index in sorted({*first_indexes} & {*second_indexes})]
            assert store.list_versions(limit=1, **first_filter, **second_filter) == expected, (
                first_filter,
                second_filter,
            )
    for name in ("memory_id", "api_key_id", "session_id", "service_account_id"):
        assert store.list_versions(**{name: "apikey_test"}) == []
    for timestamp in ("0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z"):
        assert (
            store.list_versions(**{"created_at[gte]": timestamp}),
            store.list_versions(**{"created_at[lte]": timestamp}),
        ) == (
            all_versions,
            [],
        )
    assert store.list_versions(**{"created_at[gte]": "9999-12-31T23:59:59Z"}) == []


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)], ids=str)
def test_redaction_clears_four_fields_of_one_version_and_is_idempotent(store, order):
    versions = create_rename_and_delete(store)
    for index in order:
        version = versions[index]
        redacted = assert_status(redact_version(store, version))
        assert redacted["redacted_at"]
        assert redacted == version | ERASED_FIELDS | {
            "redacted_at": redacted["redacted_at"],
            "redacted_by": version["created_by"],
        }
        assert assert_status(redact_version(store, version)) == store.read(version) == redacted
        versions[index] = redacted
        assert store.list_versions(view="full")[::-1] == versions


def test_the_current_version_can_be_redacted_only_after_it_is_superseded(store):
    memory = store.add("/a")
    [head] = store.list_versions()
    assert_invalid_request(redact_version(store, head))
    assert store.read(head)["content"] == "text"
    assert_status(store.update(memory, path="/b"))
    assert_status(redact_version(store, head))
    assert store.read(memory)["content"] == store.list_versions(view="full")[0]["content"] == "text"


def test_ids_from_another_store_are_not_found(account, store):
    other_store = AnthropicStore(account)
    version, memory = create_rename_and_delete(other_store)[0], other_store.add("/a")
    assert_not_found(store.http.get(store.get_url(version)))
    assert_not_found(redact_version(store, version))
    assert_not_found(store.http.get(store.get_url(memory)))
    assert store.list_versions(memory_id=memory["id"]) == []


@sqlite_only
def test_a_path_is_removed_from_disk_once_every_version_with_it_is_redacted(server, store):
    def is_on_disk(text):
        return any(text.encode() in file.read_bytes() for file in server.deployment.data.rglob("*") if file.is_file())

    created, modified, deleted = create_rename_and_delete(store, "/zqnumbat71", "/zqquokka72", "zqbilby73")
    assert is_on_disk("zqnumbat71")
    assert_status(redact_version(store, created))
    wait_until(lambda: not any(map(is_on_disk, ["zqnumbat71", "zqbilby73"])))
    assert_status(redact_version(store, modified))
    assert is_on_disk("zqquokka72")
    assert_status(redact_version(store, deleted))
    wait_until(lambda: not is_on_disk("zqquokka72"))
