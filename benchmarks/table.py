"""Measurement types, and the Markdown table that reports them."""

from typing import NamedTuple

HEADINGS = ("Operation", "memloft /s", "p50 ms", "p99 ms", "Baseline", "Baseline /s", "p50 ms", "p99 ms", "Ratio")
TEXT_COLUMNS = {"Operation", "Baseline"}


class Throughput(NamedTuple):
    per_second: float
    p50_ms: float
    p99_ms: float

    def compute_speedup(self, baseline):
        return self.per_second / baseline.per_second

    def format_cells(self):
        return [f"{self.per_second:,.0f}", f"{self.p50_ms:.1f}", f"{self.p99_ms:.1f}"]


class Latency(NamedTuple):
    """The latency of an operation that runs sequentially and therefore has no throughput figure."""

    p50_ms: float
    p99_ms: float

    def compute_speedup(self, baseline):
        return baseline.p50_ms / self.p50_ms

    def format_cells(self):
        return ["", f"{self.p50_ms:.1f}", f"{self.p99_ms:.1f}"]


class Quantity(NamedTuple):
    """A single measurement of memory, disk space or time."""

    value: float
    unit: str

    def format_cells(self):
        return [f"{self.value:,.1f} {self.unit}", "", ""]


class Row(NamedTuple):
    name: str
    result: Throughput | Latency | Quantity
    baseline_name: str = ""
    baseline: Throughput | Latency | None = None

    def format_cells(self):
        comparison = [""] * 4
        if self.baseline:
            comparison = [*self.baseline.format_cells(), f"{self.result.compute_speedup(self.baseline):.2f}x"]
        return [self.name, *self.result.format_cells(), self.baseline_name, *comparison]


def render_markdown_table(rows):
    columns = [_format_column(*cells) for cells in zip(HEADINGS, *(row.format_cells() for row in rows), strict=True)]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def _format_column(heading, *cells):
    width = max(map(len, (heading, *cells)))
    justify, alignment_marker = (str.ljust, "-") if heading in TEXT_COLUMNS else (str.rjust, ":")
    return [justify(heading, width), alignment_marker.rjust(width, "-"), *(justify(cell, width) for cell in cells)]
