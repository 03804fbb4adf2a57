"""Console page latency, for a store with 100,000 memories of 1 KB and one of 1 MiB."""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.drivers.native import NativeDriver
from benchmarks.machine import require_programs
from benchmarks.runner import time_call
from benchmarks.servers import run_memloft_server
from benchmarks.table import Row
from benchmarks.text_generator import TextGenerator
from benchmarks.workload import Workload
from memloft import Client
from memloft.text.limits import MIB


def run_suite(runner):
    if not runner.is_selected("console"):
        return
    require_programs(wrk="wrk")
    with (
        run_memloft_server() as account,
        Client(account.server.url, account.token) as client,
        account.http() as browser,
    ):
        driver = NativeDriver(account, client, Workload(memory_count=100_000))
        browser.base_url = client.url + browser.get(client.console_link()).headers["location"]
        store_url, memory_id = f"/stores/{driver.store}", driver.ids[50_000]

        def time_page_load(url):
            return time_call(lambda: browser.get(url).raise_for_status())[0]

        pages = {
            "stores": "/",
            "directory": f"{store_url}?path=notes",
            "memory": f"{store_url}?path={driver.workload.paths[50_000]}",
            "past state": f"{store_url}?at=50",
            "history": f"{store_url}/history?memory={memory_id}",
            "activity": f"{store_url}/activity",
            "search": f"{store_url}/search?q=notes",
        }
        for name, url in pages.items():
            yield runner.measure_latency(f"{name}, console", lambda url=url: time_page_load(url), 5)

        text_generator = TextGenerator()
        for _ in range(2):
            content = "".join(text_generator.generate_memory() for _ in range(1100))
            large_commit = client.put(driver.store, "large.md", content[: MIB - 1000])
        markdown = "".join(f"- *{text_generator.generate_query()}*\n" for _ in range(3000))
        client.put(driver.store, "rendered.md", markdown[: 128 * 1024])
        expensive_urls = [
            f"{store_url}?path=large.md",
            f"{store_url}?path=rendered.md",
            f"{store_url}/history?memory={large_commit.changes[0].memory_id}",
        ]
        with ThreadPoolExecutor(1) as pool:
            get_load = pool.submit(driver.get_by_path, runner.seconds, connections=4)
            while not get_load.done():
                list(map(time_page_load, expensive_urls))
        yield Row("gets beside a 1 MiB memory and its diff in the console", get_load.result())
