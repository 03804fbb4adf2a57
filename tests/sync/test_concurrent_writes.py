"""A download loses no concurrent local write, whatever its timing and method."""

import errno
import fcntl
import os
import subprocess
from contextlib import contextmanager, suppress

import pytest

from memloft.sync.local import atomic_rename, displacement
from tests.support.deployment import sqlite_only
from tests.support.native_store import append, delete, move, put
from tests.support.synced_directory import SyncedDirectory
from tests.support.trees import get_reasons_by_path, list_names, read_files

pytestmark = sqlite_only

REMOTE_CHANGES = {"append": append("log.md", "remote\n"), "move": move("log.md", "new.md"), "delete": delete("log.md")}
remote_changes = pytest.mark.parametrize("change", REMOTE_CHANGES)


class SimulatedCrash(BaseException):
    pass


def append_line(file):
    with file.open("a") as stream:
        stream.write("local\n")


def write_in_place(file):
    file.write_text("local\nbase\n")


def replace_by_rename(file):
    file.with_name("editor.tmp").write_text("local\nbase\n")
    file.with_name("editor.tmp").rename(file)


local_writes = pytest.mark.parametrize("write_locally", [append_line, write_in_place, replace_by_rename])


@pytest.fixture
def synced_directory(memloft, store, tmp_path):
    directory = SyncedDirectory(memloft, store.id, tmp_path / "notes")
    directory.write({"log.md": "base\n", "other.md": ""})
    directory.sync()
    return directory


@pytest.fixture(params=["native", "no leases", "no renameat2"])
def file_system(request, monkeypatch):
    def reject_lease(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    if request.param == "no leases":
        monkeypatch.setattr(fcntl, "fcntl", reject_lease)
    elif request.param == "no renameat2":
        monkeypatch.setattr(atomic_rename, "_RENAME", None)


@contextmanager
def open_in_subprocess(file):
    """Yield a function that appends a line through the subprocess's one descriptor."""
    with file.open("a") as stream:
        writer = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=stream, text=True)
    with writer:
        yield writer.stdin.write


def run_before_displacement(monkeypatch, action):
    """Call `action` once, after the last check of the target file and before its rename."""
    lock_directory, actions = displacement._lock_directory, [action]

    def run_and_lock(entry):
        if actions:
            actions.pop()()
        return lock_directory(entry)

    monkeypatch.setattr(displacement, "_lock_directory", run_and_lock)


def assert_converged(directory, store, change):
    assert "held" not in directory.sync()
    assert {path: data.decode() for path, data in read_files(directory.root).items()} == store.contents()
    assert not list(directory.root.glob(".memloft-*"))
    lines = "".join(store.contents().values()).splitlines()
    assert (lines.count("local"), lines.count("remote")) == (1, change == "append")


@remote_changes
@pytest.mark.usefixtures("file_system")
def test_a_file_that_is_open_for_writing_is_held_until_it_is_closed(synced_directory, store, change):
    store.commit(REMOTE_CHANGES[change])
    with open_in_subprocess(synced_directory.root / "log.md") as write_line:
        for _ in range(2):
            assert "has the file open" in get_reasons_by_path(synced_directory.sync()["held"])["log.md"]
        write_line("local\n")
    assert_converged(synced_directory, store, change)
    assert "".join(store.contents().values()).count("base") == 1


def test_a_conflict_in_an_open_file_creates_no_copy_until_it_is_closed(synced_directory, store):
    store.commit(put("log.md", "remote\n"))
    synced_directory.write({"log.md": "local\n"})
    with open_in_subprocess(synced_directory.root / "log.md"):
        assert synced_directory.sync().keys() == {"held"}
    assert len(synced_directory.sync()["conflicts"]) == 1


def test_an_open_file_is_uploaded(synced_directory, store):
    append_line(synced_directory.root / "log.md")
    with open_in_subprocess(synced_directory.root / "log.md"):
        assert synced_directory.sync() == {"uploaded": ["log.md"]}


def test_export_does_not_overwrite_an_open_file(synced_directory, store, memloft):
    store.commit(REMOTE_CHANGES["append"])
    with open_in_subprocess(synced_directory.root / "log.md") as write_line:
        assert "has the file open" in memloft.run_failing("export", store.id, synced_directory.root, "--overwrite")
        write_line("local\n")
    assert synced_directory.read("log.md") == "base\nlocal\n"


@remote_changes
@local_writes
@pytest.mark.usefixtures("file_system")
def test_a_write_between_the_check_and_the_rename_survives(synced_directory, store, monkeypatch, change, write_locally):
    store.commit(REMOTE_CHANGES[change])
    run_before_displacement(monkeypatch, lambda: write_locally(synced_directory.root / "log.md"))
    synced_directory.sync()
    assert_converged(synced_directory, store, change)


@local_writes
def test_export_keeps_a_write_between_the_check_and_the_rename(
    synced_directory, store, memloft, monkeypatch, write_locally
):
    store.commit(REMOTE_CHANGES["append"])
    run_before_displacement(monkeypatch, lambda: write_locally(synced_directory.root / "log.md"))
    assert "changed during the transfer" in memloft.run_failing(
        "export", store.id, synced_directory.root, "--overwrite"
    )
    assert sorted(synced_directory.read("log.md").split()) == ["base", "local"]
    assert list_names(synced_directory.root) == [".memloft", "log.md", "other.md"]


@remote_changes
@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize("crashes", [False, True], ids=["held", "crash"])
def test_a_write_to_the_displaced_inode_is_recovered(synced_directory, store, monkeypatch, change, mode, crashes):
    """Simulates an `open` call that resolved the path before the rename and returned after it."""
    streams = []

    def open_and_release(*args):
        monkeypatch.undo()
        [file] = synced_directory.root.glob(".memloft-*/log.md")
        streams.append(file.open(mode))
        if crashes:
            raise SimulatedCrash
        return displacement.release_displaced(*args)

    store.commit(REMOTE_CHANGES[change])
    monkeypatch.setattr("memloft.sync.local.directory.release_displaced", open_and_release)
    with suppress(SimulatedCrash):
        assert list(get_reasons_by_path(synced_directory.sync()["held"])) == ["log.md"]
    with streams[0] as stream:
        stream.write("local\n")
    assert_converged(synced_directory, store, change)


def test_a_file_that_is_created_during_a_download_survives(synced_directory, store, monkeypatch):
    store.commit(put("new.md", "remote\n"))
    utime = os.utime

    def create_and_set_times(*args, **options):
        monkeypatch.undo()
        append_line(synced_directory.root / "new.md")
        utime(*args, **options)

    monkeypatch.setattr(os, "utime", create_and_set_times)
    assert_converged(synced_directory, store, "append")


def test_no_replaced_text_stays_on_disk_after_a_crash_and_a_sync(synced_directory, store, monkeypatch):
    def crash(*_):
        raise SimulatedCrash

    store.commit(put("log.md", "clean\n"))
    with monkeypatch.context() as patch, pytest.raises(SimulatedCrash):
        patch.setattr("memloft.sync.local.directory.release_displaced", crash)
        synced_directory.sync()
    assert {b"base\n", b"clean\n"} <= set(read_files(synced_directory.root).values())
    synced_directory.sync()
    assert read_files(synced_directory.root) == {"log.md": b"clean\n", "other.md": b""}
