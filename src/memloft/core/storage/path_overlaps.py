"""Queries for commits that concern many paths. They read no content, and their number is independent of path depth."""

from collections.abc import Collection, Iterable, Iterator

from memloft.core.storage.memories import COLUMNS_WITHOUT_CONTENT, Memory
from memloft.core.storage.memory_cache import MemoryCache
from memloft.text.delta import compute_splice
from memloft.text.paths import get_directory_range, get_next_key

_PAGE_SIZE = 1000
_MIN_PATHS_FOR_SPAN_CHECK = 64

_SELECT = f"SELECT ?2, {COLUMNS_WITHOUT_CONTENT} FROM memories WHERE store = ?1"
_SELECT_IN_RANGE = f"{_SELECT} AND path >= ?2 AND path < ?3 ORDER BY path"
_SELECT_PREDECESSOR = f"{_SELECT} AND path <= ?2 ORDER BY path DESC LIMIT 1"


def fetch_overlaps(cache: MemoryCache, store_key: int, paths: Collection[str]) -> dict[str, Memory | None]:
    """For each path, the stored memory at it, at one of its ancestors, or first under it.

    No stored name is both a file and a directory, so at most one of the three cases applies.
    """
    first_memories = {}
    if len(paths) < _MIN_PATHS_FOR_SPAN_CHECK or _is_span_occupied(cache, store_key, paths):
        ranges = [bounds for path in paths for bounds in ((path, get_next_key(path)), get_directory_range(path))]
        first_memories = _fetch_first_in_ranges(cache, store_key, ranges)
    overlaps = {path: first_memories.get(path) or first_memories.get(path + "/") for path in paths}
    parents = {path: path.rpartition("/")[0] for path, memory in overlaps.items() if not memory}
    files = _fetch_enclosing_files(cache, store_key, set(parents.values()) - {""})
    return overlaps | {path: files[parent] for path, parent in parents.items() if parent in files}


def _is_span_occupied(cache: MemoryCache, store_key: int, paths: Collection[str]) -> bool:
    """Whether any memory sorts among `paths` and their descendants. None does if a directory moves to a new name."""
    return bool(_fetch_first_in_ranges(cache, store_key, [(min(paths), max(path + "0" for path in paths))]))


def _fetch_first_in_ranges(cache: MemoryCache, store_key: int, ranges: Iterable[tuple[str, str]]) -> dict[str, Memory]:
    """The first memory of each range that has one, by the range's lower bound."""
    rows = cache.fetch_batch(f"{_SELECT_IN_RANGE} LIMIT 1", [(store_key, *bounds) for bounds in ranges])
    return {low: Memory(*columns) for low, *columns in rows}


def _fetch_enclosing_files(cache: MemoryCache, store_key: int, directories: set[str]) -> dict[str, Memory]:
    """For each of `directories` that has one, the memory at it or at one of its ancestors.

    If `a` is a file, nothing is under `a/`, so the last path up to `a/b/c` is `a` or a sibling such as `a.md`. The
    prefix that a directory shares with its predecessor is therefore the only candidate.
    """
    candidates = {}
    for directory, _, predecessor, *_ in cache.fetch_batch(_SELECT_PREDECESSOR, [(store_key, d) for d in directories]):
        prefix = directory[: compute_splice(directory, predecessor).offset]
        if f"{directory}/".startswith(f"{prefix}/"):
            candidates[directory] = prefix
    files = _fetch_first_in_ranges(cache, store_key, {(path, get_next_key(path)) for path in candidates.values()})
    return {directory: files[path] for directory, path in candidates.items() if path in files}


def iterate_range(cache: MemoryCache, store_key: int, low: str, high: str) -> Iterator[Memory]:
    """The stored memories with `low <= path < high`, in path order."""
    while True:
        rows = cache.fetch_batch(f"{_SELECT_IN_RANGE} LIMIT (SELECT {_PAGE_SIZE})", [(store_key, low, high)])
        page = sorted((Memory(*row[1:]) for row in rows), key=lambda memory: memory.path)
        yield from page
        if len(page) < _PAGE_SIZE:
            return
        low = get_next_key(page[-1].path)


def find_enclosing_paths(paths: Iterable[str]) -> dict[str, str]:
    """For each of `paths` that is under another, the outermost of those."""
    enclosing_paths, outer_directory = {}, "/"
    for directory in sorted(path + "/" for path in paths):
        if directory.startswith(outer_directory):
            enclosing_paths[directory[:-1]] = outer_directory[:-1]
        else:
            outer_directory = directory
    return enclosing_paths
