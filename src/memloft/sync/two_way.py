"""Two-way sync: scan both sides, plan and apply, in rounds until the sides are equal."""

import os
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from unicodedata import normalize

from memloft.errors import Conflict, Invalid
from memloft.model import Change
from memloft.sync.executor.apply import PlanExecutor
from memloft.sync.executor.preview import preview_steps
from memloft.sync.guards.erasure import ErasureGuard
from memloft.sync.guards.mass_deletion import DeletionGuard, format_mass_deletion_reason
from memloft.sync.guards.reverted_erasure import may_download_erased_text
from memloft.sync.local.directory import FileAccessError, FileChangedError, LocalDirectory
from memloft.sync.planner.reconcile import build_plan
from memloft.sync.planner.renames import detect_renames
from memloft.sync.planner.snapshots import BaseFile, LocalFile
from memloft.sync.planner.steps import Step
from memloft.sync.remote import RemoteStore
from memloft.sync.report import Omission, ProgressCallback, Report, ignore_progress
from memloft.sync.state import change_feed
from memloft.sync.state.database import SyncState

_MAX_ROUNDS = 6
_UPLOAD_HOLD_REASON = (
    "It may contain text that was erased from the store. "
    "Delete the file, or remove that text and pass --release with its path to upload it."
)
_DOWNLOAD_HOLD_REASON = (
    "The server was restored from a backup that predates an erasure of this memory. "
    "Erase the text again, or pass --release with its path to download it."
)


class TwoWaySync:
    """Syncs the directory `root` with `remote`. The watcher calls `run` repeatedly on one instance."""

    def __init__(
        self, remote: RemoteStore, root: Path, state: SyncState, progress: ProgressCallback = ignore_progress
    ) -> None:
        self.remote, self.state = remote, state
        self.directory = LocalDirectory(root, remote.prefix)
        self._progress = progress
        self._deletion_guards = {"store": DeletionGuard(), "directory": DeletionGuard()}
        binding = state.settings.get("store"), state.settings.get("prefix")
        if binding[0] and binding != (remote.store_id, remote.prefix):
            target = f"{binding[0]} under {binding[1]}" if binding[1] else binding[0]
            raise Conflict(f"{root} is synced with {target}. To change that, remove {state.database_path.parent}.")

    def run(self, *, dry_run: bool = False, allow_mass_deletion: bool = False, release: Iterable[str] = ()) -> Report:
        with self.state.rollback_on_error():
            return self._run(Report(dry_run), allow_mass_deletion, list(release))

    def _run(self, report: Report, allow_mass_deletion: bool, release: list[str]) -> Report:
        guard = ErasureGuard(self.directory, self.remote, self.state)
        released: set[str] = set()
        for round_index in range(_MAX_ROUNDS):
            report.server_restored |= change_feed.read_change_feed(self.remote, self.state)
            self.state.update_settings(store=self.remote.store_id, prefix=self.remote.prefix)
            self.state.commit()
            try:
                previously_held = set(self.state.holds)
                steps = self._scan_and_plan(report, guard)
                held = self._find_hold_reasons(steps, guard, allow_mass_deletion, released)
                if release:
                    released = self._resolve_release_paths(release, held.keys() | previously_held)
                    release = []
                    self._release_paths(released, steps, guard)
                    steps = self._build_plan()
                    held = self._find_hold_reasons(steps, guard, allow_mass_deletion, released)
                self.state.commit()
                if not round_index:
                    changed_count = sum(bool(step.local) and step.action != "record" for step in steps)
                    report.unchanged = len(self.directory.files) - changed_count
                report.held = [Omission(*item) for item in sorted(held.items())]
                # A rename sends no text, so a held file's memory follows it.
                steps = [step for step in steps if step.moves_in_store or held.keys().isdisjoint(step.paths)]
                if report.dry_run:
                    preview_steps(steps, self.directory, self.remote, self.state, report)
                    return report
            except FileChangedError, FileAccessError:  # a file changed after the scan
                continue
            executor = PlanExecutor(self.directory, self.remote, self.state, report, self._progress)
            executor.apply_plan(steps)
            guard.clean_hashes |= executor.derived_hashes
            if not executor.needs_another_round:
                return report
        if not report.skipped:
            report.held.append(Omission(".", "Files changed during every round of the sync. Run it again."))
        return report

    def _scan_and_plan(self, report: Report, guard: ErasureGuard) -> list[Step]:
        directory, state = self.directory, self.state
        directory.scan({path: LocalFile(base.sha256, base.signature) for path, base in state.base_files.items()})
        skipped = dict(directory.skipped)
        steps = self._build_plan(skipped)
        report.skipped = [Omission(*item) for item in sorted(skipped.items())]
        # Deleting a held file discards the local text only. Without a base, the memory is downloaded again.
        if discarded_paths := [step.base_path for step in steps if step.deletes_in_store and step.path in state.holds]:
            for path in discarded_paths:
                state.delete_base(path)
            steps = self._build_plan()
        erasure_count = state.erasure_count
        state.record_erasures([change for step in steps if (change := self._find_missed_erasure(step))], force=True)
        guard.read_past_erasures(steps)
        return steps if state.erasure_count == erasure_count else self._build_plan()

    def _build_plan(self, skipped: dict[str, str] | None = None) -> list[Step]:
        """Adds the blocked paths, with their reasons, to `skipped`."""
        directory, state = self.directory, self.state

        def is_blocked(path: str) -> bool:
            if (reason := directory.get_block_reason(path)) and skipped is not None:
                skipped[path] = reason
            return bool(reason)

        def read_local(path: str) -> str | None:
            try:
                return directory.read_file(path, directory.files[path].sha256)
            except FileChangedError, FileAccessError:
                return None

        renames = detect_renames(
            state.base_files, directory.files, state.remote_files, directory.identities, state.get_base_text, read_local
        )
        return build_plan(state.base_files, directory.files, state.remote_files, is_blocked, renames)

    def _find_missed_erasure(self, step: Step) -> Change | None:
        """Find an erasure that marked a change after the cursor had passed it, and before the change was applied."""
        base = step.base
        if not (base and not base.restored and step.sends_local_text and base[:2] != step.remote) or base.erased:
            return None
        changes = takewhile(lambda change: change.sha256 != base.sha256, self.remote.list_changes(base.memory_id, 20))
        return next((change for change in changes if change.erased), None)

    def _find_hold_reasons(
        self, steps: list[Step], guard: ErasureGuard, allow_mass_deletion: bool, released: set[str]
    ) -> dict[str, str]:
        """Return the reason for each held path."""
        held = dict.fromkeys(guard.find_held_paths(steps), _UPLOAD_HOLD_REASON)
        steps = [step for step in steps if step.path not in released]
        for step in steps:
            if step.local_path not in held and may_download_erased_text(self.directory, self.remote, self.state, step):
                held[step.path] = _DOWNLOAD_HOLD_REASON
        deletions = {
            "store": [step.path for step in steps if step.deletes_in_store],
            "directory": [
                step.path for step in steps if step.deletes_in_directory and not (step.base and step.base.erased)
            ],
        }
        for side, paths in deletions.items() if not allow_mass_deletion else ():
            if count := self._deletion_guards[side].count_held_deletions(paths, self.state.base_files):
                held |= dict.fromkeys(paths, format_mass_deletion_reason(count, side))
        return held

    def _resolve_release_paths(self, arguments: list[str], held: set[str]) -> set[str]:
        """Each argument is a held file or a directory with held files, either absolute or relative to the root."""
        root = self.directory.root.resolve()
        released = set()
        for argument in arguments:
            file = Path(argument)
            target = Path(
                normalize("NFC", os.path.relpath(file.resolve() if file.is_absolute() else root / file, root))
            )
            if not (matches := {path for path in held if Path(path).is_relative_to(target)}):
                raise Invalid(
                    f"'{argument}' is not held. --release takes a held path, relative to {self.directory.root}."
                )
            released |= matches
        return released

    def _release_paths(self, paths: set[str], steps: list[Step], guard: ErasureGuard) -> None:
        """The file of an erased memory has no base to merge with, so it will replace the store's text."""
        state = self.state
        state.set_holds({path: hold for path, hold in state.holds.items() if path not in paths})
        guard.clean_hashes |= {self.directory.files[path].sha256 for path in paths & self.directory.files.keys()}
        for step in steps:
            if step.action == "hold" and step.path in paths:
                state.delete_base(step.base_path)
                if step.remote:
                    state.set_base(step.base_path, BaseFile(*step.remote))
