"""Creating, reading, updating, deleting and listing memories through the Anthropic API."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.account import assert_error, assert_status
from tests.support.anthropic_http import AnthropicStore, assert_invalid_request, assert_not_found, iterate_items
from tests.support.deployment import sqlite_only
from tests.support.native_store import compute_sha256


@pytest.fixture
def store(account):
    return AnthropicStore(account)


def build_precondition(content):
    return {"type": "content_sha256", "content_sha256": compute_sha256(content)}


def assert_conflict(response):
    assert response.headers.get("x-should-retry") == "false", response.text
    error = assert_error(response, 409)
    assert error.pop("message")
    return error


@pytest.mark.parametrize("content", ["", " e\u0301\r\n", "茶" * 34133 + "x"], ids=["empty", "unnormalised", "largest"])
def test_a_memory_is_stored_byte_for_byte(store, content):
    memory = store.add("/a.md", content)
    assert memory["id"].startswith("mem_")
    assert store.read(memory) == {
        "type": "memory",
        "id": memory["id"],
        "memory_store_id": store.id,
        "memory_version_id": store.list_versions()[0]["id"],
        "path": "/a.md",
        "content": content,
        "content_sha256": compute_sha256(content),
        "content_size_bytes": len(content.encode()),
        "created_at": memory["created_at"],
        "updated_at": memory["created_at"],
    }


def test_the_view_parameter_affects_only_content(store):
    full = assert_status(store.http.post(f"{store.memories}?view=full", json={"path": "/a", "content": "one"}))
    basic = full | {"content": None}
    assert (full["content"], store.read(full), store.read(full, view="basic")) == ("one", full, basic)
    for depth in (0, 1):
        assert list(iterate_items(store.http, store.memories, depth=depth)) == [basic]
        assert list(iterate_items(store.http, store.memories, depth=depth, view="full")) == [full]
    assert store.add("/b")["content"] is assert_status(store.update(full, content="two"))["content"] is None
    assert assert_status(store.http.post(f"{store.get_url(full)}?view=full", json={"path": "/c"}))["content"] == "two"


@sqlite_only
def test_invalid_paths_content_and_hashes_are_rejected(store):
    memory = store.add("/a")
    malformed_paths = ["", "b", "/", "//b", "/b/", "/b//c", "/./b", "/b/..", "/b" * 21, "/" + "茶" * 341 + "x"]
    for path in [*malformed_paths, *(f"/e{character}" for character in "\n\x7f\x85\xad\u200b\u2028\u2029\u0301")]:
        assert_invalid_request(store.create(path))
        assert_invalid_request(store.update(memory, path=path))
    for content in (None, 1, "茶" * 34133 + "xx"):
        assert_invalid_request(store.create("/b", content))
        assert_invalid_request(store.update(memory, content=content))
    assert "102400" in store.create("/b", "x" * 102401).text.replace(",", "")
    for invalid_hash in ("", "abc", compute_sha256("text").upper(), compute_sha256("text") + "\n"):
        assert_invalid_request(
            store.update(memory, content="new", precondition=build_precondition("") | {"content_sha256": invalid_hash})
        )
        assert_invalid_request(
            store.http.delete(store.get_url(memory), params={"expected_content_sha256": invalid_hash})
        )
    for precondition in ({"type": "content_sha256"}, build_precondition("text") | {"type": "other"}):
        assert_invalid_request(store.update(memory, content="new", precondition=precondition))
    assert len(store.list_versions()) == 1


def test_unusual_paths_are_stored_unchanged_and_listed_in_byte_order(store):
    paths = ["/b" * 20, "/" + "茶" * 341, "/a", "/A", "/é", "/a b", "/.hidden", "/...", "/😀", "/\uff5e", "/%2e"]
    assert [store.add(path)["path"] for path in paths] == paths
    assert store.list_paths(limit=2) == sorted(paths, key=str.encode)


def test_a_path_conflict_identifies_the_conflicting_memory(store):
    existing, other = store.add("/a/b"), store.add("/other")
    expected_error = {
        "type": "memory_path_conflict_error",
        "conflicting_memory_id": existing["id"],
        "conflicting_path": "/a/b",
    }
    for path in ("/a/b", "/a", "/a/b/c"):
        assert assert_conflict(store.create(path)) == assert_conflict(store.update(other, path=path)) == expected_error
    assert len(store.list_versions()) == 2


def test_a_rename_preserves_the_id_and_may_overlap_the_old_path(store):
    memory = store.add("/a")
    for path in ("/a/b", "/a", "/c"):
        moved = assert_status(store.update(memory, path=path, content=path))
        assert (moved["id"], moved["path"], moved["created_at"]) == (memory["id"], path, memory["created_at"])
        assert store.read(memory) == moved | {"content": path}
    assert [version["operation"] for version in store.list_versions()] == ["modified"] * 3 + ["created"]


def test_a_stale_hash_rejects_every_change_but_allows_a_noop_update(store):
    memory, stale_precondition = store.add("/a", "one"), build_precondition("old")
    store.add("/taken")
    for response in (
        store.update(memory, content="two", precondition=stale_precondition),
        store.update(memory, path="/taken", precondition=stale_precondition),
        store.http.delete(store.get_url(memory), params={"expected_content_sha256": compute_sha256("old")}),
    ):
        assert assert_conflict(response) == {"type": "memory_precondition_failed_error"}
    for unchanged_fields in ({"content": "one"}, {"path": "/a"}, {"path": "/a", "content": "one"}):
        assert assert_status(store.update(memory, precondition=stale_precondition, **unchanged_fields)) == memory
    assert len(store.list_versions()) == 2
    assert_status(store.update(memory, path="/b", content=None, precondition=None))
    assert (
        assert_status(store.update(memory, content="", precondition=build_precondition("one")))["content_size_bytes"]
        == 0
    )
    assert_status(store.http.delete(store.get_url(memory), params={"expected_content_sha256": compute_sha256("")}))


def test_exactly_one_concurrent_update_with_the_same_expected_hash_succeeds(store):
    memory = store.add("/a", "one")
    with ThreadPoolExecutor(4) as pool:
        responses = pool.map(
            lambda text: store.update(memory, content=text, precondition=build_precondition("one")), "abcd"
        )
    assert sorted(response.status_code for response in responses) == [200, 409, 409, 409]


def test_a_deleted_memory_is_not_found_and_its_path_can_be_reused(store):
    memory = store.add("/a")
    assert store.delete(memory) == {"id": memory["id"], "type": "memory_deleted"}
    assert store.add("/a")["id"] != memory["id"]
    for method in ("GET", "POST", "DELETE"):
        assert_not_found(store.http.request(method, store.get_url(memory), json={"content": "x"}))


def test_a_prefix_is_literal_and_matches_whole_segments(store):
    directories = ["/k_1/", "/kx1/", "/9%/", "/99/", "/crew/red/", "/crew/red2/"]
    for directory in directories:
        store.add(f"{directory}n.md")
    for depth in (0, 1):
        for directory in directories:
            assert store.list_paths(path_prefix=directory, depth=depth) == [f"{directory}n.md"]
        for directory in ("/none/", "/99/n.md/", "//99/"):
            assert store.list_paths(path_prefix=directory, depth=depth) == []


def test_depth_one_groups_directories_at_every_page_size(store):
    for path in ("/a.md", "/d.md", "/d/e/y", *(f"/d/{number}" for number in range(5)), "/d0", "/e/x", "/f/x"):
        store.add(path)
    for limit in range(1, 8):
        assert store.list_paths(depth=1, limit=limit) == ["/a.md", "/d.md", "/d/", "/d0", "/e/", "/f/"]
    *files, directory = iterate_items(store.http, store.memories, depth=1, path_prefix="/d/")
    assert (len(files), directory) == (5, {"type": "memory_prefix", "path": "/d/e/"})


def test_page_size_is_20_by_default_or_in_full_view_and_cursors_tolerate_deletes(store):
    paths = [store.add(f"/{number:02}")["path"] for number in range(21)]
    for url in (store.memories, store.versions):
        for query, count in {"": 20, "limit=100": 21, "limit=100&view=full": 20}.items():
            page = assert_status(store.http.get(f"{url}?{query}"))
            assert (len(page["data"]), bool(page["next_page"])) == (count, count == 20)
    for memory, path in zip(iterate_items(store.http, store.memories, limit=2), paths, strict=True):
        assert memory["path"] == path
        store.delete(memory)
