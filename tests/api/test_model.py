"""Model-based tests of the Forward API, and concurrent updates through two servers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Barrier

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.account import FORWARD_PREFIX, assert_error, assert_status, list_oldest_first
from tests.support.native_store import compute_sha256

# A small set, so that paths collide, with names that expose errors in LIKE, collation and range bounds.
PATHS = st.sampled_from(["a", "A", "a/b", "a/b/c", "a/bc", "a.b", "a0", "a_b", "a%", "é", "é/😀"])
PREFIXES = st.sampled_from(["", "a", "a/", "a/b", "a_", "a%", "é"])
# The characters share leading or trailing UTF-8 bytes, so reverse deltas can start or end inside a character.
TEXTS = st.text("a\r\néèĩ😀😁", min_size=1, max_size=8)
METADATA = st.none() | st.dictionaries(st.sampled_from("kl"), TEXTS)


def compute_content_fields(content):
    return {
        "content_size_bytes": content and len(content.encode()),
        "content_sha256": content and compute_sha256(content),
    }


def paths_conflict(path, other_path):
    return f"{path}/".startswith(f"{other_path}/") or f"{other_path}/".startswith(f"{path}/")


def assert_fields(body, expected):
    assert {name: body[name] for name in expected} == expected


@dataclass
class Memory:
    id: str
    path: str
    content: str
    metadata: dict

    @property
    def fields(self):
        return {"id": self.id, "path": self.path, "metadata": self.metadata} | compute_content_fields(self.content)


@dataclass
class Version:
    memory_id: str
    path: str
    operation: str
    content: str | None
    redacted: bool = False

    @property
    def fields(self):
        names = ("memory_id", "path", "operation", "redacted")
        return {name: getattr(self, name) for name in names} | compute_content_fields(self.content)


class StoreMachine(RuleBasedStateMachine):
    memories = Bundle("memories")

    def __init__(self, account):
        super().__init__()
        self.api = account.forward
        self.store_path = f"/memory_stores/{account.store()['id']}"
        self.live_memories = {}
        self.history = []
        self.archived = False

    def record_version(self, memory, operation):
        content = None if operation == "deleted" else memory.content
        self.history.append(Version(memory.id, memory.path, operation, content))

    def zip_versions(self):
        """Return `(actual, expected)` pairs of the server's versions and the model's."""
        return list(
            zip(list_oldest_first(self.api, f"{self.store_path}/memory_versions", limit=100), self.history, strict=True)
        )

    def check_writable(self, memory, response):
        """Return whether `memory` is writable. If it is not, assert that `response` is the matching error."""
        if self.archived or memory.id not in self.live_memories:
            assert_error(response, 409 if memory.id in self.live_memories else 404)
            return False
        return True

    @initialize(target=memories, path=PATHS, content=TEXTS)
    def create_initial_memory(self, path, content):
        return self.create(path, content, None)

    @rule(target=memories, path=PATHS, content=TEXTS, metadata=METADATA)
    def create(self, path, content, metadata):
        response = self.api.post(
            f"{self.store_path}/memories", json={"path": path, "content": content, "metadata": metadata}
        )
        if self.archived or any(paths_conflict(path, other.path) for other in self.live_memories.values()):
            assert_error(response, 409)
            return multiple()
        memory = Memory(assert_status(response)["id"], path, content, metadata or {})
        assert_fields(response.json(), memory.fields | {"content": content})
        self.live_memories[memory.id] = memory
        self.record_version(memory, "created")
        return memory

    @rule(memory=memories, content=TEXTS, metadata=METADATA, expected=st.none() | TEXTS)
    def update(self, memory, content, metadata, expected):
        body = {"content": content, "metadata": metadata, "content_sha256": expected and compute_sha256(expected)}
        response = self.api.post(f"{self.store_path}/memories/{memory.id}", json=body)
        if not self.check_writable(memory, response):
            return
        if expected not in (None, memory.content):
            assert_error(response, 409)
            return
        memory.content = content
        memory.metadata = memory.metadata if metadata is None else metadata
        assert_fields(assert_status(response), memory.fields | {"content": content})
        self.record_version(memory, "updated")

    @rule(memory=memories, offset=st.integers(0, 8), delete_count=st.integers(0, 2), text=TEXTS)
    def edit_if_unchanged(self, memory, offset, delete_count, text):
        self.update(
            memory, memory.content[:offset] + text + memory.content[offset + delete_count :], None, memory.content
        )

    @rule(memory=memories)
    def delete(self, memory):
        response = self.api.delete(f"{self.store_path}/memories/{memory.id}")
        if self.check_writable(memory, response):
            assert assert_status(response)["deleted"]
            self.record_version(self.live_memories.pop(memory.id), "deleted")

    @rule(choices=st.data())
    def redact(self, choices):
        actual, version = self.zip_versions()[choices.draw(st.integers(0, len(self.history) - 1))]
        response = self.api.post(f"{self.store_path}/memory_versions/{actual['id']}/redact")
        if version.redacted:
            assert_error(response, 409)
        else:
            version.redacted = True
            assert_fields(assert_status(response), version.fields | {"content": None})

    @precondition(lambda self: len(self.history) > 10)  # archiving is irreversible, so it must not happen early
    @rule()
    def archive(self):
        assert self.api.post(f"{self.store_path}/archive").status_code == (409 if self.archived else 200)
        self.archived = True

    @rule(memory=memories)
    def read_with_history(self, memory):
        response = self.api.get(f"{self.store_path}/memories/{memory.id}")
        if memory.id in self.live_memories:
            assert_fields(assert_status(response), memory.fields | {"content": memory.content})
        else:
            assert_error(response, 404)
        history = [version for version in self.history if version.memory_id == memory.id]
        versions = list_oldest_first(self.api, f"{self.store_path}/memory_versions", memory_id=memory.id, limit=3)
        for actual, version in zip(versions, history, strict=True):
            content = None if version.redacted else version.content
            body = assert_status(self.api.get(f"{self.store_path}/memory_versions/{actual['id']}"))
            assert_fields(body, version.fields | {"content": content})

    @rule(prefix=PREFIXES, limit=st.integers(1, 3))
    def list_memories(self, prefix, limit):
        expected = [memory for memory in self.live_memories.values() if memory.path.startswith(prefix)]
        versions = list_oldest_first(self.api, f"{self.store_path}/memories", path_prefix=prefix, limit=limit)
        for actual, memory in zip(versions, expected, strict=True):
            assert_fields(actual, memory.fields)

    @invariant()
    def check_store_counters(self):
        sizes = [len(memory.content.encode()) for memory in self.live_memories.values()]
        status = "archived" if self.archived else "active"
        totals = {"entry_count": len(sizes), "total_size": sum(sizes), "status": status}
        assert_fields(assert_status(self.api.get(self.store_path)), totals)

    @invariant()
    def check_history(self):
        for actual, version in self.zip_versions():
            assert_fields(actual, version.fields)


def test_any_request_sequence_matches_the_model(account):
    no_shrink_settings = settings(
        max_examples=25, stateful_step_count=40, phases=[Phase.generate]
    )  # shrinking takes minutes
    run_state_machine_as_test(lambda: StoreMachine(account), settings=no_shrink_settings)


CLIENT_COUNT = 6
ROUND_COUNT = 15


def run_concurrently(account, second_server, operation):
    """Run `operation(client_index, writer, reader)` in threads, alternating which server is the writer."""

    def run(client_index):
        with account.http(FORWARD_PREFIX) as first, account.http(FORWARD_PREFIX, server=second_server) as second:
            return operation(client_index, *((first, second) if client_index % 2 else (second, first)))

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        return list(pool.map(run, range(CLIENT_COUNT)))


def append_line(client, path, memory, line):
    return client.post(
        path, json={"content": f"{memory['content']}{line}\n", "content_sha256": memory["content_sha256"]}
    )


def test_conditional_updates_through_two_servers_lose_no_update_and_show_no_stale_read(account, second_server):
    store_id = account.store()["id"]
    store = f"/memory_stores/{store_id}"
    memory = account.memory(store_id, "log.md", "start\n")
    path = f"{store}/memories/{memory['id']}"
    observed = [memory["content"]]

    def read_and_check(client):
        """The memory is append-only, so a read must extend every value observed before the read started."""
        latest_observed = max(observed, key=len)
        response = assert_status(client.get(path))
        assert response["content"].startswith(latest_observed)
        observed.append(response["content"])
        return response

    def append_lines(client_index, writer, reader):
        written = []
        while len(written) < ROUND_COUNT:
            response = append_line(writer, path, read_and_check(reader), f"{client_index}.{len(written)}")
            if response.status_code != 409:
                written.append(assert_status(response)["content"])
                observed.append(written[-1])
        return written

    acknowledged = [
        content for written in run_concurrently(account, second_server, append_lines) for content in written
    ]

    lines = read_and_check(account.forward)["content"].splitlines(keepends=True)
    states = ["".join(lines[: count + 1]) for count in range(len(lines))]
    assert sorted(acknowledged, key=len) == states[1:]
    assert set(observed) == set(states)
    versions = list_oldest_first(account.forward, f"{store}/memory_versions", limit=100)
    assert [
        assert_status(account.forward.get(f"{store}/memory_versions/{v['id']}"))["content"] for v in versions
    ] == states


def test_exactly_one_concurrent_update_with_the_same_expected_hash_succeeds(account, second_server):
    store_id = account.store()["id"]
    path = f"/memory_stores/{store_id}/memories/{account.memory(store_id, 'log.md')['id']}"
    barrier = Barrier(CLIENT_COUNT, timeout=60)

    def race(client_index, writer, reader):
        statuses = []
        for _ in range(ROUND_COUNT):
            memory = assert_status(reader.get(path))
            barrier.wait()
            statuses.append(append_line(writer, path, memory, client_index).status_code)
            barrier.wait()
        return statuses

    rounds = zip(*run_concurrently(account, second_server, race), strict=True)
    assert [sorted(statuses) for statuses in rounds] == [[200] + [409] * (CLIENT_COUNT - 1)] * ROUND_COUNT
