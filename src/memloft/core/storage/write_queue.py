"""Queueing writes by store, and choosing which of them share a transaction.

A store is in at most one running transaction of a process, and its later writes wait for the next one. A shared
transaction serves many stores, and so waits for no lock. If one is held, each store continues in its own transaction.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine
from enum import Enum, auto
from functools import partial
from typing import Any

from msgspec import Struct

from memloft.core.storage.stores import StoreRef
from memloft.core.storage.write_batch import StoreWrite, run_batch
from memloft.db import Database, LockTimeout
from memloft.db.interface import check_queue_depth, check_queue_timeout
from memloft.errors import MemloftError, Unavailable

_MAX_BATCH_SIZE = 64
# Under heavy load, a short delay doubles the size of batches. Under light load, nothing is delayed.
_MIN_BATCH_SIZE_FOR_DELAY, _MAX_DELAY_SECONDS = 8, 0.005


class _Isolation(Enum):
    """What a write's transaction is limited to."""

    NONE = auto()
    STORE = auto()
    WRITE = auto()


class _QueuedWrite(Struct, gc=False):
    write: StoreWrite[Any]
    future: asyncio.Future[Any]
    isolation: _Isolation
    queued_at: float

    def resolve(self, outcome: Any) -> None:
        if self.future.cancelled():
            return
        if isinstance(outcome, Exception):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


class WriteQueue:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.batch_listeners: list[Callable[[int], None]] = []  # called with the size of each committed batch
        self._ready: dict[StoreRef, deque[_QueuedWrite]] = {}  # the longest wait first
        self._running: dict[StoreRef, deque[_QueuedWrite]] = {}  # the writes that wait for a store's transaction
        self._is_dispatching = False
        self._awaited_count = 0
        self._has_full_batch = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def depth(self) -> int:
        return sum(map(len, [*self._ready.values(), *self._running.values()]))

    def submit[T](self, write: StoreWrite[T]) -> asyncio.Future[T]:
        """The future resolves once the write is durable. The depth limit is per store, so that it harms no other."""
        if (queue := self._running.get(ref := write.store_ref)) is None:
            queue = self._ready.setdefault(ref, deque())
        check_queue_depth(len(queue))
        future = asyncio.get_running_loop().create_future()
        isolation = _Isolation.WRITE if write.is_large else _Isolation.NONE
        queue.append(_QueuedWrite(write, future, isolation, time.monotonic()))
        self._awaited_count -= 1
        if self._awaited_count == 0:
            self._has_full_batch.set()
        self._start_dispatcher()
        return future

    def _start_dispatcher(self) -> None:
        if self._ready and not self._is_dispatching:
            self._is_dispatching = True
            self._start_task(self._dispatch_ready_writes())

    def _start_task(self, coroutine: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)

    async def _dispatch_ready_writes(self) -> None:
        try:
            while self._ready:
                shared: list[_QueuedWrite] = []
                while self._ready and len(shared) < _MAX_BATCH_SIZE:
                    batch = self._take_store_batch()
                    if batch[0].isolation is _Isolation.NONE:
                        shared += batch
                    else:
                        self._start_task(self._run_isolated(batch))
                if shared:
                    started_at = time.monotonic()
                    await self._run_transaction(shared, wait_for_locks=False)
                    if _MIN_BATCH_SIZE_FOR_DELAY <= len(shared) < _MAX_BATCH_SIZE:
                        duration_seconds = time.monotonic() - started_at
                        await self._wait_for_writers(len(shared), min(2 * duration_seconds, _MAX_DELAY_SECONDS))
        finally:
            self._is_dispatching = False

    async def _wait_for_writers(self, answered_count: int, timeout_seconds: float) -> None:
        """Let the clients that were just answered join the waiting writes. Otherwise two groups take turns."""
        self._awaited_count = answered_count
        self._has_full_batch.clear()
        timer = asyncio.get_running_loop().call_later(timeout_seconds, self._has_full_batch.set)
        await self._has_full_batch.wait()
        timer.cancel()

    def _take_store_batch(self) -> list[_QueuedWrite]:
        ref = next(iter(self._ready))
        queue = self._running[ref] = self._ready.pop(ref)
        batch = [queue.popleft()]
        while (
            queue and len(batch) < _MAX_BATCH_SIZE and _Isolation.WRITE not in (batch[0].isolation, queue[0].isolation)
        ):
            batch.append(queue.popleft())
        return batch

    async def _run_isolated(self, batch: list[_QueuedWrite]) -> None:
        await self._run_transaction(batch, wait_for_locks=True)
        self._start_dispatcher()

    async def _run_transaction(self, batch: list[_QueuedWrite], *, wait_for_locks: bool) -> None:
        """Resolve each write, or return it to the front of its store's queue."""
        refs = dict.fromkeys(queued.write.store_ref for queued in batch)
        batch, outcomes = list(filter(_check_age, batch)), []
        try:
            if batch:
                operation = partial(run_batch, [queued.write for queued in batch])
                outcomes = await self._db.write(operation, wait_for_locks=wait_for_locks)
                for listener in self.batch_listeners:
                    listener(len(outcomes))
        except Exception as error:
            if isolation := _choose_retry_isolation(error, len(batch), wait_for_locks):
                for queued in batch:
                    queued.isolation = isolation
            else:
                outcomes = [error] * len(batch)
        for queued, outcome in zip(batch, outcomes, strict=False):
            queued.resolve(outcome)
        for queued in reversed(batch[len(outcomes) :]):
            self._running[queued.write.store_ref].appendleft(queued)
        for ref in refs:
            if queue := self._running.pop(ref):
                self._ready[ref] = queue


def _check_age(queued: _QueuedWrite) -> bool:
    """Reject the write, and return False, if it has waited too long."""
    try:
        check_queue_timeout(queued.queued_at)
    except MemloftError as error:
        queued.resolve(error)
        return False
    return True


def _choose_retry_isolation(error: Exception, batch_size: int, waited_for_locks: bool) -> _Isolation | None:
    """How to run the writes of a failed transaction again, or None if each would get the same error."""
    if isinstance(error, LockTimeout) and not waited_for_locks:
        return _Isolation.STORE
    is_database_down = isinstance(error, Unavailable) and error.code != "disk_full"
    return None if is_database_down or batch_size == 1 else _Isolation.WRITE
