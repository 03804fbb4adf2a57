"""A disk or database failure gets an error response, and the server recovers without intervention."""

import resource
import selectors
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.account import FORWARD_PREFIX, Account, assert_error, assert_status
from tests.support.database import assert_integrity, block_writes, count_rows, execute, list_processes
from tests.support.deployment import wait_until
from tests.support.native_store import NATIVE_PREFIX, NativeStore, put

MAX_QUEUE_DEPTH = 4096


def assert_retryable_error(response):
    error = assert_error(response, 503)
    assert int(response.headers["Retry-After"]) > 0
    return error


def list_paths(account, memories):
    return [memory["path"] for memory in assert_status(account.forward.get(memories))["data"]]


def test_an_unreachable_postgres_is_503_until_it_restarts(dedicated_postgres, create_deployment):
    account = Account(create_deployment(dedicated_postgres.create_database()).serve())
    memories = f"/memory_stores/{account.store()['id']}/memories"
    account.post(memories, path="before.md", content="text")
    health_client = account.http()

    dedicated_postgres.kill()
    assert_retryable_error(account.forward.get(memories))
    assert_retryable_error(account.forward.post(memories, json={"path": "during.md", "content": "text"}))
    assert_retryable_error(health_client.get("/readyz"))
    assert_status(health_client.get("/healthz"))

    dedicated_postgres.start()
    wait_until(lambda: health_client.get("/readyz").is_success)
    account.post(memories, path="after.md", content="text")
    assert list_paths(account, memories) == ["after.md", "before.md"]


@contextmanager
def limit_file_size(server, size):
    """Simulate a full disk: a write by the server beyond `size` bytes of a file is cut short and fails."""
    original_limits = {pid: resource.prlimit(pid, resource.RLIMIT_FSIZE) for pid in list_processes(server)}
    for pid, (_, hard) in original_limits.items():
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, hard))
    yield
    for pid, limits in original_limits.items():
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_fails_that_write_and_sqlite_keeps_serving_reads(create_deployment):
    deployment = create_deployment(None)
    server = deployment.serve()
    account = Account(server)
    memories = f"/memory_stores/{account.store()['id']}/memories"
    account.post(memories, path="before.md", content="text")
    large = {"path": "large.md", "content": "x" * 100_000}

    with limit_file_size(server, (deployment.data / "memloft.db-wal").stat().st_size + 50_000):
        assert_retryable_error(account.forward.post(memories, json=large))
        assert list_paths(account, memories) == ["before.md"]

    account.post(memories, **large)
    assert list_paths(account, memories) == ["large.md", "before.md"]
    assert_integrity(deployment)


def test_an_erasure_that_cannot_truncate_the_wal_reports_scrub_pending_and_completes_later(sqlite_deployment):
    server = sqlite_deployment.serve()
    store, wal = NativeStore(Account(server)), sqlite_deployment.data / "memloft.db-wal"
    store.commit(*(put(name, "x" * 2**20) for name in "ab"))
    server.stop()  # the file is now larger than the limit below, and the WAL is empty
    server.start()
    store.commit(put("key", "zqwombat71"), put("c", "x" * 50_000))

    with limit_file_size(server, 2**20):
        response = store.account.http(NATIVE_PREFIX).post("/erasures", json={"store": store.id, "path": "key"})
        assert assert_retryable_error(response)["code"] == "scrub_pending"
        assert store.contents(prefix="key") == {}

    wait_until(lambda: b"zqwombat71" not in wal.read_bytes() + (sqlite_deployment.data / "memloft.db").read_bytes())
    assert "Background task" not in server.log.read_text()


def test_an_erasure_interrupted_by_a_full_disk_reports_its_progress_and_a_retry_finishes_it(sqlite_deployment):
    server = sqlite_deployment.serve()
    store = NativeStore(Account(server))
    store.commit(*(put(str(index), f"zqwombat71 {'x' * 2000}") for index in range(1000)))
    server.stop()  # truncates the write-ahead log
    server.start()
    http = store.account.http(NATIVE_PREFIX)

    with limit_file_size(server, 3 * 2**20):
        error = assert_retryable_error(http.post("/erasures", json={"text": "zqwombat71"}))

    pending_count = sum("zqwombat71" in content for content in store.contents().values())
    assert 0 < pending_count < 1000
    assert (error["erased_count"], error["pending_count"]) == (1000 - pending_count, pending_count)
    assert f"after {1000 - pending_count} of 1,000" in error["message"]
    assert "Nothing" not in error["message"]
    assert len(assert_status(http.post("/erasures", json={"text": "zqwombat71"}))["destroyed"]) == pending_count
    assert "zqwombat71" not in str(store.contents(at=1))
    assert_integrity(sqlite_deployment)


def test_a_corrupt_memory_fails_the_commits_that_touch_it_and_no_others(sqlite_deployment):
    server = sqlite_deployment.serve()
    store, file = NativeStore(Account(server)), sqlite_deployment.data / "memloft.db"
    store.commit(*(put(path, f"text of {path}") for path in "abc"))
    server.stop()
    file.write_bytes(file.read_bytes().replace(b"text of b", b"\xffext of b"))
    server.start()

    assert_error(store.send(*map(put, "abc")), 500)
    assert store.get("files", content=True).status_code == 500
    store.commit(put("c", "new"))
    assert store.contents(prefix="c") == {"c": "new"}


def test_a_postgres_write_has_an_idle_timeout_in_case_its_process_is_suspended(postgres, create_deployment):
    deployment = create_deployment(postgres.create_database())
    account = Account(deployment.serve())
    idle_timeout = "current_setting('idle_in_transaction_session_timeout')"
    execute(deployment, f"ALTER TABLE stores ADD CHECK ({idle_timeout} = '1min')")
    assert account.store()["entry_count"] == 0


def test_a_write_that_postgres_aborts_for_a_deadlock_is_retried(postgres, create_deployment):
    deployment = create_deployment(postgres.create_database())
    account = Account(deployment.serve())
    memories = f"/memory_stores/{account.store()['id']}/memories"

    def has_lock_waiter(table):
        in_this_database = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        on_table = f"relation = '{table}'::regclass"
        return count_rows(deployment, f"pg_locks WHERE NOT granted AND {in_this_database} AND {on_table}")

    # A create writes to memories, versions and commits, in that order. It is blocked at versions until the competing
    # transaction waits for memories. The create then completes the deadlock at commits, so PostgreSQL aborts it.
    with ThreadPoolExecutor(2) as pool, block_writes(deployment, "commits") as competitor:
        competitor.execute("SET deadlock_timeout = '1h'; SET lock_timeout = '30s'")
        with block_writes(deployment, "versions"):
            create = pool.submit(account.post, memories, path="a.md", content="text")
            wait_until(lambda: has_lock_waiter("versions"))
            competing_lock = pool.submit(competitor.execute, "LOCK memories IN SHARE MODE")
            wait_until(lambda: has_lock_waiter("memories"))
        competing_lock.result()

    assert create.result()["path"] == "a.md"
    assert list_paths(account, memories) == ["a.md"]
    assert_integrity(deployment)


@pytest.fixture
def raised_descriptor_limit():
    """Applies to this process and to the servers that it then starts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * MAX_QUEUE_DEPTH), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_writes_beyond_the_queue_limit_are_rejected_and_change_nothing(raised_descriptor_limit, deployment):
    server = deployment.serve()
    account = Account(server)
    memories = f"/memory_stores/{account.store()['id']}/memories"
    issue_token_request = (  # the cheapest write, on raw sockets: thousands of HTTP clients would take far longer
        f"POST {FORWARD_PREFIX}/service_account_tokens HTTP/1.1\r\nHost: memloft\r\nContent-Length: 2\r\n"
        f"Authorization: Bearer {account.create_token('service-key')}\r\n\r\n{{}}"
    ).encode()

    with ExitStack() as stack:
        selector, connections = stack.enter_context(selectors.DefaultSelector()), []
        with block_writes(deployment, "tokens"):
            while not selector.select(timeout=0 if len(connections) < MAX_QUEUE_DEPTH else 0.05):
                connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=60))
                connection.sendall(issue_token_request)
                selector.register(connection, selectors.EVENT_READ)
                connections.append(connection)
            rejected = account.forward.post(memories, json={"path": "a.md", "content": "text"})
            assert assert_retryable_error(rejected)["code"] == "overloaded"
        statuses = Counter(int(connection.recv(4096).split()[1]) for connection in connections)

    assert len(connections) > MAX_QUEUE_DEPTH
    assert statuses.keys() == {201, 503}
    assert count_rows(deployment, "tokens WHERE kind = 'admin-sat'") == statuses[201]
    assert list_paths(account, memories) == []
    account.post(memories, path="a.md", content="text")
