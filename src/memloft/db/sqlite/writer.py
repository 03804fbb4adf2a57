"""The writer thread, which group-commits all queued writes with one fsync."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from memloft.db import schema
from memloft.db.interface import CommitEvent, Transaction, check_queue_depth, check_queue_timeout
from memloft.db.sqlite.checkpoints import Checkpointer
from memloft.db.sqlite.connection import SQLiteTransaction, open_connection, translate_error
from memloft.errors import MemloftError

_MAX_BATCH_SECONDS = 0.02


@dataclass(slots=True)
class _QueuedWrite:
    operation: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    queued_at: float
    result: Any = None
    error: BaseException | None = None


class Writer:
    def __init__(
        self, file: Path, policy: schema.SchemaPolicy | None, on_commit: Callable[[list[CommitEvent]], None]
    ) -> None:
        self.is_committing = False
        self._on_commit = on_commit
        self._queue: SimpleQueue[_QueuedWrite | None] = SimpleQueue()  # None stops the thread
        self._fairness_lock = open_connection(file.with_suffix(".gate"))
        self._fairness_lock.pragma("journal_mode", "OFF")
        self._tx = SQLiteTransaction(file, cache_mib=16)
        if policy:
            self._prepare_database(policy)
        self._checkpointer = Checkpointer(file, self._tx.connection)
        self._thread = threading.Thread(target=self._process_queue, name="memloft-writer", daemon=True)
        self._thread.start()

    def _prepare_database(self, policy: schema.SchemaPolicy) -> None:
        with self._hold_fairness_lock():
            self._tx.execute_script("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE")
        try:
            schema.prepare_schema(self._tx, policy)
            self._tx.execute("COMMIT")
        finally:
            self._tx.roll_back()

    @property
    def queue_depth(self) -> int:
        return self._queue.qsize()

    def submit_write[T](self, operation: Callable[[Transaction], T]) -> asyncio.Future[T]:
        check_queue_depth(self.queue_depth)
        future = asyncio.get_running_loop().create_future()
        self._queue.put(_QueuedWrite(operation, future, time.monotonic()))
        return future

    def close(self) -> None:
        """Finish the queued writes first."""
        self._queue.put(None)
        self._thread.join()
        self._checkpointer.close()
        self._tx.connection.close()
        self._fairness_lock.close()

    @contextmanager
    def _hold_fairness_lock(self) -> Iterator[None]:
        """Hold the write lock of a second, empty database while waiting for the write lock of the real one.

        A busy process reacquires the real lock as soon as it releases it, which could starve a process that polls.
        It cannot do so while the polling process holds the fairness lock.
        """
        self._fairness_lock.execute("BEGIN IMMEDIATE")
        try:
            yield
        finally:
            self._fairness_lock.execute("ROLLBACK")

    def _process_queue(self) -> None:
        try:
            while oldest := self._queue.get():
                try:
                    check_queue_timeout(oldest.queued_at)  # the rest of its batch has waited less
                except MemloftError as error:
                    oldest.error = error
                    self._schedule_results([oldest], [])
                else:
                    self.is_committing = True
                    self._commit_batch(chain([oldest], self._drain_queue()))
                    self.is_committing = False
        except BaseException as error:
            # Without this thread every write would hang. Exiting loses no acknowledged write, and workers respawn.
            logging.getLogger("memloft").critical("Exiting because the writer thread failed: %s", type(error).__name__)
            os._exit(1)

    def _drain_queue(self) -> Iterator[_QueuedWrite]:
        deadline = time.monotonic() + _MAX_BATCH_SECONDS
        while not self._queue.empty() and time.monotonic() < deadline:
            if (write := self._queue.get()) is None:
                self._queue.put(None)
                return
            yield write

    def _commit_batch(self, writes: Iterator[_QueuedWrite]) -> None:
        """Run `writes` in one transaction.

        If it rolls back, each write is run again alone. That includes a rejected write, since its error may have been
        caused by a change that was rolled back.
        """
        batch = [next(writes)]
        self._tx.commit_events = []
        try:
            with self._hold_fairness_lock():
                self._tx.execute("BEGIN IMMEDIATE")
            schema.reject_newer_schema(self._tx.fetch_value(schema.SELECT_VERSION))
            self._run_write(batch[0])
            for write in writes:
                batch.append(write)
                self._run_write(write)
            self._tx.execute("COMMIT")
        except Exception as error:
            self._tx.roll_back()
            if len(batch) > 1:
                for write in batch:
                    self._commit_batch(iter([write]))
                return
            batch[0].error = translate_error(error)
            self._tx.commit_events = []
        self._schedule_results(batch, self._tx.commit_events)

    def _run_write(self, write: _QueuedWrite) -> None:
        """There are no savepoints: nearly every rejection precedes the write's first change, and needs no rollback."""
        change_count = self._tx.connection.total_changes()
        try:
            write.result, write.error = write.operation(self._tx), None
        except MemloftError as error:
            if self._tx.connection.total_changes() != change_count:
                raise
            write.error = error

    def _schedule_results(self, batch: list[_QueuedWrite], events: list[CommitEvent]) -> None:
        with suppress(RuntimeError):  # the event loop is closed, as after Ctrl-C, so nothing awaits the futures
            batch[0].future.get_loop().call_soon_threadsafe(self._deliver_results, batch, events)

    def _deliver_results(self, batch: list[_QueuedWrite], events: list[CommitEvent]) -> None:
        for write in batch:
            if write.future.cancelled():
                continue
            if write.error:
                write.future.set_exception(write.error)
            else:
                write.future.set_result(write.result)
        self._on_commit(events)
