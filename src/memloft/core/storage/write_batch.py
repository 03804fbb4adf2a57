"""Running several writes in one transaction. They share locks, queries and inserts, and each is its own commit."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.storage import stores
from memloft.core.storage.idempotency import IdempotentRequest, ResponseCache
from memloft.core.storage.memory_cache import MemoryCache
from memloft.core.storage.staging import StagingArea
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import MemloftError, NotFound

_MAX_BATCH_SECONDS = 0.02


class StoreWrite[T](Struct, gc=False):
    """One commit that has yet to be made. `apply` stages it and calls `queue_commit`, and runs no SQL of its own.

    `paths` and `memory_ids` are what it will probably read. A write that `is_large` runs in its own transaction.
    """

    caller: Caller
    store_id: str
    apply: Callable[[StagingArea], T]
    paths: Sequence[str] = ()
    memory_ids: Sequence[str] = ()
    is_large: bool = False
    idempotent_request: IdempotentRequest | None = None

    @property
    def store_ref(self) -> stores.StoreRef:
        return self.caller.account, self.store_id

    def make_idempotent(self, request: IdempotentRequest, encode_response: Callable[[T], str]) -> StoreWrite[str]:
        def apply(staging: StagingArea) -> str:
            return encode_response(self.apply(staging))

        return StoreWrite(self.caller, self.store_id, apply, self.paths, self.memory_ids, self.is_large, request)


def run_batch(writes: Sequence[StoreWrite[Any]], tx: Transaction) -> list[Any]:
    """Return each write's result or `MemloftError`, exactly as if they had run one after another.

    When its time is up, it returns fewer results than `writes`. The remaining writes have not run.
    """
    batch, outcomes = _Batch(tx, writes), []
    deadline = time.monotonic() + _MAX_BATCH_SECONDS
    for write in writes:
        outcomes.append(batch.run_write(write))
        if time.monotonic() > deadline:
            break
    batch.cache.pending_rows.flush()
    return outcomes


class _Batch:
    def __init__(self, tx: Transaction, writes: Sequence[StoreWrite[Any]]) -> None:
        self._tx = tx
        self._responses = ResponseCache(tx, [write.idempotent_request for write in writes if write.idempotent_request])
        self._stores = stores.lock_stores(tx, {write.store_ref for write in writes})
        self._authorized: set[tuple[str, str]] = set()
        self.cache = MemoryCache(tx)
        keyed = [(store.key, write) for write in writes if (store := self._stores.get(write.store_ref))]
        self.cache.load_paths([(key, path) for key, write in keyed for path in write.paths])
        self.cache.load_ids([(key, id) for key, write in keyed for id in write.memory_ids])

    def run_write(self, write: StoreWrite[Any]) -> Any:
        """A rejection must precede the write's commit. A later one is raised, so that the transaction rolls back."""
        store = self._stores.get(write.store_ref)
        seq = store and store.seq
        try:
            if request := write.idempotent_request:
                return self._responses.execute_once(request, lambda: self._apply_write(write, store))
            return self._apply_write(write, store)
        except MemloftError as error:
            if store and store.seq != seq:
                raise
            return error

    def _apply_write[T](self, write: StoreWrite[T], store: Store | None) -> T:
        if (grant := (write.caller.id, write.store_id)) not in self._authorized:
            authorize(self._tx, write.caller, Permission.WRITE_MEMORIES, store_id=write.store_id)
            self._authorized.add(grant)
        if store is None:
            raise NotFound.for_id("Store", write.store_id)
        return write.apply(StagingArea(self._tx, store, self.cache))
