"""SIGKILL during concurrent writes. `make soak` raises the number of kills."""

import os
import signal
from contextlib import suppress
from random import Random

from tests.durability.workload import Workload
from tests.support.account import Account
from tests.support.database import assert_integrity, list_processes
from tests.support.deployment import wait_until

KILL_COUNT = int(os.environ.get("KILLS", "3"))


def run_kill_cycles(servers, target):
    account = Account(servers[0])
    health_clients = [account.http(server=server) for server in servers]
    workloads = []
    for seed in range(KILL_COUNT):
        workload = Workload(account, servers, seed)
        with workload.run_writers(write_count=Random(seed).randrange(20, 150)):
            target.kill()
        target.start()
        wait_until(lambda: all(client.get("/readyz").is_success for client in health_clients))
        workload.assert_durable()
        workload.retry_unconfirmed_changes()
        workloads.append(workload)
    for workload in workloads:
        workload.assert_durable()
    assert_integrity(account.server.deployment)


def test_a_killed_server_keeps_every_acknowledged_write_and_applies_none_partially(deployment):
    server = deployment.serve("--workers", "2")
    run_kill_cycles([server], target=server)


def test_a_killed_postgres_under_two_servers_keeps_every_acknowledged_write(dedicated_postgres, create_deployment):
    deployment = create_deployment(dedicated_postgres.create_database())
    run_kill_cycles([deployment.serve(), deployment.serve()], target=dedicated_postgres)


def test_workers_exit_when_only_their_parent_is_killed(deployment):
    server = deployment.serve("--workers", "2")
    wait_until(lambda: len(list_processes(server)) >= 3)
    server.process.kill()
    server.process.wait()
    try:
        wait_until(lambda: not list_processes(server))
    finally:
        for pid in list_processes(server):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    assert Account(server.start()).store()["entry_count"] == 0
