"""History is stored as reverse deltas: versions are reconstructed exactly, stay compact, and can be redacted."""

import random

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.account import Account, assert_status
from tests.support.native_store import compute_sha256

# The characters share leading or trailing UTF-8 bytes, so a delta can start or end inside a character.
texts = st.text("ab\néèũ茶茵🍵🍶", max_size=12)
positions = st.integers(0, 500)
files = st.integers(0, 1)
edits = st.tuples(st.just("edit"), files, positions, st.integers(0, 20), texts)
steps = st.one_of(
    edits,
    st.tuples(st.just("append"), files, texts),
    st.tuples(st.just("rewrite"), files, texts),
    st.tuples(st.just("delete"), files),
    st.tuples(st.just("redact"), positions),
)


class HistoryModel:
    """Applies steps to a new store and records the expected content of each version."""

    def __init__(self, account):
        self.account = account
        self.store_id = account.store()["id"]
        self.store_path = f"/memory_stores/{self.store_id}"
        self.live_memories = {}
        self.expected_contents = {}
        self.redacted_ids = set()

    def get(self, path):
        return assert_status(self.account.forward.get(self.store_path + path))

    def get_content(self, file_id):
        return (
            self.live_memories[file_id]["content"]
            if file_id in self.live_memories
            else "a line that most versions share\n" * 8
        )

    def edit(self, file_id, position, length, text):
        old = self.get_content(file_id)
        start = position % len(old)
        self.rewrite(file_id, old[:start] + text + old[start + length :])

    def append(self, file_id, text):
        self.rewrite(file_id, self.get_content(file_id) + text)

    def rewrite(self, file_id, text):
        text = text or " "
        target = f"/{self.live_memories[file_id]['id']}" if file_id in self.live_memories else ""
        self.live_memories[file_id] = self.account.post(
            f"{self.store_path}/memories{target}", path=f"{file_id}.md", content=text
        )
        self.record_version(text)

    def delete(self, file_id):
        if file_id in self.live_memories:
            assert_status(
                self.account.forward.delete(f"{self.store_path}/memories/{self.live_memories.pop(file_id)['id']}")
            )
            self.record_version(None)

    def redact(self, position):
        if readable_ids := [
            id_ for id_, text in self.expected_contents.items() if text and id_ not in self.redacted_ids
        ]:
            version_id = readable_ids[position % len(readable_ids)]
            self.account.post(f"{self.store_path}/memory_versions/{version_id}/redact")
            self.redacted_ids.add(version_id)

    def record_version(self, text):
        version_id = self.get("/memory_versions?limit=1")["first_id"]
        assert version_id not in self.expected_contents
        self.expected_contents[version_id] = text

    def verify(self):
        for version_id, text in self.expected_contents.items():
            version = self.get(f"/memory_versions/{version_id}")
            assert version["content"] == (None if version_id in self.redacted_ids else text)
            assert version["content_sha256"] == (text and compute_sha256(text))
        for memory in self.live_memories.values():
            assert self.get(f"/memories/{memory['id']}") == memory


def stop_and_read_data_files(account):
    account.server.stop()
    return b"".join(path.read_bytes() for path in account.server.deployment.data.rglob("*") if path.is_file())


@settings(max_examples=30)
@given(st.lists(steps, min_size=8, max_size=40))
@example([("append", 0, f"{n} 茶\n") for n in range(150)] + [("redact", n) for n in (149, 0, 63, 63, 63, 30, 96)])
def test_every_version_of_edited_and_redacted_memories_reads_back(account, script):
    history = HistoryModel(account)
    for action, *arguments in script:
        getattr(history, action)(*arguments)
    history.verify()


def test_a_file_with_1000_appending_updates_uses_under_20_times_its_size_on_disk(sqlite_deployment):
    account = Account(sqlite_deployment.serve())
    text = random.Random(0).randbytes(50_000).hex()
    memory = account.memory(account.store()["id"], "log.md", text[0])
    store_path = f"/memory_stores/{memory['memory_store_id']}"
    oldest_version_id = assert_status(account.forward.get(f"{store_path}/memory_versions"))["first_id"]
    for size in range(100, len(text) + 1, 100):
        assert_status(account.forward.post(f"{store_path}/memories/{memory['id']}", json={"content": text[:size]}))
    assert assert_status(account.forward.get(f"{store_path}/memory_versions/{oldest_version_id}"))["content"] == text[0]
    assert len(stop_and_read_data_files(account)) < 20 * len(text)


def test_redacted_text_is_absent_from_the_data_files(sqlite_deployment):
    history = HistoryModel(account := Account(sqlite_deployment.serve()))
    history.rewrite("old", "zqwombat1")
    history.rewrite("old", "zqkept")
    history.redact(0)
    history.rewrite("overwritten", "zqwombat2")
    history.redact(-1)
    history.rewrite("overwritten", "harmless")
    history.rewrite("deleted", "zqwombat3")
    history.redact(-1)
    history.delete("deleted")
    history.verify()
    disk_bytes = stop_and_read_data_files(account)
    assert b"zqkept" in disk_bytes
    assert disk_bytes.count(b"zqwombat") == 0
