"""Listing, reading and redacting memory versions through the Forward API."""

from unittest.mock import ANY

import pytest

from tests.support.account import FORWARD_PREFIX, assert_error, assert_status
from tests.support.native_store import compute_sha256


@pytest.fixture
def memory(account):
    return account.memory(account.store()["id"], "a.md", "first 茶", metadata={"k": "v"})


@pytest.fixture
def store_client(account, memory):
    """A client for the routes under the memory's store."""
    return account.http(f"{FORWARD_PREFIX}/memory_stores/{memory['memory_store_id']}")


def list_versions(store_client, **query):
    return assert_status(store_client.get("/memory_versions", params=query))["data"]


def read_version(store_client, version):
    return assert_status(store_client.get(f"/memory_versions/{version['id']}"))


def redact_version(store_client, version, **options):
    return store_client.post(f"/memory_versions/{version['id']}/redact", **options)


def update_memory(store_client, memory, content, **fields):
    return store_client.post(f"/memories/{memory['id']}", json={"content": content} | fields)


def test_every_write_adds_a_version_even_one_that_changes_nothing(store_client, memory):
    assert_status(update_memory(store_client, memory, "second"))
    assert_status(update_memory(store_client, memory, "second"))
    assert_status(store_client.delete(f"/memories/{memory['id']}"))
    history = [("deleted", None), ("updated", "second"), ("updated", "second"), ("created", "first 茶")]
    for listed, (operation, content) in zip(list_versions(store_client), history, strict=True):
        assert listed == {
            "id": ANY,
            "type": "memory_version",
            "memory_store_id": memory["memory_store_id"],
            "memory_id": memory["id"],
            "path": "a.md",
            "content_size_bytes": content and len(content.encode()),
            "content_sha256": content and compute_sha256(content),
            "operation": operation,
            "redacted": False,
            "redacted_at": None,
            "created_at": ANY,
        }
        assert read_version(store_client, listed) == listed | {"content": content}


def test_versions_filter_by_memory_even_a_deleted_one(account, store_client, memory):
    assert_status(store_client.delete(f"/memories/{memory['id']}"))
    account.memory(memory["memory_store_id"], "a.md")
    successor, deleted, created = list_versions(store_client)
    assert list_versions(store_client, memory_id=memory["id"]) == [deleted, created]
    assert list_versions(store_client, memory_id=successor["memory_id"]) == [successor]
    assert list_versions(store_client, memory_id=memory["id"], limit=1, after_id=successor["id"]) == [deleted]
    assert list_versions(store_client, memory_id=memory["id"], before_id=created["id"]) == [deleted]


def test_filtering_by_an_unknown_memory_returns_an_empty_page(account, store_client):
    other_store_memory = account.memory(account.store()["id"], "a.md")
    for unknown_id in ("mem_" + "0" * 20, "junk", other_store_memory["id"]):
        assert list_versions(store_client, memory_id=unknown_id) == []


def test_a_version_is_not_found_under_another_store(account, store_client):
    (version,) = list_versions(store_client)
    url = f"/memory_stores/{account.store()['id']}/memory_versions/{version['id']}"
    assert_error(account.forward.get(url), 404)
    assert_error(account.forward.post(f"{url}/redact"), 404)
    assert list_versions(store_client) == [version]


def test_redaction_removes_one_versions_content_and_preserves_its_size_and_hash(store_client, memory):
    assert_status(update_memory(store_client, memory, "first 茶, a secret"))
    assert_status(update_memory(store_client, memory, "third"))
    newest, secret, oldest = list_versions(store_client)
    redacted = assert_status(redact_version(store_client, secret, json={"reason": "ignored"}))
    assert redacted == secret | {"content": None, "redacted": True, "redacted_at": ANY}
    assert redacted["redacted_at"] >= secret["created_at"]
    assert_error(redact_version(store_client, secret), 409)
    assert read_version(store_client, secret) == redacted
    assert [read_version(store_client, version)["content"] for version in (oldest, newest)] == ["first 茶", "third"]
    del redacted["content"]
    assert list_versions(store_client) == [newest, redacted, oldest]


def test_redacting_the_newest_version_preserves_the_live_memory(store_client, memory):
    (version,) = list_versions(store_client)
    assert_status(redact_version(store_client, version))
    assert read_version(store_client, version)["content"] is None
    assert assert_status(store_client.get(f"/memories/{memory['id']}")) == memory
    assert_status(update_memory(store_client, memory, "second", content_sha256=memory["content_sha256"]))
    assert [read_version(store_client, version)["content"] for version in list_versions(store_client)] == [
        "second",
        None,
    ]
