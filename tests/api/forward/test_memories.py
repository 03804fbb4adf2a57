"""Creating, reading, updating and deleting memories through the Forward API."""

from hashlib import sha256
from unittest.mock import ANY

import pytest

from tests.support.account import assert_error, assert_status

VALID_PATHS = [
    *["a", "a..b.md", "...", ".hidden/x", "my notes/to do.md", "笔记/茶.md", "100%_*?[x]#'\".md", "👩\u200d💻.md"],
    pytest.param("p" * 1024, id="1024 chars"),
    pytest.param("é" * 1024, id="2048 bytes"),
]
INVALID_PATHS = [
    *["", "/", "/a", "a/", "a//b", ".", "./a", "a/./b", "..", "../a", "a/../b", "a/..", "a\\b", None, 1],
    *[" a", "a ", "a\n", "\u3000a", "a\u00a0"],
    *[f"a{control}b" for control in "\t\n\x1f\x7f\x85\x9f\u061c\u200e\u200f\u202a\u202e\u2066\u2069"],
]
VALID_FIELDS = {
    "whitespace": {"content": " \n"},
    "line ends and a BOM": {"content": "\ufeffa\r\nb\rc\n\n"},
    "decomposed accents": {"content": "e\u0301"},
    "controls": {"content": "\x01\x1b[0m\x7f\u2028\uffff"},
    "base64": {"content": "aGVsbG8="},
    "JSON escapes": {"content": '"\\u0000\\ud83d🍵"'},
    "102,400 bytes": {"content": "茶" * 34_133 + "x"},
    "16 keys": {"metadata": {f"k{n}": "" for n in range(16)}},
    "longest key and value": {"metadata": {"🍵" * 64: "🍵" * 512}},
    "created_by": {"metadata": {"created_by": "me"}},
}
INVALID_FIELDS = {
    "empty content": ({"content": ""}, "content"),
    "null content": ({"content": None}, "content"),
    "numeric content": ({"content": 1}, "content"),
    "102,401 bytes": ({"content": "茶" * 34_133 + "xx"}, "102400"),
    "17 keys": ({"metadata": {f"k{n}": "" for n in range(17)}}, "16"),
    "empty key": ({"metadata": {"": "v"}}, "metadata"),
    "long key": ({"metadata": {"k" * 65: "v"}}, "64"),
    "long value": ({"metadata": {"k": "v" * 513}}, "512"),
    "numeric value": ({"metadata": {"k": 1}}, "metadata"),
    "metadata as a list": ({"metadata": []}, "metadata"),
}


@pytest.fixture
def store_id(account):
    return account.store()["id"]


@pytest.fixture
def memory(account, store_id):
    return account.memory(store_id, "a.md", "old", metadata={"a": "1"})


def get_memory_path(memory):
    return f"/memory_stores/{memory['memory_store_id']}/memories/{memory['id']}"


def create_memory(account, store_id, **fields):
    return account.forward.post(f"/memory_stores/{store_id}/memories", json={"path": "new.md", "content": "x"} | fields)


def compute_content_fields(content):
    data = content.encode()
    return {"content": content, "content_size_bytes": len(data), "content_sha256": sha256(data).hexdigest()}


def get_error_text(response):
    error = assert_error(response, 400)
    return error["message"].replace(",", "") + error.get("param", "")


@pytest.mark.parametrize("null_fields", [{}, {"metadata": None}])
def test_a_new_memory_is_measured_in_utf8_bytes(account, store_id, null_fields):
    memory = account.memory(store_id, "notes/tea.md", "绿茶 🍵", **null_fields)
    assert memory == compute_content_fields("绿茶 🍵") | {
        "id": ANY,
        "type": "memory",
        "memory_store_id": store_id,
        "path": "notes/tea.md",
        "metadata": {},
        "created_at": ANY,
        "updated_at": memory["created_at"],
    }
    assert assert_status(account.forward.get(get_memory_path(memory))) == memory


@pytest.mark.parametrize("fields", VALID_FIELDS.values(), ids=VALID_FIELDS)
def test_valid_fields_are_stored_byte_for_byte(account, store_id, memory, fields):
    fields = {"content": "x"} | fields
    for written in (account.memory(store_id, "b.md", **fields), account.post(get_memory_path(memory), **fields)):
        assert written == written | fields | compute_content_fields(fields["content"])
        assert assert_status(account.forward.get(get_memory_path(written))) == written


@pytest.mark.parametrize(("fields", "expected_text"), INVALID_FIELDS.values(), ids=INVALID_FIELDS)
def test_invalid_fields_are_rejected_with_the_field_or_its_limit(account, store_id, memory, fields, expected_text):
    assert expected_text in get_error_text(create_memory(account, store_id, **fields))
    assert expected_text in get_error_text(
        account.forward.post(get_memory_path(memory), json={"content": "x"} | fields)
    )
    assert len(assert_status(account.forward.get(f"/memory_stores/{store_id}/memory_versions"))["data"]) == 1


@pytest.mark.parametrize(("body", "missing_field"), [({"path": "a.md"}, "content"), ({"content": "x"}, "path")])
def test_a_memory_requires_a_path_and_content(account, store_id, body, missing_field):
    assert missing_field in get_error_text(account.forward.post(f"/memory_stores/{store_id}/memories", json=body))


@pytest.mark.parametrize("path", VALID_PATHS)
def test_valid_paths_are_stored_unchanged(account, store_id, path):
    assert account.memory(store_id, path)["path"] == path


@pytest.mark.parametrize("path", INVALID_PATHS, ids=ascii)
def test_invalid_paths_are_rejected(account, store_id, path):
    assert "path" in get_error_text(create_memory(account, store_id, path=path))


@pytest.mark.parametrize(("path", "limit"), [("p" * 1025, "1024"), ("茶" * 683, "2048")], ids=["chars", "bytes"])
def test_a_long_path_is_rejected_with_the_limit(account, store_id, path, limit):
    assert limit in get_error_text(create_memory(account, store_id, path=path))


def test_a_path_is_unique_in_its_store_and_case_sensitive(account, store_id, memory):
    assert_error(create_memory(account, store_id, path="a.md"), 409)
    assert_status(create_memory(account, store_id, path="A.md"))
    assert_status(create_memory(account, account.store()["id"], path="a.md"))
    assert assert_status(account.forward.get(get_memory_path(memory))) == memory


def test_nfc_and_nfd_forms_are_the_same_path(account, store_id):
    memory = account.memory(store_id, "cafe\u0301.md")
    assert memory["path"] == "caf\u00e9.md"
    assert_error(create_memory(account, store_id, path="caf\u00e9.md"), 409)
    assert account.post(get_memory_path(memory), path="cafe\u0301.md", content="new")["path"] == "caf\u00e9.md"


@pytest.mark.parametrize(("first", "second"), [("x/plan", "x/plan/v1/a.md"), ("x/plan/v1/a.md", "x/plan")])
def test_a_path_cannot_be_both_a_file_and_a_directory(account, store_id, first, second):
    for similar_path in ("x/plan.md", "x/plan0", "x/plan2/a.md", "x/pla"):
        account.memory(store_id, similar_path)
    conflicting_memory = account.memory(store_id, first)
    assert first in assert_error(create_memory(account, store_id, path=second), 409)["message"]
    assert_status(account.forward.delete(get_memory_path(conflicting_memory)))
    assert_status(create_memory(account, store_id, path=second))


@pytest.mark.parametrize(
    ("extra_fields", "expected_metadata"),
    [
        ({}, {"a": "1"}),
        ({"metadata": None}, {"a": "1"}),
        ({"metadata": {"b": "2"}}, {"b": "2"}),
        ({"metadata": {}}, {}),
        ({"path": "a.md"}, {"a": "1"}),
        ({"content_sha256": compute_content_fields("old")["content_sha256"]}, {"a": "1"}),
        ({"content_sha256": None}, {"a": "1"}),
        ({"content_sha256": ""}, {"a": "1"}),
    ],
)
def test_an_update_replaces_the_content_and_any_metadata_sent(account, memory, extra_fields, expected_metadata):
    updated = account.post(get_memory_path(memory), content="newer", **extra_fields)
    assert updated == memory | compute_content_fields("newer") | {"metadata": expected_metadata, "updated_at": ANY}
    assert assert_status(account.forward.get(get_memory_path(memory))) == updated


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"metadata": {"b": "2"}}, 400),
        ({"content": "new", "path": "b.md"}, 400),
        ({"content": "new", "content_sha256": 1}, 400),
        ({"content": "new", "content_sha256": compute_content_fields("new")["content_sha256"]}, 409),
        ({"content": "old", "content_sha256": "not a hash"}, 409),
    ],
)
def test_a_rejected_update_changes_nothing(account, memory, body, status):
    assert_error(account.forward.post(get_memory_path(memory), json=body), status)
    assert assert_status(account.forward.get(get_memory_path(memory))) == memory


def assert_not_found(account, memory):
    assert_error(account.forward.get(get_memory_path(memory)), 404)
    assert_error(account.forward.post(get_memory_path(memory), json={"content": "x"}), 404)
    assert_error(account.forward.delete(get_memory_path(memory)), 404)


def test_a_deleted_memory_is_not_found_and_its_path_can_be_reused(account, store_id, memory):
    assert assert_status(account.forward.delete(get_memory_path(memory))) == {
        "id": memory["id"],
        "type": "memory_deleted",
        "deleted": True,
    }
    assert_not_found(account, memory)
    new_memory = account.memory(store_id, memory["path"])
    assert new_memory["id"] != memory["id"]
    assert new_memory["metadata"] == {}
    assert_not_found(account, memory)


def test_a_memory_is_not_found_under_another_store(account, memory):
    assert_not_found(account, memory | {"memory_store_id": account.store()["id"]})
