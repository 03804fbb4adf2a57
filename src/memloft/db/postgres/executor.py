"""A thread pool that sheds load."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from memloft.db.interface import PoolUsage, check_queue_depth, check_queue_timeout


class BoundedExecutor:
    """Rejects a job when the queue is full, or when the job has been queued for too long."""

    def __init__(self, thread_count: int, name: str) -> None:
        self.pending_count = 0
        self._thread_count = thread_count
        self._threads = ThreadPoolExecutor(thread_count, f"memloft-{name}")

    async def run_job[T](self, job: Callable[[], T]) -> T:
        check_queue_depth(self.pending_count)
        queued_at = time.monotonic()

        def run_unless_expired() -> T:
            check_queue_timeout(queued_at)
            return job()

        self.pending_count += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, run_unless_expired)
        finally:
            self.pending_count -= 1

    def get_usage(self) -> PoolUsage:
        active_count = min(self.pending_count, self._thread_count)
        return PoolUsage(self._thread_count, active_count, self.pending_count - active_count)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
