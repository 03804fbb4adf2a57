"""Runs the rounds of a benchmark and aggregates them into a table row."""

import sys
import time
from dataclasses import dataclass
from statistics import median

from benchmarks.table import Latency, Row, Throughput

WARM_UP_SECONDS = 1


@dataclass(frozen=True)
class BenchmarkRunner:
    """Measures rows with the command line's settings: a name filter, the round duration and the round count."""

    only: str
    seconds: int
    rounds: int

    def is_selected(self, name):
        return self.only in name

    def measure_throughput(self, name, subject, baseline=None, baseline_name=""):
        """Measure `subject` and the optional `baseline`. Each is a callable `(seconds) -> Throughput`.

        Their rounds are interleaved, so that background load on the machine affects both.
        """
        print(f"Measuring {name}", file=sys.stderr)
        targets = [subject, baseline] if baseline else [subject]
        for target in targets:
            target(WARM_UP_SECONDS)
        rounds = [[target(self.seconds) for target in targets] for _ in range(self.rounds)]
        result, *baselines = map(_compute_medians, zip(*rounds, strict=True))
        return Row(name, result, baseline_name, *baselines)

    def measure_latency(self, name, trial, trials_per_round):
        """Call `trial`, which returns its duration in seconds, `trials_per_round` times per round."""
        print(f"Measuring {name}", file=sys.stderr)
        trial()
        return Row(name, Latency(*compute_percentiles_ms([trial() for _ in range(trials_per_round * self.rounds)])))


def time_call(function, *args, **kwargs):
    """Call `function` and return `(elapsed_seconds, result)`."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def compute_percentiles_ms(seconds):
    """Return `(p50, p99)` in milliseconds. With 100 samples or fewer, p99 is the maximum."""
    return 1000 * median(seconds), 1000 * sorted(seconds)[len(seconds) * 99 // 100]


def _compute_medians(results):
    return Throughput(*map(median, zip(*results, strict=True)))
