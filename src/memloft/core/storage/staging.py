"""The changes of one commit before it is written. Each operation sees the effects of the earlier ones."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from memloft.core import json_columns
from memloft.core.storage import path_overlaps
from memloft.core.storage.memories import ALL_COLUMNS, COLUMNS_WITHOUT_CONTENT, Memory
from memloft.core.storage.memory_cache import MemoryCache
from memloft.core.storage.staged_directories import DirectoryIndex
from memloft.core.storage.staged_memory import StagedMemory as StagedMemory
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import Invalid, NotFound, PathConflict, PreconditionFailed
from memloft.text import limits
from memloft.text.limits import encode_content
from memloft.text.paths import get_directory_range, get_next_key, list_ancestors

_MAX_CACHED_PATHS = 8


class StagingArea:
    """An overlay on a store. Paths passed to it must be normalized.

    A small commit reads whole rows through `cache`, which a batch shares. A large one reads rows in bulk and without
    content, which is loaded only when it is used.

    `operation_index` is the operation being applied, or the one that caused a path conflict.
    """

    _directory_index: DirectoryIndex | None = None
    _edited_bytes = 0

    def __init__(self, tx: Transaction, store: Store, cache: MemoryCache | None = None) -> None:
        self.tx = tx
        self.cache = cache or MemoryCache(tx)
        self.store = store
        self.operation_index = 0
        self.touched: dict[StagedMemory, None] = {}  # ordered by when each took or left its path
        self._by_id: dict[str, StagedMemory] = {}
        self._by_path: dict[str, StagedMemory | None] = {}
        self._overlaps: dict[str, Memory | None] = {}  # once it has any, all paths are read in bulk

    # Reading

    @property
    def is_bulk(self) -> bool:
        return bool(self._overlaps)

    def load_paths(self, paths: Iterable[str]) -> None:
        """Prefetch what placing memories at `paths` needs."""
        keys = [(self.store.key, path) for path in paths]
        if self._overlaps or len(keys) > _MAX_CACHED_PATHS:
            self.load_paths_in_bulk(path for _, path in keys)
        else:
            self.cache.load_paths(keys)

    def load_paths_in_bulk(self, paths: Iterable[str]) -> None:
        if new_paths := {path: None for path in paths if path not in self._overlaps}:
            self._overlaps |= path_overlaps.fetch_overlaps(self.cache, self.store.key, new_paths)

    def _track_memory(self, memory: Memory) -> StagedMemory:
        if not (entry := self._by_id.get(memory.id)):
            fetch_row = None if memory.content else partial(_fetch_row, self.cache, self.store.key)
            entry = StagedMemory(memory, memory.id, memory.path, None, memory.metadata, fetch_row)
            self._by_id[memory.id] = self._by_path[memory.path] = entry
        elif memory.content:
            entry.before = memory
        return entry

    def find_by_path(self, path: str) -> StagedMemory | None:
        if path in self._by_path:
            return self._by_path[path]
        memory = self._find_overlap(path) if self._overlaps else self.cache.find_by_path((self.store.key, path))
        return self._track_memory(memory) if memory and memory.path == path else None

    def _find_overlap(self, path: str) -> Memory | None:
        """The stored memory at `path`, at an ancestor, or first under it."""
        if path not in self._overlaps:
            self.load_paths_in_bulk([path])
        return self._overlaps[path]

    def has_descendants(self, directory: str) -> bool:
        return self._find_stored_descendant(directory) is not None

    def list_descendants(self, directory: str) -> list[StagedMemory]:
        """Sorted by path. Raise `Invalid` if the commit's listings overlap too much, since each costs its full size."""
        for memory in path_overlaps.iterate_range(self.cache, self.store.key, *get_directory_range(directory)):
            self._track_memory(memory)
        index = self._directory_index = self._directory_index or DirectoryIndex(self._by_path)
        paths = index.list_paths(directory)
        limit = max(limits.MAX_DIRECTORY_PATHS, limits.MAX_DIRECTORY_PATHS_PER_MEMORY * len(self._by_id))
        if index.listed_count > limit:
            message = f"The directory operations overlap, and cover more than {limit} paths. Split the commit."
            raise Invalid(message, code="commit_too_large")
        return [entry for path in paths if (entry := self._by_path[path])]

    def load_memories(self, memory_ids: Iterable[str], *, content: bool = True) -> list[StagedMemory]:
        """Those of `memory_ids` that are live. Without `content`, it is left for `load_contents` or first use."""
        if not content:
            rows = _fetch_rows(self.cache, self.store.key, COLUMNS_WITHOUT_CONTENT, memory_ids)
            return list(map(self._track_memory, rows))
        keys = [(self.store.key, memory_id) for memory_id in memory_ids]
        self.cache.load_ids(keys)
        return [self._track_memory(memory) for key in keys if (memory := self.cache.find_by_id(key))]

    def load_contents(self, entries: Iterable[StagedMemory]) -> None:
        """Prefetch the stored content. A memory that is rewritten without it stores a full copy instead of a splice."""
        memory_ids = {entry.before.id for entry in entries if entry.before and not entry.before.has_content}
        for memory in _fetch_rows(self.cache, self.store.key, ALL_COLUMNS, memory_ids):
            self._track_memory(memory)

    def find_memory(self, memory_id: str) -> StagedMemory | None:
        memory = self.cache.find_by_id((self.store.key, memory_id))
        return self._track_memory(memory) if memory else None

    def get_memory(self, memory_id: str) -> StagedMemory:
        if entry := self.find_memory(memory_id):
            return entry
        raise NotFound.for_id("Memory", memory_id)

    def require_unchanged(self, path: str, seq: int) -> None:
        """Raise if a stored memory at or under `path` was written after `seq`. Staged changes do not count."""
        sql = "SELECT path FROM memories WHERE store = ? AND path >= ? AND path < ? AND seq > ? LIMIT 1"
        ranges = [(path, get_next_key(path)), get_directory_range(path)]
        if changed := self.cache.fetch_batch(sql, [(self.store.key, *bounds, seq) for bounds in ranges]):
            raise PreconditionFailed(f"'{changed[0][0]}' was created, changed or moved there after seq {seq}.")

    # Changing

    def create_memory(self, path: str, content: str, metadata: str = json_columns.EMPTY_OBJECT) -> StagedMemory:
        entry = StagedMemory(None, None, None, "", metadata)
        self.move_memory(entry, path)
        self.write_content(entry, content)
        return entry

    def undelete_memory(self, memory_id: str, path: str) -> StagedMemory:
        """Stage a deleted memory again, with its ID and history and with empty content."""
        entry = StagedMemory(None, memory_id, None, "", json_columns.EMPTY_OBJECT)
        self.move_memory(entry, path)
        return entry

    def write_content(self, entry: StagedMemory, content: str, metadata: str | None = None) -> None:
        encode_content(content)
        self.restore_content(entry, content, metadata or entry.metadata)

    def restore_content(self, entry: StagedMemory, content: str | None, metadata: str) -> None:
        """For content from the store's own history. The size limit does not apply: an erasure may have exceeded it.

        A `content` of None restores the content of `entry.before`, without loading it.
        """
        entry.new_content, entry.metadata = content, metadata
        self.touched[entry] = None

    def open_buffer(self, entry: StagedMemory) -> bytearray:
        """The content in UTF-8, to edit in place. Raise `Invalid` if the commit edits too much stored content."""
        if isinstance(buffer := entry.new_content, bytearray):
            return buffer
        if buffer is None and entry.before:
            self._edited_bytes += entry.before.size
            if self._edited_bytes > limits.MAX_EDITED_BYTES:
                raise Invalid(
                    f"The files that append and replace edit total more than {limits.MAX_EDITED_BYTES} bytes. "
                    "Split the commit.",
                    code="commit_too_large",
                )
        buffer = entry.new_content = bytearray(entry.content, "utf-8")
        self.touched[entry] = None
        return buffer

    def move_memory(self, entry: StagedMemory, path: str) -> None:
        if (occupant := self.find_by_path(path)) is entry:
            return
        if occupant:
            raise _build_path_conflict(f"A memory already exists at '{path}'.", occupant)
        self.delete_memory(entry)
        entry.path = path
        self._by_path[path] = entry

    def delete_memory(self, entry: StagedMemory) -> None:
        if entry.path is not None:
            self._by_path[entry.path] = None
        entry.path = None
        entry.operation_index = self.operation_index
        self.touched.pop(entry, None)
        self.touched[entry] = None

    # Conflicts between files and directories

    def check_path_conflicts(self) -> None:
        for entry, conflict in self.find_path_conflicts():
            self.operation_index = entry.operation_index
            raise conflict

    def find_path_conflicts(self) -> Iterator[tuple[StagedMemory, PathConflict]]:
        """The entries whose new paths would make one name both a file and a directory."""
        placed = {e.path: e for e in self.touched if e.path and (e.before is None or e.before.path != e.path)}
        self.load_paths(placed)
        enclosing_paths = path_overlaps.find_enclosing_paths(placed) if self._overlaps else {}
        for path, entry in placed.items():
            ancestor = placed[enclosing_paths[path]] if path in enclosing_paths else self._find_ancestor_file(path)
            if other := ancestor or self._find_stored_descendant(path):
                if other.path in placed and other.operation_index > entry.operation_index:
                    entry, other = other, entry
                message = f"'{entry.path}' conflicts with '{other.path}': a name cannot be both a file and a directory."
                yield entry, _build_path_conflict(message, other)

    def _find_ancestor_file(self, path: str) -> StagedMemory | None:
        """In bulk, only a stored memory that the staged changes leave in place."""
        if self._overlaps:
            memory = self._find_overlap(path)
            return self.find_by_path(memory.path) if memory and path.startswith(memory.path + "/") else None
        for directory in list_ancestors(path):
            if entry := self.find_by_path(directory):
                return entry
        return None

    def _find_stored_descendant(self, path: str) -> StagedMemory | None:
        """A stored memory under `path/` that the staged changes leave there."""
        key = self.store.key
        first = self._find_overlap(path) if self._overlaps else self.cache.find_first_descendant((key, path))
        if not first or not first.path.startswith(prefix := path + "/"):
            return None
        others = path_overlaps.iterate_range(self.cache, key, get_next_key(first.path), get_directory_range(path)[1])
        entries = map(self._track_memory, chain([first], others))
        return next((entry for entry in entries if entry.path and entry.path.startswith(prefix)), None)


def _fetch_rows(cache: MemoryCache, store_key: int, columns: str, memory_ids: Iterable[str]) -> list[Memory]:
    sql = f"SELECT {columns} FROM memories WHERE store = ? AND id = ?"
    return [Memory(*row) for row in cache.fetch_batch(sql, [(store_key, memory_id) for memory_id in memory_ids])]


def _fetch_row(cache: MemoryCache, store_key: int, memory_id: str) -> Memory:
    return _fetch_rows(cache, store_key, ALL_COLUMNS, [memory_id])[0]


def _build_path_conflict(message: str, other: StagedMemory) -> PathConflict:
    return PathConflict(message, conflicting_path=other.path, conflicting_memory_id=other.id)
