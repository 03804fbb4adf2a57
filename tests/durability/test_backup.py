"""The `backup`, `restore` and `check` commands."""

import gzip
import json
import random
import shutil
import stat
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from threading import Event
from types import SimpleNamespace

import pytest
from msgspec import msgpack

from memloft.db.schema import LATEST_VERSION, SELECT_VERSION
from tests.support.account import FORWARD_PREFIX, Account, assert_error, assert_status, list_oldest_first
from tests.support.commands import get_error_message, get_output
from tests.support.database import execute, fetch_all
from tests.support.deployment import Deployment, wait_until

SPECIAL_CHARACTERS = "tab\t CRLF\r\n back\\slash \\N 'quote' %s ?1 é 😀\n"


def run_json(deployment, *args):
    return json.loads(get_output(deployment.run(*args, "--json")))


@pytest.fixture
def create_deployment(tmp_path):
    numbers = count()
    with ExitStack() as stack:

        def create(database_url=None):
            directory = tmp_path / f"deployment-{next(numbers)}"
            directory.mkdir()
            return stack.enter_context(closing(Deployment(directory, database_url)))

        yield create


def update_memory(client, store_id, memory_id, content):
    return assert_status(client.post(f"/memory_stores/{store_id}/memories/{memory_id}", json={"content": content}))


def create_store_idempotently(client):
    return assert_status(client.post("/memory_stores", json={"name": "keyed"}, headers={"Idempotency-Key": "retried"}))


def read_all_records(client):
    """Return every list and record of the account, by path."""
    records = {}

    def read_list(path, **params):
        items = records[path, *params.values()] = list_oldest_first(client, path, **params)
        for item in items:
            records[path, item["id"]] = assert_status(client.get(f"{path}/{item['id']}"))
        return [item["id"] for item in items]

    for store_id in read_list("/memory_stores"):
        read_list(f"/memory_stores/{store_id}/memories")
        read_list(f"/memory_stores/{store_id}/memory_versions")
    template_ids = read_list("/templates") + read_list("/templates", status="archived")
    for identity_id in read_list("/identities"):
        for template_id in template_ids:
            mounts = f"/identities/{identity_id}/templates/{template_id}/memory_stores"
            records[mounts] = assert_status(client.get(mounts))
    return records


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A backup of a SQLite database that has every kind of record, with its server's responses."""
    with closing(Deployment(tmp_path_factory.mktemp("original"))) as deployment:
        account = Account(deployment.serve())
        client = account.forward
        agent_key = {"identity_id": account.identity(name="Zoë")["id"], "template_id": account.template()["id"]}
        store_id = account.store(description="é\n", metadata={"k": "😀"}, mount=agent_key)["id"]
        store = f"/memory_stores/{store_id}"

        log_id = account.memory(store_id, "é/log.md", SPECIAL_CHARACTERS, metadata={"k": SPECIAL_CHARACTERS})["id"]
        for line_count in range(2, 45):  # enough for reverse deltas and for a full copy between them
            update_memory(client, store_id, log_id, SPECIAL_CHARACTERS * line_count)
        account.post(f"{store}/memory_versions/{list_oldest_first(client, f'{store}/memory_versions')[5]['id']}/redact")
        assert_status(client.delete(f"{store}/memories/{account.memory(store_id, 'gone.md')['id']}"))
        generator = random.Random(0)
        for number in range(12):  # more than fits in one frame
            account.memory(store_id, f"large/{number}", generator.randbytes(51_200).hex())

        archived_id, deleted_id = account.store()["id"], account.store()["id"]
        account.memory(archived_id, "a.md")
        account.memory(deleted_id, "a.md")
        account.post(f"/memory_stores/{archived_id}/archive")
        assert_status(client.delete(f"/memory_stores/{deleted_id}"))
        account.post(f"/templates/{account.template()['id']}/archive")
        account.post(f"/identities/{account.identity()['id']}/disable")
        idempotent_response = create_store_idempotently(client)
        revoked = run_json(deployment, "token", "create", "--account", account.name)
        get_output(deployment.run("token", "revoke", revoked["id"]))

        file = deployment.directory / "original.backup"
        return SimpleNamespace(
            file=file,
            counts=run_json(deployment, "backup", file),
            records=read_all_records(client),
            account=account,
            idempotent_response=idempotent_response,
            revoked_token=revoked["token"],
            store_id=store_id,
            log_id=log_id,
        )


def test_a_backup_is_private_and_reports_its_row_counts(original):
    assert stat.S_IMODE(original.file.stat().st_mode) == 0o600
    assert [original.counts[table] for table in ("stores", "memories", "versions")] == [3, 14, 59]


def test_records_tokens_and_idempotency_keys_survive_a_move_to_postgres_and_back(original, postgres, create_deployment):
    file = original.file
    for deployment in (create_deployment(postgres.create_database()), create_deployment()):
        assert run_json(deployment, "restore", file) == original.counts
        file = deployment.directory / "next.backup"
        assert run_json(deployment, "backup", file) == original.counts

        server = deployment.serve()
        client = original.account.http(FORWARD_PREFIX, server=server)
        assert create_store_idempotently(client) == original.idempotent_response
        assert read_all_records(client) == original.records
        assert_error(server.get(f"{FORWARD_PREFIX}/memory_stores", original.revoked_token), 401)

        update_memory(client, original.store_id, original.log_id, "written after the restore")
        assert run_json(deployment, "check") == {"ok": True, "faults": []}


def test_a_backup_taken_during_writes_is_a_consistent_snapshot(deployment, create_deployment):
    account = Account(deployment.serve())
    store_ids = [account.store()["id"] for _ in range(2)]
    acknowledged, stop = [], Event()

    def write_to_alternating_stores():
        while not stop.is_set():
            number = len(acknowledged)
            acknowledged.append(account.memory(store_ids[number % 2], f"{number}.md")["id"])

    file = deployment.directory / "busy.backup"
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write_to_alternating_stores)
        try:
            wait_until(lambda: len(acknowledged) >= 50 or writer.done())
            count_before_backup = len(acknowledged)
            run_json(deployment, "backup", file)
        finally:
            stop.set()
        writer.result()

    copy = create_deployment()
    run_json(copy, "restore", file)
    assert run_json(copy, "check")["faults"] == []
    client = account.http(FORWARD_PREFIX, server=copy.serve())
    restored_ids = [
        memory["id"]
        for store_id in store_ids
        for memory in list_oldest_first(client, f"/memory_stores/{store_id}/memories", limit=100)
    ]
    assert len(restored_ids) >= count_before_backup
    assert set(restored_ids) == set(acknowledged[: len(restored_ids)])


def flip_byte(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0xFF]) + data[offset + 1 :]


FILE_CORRUPTIONS = {
    "empty": lambda data: b"",
    "another gzip file": lambda data: gzip.compress(b"something else entirely"),
    "another zstd file": lambda data: zstd.compress(b"something else entirely"),
    "truncated by half": lambda data: data[: len(data) // 2],
    "without its last byte": lambda data: data[:-1],
    "truncated and compressed again": lambda data: zstd.compress(zstd.decompress(data)[:-5]),
    "a changed byte": lambda data: flip_byte(data, len(data) // 2),
    "a changed checksum": lambda data: flip_byte(data, len(data) - 2),
}


def test_a_truncated_or_corrupt_file_is_rejected_and_restores_nothing(original, deployment):
    file = deployment.directory / "corrupt.backup"
    for case, corrupt in FILE_CORRUPTIONS.items():
        file.write_bytes(corrupt(original.file.read_bytes()))
        message = get_error_message(deployment.run("restore", file))
        assert "corrupt or truncated" in message or "not a memloft backup" in message, case
    assert run_json(deployment, "restore", original.file) == original.counts  # which only an empty database allows


def rewrite_header(data, **changes):
    """Return the backup with other fields in its header, and a valid checksum."""
    magic, content = zstd.decompress(data).split(b"\n", 1)
    header_end = 4 + int.from_bytes(content[:4])
    header = msgpack.encode(msgpack.decode(content[4:header_end]) | changes)
    return zstd.compress(magic + b"\n" + len(header).to_bytes(4) + header + content[header_end:])


def test_a_header_that_this_release_cannot_follow_is_rejected_and_restores_nothing(original, deployment, tmp_path):
    file = tmp_path / "changed.backup"
    for changes, expected in [
        ({"format_version": 99}, "newer memloft"),
        ({"schema_version": 99}, "newer memloft"),
        ({"schema_version": 0}, "corrupt or truncated"),
        ({"schema_version": 1}, "does not match schema version 1"),
        ({"columns": {"tokens": ["unknown"]}}, "does not match schema version"),
    ]:
        file.write_bytes(rewrite_header(original.file.read_bytes(), **changes))
        assert expected in get_error_message(deployment.run("restore", file))
        assert fetch_all(deployment, SELECT_VERSION) == [(LATEST_VERSION,)]
    assert run_json(deployment, "restore", original.file) == original.counts


def test_restore_rejects_a_database_that_is_not_empty(original, deployment):
    deployment.create_token("default")
    file = deployment.directory / "after.backup"
    before = run_json(deployment, "backup", file)
    assert "not empty" in get_error_message(deployment.run("restore", original.file))
    assert run_json(deployment, "backup", file) == before


def test_backup_replaces_an_earlier_backup_but_no_other_file(original, create_deployment):
    deployment = create_deployment()
    deployment.create_token("default")
    notes, archive, earlier = (deployment.directory / name for name in ("notes.txt", "notes.gz", "earlier.backup"))
    notes.write_text("my notes")
    archive.write_bytes(gzip.compress(b"my notes"))
    for file in (notes, archive, deployment.data / "memloft.db"):
        before = file.read_bytes()
        assert "not a memloft backup" in get_error_message(deployment.run("backup", file))
        assert file.read_bytes() == before

    shutil.copy(original.file, earlier)
    counts = run_json(deployment, "backup", earlier)
    assert run_json(create_deployment(), "restore", earlier) == counts != original.counts


@pytest.mark.parametrize("command", [["backup", "new.backup"], ["check"], ["migrate"]], ids=" ".join)
def test_a_directory_without_a_database_is_an_error_and_stays_empty(create_deployment, command):
    deployment = create_deployment()
    assert "no database" in get_error_message(deployment.run(*command, cwd=deployment.directory))
    assert list(deployment.directory.iterdir()) == []


# (statement, expected message). Each is applied to its own store, whose one memory has three versions.
DATABASE_CORRUPTIONS = [
    ("UPDATE memories SET content = 'other' WHERE store = {key}", "hash and size in memory {memory}"),
    ("UPDATE memories SET sha256 = 'other' WHERE store = {key}", "hash and size in memory {memory}"),
    ("UPDATE memories SET size = 1 WHERE store = {key}", "hash and size in memory {memory}"),
    ("UPDATE versions SET sha256 = 'other' WHERE id = '{first}'", "hash and size in version {first}"),
    ("UPDATE versions SET size = 1 WHERE id = '{first}'", "hash and size in version {first}"),
    ("UPDATE versions SET splice_offset = 0 WHERE id = '{first}'", "hash and size in version {first}"),
    ("UPDATE versions SET text = NULL WHERE id = '{first}'", "hash and size in version {first}"),
    ("UPDATE stores SET entry_count = 7 WHERE key = {key}", "wrong entry_count"),
    ("UPDATE stores SET total_size = 7 WHERE key = {key}", "wrong total_size"),
    ("UPDATE stores SET mount_count = 7 WHERE key = {key}", "wrong count of mounts"),
    ("UPDATE stores SET seq = 7 WHERE key = {key}", "seq 7, which is not its last commit"),
    ("DELETE FROM commits WHERE store = {key} AND seq = 2", "gap in seq before commit 3"),
    ("UPDATE commits SET created_at = 1 WHERE store = {key} AND seq = 2", "back in time at commit 2"),
    ("DELETE FROM versions WHERE id = '{first}'", "wrong number of versions in commit 1"),
    ("UPDATE memories SET version_id = '{first}' WHERE store = {key}", "no matching head for memory {memory}"),
    ("DELETE FROM memories WHERE store = {key}", "no live memory for the head {head}"),
    ("UPDATE versions SET superseded = 3 WHERE id = '{first}'", "version {first} superseded at the wrong seq"),
]


def create_store_with_history(account):
    store_id = account.store()["id"]
    memory_id = account.memory(store_id, "a.md", "private one")["id"]
    for content in ("private two", "private three"):
        update_memory(account.forward, store_id, memory_id, content)
    first, _, head = (
        version["id"] for version in list_oldest_first(account.forward, f"/memory_stores/{store_id}/memory_versions")
    )
    key = f"(SELECT key FROM stores WHERE id = '{store_id}')"
    return {"store": store_id, "key": key, "memory": memory_id, "first": first, "head": head}


def test_check_passes_an_intact_database_and_reports_each_kind_of_corruption(deployment):
    server = deployment.serve()
    account = Account(server)
    intact, *corrupted = (create_store_with_history(account) for _ in range(len(DATABASE_CORRUPTIONS) + 1))
    assert get_output(deployment.run("check")) == "ok\n"
    server.stop()

    for (statement, _), names in zip(DATABASE_CORRUPTIONS, corrupted, strict=True):
        execute(deployment, statement.format(**names))
    plain, as_json = deployment.run("check"), deployment.run("check", "--json")

    assert (plain.returncode, plain.stderr, as_json.returncode) == (1, "", 1)
    violations = plain.stdout.splitlines()
    assert json.loads(as_json.stdout) == {"ok": False, "faults": violations}
    for (statement, expected), names in zip(DATABASE_CORRUPTIONS, corrupted, strict=True):
        assert any(names["store"] in line and expected.format(**names) in line for line in violations), statement
    assert intact["store"] not in plain.stdout
    assert "private" not in plain.stdout
