"""The gauges of pool use and queue depth, with several workers."""

from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support.account import Account
from tests.support.database import block_writes
from tests.support.deployment import wait_until
from tests.support.gauges import get_gauges


def sum_gauges(account, name):
    return sum(get_gauges(account, name).values())


def test_gauges_count_the_waiting_writes_of_all_workers_and_omit_a_dead_worker(deployment):
    deployment.env |= {"TMPDIR": str(deployment.directory), "MEMLOFT_POOL_SIZE": "7"}
    server = deployment.serve("--workers", "2")
    account = Account(server)
    store_id = account.store()["id"]
    connection_limit = 2 * (7 if deployment.database_url else 1)
    wait_until(lambda: sum_gauges(account, "memloft_pool_connections_limit") == connection_limit)

    with ThreadPoolExecutor(12) as pool, block_writes(deployment, "stores"):
        futures = [pool.submit(account.post, f"/memory_stores/{store_id}", name=str(index)) for index in range(12)]
        names = ("memloft_queue_depth", "memloft_pool_connections_active")
        wait_until(lambda: sum(sum_gauges(account, name) for name in names) == 12)
    assert all(future.result() for future in futures)
    wait_until(lambda: sum_gauges(account, "memloft_queue_depth") == 0)

    def list_gauge_pids():
        return {int(file.stem.rpartition("_")[2]) for file in deployment.directory.glob("*/gauge_*.db")}

    worker_pids = list_gauge_pids()
    worker = psutil.Process(min(worker_pids))
    assert server.process.pid in [parent.pid for parent in worker.parents()]
    worker.kill()
    wait_until(lambda: list_gauge_pids() - worker_pids)  # the replacement has started
    wait_until(lambda: sum_gauges(account, "memloft_pool_connections_limit") == connection_limit)
    assert worker.pid not in list_gauge_pids()
