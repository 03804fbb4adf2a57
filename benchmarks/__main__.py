"""The command line of the benchmarks: runs the selected suites and writes the table and the chart."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.chart import render_svg_chart
from benchmarks.machine import BenchmarkError, describe_machine
from benchmarks.runner import BenchmarkRunner
from benchmarks.servers import use_postgres
from benchmarks.suites import SUITES
from benchmarks.table import render_markdown_table


def main(
    suites: Annotated[list[str] | None, typer.Argument(help=f"Any of: {', '.join(SUITES)}. Default: all.")] = None,
    only: Annotated[str, typer.Option(metavar="NAME", help="Run only rows whose name contains NAME.")] = "",
    seconds: Annotated[int, typer.Option(min=1, help="Duration of one round, in seconds.")] = 3,
    rounds: Annotated[int, typer.Option(min=1, help="Number of rounds per row and server.")] = 3,
    postgres: Annotated[bool, typer.Option("--postgres", help="Run memloft on PostgreSQL in every suite.")] = False,
    out: Annotated[Path, typer.Option(help="Output directory for table.md and chart.svg.")] = Path("build/bench"),
):
    """Benchmark memloft and print a Markdown table. Data is stored under TMPDIR, which should not be a tmpfs."""
    if unknown := set(suites or ()) - set(SUITES):
        raise typer.BadParameter(f"unknown suite {min(unknown)!r}; choose from {', '.join(SUITES)}")
    runner = BenchmarkRunner(only, seconds, rounds)
    rows = []
    try:
        with use_postgres() if postgres else nullcontext():
            for row in (row for name in suites or SUITES for row in SUITES[name](runner)):
                print(" | ".join(row.format_cells()), file=sys.stderr)
                rows.append(row)
    except BenchmarkError as error:
        raise SystemExit(str(error)) from error
    if not rows:
        raise typer.BadParameter(f"no row's name contains {only!r}")
    report = f"{render_markdown_table(rows)}\n\nMedians of {rounds} x {seconds} s. {describe_machine()}."
    out.mkdir(parents=True, exist_ok=True)
    (out / "table.md").write_text(report + "\n")
    (out / "chart.svg").write_text(render_svg_chart(rows))
    print(report)


if __name__ == "__main__":
    typer.run(main)
