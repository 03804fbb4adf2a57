"""The per-process state that outlives a request: caches and background tasks. Correctness depends on none of it."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress

from memloft.core.maintenance import scheduler
from memloft.core.search.searcher import Searcher
from memloft.core.storage.long_polling import StoreWatcher
from memloft.core.storage.write_queue import WriteQueue
from memloft.db import Database
from memloft.errors import Unavailable
from memloft.text.limits import DEFAULT_SEARCH_MEMORY_MIB

_MAINTENANCE_INTERVAL_SECONDS = 1
_RESTART_DELAY_SECONDS = 1

logger = logging.getLogger("memloft")


def format_traceback(error: BaseException) -> str:
    """The exception's type and stack, for the log. Its message is omitted, since it may quote a token or a memory."""
    sub_errors = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    stack = traceback.format_tb(error.__traceback__)
    return "".join([f"{type(error).__name__}\n", *stack, *map(format_traceback, sub_errors)])


class Services:
    def __init__(self, db: Database, search_memory_mib: int = DEFAULT_SEARCH_MEMORY_MIB) -> None:
        self.db = db
        self.searcher = Searcher(db, search_memory_mib)
        self.write_queue = WriteQueue(db)
        self.watcher = StoreWatcher(db)
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self.start_task("maintenance", self._run_maintenance)
        self.start_task("change polling", self.watcher.poll_forever)

    def start_task(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """Call `run` in the background until `stop`. If it raises, the error is logged and it is called again."""
        self._tasks.append(asyncio.get_event_loop().create_task(_restart_on_error(name, run), name=name))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run_maintenance(self) -> None:
        while True:
            with suppress(Unavailable):  # requests already log an unavailable database
                await self.searcher.evict_erased_data()
                await scheduler.run_maintenance(self.db)
            await asyncio.sleep(_MAINTENANCE_INTERVAL_SECONDS)


async def _restart_on_error(name: str, run: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            return await run()
        except Exception as error:
            logger.error("Background task '%s' failed and will restart: %s", name, format_traceback(error))
        await asyncio.sleep(_RESTART_DELAY_SECONDS)
