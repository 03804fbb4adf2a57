"""Creating, updating, archiving and deleting stores through the Forward API."""

from datetime import UTC, datetime
from unittest.mock import ANY

import pytest

from tests.support.account import assert_error, assert_status
from tests.support.deployment import wait_until

MOUNTS_PATH = "/identities/{identity_id}/templates/{template_id}/memory_stores"
SERVER_METADATA = {"created_by": "forward"}

VALID_FIELDS = {
    "longest name": {"name": "🍵" * 1024},
    "name with tab, LF and CR": {"name": " a\tb\nc\rd "},
    "longest description": {"description": "🍵" * 16_384},
    "description with tab, LF and CR": {"description": "a\tb\nc\rd"},
    "empty description": {"description": ""},
    "15 keys": {"metadata": {f"k{n}": "" for n in range(15)}},
    "longest key and value": {"metadata": {"🍵" * 64: "🍵" * 512}},
}
INVALID_FIELDS = {
    "empty name": {"name": ""},
    "blank name": {"name": " \t\n"},
    "long name": {"name": "n" * 1025},
    "numeric name": {"name": 1},
    "long description": {"description": "d" * 16_385},
    "numeric description": {"description": 1},
    "16 keys": {"metadata": {f"k{n}": "" for n in range(16)}},
    "empty key": {"metadata": {"": "v"}},
    "long key": {"metadata": {"k" * 65: "v"}},
    "long value": {"metadata": {"k": "v" * 513}},
    "numeric value": {"metadata": {"k": 1}},
    "null value": {"metadata": {"k": None}},
    "nested value": {"metadata": {"k": {}}},
    "metadata as a list": {"metadata": []},
    "created_by": {"metadata": {"created_by": "me"}},
    "created_by as the server sets it": {"metadata": SERVER_METADATA},
} | {f"{char!a} in {field}": {field: f"a{char}b"} for field in ("name", "description") for char in "\x01\x0b\x1f\x7f"}


@pytest.fixture
def pair(account):
    return {"identity_id": account.identity()["id"], "template_id": account.template()["id"]}


def create_store(account, **body):
    return account.forward.post("/memory_stores", json=body, headers={"Idempotency-Key": "key"})


def get_store(account, store):
    return assert_status(account.forward.get(f"/memory_stores/{store['id']}"))


def list_stores(account):
    return assert_status(account.forward.get("/memory_stores"))["data"]


@pytest.mark.parametrize("null_fields", [{}, {"description": None, "metadata": None, "mount": None}])
def test_a_new_store_is_empty_active_and_unmounted(account, null_fields):
    store = account.store("notes", **null_fields)
    assert store == {
        "id": ANY,
        "type": "memory_store",
        "name": "notes",
        "description": "",
        "status": "active",
        "entry_count": 0,
        "total_size": 0,
        "metadata": SERVER_METADATA,
        "system_managed": False,
        "identity_id": None,
        "created_at": ANY,
        "updated_at": store["created_at"],
        "archived_at": None,
        "binding_info": {"identity_template_count": 0},
    }
    assert get_store(account, store) == store
    assert list_stores(account) == [store]


@pytest.mark.parametrize("fields", VALID_FIELDS.values(), ids=VALID_FIELDS)
def test_valid_fields_are_stored_unchanged(account, fields):
    expected = fields | {"metadata": fields.get("metadata", {}) | SERVER_METADATA}
    for store in (account.store(**fields), account.post(f"/memory_stores/{account.store()['id']}", **fields)):
        assert {name: store[name] for name in expected} == expected
        assert get_store(account, store) == store


@pytest.mark.parametrize("fields", INVALID_FIELDS.values(), ids=INVALID_FIELDS)
def test_an_invalid_field_is_rejected_and_named_in_the_error(account, fields):
    store = account.store()
    (field,) = fields
    for response in (
        create_store(account, **{"name": "a"} | fields),
        account.forward.post(f"/memory_stores/{store['id']}", json=fields),
    ):
        error = assert_error(response, 400)
        assert field in error["message"] + error.get("param", "")
    assert list_stores(account) == [store]


@pytest.mark.parametrize("body", [{}, {"name": None}, {"description": "nameless"}])
def test_a_store_requires_a_name(account, body):
    assert "name" in assert_error(create_store(account, **body), 400)["message"]


def test_store_names_need_not_be_unique(account):
    assert account.store("twin")["id"] != account.store("twin")["id"]


@pytest.mark.parametrize("access", [{}, {"access": None}, {"access": "read_only"}])
def test_a_store_created_with_a_mount_is_mounted_read_only_and_not_system_managed(account, pair, access):
    store = account.store(mount=pair | access)
    assert store["binding_info"] == {"identity_template_count": 1}
    assert (store["system_managed"], store["identity_id"]) == (False, None)
    assert list_stores(account) == [store]
    (mount,) = assert_status(account.forward.get(MOUNTS_PATH.format(**pair)))["data"]
    assert (mount["memory_store_id"], mount["access"]) == (store["id"], "read_only")
    assert account.memory(store["id"], "a.md")["memory_store_id"] == store["id"]


@pytest.mark.parametrize(
    ("build_mount", "status"),
    [
        pytest.param(lambda pair: {}, 400, id="empty"),
        pytest.param(lambda pair: pair["identity_id"], 400, id="not an object"),
        pytest.param(lambda pair: {"identity_id": pair["identity_id"]}, 400, id="no template"),
        pytest.param(lambda pair: {"template_id": pair["template_id"]}, 400, id="no identity"),
        pytest.param(lambda pair: pair | {"identity_id": None}, 400, id="null identity"),
        pytest.param(lambda pair: pair | {"access": "read_write"}, 400, id="read_write"),
        pytest.param(lambda pair: pair | {"identity_id": "idn_" + "0" * 24}, 404, id="unknown identity"),
        pytest.param(lambda pair: pair | {"template_id": "tmpl_" + "0" * 24}, 404, id="unknown template"),
        pytest.param(lambda pair: pair | {"template_id": "?"}, 404, id="malformed template"),
    ],
)
def test_a_rejected_mount_creates_no_store(account, pair, build_mount, status):
    assert_error(create_store(account, name="a", mount=build_mount(pair)), status)
    assert list_stores(account) == []


def test_exceeding_the_mount_limit_creates_no_store(account, pair):
    for _ in range(10):
        account.store(mount=pair)
    assert "10" in assert_error(create_store(account, name="a", mount=pair), 400)["message"]
    assert len(list_stores(account)) == 10


def test_counters_track_the_count_and_byte_size_of_live_memories(account):
    store = account.store()
    store_path = f"/memory_stores/{store['id']}/memories"

    def get_counters():
        current = get_store(account, store)
        return current["entry_count"], current["total_size"]

    tea = account.memory(store["id"], "tea.md", "茶")
    account.memory(store["id"], "other.md", "12345")
    assert get_counters() == (2, 8)
    account.post(f"{store_path}/{tea['id']}", content="x")
    assert get_counters() == (2, 6)
    assert_status(account.forward.delete(f"{store_path}/{tea['id']}"))
    assert get_counters() == (1, 5)


def test_updates_and_memory_writes_advance_updated_at(account):
    edited, written = account.store(), account.store()
    memory = account.memory(account.store()["id"], "a.md")
    wait_until(lambda: datetime.now(UTC).replace(microsecond=0) > datetime.fromisoformat(memory["created_at"]))
    account.memory(written["id"], "a.md")
    for before, after in [
        (edited, account.post(f"/memory_stores/{edited['id']}", name="new")),
        (written, get_store(account, written)),
        (memory, account.post(f"/memory_stores/{memory['memory_store_id']}/memories/{memory['id']}", content="new")),
    ]:
        assert after["updated_at"] > after["created_at"] == before["created_at"]


@pytest.mark.parametrize("change", [{"name": "new"}, {"description": ""}, {"metadata": {"b": "2"}}, {"metadata": {}}])
def test_an_update_replaces_only_the_specified_fields(account, change):
    store = account.store("old", description="old", metadata={"a": "1"})
    expected = store | change | {"metadata": change.get("metadata", {"a": "1"}) | SERVER_METADATA, "updated_at": ANY}
    assert account.post(f"/memory_stores/{store['id']}", **change) == expected


@pytest.mark.parametrize(
    "body", [{}, {"colour": "red"}, {"name": None}, {"name": "a", "description": None}, {"name": "a", "metadata": None}]
)
def test_an_update_requires_a_field_and_rejects_null(account, body):
    store = account.store()
    assert_error(account.forward.post(f"/memory_stores/{store['id']}", json=body), 400)
    assert get_store(account, store) == store


def test_an_archived_store_can_be_read_and_redacted_but_not_changed(account):
    store = account.store()
    store_path = f"/memory_stores/{store['id']}"
    memory = account.memory(store["id"], "a.md")
    archived = account.post(f"{store_path}/archive")
    assert archived["status"] == "archived"
    assert archived["archived_at"] >= store["created_at"]
    for method, path, body in [
        ("POST", "", {"name": "new"}),
        ("POST", "/archive", {}),
        ("DELETE", "", {}),
        ("POST", "/memories", {"path": "b.md", "content": "x"}),
        ("POST", f"/memories/{memory['id']}", {"content": "x"}),
        ("DELETE", f"/memories/{memory['id']}", {}),
    ]:
        assert_error(account.forward.request(method, store_path + path, json=body), 409)
    assert list_stores(account) == [get_store(account, store)] == [archived]
    assert assert_status(account.forward.get(f"{store_path}/memories"))["first_id"] == memory["id"]
    assert assert_status(account.forward.get(f"{store_path}/memories/{memory['id']}")) == memory
    (version,) = assert_status(account.forward.get(f"{store_path}/memory_versions"))["data"]
    assert account.post(f"{store_path}/memory_versions/{version['id']}/redact")["redacted"]


@pytest.mark.parametrize(("method", "path"), [("POST", "/archive"), ("DELETE", "")])
def test_a_store_must_be_unmounted_before_it_is_archived_or_deleted(account, pair, method, path):
    store = account.store(mount=pair)
    url = f"/memory_stores/{store['id']}{path}"
    assert_error(account.forward.request(method, url), 409)
    assert_status(account.forward.delete(f"{MOUNTS_PATH.format(**pair)}/{store['id']}"))
    assert get_store(account, store)["binding_info"] == {"identity_template_count": 0}
    assert_status(account.forward.request(method, url))


def test_deleting_a_store_deletes_only_its_own_memories_and_versions(account):
    store_id = account.store()["id"]
    store_path = f"/memory_stores/{store_id}"
    memory_id = account.memory(store_id, "a.md")["id"]
    version_id = assert_status(account.forward.get(f"{store_path}/memory_versions"))["first_id"]
    other_memory = account.memory(account.store()["id"], "a.md")
    assert assert_status(account.forward.delete(store_path)) == {
        "id": store_id,
        "type": "memory_store_deleted",
        "deleted": True,
    }
    for path in ("", "/memories", f"/memories/{memory_id}", "/memory_versions", f"/memory_versions/{version_id}"):
        assert_error(account.forward.get(store_path + path), 404)
    assert_error(account.forward.delete(store_path), 404)
    assert [store["id"] for store in list_stores(account)] == [other_memory["memory_store_id"]]
    assert (
        assert_status(
            account.forward.get(f"/memory_stores/{other_memory['memory_store_id']}/memories/{other_memory['id']}")
        )
        == other_memory
    )
