"""Erasure holds: prevents the upload of files that may contain text that the store has erased.

The state records which memories were erased and which files are held, never the erased text or a hash of it.
"""

import time
from datetime import UTC, datetime

from memloft.sync.guards.screening import Screening
from memloft.sync.local.directory import LocalDirectory
from memloft.sync.local.file_status import stat_file
from memloft.sync.local.git_history import find_commit_times
from memloft.sync.planner.steps import Step
from memloft.sync.remote import RemoteStore
from memloft.sync.state.database import Hold, SyncState


class ErasureGuard:
    """Screens the plans of one sync. `clean_hashes` identify content that was screened, released or merged."""

    def __init__(self, directory: LocalDirectory, remote: RemoteStore, state: SyncState) -> None:
        self._directory, self._remote, self._state = directory, remote, state
        self._started_at = time.time()
        # On a first sync, every file may come from an old copy of the directory.
        self._previous_sync_at = float(state.settings.get("synced_at", "inf"))
        self._erasure_count = state.erasure_count
        self._commit_times: dict[str, int] = {}
        self.clean_hashes: set[str] = set()

    def read_past_erasures(self, steps: list[Step]) -> None:
        """Read the erasures before the cursor that may concern a file to be uploaded.

        Erasing text that is no longer live marks an existing change, which is newer than any file with that text.
        """
        state = self._state
        if not (candidates := self._select_candidates(steps)):
            return
        self._commit_times = find_commit_times(self._directory.root, candidates)
        since = None
        if state.settings.get("feed_scanned"):
            new_paths = [path for path, step in candidates.items() if not step.base and path not in state.holds]
            modified_times = [stat_file(self._directory.root, path).modified_at for path in new_paths]
            oldest_time = min([*modified_times, *self._commit_times.values()], default=None)
            if oldest_time is None or oldest_time >= self._previous_sync_at:
                return
            since = datetime.fromtimestamp(max(oldest_time, 0), UTC)
        local_hashes = {self._directory.files[path].sha256 for path in candidates}
        erased_changes, stored_hashes = [], set()
        for change in self._remote.client.changes(self._remote.store_id, since=since):
            if change.erased:
                erased_changes.append(change)
            elif change.sha256 in local_hashes:  # an erasure recomputes the hashes of the versions that it rewrites
                stored_hashes.add(str(change.sha256))
        state.record_erasures(erased_changes)
        self._reset_after_new_erasure()
        self.clean_hashes |= stored_hashes
        state.update_settings(feed_scanned="1")

    def find_held_paths(self, steps: list[Step]) -> set[str]:
        """Record the holds, then drop the base copies of erased memories, which were the evidence for them."""
        state, directory = self._state, self._directory
        self._reset_after_new_erasure()
        held_paths = {step.local_path for step in steps if step.action == "hold"}
        held_paths |= {step.local_path for step in steps if step.sends_local_text and step.local_path in state.holds}
        candidates = {path: step for path, step in self._select_candidates(steps).items() if path not in held_paths}
        if candidates and (state.erasures or state.holds):
            screening = Screening(directory, self._remote, state, self._previous_sync_at, self._commit_times)
            held_paths |= screening.find_suspects(candidates, held_paths)
        self.clean_hashes |= {directory.files[path].sha256 for path in candidates.keys() - held_paths}
        holds = {path: hold for path, hold in state.holds.items() if directory.get_block_reason(path)}
        state.set_holds(holds | {path: Hold(*stat_file(directory.root, path)[:2]) for path in held_paths})
        # An unedited file is recognized by its hash until this plan overwrites it.
        state.drop_erased_bases(keep_hashes={step.base_path for step in steps if step.action == "pull"})
        if any(step.local_path not in held_paths for step in steps) or "synced_at" not in state.settings:
            state.update_settings(synced_at=str(self._started_at))
        return held_paths

    def _reset_after_new_erasure(self) -> None:
        if self._erasure_count != self._state.erasure_count:
            self._erasure_count = self._state.erasure_count
            self.clean_hashes.clear()

    def _select_candidates(self, steps: list[Step]) -> dict[str, Step]:
        return {
            step.local_path: step
            for step in steps
            if step.sends_local_text and step.local and step.local.sha256 not in self.clean_hashes
        }
