"""PostgreSQL's primary changes, or is read-only for a while. `make soak` raises the number of failovers."""

import asyncio
import os
from contextlib import closing
from random import Random

from memloft.db import open_database
from tests.durability.workload import Workload
from tests.support.account import Account, assert_error, assert_status
from tests.support.database import assert_integrity, connect, list_processes
from tests.support.deployment import find_free_port
from tests.support.postgres import Postgres

FAILOVER_COUNT = int(os.environ.get("FAILOVERS", "1"))


def test_promoting_a_synchronous_postgres_standby_keeps_every_acknowledged_write(postgres, create_deployment, request):
    def start_postgres(**options):
        server = Postgres(**options)
        request.addfinalizer(server.close)
        return server

    primary = start_postgres()
    ports = [primary.port, find_free_port()]
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    deployment = create_deployment(f"postgresql://memloft@{hosts}/postgres?target_session_attrs=read-write")
    server = deployment.serve()
    account, pids, workloads = Account(server), list_processes(server), []

    for seed in range(FAILOVER_COUNT):
        standby = start_postgres(primary=primary, port=ports[(seed + 1) % 2])
        workloads.append(workload := Workload(account, [server], seed))
        with workload.run_writers(write_count=Random(seed).randrange(20, 150)):
            primary.kill()
        assert_error(server.get("/readyz"), 503)
        standby.promote()
        primary = standby
        assert_status(server.get("/readyz"))
        workload.assert_durable()
        workload.retry_unconfirmed_changes()

    for workload in workloads:
        workload.assert_durable()
    assert list_processes(server) == pids
    assert_integrity(deployment)


def test_a_server_is_not_ready_while_postgres_is_read_only_and_recovers_at_once(postgres, create_deployment):
    deployment = create_deployment(postgres.create_database())
    server = deployment.serve()
    account = Account(server)
    memories = f"/memory_stores/{account.store()['id']}/memories"
    database_name = deployment.database_url.rpartition("/")[2]

    with connect(deployment) as connection:
        # Sessions that start now stay read-only after the setting is reset.
        connection.execute(f"ALTER DATABASE {database_name} SET default_transaction_read_only = on")
        connection.execute(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = 'memloft'"
        )
        assert "read-only" in assert_error(server.get("/readyz"), 503)["message"]
        response = account.forward.post(memories, json={"path": "during.md", "content": "text"})
        assert "read-only" in assert_error(response, 503)["message"]
        assert assert_status(account.forward.get(memories))["data"] == []
        connection.execute(f"ALTER DATABASE {database_name} RESET default_transaction_read_only")

    account.post(memories, path="after.md", content="text")
    assert_status(server.get("/readyz"))


def test_reads_follow_writes_to_the_new_primary_when_the_old_postgres_stays_up_read_only(dedicated_postgres, tmp_path):
    def fetch_port(tx):
        return tx.fetch_value("SELECT inet_server_port() FROM pg_sleep(0.1)")

    async def read_ports():
        return set(await asyncio.gather(*(db.read_long(fetch_port) for _ in range(3))))

    old_primary, new_port = dedicated_postgres, find_free_port()
    url = f"postgresql://memloft@127.0.0.1:{old_primary.port},127.0.0.1:{new_port}/postgres"
    with (
        closing(open_database(tmp_path, f"{url}?target_session_attrs=read-write")) as db,
        closing(Postgres(primary=old_primary, port=new_port)) as new_primary,
    ):
        assert asyncio.run(read_ports()) == {old_primary.port}
        old_primary.set_parameter("default_transaction_read_only", "on")
        new_primary.promote()
        asyncio.run(db.write(lambda tx: tx.execute("DELETE FROM scrubs")))
        assert asyncio.run(read_ports()) == {new_port}
