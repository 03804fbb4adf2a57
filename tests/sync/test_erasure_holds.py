"""`memloft sync` after an erasure: erased text stays out of the store, and clean files keep syncing."""

import os
import shutil
import subprocess
import time

import apsw
import pytest

from tests.support.deployment import sqlite_only
from tests.support.native_store import append, compute_sha256, put
from tests.support.synced_directory import SyncedDirectory

pytestmark = sqlite_only

SECRET = "hunter2-swordfish"
LEAKED_TEXT = f"# Database\nkey: {SECRET}\n"
INITIAL_FILES = {"key.md": LEAKED_TEXT, "other.md": "other\n"}
NEW_NOTE = {"new.md": "Written afterwards.\n"}


@pytest.fixture
def directory(memloft, store, tmp_path):
    directory = SyncedDirectory(memloft, "notes", tmp_path / "notes")
    directory.write(INITIAL_FILES)
    directory.sync()
    assert SECRET.encode() in directory.read_state_bytes()
    return directory


@pytest.fixture(params=["text", "memory"])
def erase(request, memloft, store):
    if request.param == "text":
        return lambda: memloft("erase", store.id, "--text", "--yes", input=SECRET)
    return lambda: memloft("erase", store.id, "key.md", "--yes")


@pytest.fixture
def held_directory(directory, store, erase):
    directory.write({"key.md": LEAKED_TEXT + "more\n", "other.md": "edited"})
    erase()
    assert_held(directory, store, "key.md")
    return directory


def assert_held(directory, store, *paths):
    """Assert that a dry run and two syncs hold `paths`, and that neither store nor state reveals the secret."""
    for options in (["--dry-run"], [], []):
        assert [entry["path"] for entry in directory.sync(*options).get("held", [])] == list(paths)
    assert SECRET not in str(store.contents())
    local_hashes = [compute_sha256(text) for text in directory.read_texts().values() if SECRET in text]
    for trace in (SECRET, compute_sha256(LEAKED_TEXT), *local_hashes):
        assert trace.encode() not in directory.read_state_bytes()


def shift_mtime(file, seconds):
    os.utime(file, (time.time() + seconds,) * 2)


@pytest.mark.parametrize("path", ["key.md", "renamed.md"])
def test_an_unedited_file_takes_the_state_of_the_store(directory, store, erase, path):
    (directory.root / "key.md").rename(directory.root / path)
    erase()
    assert_held(directory, store)
    assert directory.read_texts() == store.contents()


@pytest.mark.parametrize(
    ("is_renamed", "texts", "expected"),
    [
        (True, {"renamed.md": LEAKED_TEXT + "more\n"}, ["renamed.md"]),
        (True, {"key.md": "fresh\n"}, ["key.md", "renamed.md"]),
        (False, {"key.md.bak": LEAKED_TEXT}, ["key.md.bak"]),
        (False, {"other.md": f"Log in with {SECRET}.\n"}, ["other.md"]),
    ],
    ids=["renamed and edited", "renamed and replaced", "copied", "pasted"],
)
def test_each_file_with_erased_text_is_held_and_the_others_sync(directory, store, erase, is_renamed, texts, expected):
    if is_renamed:
        (directory.root / "key.md").rename(directory.root / "renamed.md")
    directory.write(texts | NEW_NOTE)
    erase()
    assert_held(directory, store, *expected)
    assert "new.md" in store.contents()

    directory.write(dict.fromkeys(expected, "clean\n"))
    assert "held" not in directory.sync(*(f"--release={path}" for path in expected))
    assert directory.read_texts() == store.contents()
    assert [store.contents()[path] for path in expected] == ["clean\n"] * len(expected)


@pytest.mark.parametrize("remote_text", ["remote\n", "other\nremote\n"], ids=["conflict", "merge"])
def test_erased_text_returns_through_no_merge_or_conflict_copy(directory, store, erase, remote_text):
    directory.write({"other.md": f"{SECRET}\nother\n" if "other" in remote_text else f"{SECRET}\n"})
    store.commit(put("other.md", remote_text))
    erase()
    assert_held(directory, store, "other.md")
    directory.write({"other.md": "local\nother\n"})
    assert "held" not in directory.sync("--release", "other.md")
    assert {"local", "remote"} <= set("".join(store.contents().values()).split())


def test_text_that_was_removed_from_the_live_memory_before_the_erasure_is_held(directory, store, erase):
    directory.write({"key.md.bak": LEAKED_TEXT})
    store.commit(put("key.md", "rewritten\n"))
    erase()
    assert_held(directory, store, "key.md.bak")


def copy_and_edit(source, target):
    target.write_text(source.read_text() + "edit\n")


def copy_edit_and_delete(source, target):
    copy_and_edit(source, target)
    source.unlink()


def copy_and_clean(source, target):
    shutil.copy(source, target)
    source.write_text("clean\n")


def rename_and_rewrite(source, target):
    source.rename(target).write_text(f"It was {SECRET}, remember.\n")


@pytest.mark.parametrize(
    "change", [os.rename, shutil.copy, copy_and_edit, copy_edit_and_delete, copy_and_clean, rename_and_rewrite]
)
def test_a_hold_follows_the_text_to_another_name(held_directory, store, change):
    change(held_directory.root / "key.md", held_directory.root / "second.md")
    assert_held(held_directory, store, *(["key.md"] if held_directory.read("key.md") else []), "second.md")


def test_other_files_sync_while_one_is_held(held_directory, store):
    held_directory.write(NEW_NOTE)
    assert held_directory.sync("--allow-deletes")["uploaded"] == ["new.md"]
    assert (held_directory.read("key.md"), store.contents()["other.md"]) == (LEAKED_TEXT + "more\n", "edited")


@pytest.mark.parametrize("argument", ["key.md", "./key.md", "{root}/key.md", "."])
def test_a_released_file_is_uploaded(held_directory, store, argument):
    held_directory.write({"key.md": "more\n"})
    assert_held(held_directory, store, "key.md")
    assert held_directory.sync("--release", argument.format(root=held_directory.root)) == {"uploaded": ["key.md"]}
    assert store.contents()["key.md"] == "more\n"


def test_only_a_held_file_can_be_released(held_directory, memloft):
    assert "'other.md' is not held" in memloft.run_failing(*held_directory.command, "--release", "other.md")


def test_deleting_a_held_file_takes_the_state_of_the_store(held_directory, store):
    before = store.contents()
    (held_directory.root / "key.md").unlink()
    assert_held(held_directory, store)
    assert held_directory.read_texts() == store.contents() == before
    held_directory.write(NEW_NOTE)
    assert held_directory.sync() == {"uploaded": ["new.md"]}


def test_an_erasure_is_detected_if_it_marks_a_change_before_the_cursor(directory, store, memloft, erase):
    directory.write({".memloftignore": "key.md"})
    memloft("rm", store.id, "key.md")
    directory.sync()
    erase()
    directory.write({".memloftignore": "", "key.md": LEAKED_TEXT + "more\n"})
    assert_held(directory, store, "key.md")


@pytest.mark.parametrize("is_live", [True, False], ids=["live", "only in history"])
def test_an_old_copy_that_appears_after_the_erasure_was_synced_is_held(directory, store, erase, is_live):
    directory.write({"key.md~": LEAKED_TEXT} | ({} if is_live else {"key.md": "rewritten\n"}))
    shift_mtime(directory.root / "key.md~", -60)
    directory.sync()
    erase()
    directory.sync()
    (directory.root / "key.md~").rename(directory.root / "recovered.md")
    assert_held(directory, store, "recovered.md")


@pytest.mark.parametrize("path", ["key.md", "copy.md"])
def test_the_version_from_before_a_text_erasure_is_held_when_it_is_written_again(directory, store, memloft, path):
    memloft("erase", store.id, "--text", "--yes", input=SECRET)
    directory.sync()
    directory.write({path: LEAKED_TEXT, "unrelated.md": "# Piano piece\nkey: C major\ntempo: slow\n"})
    assert_held(directory, store, path)


@pytest.mark.parametrize("path", ["key.md", "other.md"])
def test_deleting_a_held_file_that_has_a_base_keeps_its_memory(directory, store, memloft, path):
    directory.write({"copy.md": LEAKED_TEXT})
    memloft("erase", store.id, "--text", "--yes", input=SECRET)
    directory.sync()
    expected = store.contents()
    directory.write({path: LEAKED_TEXT})
    assert_held(directory, store, *sorted(["copy.md", path]))
    (directory.root / path).unlink()
    assert_held(directory, store, "copy.md")
    assert store.contents() == expected
    assert directory.read(path) == expected[path]


def test_an_erased_line_is_held_when_it_returns_after_its_marker_was_removed(directory, store, memloft):
    memloft("erase", store.id, "--text", "--yes", input=SECRET)
    directory.sync()
    directory.write({"key.md": "Moved to single sign-on.\n"})
    directory.sync()
    directory.write({"key.md": LEAKED_TEXT})
    assert_held(directory, store, "key.md")


def run_git(root, *arguments, age_seconds=0):
    environment = os.environ | {"GIT_AUTHOR_DATE": f"@{int(time.time()) - age_seconds} +0000"}
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=root, env=environment, check=True, capture_output=True)


def commit_files(root, age_seconds):
    run_git(root, "add", ".")
    run_git(root, "commit", "--message=Notes", age_seconds=age_seconds)


@pytest.mark.parametrize("repository_path", [".", ".."])
@pytest.mark.parametrize(
    "text_before_erasure", [LEAKED_TEXT, "rewritten\n", None], ids=["live", "rewritten", "deleted"]
)
def test_a_git_checkout_of_erased_text_is_held(directory, store, erase, text_before_erasure, repository_path):
    run_git(directory.root, "init", repository_path)
    commit_files(directory.root, age_seconds=60)
    (directory.root / "key.md").unlink()
    if text_before_erasure:
        directory.write({"key.md": text_before_erasure})
    directory.sync()
    erase()
    directory.sync()
    run_git(directory.root, "checkout", ".")
    directory.write(NEW_NOTE)
    assert_held(directory, store, "key.md")
    assert "new.md" in store.contents()


def test_a_git_stash_of_erased_text_is_held(directory, store, erase):
    run_git(directory.root, "init")
    commit_files(directory.root, age_seconds=60)
    directory.write({"copy.md": LEAKED_TEXT + "more\n"})
    run_git(directory.root, "stash", "--include-untracked", age_seconds=30)
    erase()
    directory.sync()
    run_git(directory.root, "stash", "apply")
    assert_held(directory, store, "copy.md")


def test_notes_committed_after_an_erasure_are_uploaded(directory, erase):
    run_git(directory.root, "init")
    commit_files(directory.root, age_seconds=60)
    erase()
    directory.sync()
    directory.write(NEW_NOTE | {"other.md": "edited\n"})
    commit_files(directory.root, age_seconds=-1)
    assert directory.sync()["uploaded"] == ["new.md", "other.md"]


def test_a_memory_stays_editable_after_a_text_erasure(directory, store, memloft):
    memloft("erase", store.id, "--text", "--yes", input=SECRET)
    directory.sync()
    for text in ("# Database\nkey: [erased]\nport: 5432\n", "# Database\nport: 5432\n"):
        directory.write({"key.md": text})
        assert directory.sync() == {"uploaded": ["key.md"]}


@pytest.mark.parametrize("mtime_offset", [-60, 60], ids=["times preserved", "times reset"])
@pytest.mark.parametrize("path", ["key.md", "renamed.md"])
def test_the_first_sync_of_an_old_copy_holds_erased_text(directory, store, memloft, erase, path, mtime_offset):
    store.commit(append("key.md", "later\n"))
    erase()
    copy = SyncedDirectory(memloft, "notes", directory.root.with_name("copy"))
    copy.write({path: LEAKED_TEXT, "other.md": "other\n"})
    for name in copy.read_texts():
        shift_mtime(copy.root / name, mtime_offset)
    assert_held(copy, store, path)
    copy.write({path: "clean\n"})
    assert "held" not in copy.sync("--release", path)
    assert "clean\n" in store.contents().values()


def test_the_first_sync_of_new_notes_holds_nothing(directory, memloft, erase):
    erase()
    other = SyncedDirectory(memloft, "notes", directory.root.with_name("other"))
    other.write(NEW_NOTE)
    shift_mtime(other.root / "new.md", 1)
    assert other.sync()["uploaded"] == ["new.md"]


def test_files_that_a_format_1_state_holds_stay_held(held_directory, store):
    held_directory.write({"moved.md": "unrecognizable\n"})
    with apsw.Connection(str(held_directory.root / ".memloft/state.db")) as database:
        database.execute("""
            DROP TABLE holds; DROP TABLE erasures; DELETE FROM settings WHERE name IN ('synced_at', 'feed_scanned');
            ALTER TABLE base DROP COLUMN restored; ALTER TABLE base DROP COLUMN identity;
            INSERT INTO base VALUES ('moved.md', '', '', '', 1);
            PRAGMA user_version = 1;
        """)
    database.close()
    held_directory.write(NEW_NOTE)
    assert_held(held_directory, store, "key.md", "moved.md")
    held_directory.write({"key.md": "clean\n"})
    assert held_directory.sync("--release", ".") == {"uploaded": ["key.md", "moved.md"]}
