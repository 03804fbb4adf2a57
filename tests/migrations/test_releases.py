"""The data that each release stored opens completely in this one. `python -m tests.releases.record` adds one."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.releases.record import read_all_records
from tests.support.account import Account
from tests.support.commands import CommandRunner, get_error_message, get_output
from tests.support.deployment import sqlite_only


@pytest.fixture(params=sorted(Path(__file__).parents[1].glob("releases/*.tar.xz")), ids=lambda archive: archive.name)
def release(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "release")
    return tmp_path / "release"


def assert_complete(deployment, release):
    account = Account(deployment.serve(), "default")
    assert deployment.run("check").stdout == "ok\n"
    assert read_all_records(account) == json.loads((release / "reads.json").read_text("utf-8"))
    return account


def test_a_backup_restores(deployment, release):
    get_output(deployment.run("restore", release / "memloft.backup"))
    assert_complete(deployment, release)


def test_a_backup_with_a_wrong_checksum_is_rejected(sqlite_deployment, release):
    file = release / "memloft.backup"
    data = file.read_bytes()
    file.write_bytes(data[:-1] + bytes([data[-1] ^ 0xFF]))
    assert "corrupt or truncated" in get_error_message(sqlite_deployment.run("restore", file))


@sqlite_only
def test_a_database_opens_and_a_synced_directory_merges_against_its_base(deployment, release):
    deployment.data.mkdir()
    (release / "memloft.db").rename(deployment.data / "memloft.db")
    account = assert_complete(deployment, release)
    with account.client() as client:
        client.append(client.find_store("notes"), "log.md", "four\n")
    log = release / "folder/log.md"
    log.write_text(log.read_text().replace("one", "ONE"))

    report = CommandRunner(account).json("sync", "notes", release / "folder")

    assert (report["merged"], report["downloaded"], report["adopted_anew"]) == (["log.md"], [], False)
    assert log.read_text() == "ONE\ntwo\nthree\nfour\n"
