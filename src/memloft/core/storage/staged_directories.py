"""Finding the staged paths under a directory, at a cost that does not depend on the commit's other paths."""

from bisect import bisect_left, insort
from itertools import islice
from typing import Any

from memloft.text.paths import get_directory_range

_MAX_SINGLE_INSERTIONS = 200  # beyond this, sorting the whole list again is faster


class DirectoryIndex:
    """A sorted copy of the keys of `by_path`, which may gain keys but not lose any."""

    def __init__(self, by_path: dict[str, Any]) -> None:
        self.listed_count = 0  # the total of all results
        self._by_path = by_path
        self._sorted_paths: list[str] = []

    def list_paths(self, directory: str) -> list[str]:
        paths = self._sorted_paths
        new_paths = list(islice(reversed(self._by_path), len(self._by_path) - len(paths)))
        if len(new_paths) > _MAX_SINGLE_INSERTIONS:
            paths += new_paths
            paths.sort()
        else:
            for path in new_paths:
                insort(paths, path)
        start, end = (bisect_left(paths, bound) for bound in get_directory_range(directory))
        self.listed_count += end - start
        return paths[start:end]
