"""Search's entry point. A store's index is built on first use, and updated by `seq` before each search.

All indexing and ranking runs in a thread, on one snapshot of the database. The libraries and the model are loaded
there too, by the first search.
"""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from threading import Event, Lock
from typing import NamedTuple

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.ids import to_microseconds
from memloft.core.storage import content_scans, stores
from memloft.core.storage.stores import Store
from memloft.db import Database, Transaction
from memloft.errors import Invalid, NotFound
from memloft.model import Hit, SearchMode, SearchResults, to_datetime
from memloft.text.limits import DEFAULT_SEARCH_MEMORY_MIB, MAX_QUERY_CHARS, MIB
from memloft.text.paths import get_prefix_range
lazy from memloft.core.search import model_files
lazy from memloft.core.search.analysis import find_highlights
lazy from memloft.core.search.embedding import EmbeddingModel
lazy from memloft.core.search.index import Index
lazy from memloft.core.search.query import Query
lazy from memloft.core.search.ranking import Match, Scope, rank_documents
lazy from memloft.core.search.snippets import build_snippet

NO_MODEL_NOTICE = "Only keywords were matched. To search by meaning too, run `memloft model install` on the server."

log = logging.getLogger("memloft")


class SearchRequest(NamedTuple):
    """`mode` None is hybrid if a model is installed. `since` and `until` are inclusive bounds on `updated_at`."""

    query: str
    limit: int
    mode: SearchMode | None = None
    since: datetime | None = None
    until: datetime | None = None
    highlight: bool = False


class Source(NamedTuple):
    """A store that the caller may read. Hits get `mount_point` before their paths, and omit `hidden_prefixes`."""

    store: Store
    prefix: str = ""
    mount_point: str = ""
    hidden_prefixes: tuple[str, ...] = ()

    def includes_path(self, path: str) -> bool:
        return path.startswith(self.prefix) and not path.startswith(self.hidden_prefixes)


type _OptionalIndex = Index | None  # `dataclass` evaluates annotations but not aliases, so numpy stays unloaded


class _BuildCancelled(Exception):
    pass


@dataclass
class _CachedIndex:
    """`index` reflects the store at `seq`. Only the holder of `lock` may use it."""

    store: Store
    index: _OptionalIndex = None
    seq: int = 0
    erasures: int = 0
    size_bytes: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def update(self, tx: Transaction, cancelled: Event | None = None) -> Index:
        """Start a snapshot, and update the index to it. Setting `cancelled` aborts a rebuild."""
        tx.snapshot()
        counters = stores.fetch_counters(tx, [self.store.id]).get(self.store.id)
        if counters is None:
            raise NotFound.for_id("Store", self.store.id)
        index, self.index = self.index, None  # a failure must not leave half of an update behind
        if index is None or index.needs_rebuild or counters.seq < self.seq:
            index = Index()
            memories = content_scans.stream_contents(tx, self.store)
            index.update([], _abort_when_set(cancelled, memories) if cancelled else memories)
        elif self.seq < counters.seq:
            changed_ids = content_scans.list_changed_memory_ids(tx, self.store, self.seq)
            index.update(changed_ids, content_scans.fetch_contents(tx, self.store, changed_ids))
        self.index, (self.seq, self.erasures) = index, counters
        return index


class Searcher:
    """Caches the most recently used indexes that fit in `memory_mib`, and always the last one used."""

    def __init__(self, db: Database, memory_mib: int = DEFAULT_SEARCH_MEMORY_MIB) -> None:
        self._db = db
        self._max_bytes = memory_mib * MIB
        self._cache: OrderedDict[str, _CachedIndex] = OrderedDict()
        self._used_bytes = 0
        self._model: EmbeddingModel | None = None
        self._model_path: Path | None = None
        self._model_lock = Lock()

    async def search_store(
        self, caller: Caller, store_id: str, request: SearchRequest, prefix: str = ""
    ) -> SearchResults:
        store = await self._db.read(lambda tx: stores.get_store(tx, caller, store_id, Permission.READ_MEMORIES))
        return await self.search([Source(store, get_prefix_range(prefix)[0])], request)

    async def search(self, sources: Sequence[Source], request: SearchRequest) -> SearchResults:
        """Rank the sources' memories together. The calling code has authorized each store for this request."""
        if len(request.query) > MAX_QUERY_CHARS:
            raise Invalid(f"The query exceeds the limit of {MAX_QUERY_CHARS} characters.", param="q")
        # Cancellation must not release the locks while the thread still uses the indexes.
        return await asyncio.shield(self._search_with_locks(sources, request))

    async def _search_with_locks(self, sources: Sequence[Source], request: SearchRequest) -> SearchResults:
        cached = [self._cache.setdefault(source.store.id, _CachedIndex(source.store)) for source in sources]
        async with AsyncExitStack() as locks:
            for entry in sorted(cached, key=lambda entry: entry.store.id):
                await locks.enter_async_context(entry.lock)
            results = await self._db.read_long(partial(self._run_search, sources, cached, request))
            for entry in cached:
                self._record_use(entry)
        return results

    def _run_search(
        self, sources: Sequence[Source], cached: list[_CachedIndex], request: SearchRequest, tx: Transaction
    ) -> SearchResults:
        model = None if request.mode == "keyword" else self._get_model()
        indexes = [entry.update(tx) for entry in cached]
        query = Query(request.query, indexes, model)
        since, until = (None if time is None else to_microseconds(time) for time in (request.since, request.until))
        scopes = [
            Scope(index, source.includes_path if source.prefix or source.hidden_prefixes else None, since, until)
            for source, index in zip(sources, indexes, strict=True)
        ]
        matches = rank_documents(scopes, query, request.limit + 1) if query.terms else []
        hits = _build_hits(tx, sources, matches[: request.limit])
        if request.highlight:
            terms = query.list_matching_terms()
            for hit in hits:
                hit.highlights = find_highlights(hit.snippet, terms)
        notice = NO_MODEL_NOTICE if model is None and request.mode != "keyword" else None
        mode: SearchMode = "hybrid" if model else "keyword"
        return SearchResults(hits, None, len(matches) > request.limit, mode, query.corrections, notice)

    def _get_model(self) -> EmbeddingModel | None:
        """The installed model. It is loaded again whenever another one is installed."""
        directory = model_files.get_model_directory()
        with self._model_lock:
            # An installation may replace the model, and remove its files, while it is being loaded.
            while (path := model_files.find_installed_model(directory)) != self._model_path:
                self._model, self._model_path = None, path
                try:
                    self._model = EmbeddingModel(path) if path else None
                except Exception as error:  # each file format has its own exception type, and keywords still work
                    if path == model_files.find_installed_model(directory):
                        log.error("The embedding model in %s cannot be loaded: %s", path, error)
            return self._model

    def _record_use(self, entry: _CachedIndex) -> None:
        if self._cache.get(entry.store.id) is entry:
            size_bytes = entry.index.size_bytes if entry.index else 0
            self._used_bytes += size_bytes - entry.size_bytes
            entry.size_bytes = size_bytes
            self._cache.move_to_end(entry.store.id)
        while self._used_bytes > self._max_bytes and len(self._cache) > 1:
            self._evict(next(iter(self._cache)))

    def _evict(self, store_id: str) -> None:
        if entry := self._cache.pop(store_id, None):
            self._used_bytes -= entry.size_bytes

    async def evict_erased_data(self) -> None:
        """Remove erased text from the indexes, even if their stores are not searched again."""
        if not (entries := list(self._cache.values())):
            return
        counters = await self._db.read(lambda tx: stores.fetch_counters(tx, [entry.store.id for entry in entries]))
        for entry in entries:
            if entry.store.id not in counters:
                self._evict(entry.store.id)
            elif entry.index and counters[entry.store.id].erasures > entry.erasures and not entry.lock.locked():
                await self._update_index(entry)

    async def preload_index(self, store: Store) -> None:
        """Build the index before the first search, without the model. Cancellation stops the thread too."""
        entry, cancelled = self._cache.setdefault(store.id, _CachedIndex(store)), Event()
        try:
            await asyncio.shield(self._update_index(entry, cancelled))
        finally:
            cancelled.set()
        self._record_use(entry)

    async def _update_index(self, entry: _CachedIndex, cancelled: Event | None = None) -> None:
        async with entry.lock:
            with suppress(NotFound, _BuildCancelled):
                await self._db.read_long(partial(entry.update, cancelled=cancelled))


def _abort_when_set[T](cancelled: Event, items: Iterable[T]) -> Iterator[T]:
    for item in items:
        if cancelled.is_set():
            raise _BuildCancelled
        yield item


def _build_hits(tx: Transaction, sources: Sequence[Source], matches: list[Match]) -> list[Hit]:
    """It reads the memories in batches, and retains only their snippets."""
    snippets = {}
    for scope, source in enumerate(sources):
        segments = {match.document.memory_id: match.segments for match in matches if match.scope == scope}
        for memory in content_scans.fetch_contents(tx, source.store, segments):
            snippets[memory.memory_id] = build_snippet(memory.content, *segments[memory.memory_id])
    return [
        Hit(
            sources[scope].mount_point + document.path,
            score,
            *snippets[document.memory_id],
            document.memory_id,
            sources[scope].store.id,
            to_datetime(document.updated_at),
        )
        for score, scope, document, _ in matches
    ]
