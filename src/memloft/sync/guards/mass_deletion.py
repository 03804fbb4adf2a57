"""Detects mass deletions, including those that are spread over consecutive syncs."""

import time
from collections.abc import Collection

_BURST_TIMEOUT_SECONDS = 30


def is_mass_deletion(deletion_count: int, file_count: int) -> bool:
    """Whether the deletions are more likely an accident, such as a branch switch, than intended."""
    return (
        deletion_count >= 100
        or (deletion_count >= 10 and deletion_count > file_count / 4)
        or (deletion_count >= 3 and deletion_count >= file_count / 2)
        or deletion_count == file_count > 1
    )


def format_mass_deletion_reason(count: int, side: str) -> str:
    return f"{count:,} files would be deleted in the {side}. To confirm, pass --allow-deletes."


class DeletionGuard:
    """Counts one side's deletions. A burst is a series of them with pauses under `_BURST_TIMEOUT_SECONDS`."""

    def __init__(self) -> None:
        self._initial_paths: set[str] = set()
        self._deleted_paths: set[str] = set()
        self._expires_at = 0.0

    def count_held_deletions(self, paths: Collection[str], synced_paths: Collection[str]) -> int:
        """The size of the mass deletion that deleting `paths` would be part of, or 0 if they may be deleted."""
        if not paths:
            self._expires_at = min(self._expires_at, time.monotonic() + _BURST_TIMEOUT_SECONDS)
            return 0
        if time.monotonic() > self._expires_at:
            self._initial_paths, self._deleted_paths = set(synced_paths), set()
        # Files that were created during the burst, or were restored, do not accumulate.
        burst = self._initial_paths.intersection(paths) | self._deleted_paths.difference(synced_paths)
        if is_mass_deletion(len(paths), len(synced_paths)) or is_mass_deletion(len(burst), len(self._initial_paths)):
            self._expires_at = float("inf")  # waiting must not release the rest of the burst
            return len(burst.union(paths))
        self._deleted_paths = burst
        self._expires_at = time.monotonic() + _BURST_TIMEOUT_SECONDS
        return 0
