"""One round of HTTP load, sent and checked by wrk."""

import json
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.machine import LOAD_CORE, BenchmarkError, pin_to_core
from benchmarks.table import Throughput

SCRIPT = Path(__file__).with_name("wrk.lua")
MAX_WRITES_PER_SECOND = 40_000  # upper bound used to size loads whose requests cannot repeat


@dataclass(frozen=True)
class HttpLoad:
    """A request template and the expected response.

    Each request substitutes the next row of `values` for `$1` to `$9` in `path` and `body`, cycling through the
    rows. The method is POST if there is a `body`. Every response must have status 200 and contain `expected_text`
    exactly `expected_count` times.
    """

    url: str
    path: str
    expected_text: str
    expected_count: int = 1
    body: dict | None = None
    values: Iterable[tuple] = ((),)
    headers: Mapping[str, str] = field(default_factory=dict)
    connections: int = 32

    def run(self, seconds):
        command = ["wrk", "--threads=1", f"--connections={self.connections}", f"--duration={seconds}s"]
        command += ["--timeout=60s", f"--script={SCRIPT}"]  # wrk's percentiles omit responses that time out
        command += [f"--header={name}: {value}" for name, value in self.headers.items()]
        body = "" if self.body is None else json.dumps(self.body, separators=(",", ":"), ensure_ascii=False)
        lines = [self.path, body, self.expected_text, str(self.expected_count)]
        lines += ("\t".join(map(str, row)) for row in self.values)
        with pin_to_core(LOAD_CORE):
            wrk = subprocess.run([*command, self.url], input="\n".join(lines) + "\n", capture_output=True, text=True)
        if wrk.returncode or wrk.stderr:
            raise BenchmarkError(f"{self.url}{self.path}: {wrk.stderr or wrk.stdout}")
        return Throughput(*map(float, wrk.stdout.splitlines()[-1].split()))
