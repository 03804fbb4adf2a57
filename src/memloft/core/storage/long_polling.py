"""Long polling of the change feed. A waiter holds no transaction and no thread.

A commit in this process wakes its waiters at once. One periodic query, which all waiters share, finds the commits of
other processes.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from memloft.core.auth.authentication import Caller
from memloft.core.storage import change_feed, stores
from memloft.core.storage.change_feed import ChangeFilter, FeedPage
from memloft.db import Database, Transaction
from memloft.errors import Unavailable

_POLL_INTERVAL_SECONDS = 0.04


@dataclass(eq=False)
class _Waiter:
    seen_seq: int = -1
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class StoreWatcher:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._is_closing = False
        self._waiters: dict[str, set[_Waiter]] = {}
        self._has_waiters = asyncio.Event()
        db.listeners.append(self._wake_waiters)

    async def wait_for_changes(
        self,
        authenticate: Callable[[Transaction], Caller],
        store_id: str,
        change_filter: ChangeFilter,
        position: str | None,
        limit: int,
        timeout_seconds: float,
    ) -> FeedPage:
        """Return the next page of the feed as soon as it has a change, or an empty page after the timeout.

        It calls `authenticate` before every read, since the token may be revoked during the wait.
        """

        def read_page(tx: Transaction) -> FeedPage:
            return change_feed.list_changes(tx, authenticate(tx), store_id, change_filter, position, limit)

        deadline = asyncio.get_running_loop().time() + timeout_seconds
        with self._register_waiter(store_id) as waiter:
            while True:
                page = await self._db.read(read_page)
                waiter.seen_seq, position = page.seq, page.position
                if page.items or not timeout_seconds or self._is_closing:
                    return page
                try:
                    async with asyncio.timeout_at(deadline):
                        await waiter.changed.wait()
                except TimeoutError:
                    return page
                waiter.changed.clear()

    @contextmanager
    def _register_waiter(self, store_id: str) -> Iterator[_Waiter]:
        waiter = _Waiter()
        self._waiters.setdefault(store_id, set()).add(waiter)
        self._has_waiters.set()
        try:
            yield waiter
        finally:
            self._waiters[store_id].remove(waiter)
            if not self._waiters[store_id]:
                del self._waiters[store_id]

    def close(self) -> None:
        """Wake all waiters so that long polls return before shutdown."""
        self._is_closing = True
        self._wake_waiters(set(self._waiters))

    def _wake_waiters(self, store_ids: set[str]) -> None:
        for store_id in store_ids:
            for waiter in self._waiters.get(store_id, ()):
                waiter.changed.set()

    async def poll_forever(self) -> None:
        while await self._has_waiters.wait():
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            if not self._waiters:
                self._has_waiters.clear()
                continue
            with suppress(Unavailable):
                await self._poll_stores()

    async def _poll_stores(self) -> None:
        store_ids = list(self._waiters)
        counters = await self._db.read(lambda tx: stores.fetch_counters(tx, store_ids))
        for store_id in store_ids:
            for waiter in self._waiters.get(store_id, ()):
                if store_id not in counters or counters[store_id].seq > waiter.seen_seq:
                    waiter.changed.set()
