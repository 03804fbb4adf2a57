"""A leading `~` means the home directory, also where no shell expands it."""

import subprocess
from pathlib import Path

import pytest

from memloft import Client
from tests.support.commands import get_output
from tests.support.deployment import sqlite_only


@pytest.fixture
def home(tmp_path):
    (directory := tmp_path / "home").mkdir()
    return directory


@pytest.fixture
def run_command(sqlite_deployment, home, tmp_path):
    def run_command(*args, **env):
        return sqlite_deployment.run(*args, env={"HOME": str(home), **env}, cwd=tmp_path, stdin=subprocess.DEVNULL)

    return run_command


def test_data_backup_and_tls_paths_expand_to_the_home_directory(run_command, home, tmp_path):
    get_output(run_command("token", "create", "--data", "~/notes"))
    get_output(run_command("backup", "~/backup", MEMLOFT_DATA="~/notes"))
    get_output(run_command("restore", "~/backup", "--data", "~/restored"))
    assert (home / "restored" / "memloft.db").exists()
    assert not (tmp_path / "~").exists()
    for option in ("--tls-cert", "--tls-key"):
        assert f"{home}/missing.pem" in run_command("serve", option, "~/missing.pem").stderr


def test_mcp_reports_a_stray_database_on_stderr(run_command, home, tmp_path):
    stray = tmp_path / "~" / "notes"
    get_output(run_command("token", "create", "--data", stray))
    result = run_command("mcp", "--data", "~/notes")
    assert get_output(result) == ""
    assert str(stray) in result.stderr
    assert (home / "notes" / "memloft.db").exists()


@sqlite_only
def test_the_token_file_is_found_under_the_home_directory(account, store, memloft, home, monkeypatch):
    (home / "admin-token").write_text(account.token)
    (home / "note.md").write_text("text")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("MEMLOFT_DATA", "~")
    monkeypatch.delenv("MEMLOFT_TOKEN", raising=False)
    memloft("put", store.id, "a", "~/note.md", "--data", "~", env={"MEMLOFT_TOKEN": None, "HOME": str(home)})
    for data in (Path("~"), None):
        with Client(account.server.url, data=data) as client:
            assert client.read(store.id, "a").content == "text"
