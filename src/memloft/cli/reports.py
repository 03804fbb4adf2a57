"""Prints the progress and the report of `import`, `export` and `sync`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress, TaskID

from memloft.cli.output import format_cell, print_json, print_note
lazy from memloft.sync.report import Omission, ProgressCallback, Report

_MAX_PATHS_SHOWN = 10


@contextmanager
def open_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a callback that shows a progress bar from its first call on, if stderr is a terminal."""
    with ExitStack() as stack:

        @cache
        def start_bar() -> tuple[Progress, TaskID]:
            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            return bar, bar.add_task("")

        def update_bar(activity: str, completed_count: int, total_count: int) -> None:
            bar, task_id = start_bar()
            bar.update(task_id, description=activity, completed=completed_count, total=total_count)

        yield update_bar if sys.stderr.isatty() else lambda *_: None


def group_paths_by_outcome(report: Report) -> dict[str, list[str]]:
    paths_by_outcome = {
        "uploaded": report.uploaded,
        "downloaded": report.downloaded,
        "merged": report.merged,
        "moved": [f"{move.path} -> {move.to}" for move in report.moved],
        "deleted in the store": report.deleted_in_store,
        "deleted in the directory": report.deleted_in_directory,
        "in conflict": [conflict.path for conflict in report.conflicts],
    }
    return {outcome: paths for outcome, paths in paths_by_outcome.items() if paths}


def print_report(report: Report, json: bool, *, list_omissions: bool = True, list_ignored: bool = False) -> None:
    if report.server_restored:
        print_note("The server was restored from a backup. Local changes are uploaded again, and nothing is deleted.")
    for conflict in report.conflicts:
        print_note(f"Conflict in {conflict.path}: both texts are kept, one of them in {conflict.copy}")
    if list_omissions:
        for omission in report.skipped:
            print_note(f"Skipped {format_cell(omission.path)}: {omission.reason}")
        _print_by_reason("Held", report.held)
        if list_ignored or report.dry_run or (report.incomplete and not report.held):
            _print_by_reason("Ignored", report.ignored)
    if json:
        print_json(report)
    else:
        paths_by_outcome = group_paths_by_outcome(report)
        if report.dry_run:
            sys.stdout.writelines(
                f"{outcome}\t{format_cell(path)}\n" for outcome, paths in paths_by_outcome.items() for path in paths
            )
        counts = {outcome: len(paths) for outcome, paths in paths_by_outcome.items()}
        counts |= {"skipped": len(report.skipped), "held": len(report.held), "ignored": len(report.ignored)}
        counts["unchanged"] = report.unchanged
        summary = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count) or "Nothing to do"
        print(f"{summary} (dry run)." if report.dry_run else f"{summary}.")
    sys.stdout.flush()


def _print_by_reason(label: str, omissions: list[Omission]) -> None:
    for reason in dict.fromkeys(omission.reason for omission in omissions):
        paths = [format_cell(omission.path) for omission in omissions if omission.reason == reason]
        suffix = f" and {len(paths) - _MAX_PATHS_SHOWN:,} more" if len(paths) > _MAX_PATHS_SHOWN else ""
        print_note(f"{label} {', '.join(paths[:_MAX_PATHS_SHOWN])}{suffix}: {reason}")


def print_report_and_exit(report: Report, json: bool, *, list_ignored: bool = False) -> None:
    print_report(report, json, list_ignored=list_ignored)
    raise typer.Exit(1 if report.incomplete else 0)
