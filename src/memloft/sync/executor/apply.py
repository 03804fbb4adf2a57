"""Applies a plan. Each write is conditional on the hash in its step, so a concurrent edit is never overwritten."""

from collections.abc import Iterator
from contextlib import contextmanager

from memloft.errors import Conflict, MemloftError, NotFound, PathConflict
from memloft.model import Delete, Move, Op, Put
from memloft.sync.executor.merging import merge_texts, resolve_conflict
from memloft.sync.local.directory import FileAccessError, FileChangedError, LocalDirectory
from memloft.sync.local.scan import compute_sha256
from memloft.sync.planner.conflicts import build_conflict_copy_path
from memloft.sync.planner.snapshots import BaseFile
from memloft.sync.planner.steps import Step
from memloft.sync.remote import RemoteStore
from memloft.sync.report import ConflictCopy, MovedFile, Omission, ProgressCallback, Report
from memloft.sync.state import change_feed
from memloft.sync.state.database import SyncState


def _paths_collide(path: str, other_path: str) -> bool:
    """Whether one path is an ancestor of the other, or both are equal on a case-insensitive file system."""
    shorter, longer = sorted((path.casefold() + "/", other_path.casefold() + "/"), key=len)
    return longer.startswith(shorter)


class PlanExecutor:
    """Applies the plan of one round. `derived_hashes` are those of the merges and conflict copies that it wrote."""

    def __init__(
        self,
        directory: LocalDirectory,
        remote: RemoteStore,
        state: SyncState,
        report: Report,
        progress: ProgressCallback,
    ) -> None:
        self.directory, self.remote, self.state, self.report, self.progress = directory, remote, state, report, progress
        self.needs_another_round = False
        self.derived_hashes: set[str] = set()

    def apply_plan(self, steps: list[Step]) -> None:
        self.directory.flush()  # a file that an earlier run displaced may contain a write that the scan missed
        if self.directory.has_recovered_write:
            self.needs_another_round = True
            return
        for step in sorted(steps, key=lambda step: step.remote is not None):  # deletions first: they free paths
            with self._handle_file_errors(step.path):
                if step.action == "record":
                    self._record_base(step)
                elif step.action == "move_local_aside":
                    self._move_local_aside(step)
                elif step.deletes_in_directory:
                    self._delete_local_file(step)
        self._download_files([step for step in steps if step.action in ("pull", "merge") and step.remote])
        self.directory.flush()
        self.needs_another_round |= self.directory.has_recovered_write
        self.state.commit()
        self._upload_files([step for step in steps if step.action in ("push", "move_remote_aside")])
        self.state.update_identities(self.directory.identities)
        self.state.commit()

    @contextmanager
    def _handle_file_errors(self, path: str) -> Iterator[None]:
        try:
            yield
        except FileChangedError:
            self.needs_another_round = True
        except FileAccessError as error:
            self.report.skipped.append(Omission(path, str(error)))

    def _record_base(self, step: Step) -> None:
        if not (step.local and step.remote):
            self.state.delete_base(step.path)
            return
        has_base_text = step.base and step.base.sha256 == step.local.sha256 and not step.base.restored
        text = None if has_base_text else self.directory.read_file(step.path, step.local.sha256)
        self.state.set_base(step.path, BaseFile(*step.remote, step.local.signature), text)

    def _delete_local_file(self, step: Step) -> None:
        assert step.local
        self.directory.delete_file(step.local_path, step.local.sha256)
        self.state.delete_base(step.base_path)
        self.report.deleted_in_directory.append(step.local_path)

    def _write_conflict_copy(self, path: str, text: str) -> None:
        copy_path = build_conflict_copy_path(path, compute_sha256(text))
        if (existing_file := self.directory.files.get(copy_path)) is None:
            self.directory.write_file(copy_path, text, expected_hash=None)
        elif existing_file.sha256 != compute_sha256(text):
            self._write_conflict_copy(copy_path, text)
            return
        self.directory.flush()  # the copy must be durable before the original is replaced
        self.derived_hashes.add(compute_sha256(text))
        self.report.conflicts.append(ConflictCopy(path, copy_path))
        self.needs_another_round = True

    def _move_local_aside(self, step: Step) -> None:
        assert step.local
        self.directory.check_no_writer(step.path)
        self._write_conflict_copy(step.path, self.directory.read_file(step.path, step.local.sha256))
        self.directory.delete_file(step.path, step.local.sha256)

    def _download_files(self, steps: list[Step]) -> None:
        pending_steps = {step.path: step for step in steps}
        for path, text in self.remote.read_contents(list(pending_steps), len(self.state.remote_files)):
            step = pending_steps.pop(path)
            with self._handle_file_errors(path):
                self._apply_remote_text(step, text)
            self.progress("Downloading", len(steps) - len(pending_steps), len(steps))
        self.needs_another_round |= bool(pending_steps)

    def _apply_remote_text(self, step: Step, remote_text: str) -> None:
        """Set `remote_text` as the base. A merged text is then a local edit, which the next round uploads."""
        assert step.remote
        if compute_sha256(remote_text) != step.remote.sha256:
            raise FileChangedError
        if step.local:  # before a conflict copy or a renamed file is written
            self.directory.check_no_writer(step.local_path)
        local_hash = step.local.sha256 if step.local else None
        is_renamed = step.local_path != step.path
        if is_renamed and _paths_collide(step.local_path, step.path):
            self._remove_colliding_file(step)
            text, is_merge, local_hash = remote_text, False, None
        else:
            text, is_merge = (
                self._merge_local_file(step, remote_text) if step.action == "merge" else (remote_text, False)
            )
        written = self.directory.write_file(step.path, text, expected_hash=None if is_renamed else local_hash)
        if is_renamed:
            if text != remote_text:
                self.directory.flush()
            if local_hash:  # deleted last: after a crash, a new file at the vacated path would count as an edit
                self.directory.delete_file(step.local_path, local_hash)
            self.report.moved.append(MovedFile(step.local_path, step.path))
        if step.base_path != step.path:
            self.state.delete_base(step.base_path)
        self.state.set_base(
            step.path, BaseFile(*step.remote, written.signature if text == remote_text else ""), remote_text
        )
        if text != remote_text:
            if is_merge:
                self.report.merged.append(step.path)
            self.derived_hashes.add(written.sha256)
            self.needs_another_round = True
        elif not step.local or written.sha256 != step.local.sha256:
            self.report.downloaded.append(step.path)

    def _remove_colliding_file(self, step: Step) -> None:
        assert step.local
        if step.action == "merge":
            self._write_conflict_copy(
                min(step.path, step.local_path), self.directory.read_file(step.local_path, step.local.sha256)
            )
        self.state.delete_base(step.base_path)
        self.state.commit()
        self.directory.delete_file(step.local_path, step.local.sha256)

    def _merge_local_file(self, step: Step, remote_text: str) -> tuple[str, bool]:
        """Return the file's new text, and whether it is a merge. In a conflict, write the other text to a copy."""
        assert step.local
        local_text = self.directory.read_file(step.local_path, step.local.sha256)
        if (merged := merge_texts(self.remote, self.state, step, local_text, remote_text)) is not None:
            return merged, True
        text, copy_text = resolve_conflict(step, local_text, remote_text)
        self._write_conflict_copy(step.path, copy_text)
        return text, False

    def _upload_files(self, steps: list[Step]) -> None:
        # Deletions and moves come first, because they free paths.
        steps.sort(key=lambda step: (not step.deletes_in_store, step.remote_path == step.path))
        # The source of a move can also be the path of a new file.
        steps_by_operation = {(step.moves_in_store or step.action != "push", step.remote_path): step for step in steps}
        completed_count, erasure_count = 0, self.state.erasure_count
        for ops, outcome in self.remote.push(self._build_operations(steps), "Sync", self.state.get_base_size):
            for op in ops:
                if isinstance(outcome, MemloftError):
                    self._record_rejection(op, outcome)
                else:
                    self._record_upload(
                        steps_by_operation[isinstance(op, Move), op.path],
                        op,
                        outcome.get(op.to if isinstance(op, Move) else op.path),
                    )
            # Commit bases and cursor together: a base ahead of the cursor would miss a restore, and delete files.
            self.needs_another_round |= change_feed.read_change_feed(self.remote, self.state)
            self.state.commit()
            self.progress("Uploading", completed_count := completed_count + len(ops), len(steps))
            if self.state.erasure_count != erasure_count:  # the remaining files must be screened again
                self.needs_another_round = True
                return

    def _build_operations(self, steps: list[Step]) -> Iterator[Op]:
        for step in steps:
            expected_hash = step.remote.sha256 if step.remote else None
            if step.action == "move_remote_aside":
                yield Move(step.path, build_conflict_copy_path(step.path, str(expected_hash)), if_sha256=expected_hash)
            elif step.local is None:
                yield Delete(step.path, if_sha256=expected_hash)
            elif step.remote_path != step.path:
                yield Move(step.remote_path, step.path, if_sha256=expected_hash)
            else:
                with self._handle_file_errors(step.path):
                    yield Put(
                        step.path,
                        self.directory.read_file(step.path, step.local.sha256),
                        not expected_hash,
                        if_sha256=expected_hash,
                    )

    def _record_rejection(self, op: Op, error: MemloftError) -> None:
        if isinstance(error, Conflict | NotFound):
            self.needs_another_round = True
        if isinstance(error, PathConflict) or not isinstance(error, Conflict | NotFound):
            self.report.skipped.append(Omission(op.path, error.message))

    def _record_upload(self, step: Step, op: Op, memory_id: str | None) -> None:
        if isinstance(op, Put):
            assert step.local
            known_id = memory_id or (step.remote.memory_id if step.remote else "")
            self.state.set_base(step.path, BaseFile(known_id, *step.local), op.content)
            self.report.uploaded.append(step.path)
        elif isinstance(op, Delete):
            self.state.delete_base(step.path)
            self.report.deleted_in_store.append(step.path)
        elif isinstance(op, Move) and step.action == "move_remote_aside":
            self.report.conflicts.append(ConflictCopy(op.path, op.to))
            self.needs_another_round = True
        else:
            assert step.base and step.remote
            text = self.state.get_base_text(step.base_path)
            self.state.delete_base(step.base_path)
            self.state.set_base(step.path, step.base._replace(memory_id=step.remote.memory_id, signature=""), text)
            self.report.moved.append(MovedFile(step.remote_path, step.path))
            self.needs_another_round |= step.content_action != "record" or step.base.sha256 != step.remote.sha256
