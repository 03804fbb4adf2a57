"""One database shared by concurrently starting servers, with a newer release, and through a connection pooler."""

from concurrent.futures import ThreadPoolExecutor

from tests.durability.workload import Workload
from tests.support.account import FORWARD_PREFIX, Account, assert_error, assert_status
from tests.support.database import assert_integrity, count_rows, dump_all_rows, execute
from tests.support.deployment import find_free_port
from tests.support.pgbouncer import run_pgbouncer

SIMULATE_NEWER_SCHEMA = "INSERT INTO migrations (number) SELECT max(number) + 1 FROM migrations"


def test_servers_that_start_together_migrate_once_and_create_one_first_token(deployment):
    with ThreadPoolExecutor(4) as pool:
        servers = list(pool.map(lambda _: deployment.serve(), range(4)))

    assert count_rows(deployment, "tokens") == 1
    assert count_rows(deployment, "migrations WHERE number = 1") == 1
    for server in servers:
        assert "Traceback" not in server.log.read_text()
        assert_status(Account(server).http(FORWARD_PREFIX, deployment.admin_token).get("/memory_stores"))


def test_a_database_from_a_newer_release_is_rejected_and_unchanged(deployment):
    deployment.create_token("default", "service-key")
    execute(deployment, SIMULATE_NEWER_SCHEMA)
    before = dump_all_rows(deployment)

    for command in (["serve", "--port", find_free_port()], ["token", "create"], ["migrate"], ["check"]):
        result = deployment.run(*command, timeout=60)
        assert result.returncode == 1
        assert "Upgrade memloft" in " ".join(result.stderr.split())
    assert dump_all_rows(deployment) == before
    assert not (deployment.data / "admin-token").exists()


def test_a_running_server_stops_writing_when_a_newer_release_migrates(deployment):
    account = Account(deployment.serve())
    memories = f"/memory_stores/{account.store()['id']}/memories"
    execute(deployment, SIMULATE_NEWER_SCHEMA)
    before = dump_all_rows(deployment)

    response = account.forward.post(memories, json={"path": "a.md", "content": "text"})
    assert assert_error(response, 503)["code"] == "schema_newer"
    assert dump_all_rows(deployment) == before


def test_two_servers_share_postgres_through_pgbouncer_in_transaction_mode(postgres, create_deployment):
    with run_pgbouncer(postgres) as url:
        deployment = create_deployment(url)
        servers = [deployment.serve(), deployment.serve()]
        workload = Workload(Account(servers[0]), servers, seed=0)
        with workload.run_writers(write_count=200):
            assert_integrity(deployment)
        assert not any(writer.unconfirmed_change for writer in workload.writers)
        workload.assert_durable()
