"""Counts the round trips to PostgreSQL that common requests take."""

from contextlib import closing

from tests.support.account import Account, assert_status
from tests.support.counting_proxy import CountingProxy
from tests.support.deployment import Deployment

SAMPLE_COUNT = 20


def count_round_trips(directory, database_url):
    """Return each request's minimum over several samples, because background maintenance adds queries every second."""
    with closing(CountingProxy(database_url)) as proxy, closing(Deployment(directory, proxy.url)) as deployment:
        account = Account(deployment.serve())
        memories_path = f"/memory_stores/{account.store()['id']}/memories"
        counts = {}

        def send_and_count(name, method, path, **options):
            before = proxy.round_trips
            body = assert_status(account.forward.request(method, path, **options))
            counts.setdefault(name, []).append(proxy.round_trips - before)
            return body

        for number in range(SAMPLE_COUNT):
            memory = send_and_count(
                "create", "POST", memories_path, json={"path": f"notes/{number}.md", "content": "first"}
            )
            update_body = {"content": "second", "content_sha256": memory["content_sha256"]}
            send_and_count("update", "POST", f"{memories_path}/{memory['id']}", json=update_body)
            send_and_count("get", "GET", f"{memories_path}/{memory['id']}")
            send_and_count("list", "GET", memories_path)
        return {name: min(samples) for name, samples in counts.items()}
