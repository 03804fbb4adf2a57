"""`memloft sync --watch`, run as a subprocess."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.account import Account
from tests.support.added_agent import AgentClient
from tests.support.commands import CommandRunner
from tests.support.deployment import sqlite_only, wait_until
from tests.support.native_store import NativeStore, append, put
from tests.support.synced_directory import SyncedDirectory

pytestmark = sqlite_only

LOCAL_APPENDS = int(os.environ.get("SYNC_APPENDS", 80))
REMOTE_APPENDS = LOCAL_APPENDS * 3 // 8


@contextmanager
def run_watcher(directory):
    with directory.memloft.terminal(*directory.command, "--watch") as watcher:
        watcher.wait_for("Watching")
        yield watcher


@pytest.fixture
def directory(account, tmp_path):
    return SyncedDirectory(CommandRunner(account), account.store()["id"], tmp_path / "notes")


def test_edits_renames_and_deletes_propagate_between_two_directories(account, tmp_path):
    store = NativeStore(account)
    home, work = (SyncedDirectory(CommandRunner(account), "notes", tmp_path / name) for name in ("home", "work"))
    with run_watcher(home), run_watcher(work):
        home.write({"new/a.md": "from home"})
        wait_until(lambda: work.read("new/a.md") == "from home")
        work.write({"new/a.md": "from work"})
        wait_until(lambda: home.read("new/a.md") == "from work")
        (home.root / "new/a.md").rename(home.root / "b.md")
        wait_until(lambda: work.read("b.md") == "from work" and work.read("new/a.md") is None)
        (work.root / "b.md").unlink()
        wait_until(lambda: home.read("b.md") is None)
    assert home.read_texts() == work.read_texts() == store.contents() == {}


def test_the_watcher_survives_a_server_restart(deployment, tmp_path):
    server = deployment.serve()
    account = Account(server)
    store, directory = NativeStore(account), SyncedDirectory(CommandRunner(account), "notes", tmp_path / "notes")
    with run_watcher(directory) as watcher:
        server.kill()
        directory.write({"offline.md": "local"})
        watcher.wait_for("Retrying.")
        server.start()
        wait_until(lambda: store.contents() == {"offline.md": "local"})
        store.commit(put("online.md", "remote"))
        wait_until(lambda: directory.read("online.md") == "remote")


def test_an_agent_token_syncs_the_store_of_its_agent(account, tmp_path):
    agent, memloft = AgentClient(account, user="default"), CommandRunner(account)
    memloft.env["MEMLOFT_TOKEN"] = agent.token
    directory = SyncedDirectory(memloft, "@coder", tmp_path / "memory")
    with run_watcher(directory):
        agent.send(put("remote.md", "remote")).raise_for_status()
        wait_until(lambda: directory.read("remote.md") == "remote")
        directory.write({"local.md": "local"})
        wait_until(lambda: agent.http.get(f"/stores/{agent.store_id}/files/local.md").is_success)


def test_sigterm_stops_the_watcher_cleanly(directory):
    with run_watcher(directory) as watcher:
        directory.write({"a.md": ""})
        watcher.wait_for("1 uploaded")
        watcher.process.terminate()
        status, output = watcher.finish()
    assert (status, "Traceback" in output) == (0, False), output
    assert directory.sync() == {}


def test_the_watcher_stops_when_its_state_is_removed(directory):
    with run_watcher(directory) as watcher:
        shutil.move(directory.root / ".memloft", directory.root.parent / "removed")
        directory.write({"a.md": "text"})
        status, output = watcher.finish()
    assert (status != 0, "Traceback" in output) == (True, False), output
    assert "was removed, so the sync has stopped" in output


def test_concurrent_appends_on_both_sides_all_arrive_once(account, tmp_path):
    store, directory = NativeStore(account), SyncedDirectory(CommandRunner(account), "notes", tmp_path / "notes")
    store.commit(put("log.md", "start\n"))
    local_lines = [f"local {index}" for index in range(LOCAL_APPENDS)]
    remote_lines = [f"remote {index}" for index in range(REMOTE_APPENDS)]
    script = 'while read -r line; do echo "$line" >> log.md; done'
    with (
        run_watcher(directory),
        subprocess.Popen(["sh", "-c", script], cwd=directory.root, stdin=subprocess.PIPE, text=True) as shell,
    ):
        for index, line in enumerate(remote_lines):
            store.commit(append("log.md", line + "\n"))
            if index % 3 == 0:  # so that the next local appends race with downloads, and not only with uploads
                wait_until(lambda line=line: line + "\n" in directory.read("log.md"))
            for local_line in local_lines[index::REMOTE_APPENDS]:
                print(local_line, file=shell.stdin, flush=True)
        shell.communicate()
        expected = sorted(["start", *local_lines, *remote_lines])
        wait_until(lambda: sorted(store.contents()["log.md"].splitlines()) == expected)
        wait_until(lambda: directory.read_texts() == store.contents())
    assert store.contents().keys() == {"log.md"}


def test_an_open_file_is_updated_once_it_is_closed(account, tmp_path):
    store, directory = NativeStore(account), SyncedDirectory(CommandRunner(account), "notes", tmp_path / "notes")
    store.commit(put("log.md", "start\n"))
    with run_watcher(directory) as watcher:
        with (directory.root / "log.md").open("a"):
            store.commit(append("log.md", "remote\n"))
            watcher.wait_for("Held log.md")
        wait_until(lambda: directory.read("log.md") == "start\nremote\n")


@pytest.mark.parametrize("ignore_file", [".memloftignore", ".gitignore", "sub/.gitignore"])
def test_an_edited_ignore_file_is_applied(account, tmp_path, ignore_file):
    store, directory = NativeStore(account), SyncedDirectory(CommandRunner(account), "notes", tmp_path / "notes")
    directory.write({ignore_file: "draft.md\n", "sub/draft.md": "draft"})
    with run_watcher(directory):
        directory.write({"a.md": "a"})
        wait_until(lambda: store.contents() == {"a.md": "a"})
        directory.write({ignore_file: "key.md\n"})
        wait_until(lambda: "sub/draft.md" in store.contents())
        directory.write({"sub/key.md": "secret", "b.md": "b"})
        wait_until(lambda: "b.md" in store.contents())
    assert store.contents().keys() == {"a.md", "b.md", "sub/draft.md"}
