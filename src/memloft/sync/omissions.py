"""Records in a report which paths were omitted, and whether that makes the run incomplete."""

import os

from memloft.sync.local.directory import OPEN_FOR_WRITING, LocalDirectory
from memloft.sync.report import Omission, Report


def record_export_omissions(report: Report, directory: LocalDirectory) -> None:
    _hold_open_files(report, directory)
    report.incomplete = bool(report.held or report.skipped)


def record_upload_omissions(report: Report, directory: LocalDirectory) -> None:
    """For import and sync. Ignored and non-text files make a run incomplete only if it included nothing else."""
    _hold_open_files(report, directory)
    is_empty = not (directory.files or report.downloaded or report.deleted_in_store)
    report.ignored = [
        Omission(
            path,
            f"Files in it: {_count_files(directory, path):,}. {reason}" if is_empty and path[-1] == "/" else reason,
        )
        for path, reason in sorted(directory.ignored.items())
    ]
    failed = [
        omission
        for omission in report.skipped
        if omission.path not in directory.non_text
        and omission.reason != directory.ignore_rules.get_file_reason(omission.path)
    ]
    report.incomplete = bool(report.held or failed or (is_empty and (directory.ignored or directory.skipped)))


def _hold_open_files(report: Report, directory: LocalDirectory) -> None:
    report.skipped = [omission for omission in report.skipped if omission.reason != OPEN_FOR_WRITING]
    report.held += [
        Omission(path, OPEN_FOR_WRITING) for path in sorted(directory.busy_paths.union(directory.open_displaced))
    ]


def _count_files(directory: LocalDirectory, path: str) -> int:
    return sum(len(names) for _, _, names in os.walk(directory.root / path))
