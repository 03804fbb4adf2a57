"""The vendor's unmodified SDK, with strict response validation enabled."""

import asyncio
from datetime import timedelta, timezone
from types import SimpleNamespace

import anthropic
import pytest
from anthropic.lib.tools._memories import SessionMemoryStores

from tests.support.native_store import NativeStore, compute_sha256, delete, put


def create_sdk_client(account, client_class, http_class):
    return client_class(
        base_url=account.server.url,
        api_key=account.token,
        http_client=http_class(trust_env=False, verify=False),
        _strict_response_validation=True,
    )


class BlockingProxy:
    """Wraps the async client in the interface of the sync client."""

    def __init__(self, target, run_async):
        self._target, self._run_async = target, run_async

    def __getattr__(self, name):
        return BlockingProxy(getattr(self._target, name), self._run_async)

    def __call__(self, *args, **kwargs):
        async def call():
            result = self._target(*args, **kwargs)
            return [item async for item in result] if hasattr(result, "__aiter__") else await result

        return self._run_async(call())


@pytest.fixture
def run_async():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def async_client(account, run_async):
    client = create_sdk_client(account, anthropic.AsyncAnthropic, anthropic.DefaultAsyncHttpxClient)
    yield client
    run_async(client.close())


@pytest.fixture(params=["sync", "async"])
def stores(request, account, run_async):
    if request.param == "async":
        yield BlockingProxy(request.getfixturevalue("async_client").beta.memory_stores, run_async)
    else:
        with create_sdk_client(account, anthropic.Anthropic, anthropic.DefaultHttpxClient) as client:
            yield client.beta.memory_stores


def get_field_values(field, items):
    return [getattr(item, field) for item in items]


def build_precondition(content):
    return {"type": "content_sha256", "content_sha256": compute_sha256(content)}


def test_a_store_is_created_edited_listed_archived_and_deleted(stores):
    store = stores.create(name="notes", description="old", metadata={"kept": "1", "dropped": "2"})
    assert stores.retrieve(store.id).to_dict() == store.to_dict()
    edited = stores.update(store.id, name="diary", description="", metadata={"dropped": None, "new": "3"})
    assert (edited.name, edited.description, edited.metadata) == ("diary", "", {"kept": "1", "new": "3"})

    second, third = stores.create(name="second"), stores.create(name="third")
    assert get_field_values("id", stores.list(limit=2)) == [third.id, second.id, store.id]
    created_at = second.created_at.astimezone(timezone(timedelta(hours=8)))
    assert get_field_values("id", stores.list(created_at_gte=created_at, created_at_lte=created_at)) == [second.id]

    assert stores.archive(store.id).archived_at >= edited.updated_at
    assert get_field_values("id", stores.list()) == [third.id, second.id]
    assert get_field_values("id", stores.list(include_archived=True)) == [third.id, second.id, store.id]
    assert stores.delete(store.id).to_dict() == {"id": store.id, "type": "memory_store_deleted"}
    with pytest.raises(anthropic.NotFoundError) as raised:
        stores.retrieve(store.id)
    assert raised.value.request_id == raised.value.body["request_id"]


def test_a_memory_is_created_edited_renamed_and_deleted_under_preconditions(stores):
    store_id, memories = stores.create(name="notes").id, stores.memories
    memory = memories.create(store_id, path="/a.md", content="茶")
    assert (memory.content, memory.content_sha256, memory.content_size_bytes) == (None, compute_sha256("茶"), 3)
    memory_ids = {"memory_id": memory.id, "memory_store_id": store_id}
    assert memories.retrieve(**memory_ids).to_dict() == memory.to_dict() | {"content": "茶"}
    edited = memories.update(
        **memory_ids, path="/b.md", content="tea", precondition=build_precondition("茶"), view="full"
    )
    assert (edited.id, edited.path, edited.content) == (memory.id, "/b.md", "tea")

    for error_type, send_request in [
        ("memory_path_conflict_error", lambda: memories.create(store_id, path="/b.md/c", content="")),
        (
            "memory_precondition_failed_error",
            lambda: memories.update(**memory_ids, content="", precondition=build_precondition("茶")),
        ),
        (
            "memory_precondition_failed_error",
            lambda: memories.delete(**memory_ids, expected_content_sha256=compute_sha256("茶")),
        ),
    ]:
        with pytest.raises(anthropic.ConflictError) as conflict:
            send_request()
        assert conflict.value.body["error"]["type"] == error_type
        assert conflict.value.request.headers["x-stainless-retry-count"] == "0"

    deleted = memories.delete(**memory_ids, expected_content_sha256=compute_sha256("tea"))
    assert deleted.to_dict() == {"id": memory.id, "type": "memory_deleted"}
    with pytest.raises(anthropic.NotFoundError):
        memories.retrieve(**memory_ids)


def test_the_paginator_traverses_memories_and_directories(stores):
    store_id, memories = stores.create(name="notes").id, stores.memories
    paths = ["/a.md", "/d/e/y", "/d/x", "/dd"]
    for path in reversed(paths):
        memories.create(store_id, path=path, content=path)
    assert get_field_values("content", memories.list(store_id, limit=3, view="full")) == paths
    assert get_field_values("path", memories.list(store_id, limit=1, depth=1)) == ["/a.md", "/d/", "/dd"]
    assert get_field_values("type", memories.list(store_id, path_prefix="/d/", depth=1)) == ["memory_prefix", "memory"]


def test_versions_are_listed_read_and_redacted(stores):
    store_id, memories, versions = stores.create(name="notes").id, stores.memories, stores.memory_versions
    memory = memories.create(store_id, path="/a.md", content="secret")
    memories.update(memory.id, memory_store_id=store_id, content="public")
    memories.delete(memory.id, memory_store_id=store_id)
    history = list(versions.list(store_id, memory_id=memory.id, limit=2, view="full"))
    assert get_field_values("operation", history) == ["deleted", "modified", "created"]
    assert get_field_values("content", history) == [None, "public", "secret"]
    author = history[0].created_by
    assert get_field_values("id", versions.list(store_id, operation="modified", api_key_id=author.api_key_id)) == [
        history[1].id
    ]

    version_ids = {"memory_version_id": memory.memory_version_id, "memory_store_id": store_id}
    assert versions.retrieve(**version_ids).to_dict() == history[2].to_dict()
    redacted = versions.redact(**version_ids)
    assert (redacted.content, redacted.path, redacted.redacted_by) == (None, None, author)
    assert versions.retrieve(**version_ids).to_dict() == redacted.to_dict()


@pytest.fixture
def store(account):
    return NativeStore(account)


@pytest.fixture
def download(async_client, run_async, store, tmp_path):
    """A function that populates the store, downloads it with the SDK, and returns `(sync, directory)`."""

    def download(contents):
        store.commit(*(put(path, content) for path, content in contents.items()))
        resource = SimpleNamespace(
            type="memory_store", memory_store_id=store.id, mount_path=None, name="notes", access="read_write"
        )
        sync = SessionMemoryStores(async_client, workdir=tmp_path)
        run_async(sync.download(SimpleNamespace(resources=[resource])))
        return sync, sync.roots[0]

    return download


def read_files(directory):
    return {str(file.relative_to(directory)): file.read_bytes().decode() for file in directory.rglob("*.md")}


def test_the_directory_sync_downloads_every_page_byte_for_byte(download):
    contents = {f"many/{n}.md": f"note {n}" for n in range(45)} | {"empty.md": "", "茶/é.md": " a\r\nb\n"}
    _, directory = download(contents)
    assert read_files(directory) == contents


def test_the_directory_sync_pushes_and_pulls_edits_creates_and_deletes(download, store, run_async):
    sync, directory = download(dict.fromkeys(["kept.md", "pushed.md", "pulled.md", "unlinked.md", "deleted.md"], "old"))
    (directory / "pushed.md").write_text("local")
    (directory / "empty.md").touch()
    (directory / "unlinked.md").unlink()
    store.commit(put("pulled.md", "remote"), put("new/a.md", "remote"), delete("deleted.md"))
    run_async(sync.finish())
    expected = {"kept.md": "old", "pushed.md": "local", "empty.md": "", "pulled.md": "remote", "new/a.md": "remote"}
    assert store.contents() == read_files(directory) == expected


def test_the_directory_sync_flushes_many_files_in_one_call(download, store, run_async):
    sync, directory = download({"0.md": "old"})
    contents = {f"{n}.md": f"note {n}" for n in range(40)}
    for path, content in contents.items():
        (directory / path).write_text(content)
    run_async(sync.flush_writes())
    assert store.contents() == contents


def test_a_sync_conflict_prefers_the_server_and_prefers_an_edit_to_a_delete(download, store, run_async):
    sync, directory = download(dict.fromkeys(["both.md", "unlinked.md", "deleted.md"], "old"))
    (directory / "both.md").write_text("local")
    (directory / "deleted.md").write_text("local")
    (directory / "unlinked.md").unlink()
    store.commit(put("both.md", "remote"), put("unlinked.md", "remote"), delete("deleted.md"))
    run_async(sync.finish())
    assert (
        store.contents()
        == read_files(directory)
        == {"both.md": "remote", "unlinked.md": "remote", "deleted.md": "local"}
    )
