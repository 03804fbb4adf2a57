"""`memloft sync` after the server was restored from an older backup."""

import shutil

import pytest

from tests.support.account import Account
from tests.support.commands import CommandRunner
from tests.support.deployment import sqlite_only
from tests.support.native_store import NativeStore, append, put
from tests.support.synced_directory import SyncedDirectory

pytestmark = sqlite_only

SECRET = "hunter2-swordfish"
LINES = "one\ntwo\nthree\nfour\nfive\n"
BACKUP_CONTENTS = {
    "a.md": LINES,
    "b.md": LINES + "b\n",
    "c.md": "c\n",
    "key.md": f"# Database\nkey: {SECRET}\n\n# Notes\n{LINES}",
}


class BackedUpServer:
    def __init__(self, deployment, tmp_path):
        self.deployment, self.server, self.backup = deployment, deployment.serve(), tmp_path / "backup"
        account = Account(self.server)
        self.memloft, self.store = CommandRunner(account), NativeStore(account)
        self.directory = SyncedDirectory(self.memloft, "notes", tmp_path / "notes")
        self.directory.write(BACKUP_CONTENTS)
        self.directory.sync()
        self.memloft("backup", self.backup)

    def erase_secret(self):
        self.memloft("erase", self.store.id, "--text", "--yes", input=SECRET)

    def sync_and_restore(self):
        self.directory.sync()
        self.server.kill()
        shutil.rmtree(self.deployment.data)
        self.memloft("restore", self.backup)
        self.server.start()


@pytest.fixture
def server(deployment, tmp_path):
    return BackedUpServer(deployment, tmp_path)


def test_local_text_keeps_its_name_and_is_uploaded(server):
    directory, store = server.directory, server.store
    other = SyncedDirectory(server.memloft, "notes", directory.root.with_name("other"))
    (directory.root / "b.md").rename(directory.root / "renamed.md")
    directory.write({"a.md": "rewritten\n", "later.md": "later\n", "renamed.md": LINES + "edited\n"})
    directory.sync()
    other.sync()
    server.sync_and_restore()
    expected = directory.read_texts() | {"since.md": "since 9"}
    for number in range(10):  # the new history becomes longer than the lost one
        store.commit(put("since.md", f"since {number}"))

    preview = directory.sync("--dry-run")
    report = directory.sync()

    assert report["adopted_anew"]
    assert sorted(preview["uploaded"]) == sorted(report["uploaded"]) == ["a.md", "later.md", "renamed.md"]
    assert other.sync() == {"adopted_anew": True, "downloaded": ["since.md"]}
    assert directory.read_texts() == other.read_texts() == store.contents() == expected
    assert directory.sync() == {}


@pytest.mark.parametrize("appended_text", ["", "remote\n"], ids=["unedited", "edited after the restore"])
def test_a_rename_that_the_server_lost_is_repeated(server, appended_text):
    directory, store = server.directory, server.store
    (directory.root / "c.md").rename(directory.root / "renamed.md")
    expected = directory.read_texts() | {"renamed.md": "c\n" + appended_text}
    server.sync_and_restore()
    store.commit(put("c.md", "c\n" + appended_text))

    assert directory.sync()["moved"] == [{"path": "c.md", "to": "renamed.md"}]

    assert directory.read_texts() == store.contents() == expected
    assert directory.sync() == {}


def test_a_rename_on_the_restored_server_is_downloaded(server):
    server.directory.write({"later.md": "later\n"})
    server.sync_and_restore()
    server.memloft("mv", server.store.id, "c.md", "renamed.md")

    assert server.directory.sync()["moved"] == [{"path": "c.md", "to": "renamed.md"}]

    assert server.directory.read_texts() == server.store.contents()


def test_edits_on_the_restored_server_are_kept(server):
    directory, store = server.directory, server.store
    directory.write({"a.md": "zero\n" + LINES, "b.md": "local\n"})
    server.sync_and_restore()
    store.commit(append("a.md", "six\n"), put("b.md", "remote\n"), append("c.md", "remote\n"))

    [conflict] = directory.sync()["conflicts"]

    changed = {"a.md": f"zero\n{LINES}six\n", "b.md": "local\n", conflict["copy"]: "remote\n", "c.md": "c\nremote\n"}
    assert directory.read_texts() == store.contents() == BACKUP_CONTENTS | changed


@pytest.mark.parametrize("added", ["", "six\n"], ids=["unedited", "edited"])
@pytest.mark.parametrize("is_erased_again", [False, True])
def test_the_clean_file_replaces_erased_text_in_the_restored_store(server, added, is_erased_again):
    directory, store = server.directory, server.store
    server.erase_secret()
    directory.sync()
    directory.write({"key.md": (clean := f"# Database\nkey: [erased]\n\n# Notes\n{LINES}".replace("three", "THREE"))})
    server.sync_and_restore()
    store.commit(put("key.md", BACKUP_CONTENTS["key.md"] + added))
    if is_erased_again:
        server.erase_secret()

    assert "held" not in directory.sync()

    assert directory.read_texts() == store.contents() == BACKUP_CONTENTS | {"key.md": clean + added}
    assert SECRET.encode() not in directory.read_state_bytes()


@pytest.mark.parametrize(
    "edited",
    [
        f"# Database\nkey: {SECRET} (staging)\n\n# Notes\n{LINES}",
        f"# Database\nkey: {SECRET}\n\n# Notes\n{LINES}staging uses {SECRET}\n",
    ],
    ids=["conflict", "merge"],
)
def test_an_edit_that_contains_erased_text_is_not_downloaded_until_it_is_erased_again(server, edited):
    directory, store = server.directory, server.store
    server.erase_secret()
    server.sync_and_restore()
    clean = directory.read_texts()
    store.commit(put("key.md", edited))

    for _ in range(2):
        assert [entry["path"] for entry in directory.sync()["held"]] == ["key.md"]
    assert (directory.read_texts(), store.contents()["key.md"]) == (clean, edited)
    assert SECRET.encode() not in directory.read_state_bytes()

    server.erase_secret()
    assert "held" not in directory.sync()
    assert directory.read_texts() == store.contents()
    assert edited.replace(SECRET, "[erased]") in directory.read_texts().values()


def test_an_erased_memory_that_a_restore_recreated_is_downloaded_only_when_released(server):
    directory = server.directory
    server.memloft("erase", server.store.id, "key.md", "--yes")
    server.sync_and_restore()
    for _ in range(2):
        [held] = directory.sync()["held"]
        assert (held["path"], "Erase the text again" in held["reason"]) == ("key.md", True)
    assert directory.read("key.md") is None
    assert directory.sync("--release", "key.md") == {"downloaded": ["key.md"]}
    assert directory.sync() == {}
