"""Every API reads what the others write. Each API's limits apply only to its own writes."""

from datetime import datetime

import pytest

from tests.support.account import FORWARD_PREFIX, assert_error, assert_status
from tests.support.native_store import NativeStore, compute_sha256, move, put


@pytest.fixture
def native(account):
    return NativeStore(account)


@pytest.fixture
def forward(account, native):
    return VendorStore(account, FORWARD_PREFIX, native.id)


@pytest.fixture
def anthropic(account, native):
    return VendorStore(account, "/v1", native.id)


class VendorStore:
    """A store accessed through either vendor's routes. `get` and `post` assert status 200."""

    def __init__(self, account, prefix, store_id):
        self.http = account.http(f"{prefix}/memory_stores")
        self.id = store_id

    def send(self, method, *route, **body):
        return self.http.request(method, "/".join([self.id, *route]), json=body or None)

    def get(self, *route, **query):
        return assert_status(self.http.get("/".join([self.id, *route]), params=query))

    def post(self, *route, **body):
        return assert_status(self.send("POST", *route, **body))

    def list_field(self, field, route, **query):
        return [item[field] for item in self.get(route, **query)["data"]]


def assert_consistent_reads(native, forward, anthropic, path, content):
    file = assert_status(native.get(f"files/{path}"))
    assert (file["content"], file["sha256"]) == (content, compute_sha256(content))
    for api, expected_path in ((forward, path), (anthropic, f"/{path}")):
        memory = api.get("memories", file["memory_id"])
        assert (memory["path"], memory["content"], memory["content_sha256"]) == (
            expected_path,
            content,
            compute_sha256(content),
        )
        assert expected_path in api.list_field("path", "memories")


def test_only_anthropic_paths_have_a_leading_slash(native, forward, anthropic):
    anthropic.post("memories", path="/a/1", content="text")
    existing = forward.post("memories", path="a/2", content="text")
    native.commit(put("a/3"))
    for path in ("a/1", "a/2", "a/3"):
        assert_consistent_reads(native, forward, anthropic, path, "text")
    assert_error(forward.send("POST", "memories", path="/b", content="text"), 400)
    assert_error(anthropic.send("POST", "memories", path="b", content="text"), 400)
    conflict = assert_error(anthropic.send("POST", "memories", path="/a/2", content="text"), 409)
    assert (conflict["conflicting_path"], conflict["conflicting_memory_id"]) == ("/a/2", existing["id"])


def test_an_nfd_path_is_rejected_by_anthropic_and_normalized_by_forward(native, forward, anthropic):
    assert_error(anthropic.send("POST", "memories", path="/e\u0301", content="text"), 400)
    forward.post("memories", path="e\u0301", content="text")
    assert_consistent_reads(native, forward, anthropic, "\u00e9", "text")


@pytest.mark.parametrize("path", ["a\u200db", "d/" * 20 + "x", "x" * 1024], ids=["format character", "deep", "long"])
def test_anthropic_reads_and_updates_a_memory_at_a_path_that_it_rejects_on_create(native, forward, anthropic, path):
    assert_error(anthropic.send("POST", "memories", path=f"/{path}", content="text"), 400)
    memory = forward.post("memories", path=path, content="text")
    anthropic.post("memories", memory["id"], content="edited")
    assert_consistent_reads(native, forward, anthropic, path, "edited")


def test_forward_reads_empty_content_that_it_rejects_on_write(native, forward, anthropic):
    assert_error(forward.send("POST", "memories", path="a", content=""), 400)
    anthropic.post("memories", path="/a", content="")
    assert_consistent_reads(native, forward, anthropic, "a", "")


def test_both_vendor_apis_read_content_above_their_write_limit(native, forward, anthropic):
    content = "x" * 102_401
    assert_error(anthropic.send("POST", "memories", path="/a", content=content), 400)
    native.commit(put("a", content))
    assert_consistent_reads(native, forward, anthropic, "a", content)


def test_anthropic_neither_returns_nor_modifies_memory_metadata(forward, anthropic):
    memory = forward.post("memories", path="a", content="text", metadata={"k": "v"})
    assert "metadata" not in anthropic.post("memories", memory["id"], path="/b", content="edited")
    assert forward.get("memories", memory["id"])["metadata"] == {"k": "v"}


def test_store_metadata_is_one_map_that_anthropic_patches_and_forward_replaces(forward, anthropic):
    forward.post(metadata={"first": "1"})
    extra_metadata = {f"k{n}": "v" for n in range(15)}
    assert anthropic.post(metadata=extra_metadata)["metadata"] == extra_metadata | {"first": "1"}
    assert forward.get()["metadata"] == extra_metadata | {"first": "1", "created_by": "forward"}
    forward.post(metadata={"only": "2"})
    assert anthropic.get()["metadata"] == {"only": "2"}


def test_a_store_created_through_anthropic_has_forward_status_and_counters(account):
    store_id = assert_status(account.http("/v1").post("memory_stores", json={"name": "notes"}))["id"]
    anthropic = VendorStore(account, "/v1", store_id)
    updated, deleted = (anthropic.post("memories", path=path, content="text") for path in ("/a", "/b"))
    anthropic.post("memories", updated["id"], content="茶")
    assert_status(anthropic.send("DELETE", "memories", deleted["id"]))
    store = VendorStore(account, FORWARD_PREFIX, store_id).get()
    assert store == store | {"status": "active", "system_managed": False, "entry_count": 1, "total_size": 3}


def test_a_memory_write_advances_the_stores_updated_at_only_in_forward(forward, anthropic):
    before = anthropic.get()
    memory = anthropic.post("memories", path="/a", content="text")
    assert anthropic.get() == before
    assert forward.get()["updated_at"] == forward.get("memories", memory["id"])["updated_at"]
    forward.post(name="renamed")
    assert datetime.fromisoformat(anthropic.get()["updated_at"]) > datetime.fromisoformat(before["updated_at"])


def test_anthropic_edits_a_mounted_store_but_neither_archives_nor_deletes_it(account, forward, anthropic):
    mounts_path = f"/identities/{account.identity()['id']}/templates/{account.template()['id']}/memory_stores"
    account.post(mounts_path, memory_store_id=forward.id)
    anthropic.post(name="renamed")
    assert forward.get()["binding_info"] == {"identity_template_count": 1}
    assert_error(anthropic.send("POST", "archive"), 400)
    assert_error(anthropic.send("DELETE"), 400)
    assert_status(account.forward.delete(f"{mounts_path}/{forward.id}"))
    assert_status(anthropic.send("DELETE"))
    assert_error(forward.send("GET"), 404)


def test_a_rename_preserves_the_id_in_every_api(native, forward, anthropic):
    memory = forward.post("memories", path="a", content="text")
    anthropic.post("memories", memory["id"], path="/b")
    assert_consistent_reads(native, forward, anthropic, "b", "text")
    native.commit(move("b", "c"))
    assert_consistent_reads(native, forward, anthropic, "c", "text")
    assert forward.list_field("id", "memories") == anthropic.list_field("id", "memories") == [memory["id"]]


def test_a_noop_update_adds_a_version_only_through_forward(native, forward, anthropic):
    memory = forward.post("memories", path="a", content="text")
    for api, count in ((anthropic, 1), (forward, 2)):
        api.post("memories", memory["id"], content="text")
        versions = [change["version_id"] for change in reversed(native.changes())]
        assert len(versions) == count
        assert forward.list_field("id", "memory_versions") == anthropic.list_field("id", "memory_versions") == versions


def test_the_current_version_and_the_actor_are_recorded_for_every_api(native, forward, anthropic):
    forward.post("memories", path="a", content="text")
    native.commit(put("b"))
    anthropic.post("memories", path="/c", content="text")
    changes = native.changes()
    assert anthropic.list_field("memory_version_id", "memories") == [change["version_id"] for change in changes]
    actor = {"type": "api_actor", "api_key_id": f"apikey_{changes[0]['actor']['id']}"}
    assert anthropic.list_field("created_by", "memory_versions") == [actor] * 3
    assert "created_by" not in forward.get("memory_versions", changes[2]["version_id"])


def test_a_path_prefix_is_a_directory_for_anthropic_and_a_string_for_forward(native, forward, anthropic):
    native.commit(put("a/x"), put("ab/x"), put("b"))
    assert anthropic.list_field("path", "memories", path_prefix="/a/") == ["/a/x"]
    assert sorted(forward.list_field("path", "memories", path_prefix="a")) == ["a/x", "ab/x"]


def test_each_api_uses_its_own_operation_name_for_an_update(native, forward, anthropic):
    memory = forward.post("memories", path="a", content="first")
    forward.post("memories", memory["id"], content="second")
    anthropic.post("memories", memory["id"], content="third")
    assert anthropic.list_field("operation", "memory_versions") == ["modified", "modified", "created"]
    assert forward.list_field("operation", "memory_versions") == ["updated", "updated", "created"]
    assert [change["operation"] for change in native.changes()] == ["created", "updated", "updated"]


ERASED_FIELDS = dict.fromkeys(["content", "content_sha256", "content_size_bytes", "path"])


def test_forward_redacts_the_current_version_and_retains_fields_that_anthropic_omits(native, forward, anthropic):
    version_route = "memory_versions", anthropic.post("memories", path="/a", content="text")["memory_version_id"]
    assert_error(anthropic.send("POST", *version_route, "redact"), 400)
    forward.post(*version_route, "redact")
    forward_version, anthropic_version = forward.get(*version_route), anthropic.get(*version_route)
    assert forward_version == forward_version | {
        "content": None,
        "content_sha256": compute_sha256("text"),
        "content_size_bytes": 4,
        "path": "a",
    }
    assert anthropic_version == anthropic_version | ERASED_FIELDS | {"redacted_by": anthropic_version["created_by"]}
    assert_consistent_reads(native, forward, anthropic, "a", "text")


@pytest.mark.parametrize("after_forward", [False, True])
def test_anthropics_redaction_erases_path_size_and_hash_for_every_api(native, forward, anthropic, after_forward):
    memory = anthropic.post("memories", path="/secret", content="secret")
    anthropic.post("memories", memory["id"], path="/public", content="public")
    version_route = "memory_versions", memory["memory_version_id"]
    if after_forward:
        forward.post(*version_route, "redact")
    anthropic.post(*version_route, "redact")
    redacted = forward.get(*version_route)
    assert redacted["redacted"]
    assert not any(redacted[field] for field in ERASED_FIELDS)
    remaining_fields = [(change["path"], change["old_path"], change["sha256"]) for change in native.changes()]
    assert remaining_fields == [(None, None, None), ("public", None, compute_sha256("public"))]


@pytest.mark.parametrize("archiving_api", ["forward", "anthropic"])
def test_an_archived_store_accepts_deletes_only_through_anthropic(request, native, forward, anthropic, archiving_api):
    memory_route = "memories", forward.post("memories", path="a", content="text")["id"]
    request.getfixturevalue(archiving_api).post("archive")
    assert forward.get()["status"] == "archived"
    assert anthropic.get()["archived_at"]
    assert_consistent_reads(native, forward, anthropic, "a", "text")
    assert_error(anthropic.send("POST", *memory_route, content="edited"), 400)
    assert_error(forward.send("POST", *memory_route, content="edited"), 409)
    assert_error(native.send(put("a", "edited")), 409)
    assert_error(forward.send("DELETE", *memory_route), 409)
    assert_status(anthropic.send("DELETE", *memory_route))
    assert native.contents() == {}
    assert_error(forward.send("DELETE"), 409)
    assert_status(anthropic.send("DELETE"))
    assert_error(native.get("files"), 404)
