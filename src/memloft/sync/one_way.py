"""Import and export. They store no state, so each run compares the directory with the store in full."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from memloft.client import Point
from memloft.errors import Forbidden, MemloftError, NotFound
from memloft.model import Delete, Op, Put
from memloft.sync.guards.mass_deletion import format_mass_deletion_reason, is_mass_deletion
from memloft.sync.local.directory import FileAccessError, FileChangedError, LocalDirectory
from memloft.sync.local.scan import compute_sha256
from memloft.sync.planner.snapshots import RemoteFile
from memloft.sync.remote import RemoteStore
from memloft.sync.report import Omission, ProgressCallback, Report

_CHANGED_REASON = "It changed during the transfer. Run the command again."


def import_directory(
    directory: LocalDirectory,
    remote: RemoteStore | None,
    report: Report,
    progress: ProgressCallback,
    *,
    delete: bool,
    allow_mass_deletion: bool,
) -> None:
    """Upload the changed files of a scanned `directory`. `remote` is None if the store was not created."""
    remote_files = remote.list_files()[0] if remote else {}
    report.skipped += [Omission(*item) for item in sorted(directory.skipped.items())]
    changed_paths = sorted(
        path
        for path, file in directory.files.items()
        if path not in remote_files or remote_files[path].sha256 != file.sha256
    )
    report.unchanged = len(directory.files) - len(changed_paths)
    deleted_paths = (
        [path for path in remote_files if path not in directory.files and not directory.get_block_reason(path)]
        if delete
        else []
    )
    if not allow_mass_deletion and is_mass_deletion(len(deleted_paths), len(remote_files)):
        report.held += [
            Omission(path, format_mass_deletion_reason(len(deleted_paths), "store")) for path in deleted_paths
        ]
        deleted_paths = []
    if report.dry_run or not remote:
        report.uploaded, report.deleted_in_store = changed_paths, deleted_paths
        return
    for ops, outcome in remote.push(
        _build_operations(directory, remote_files, deleted_paths, changed_paths, report),
        "Import",
        remote.listed_sizes.get,
    ):
        for op in ops:
            if isinstance(outcome, MemloftError):
                report.skipped.append(Omission(op.path, outcome.message))
            else:
                (report.uploaded if isinstance(op, Put) else report.deleted_in_store).append(op.path)
        progress("Uploading", len(report.uploaded), len(changed_paths))


def _build_operations(
    directory: LocalDirectory,
    remote_files: Mapping[str, RemoteFile],
    deleted_paths: list[str],
    changed_paths: list[str],
    report: Report,
) -> Iterator[Op]:
    yield from (Delete(path, if_sha256=remote_files[path].sha256) for path in deleted_paths)
    for path in changed_paths:
        expected_hash = remote_files[path].sha256 if path in remote_files else None
        try:
            yield Put(
                path,
                directory.read_file(path, directory.files[path].sha256),
                not expected_hash,
                if_sha256=expected_hash,
            )
        except (FileChangedError, FileAccessError) as error:
            report.skipped.append(Omission(path, str(error) or _CHANGED_REASON))


def export_store(
    remote: RemoteStore,
    directory: LocalDirectory,
    report: Report,
    progress: ProgressCallback,
    *,
    at: Point | None,
    overwrite: bool,
) -> None:
    """Write one snapshot of the store to `directory`, regardless of ignore rules. No file is deleted."""
    remote_files, seq = remote.list_files(at)
    if remote.prefix and not remote_files:
        raise NotFound(f"No memory has the prefix '{remote.prefix}'{'' if at is None else ' at that point'}.")
    directory.scan({}, selected_paths=remote_files)
    pending_hashes: dict[str, str | None] = {}
    for path, memory in remote_files.items():
        local_hash = directory.files[path].sha256 if path in directory.files else None
        if reason := directory.get_block_reason(path):
            report.skipped.append(Omission(path, reason))
        elif local_hash == memory.sha256:
            report.unchanged += 1
        elif local_hash and not overwrite:
            report.held.append(
                Omission(path, "The local file differs from the memory. To replace it, pass --overwrite.")
            )
        else:
            pending_hashes[path] = local_hash
    if report.dry_run:
        report.downloaded = list(pending_hashes)
        return
    directory.root.mkdir(parents=True, exist_ok=True)
    total_count = len(pending_hashes)
    for path, text in _download_texts(
        remote,
        {path: remote_files[path].sha256 for path in pending_hashes},
        len(remote_files),
        seq,
        is_historical=at is not None,
    ):
        try:
            directory.write_file(path, text, expected_hash=pending_hashes.pop(path))
            report.downloaded.append(path)
        except (FileChangedError, FileAccessError) as error:
            report.skipped.append(Omission(path, str(error) or _CHANGED_REASON))
        progress("Downloading", total_count - len(pending_hashes), total_count)
    report.skipped += [
        Omission(path, _CHANGED_REASON if at is None else "That version was redacted.") for path in pending_hashes
    ]
    directory.flush()


def _download_texts(
    remote: RemoteStore, hashes: dict[str, str], memory_count: int, seq: int, *, is_historical: bool
) -> Iterator[tuple[str, str]]:
    """Yield the texts that match `hashes`. Try the live version first: an agent cannot read a mount's history."""
    for at in [seq] if is_historical else [None, seq]:
        with suppress(Forbidden):
            for path, text in remote.read_contents(list(hashes), memory_count, at):
                if compute_sha256(text) == hashes[path]:
                    del hashes[path]
                    yield path, text
