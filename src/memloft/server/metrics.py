"""Prometheus metrics. Multiple workers aggregate theirs through files in a directory that their parent creates."""

import asyncio
import os
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, Histogram, generate_latest, multiprocess
lazy import psutil

from memloft.core.services import Services

_SAMPLE_INTERVAL_SECONDS = 0.5

_registry = CollectorRegistry()
_request_durations = Histogram(
    "memloft_request_duration_seconds",
    "The time from the arrival of a request to its response.",
    ["method", "route", "status"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10),
    registry=_registry,
)
batch_sizes = Histogram(
    "memloft_write_batch_size",
    "The writes to stores that shared one transaction.",
    buckets=(1, 2, 4, 8, 16, 32, 64),
    registry=_registry,
)
_create_gauge = partial(Gauge, labelnames=["kind"], registry=_registry, multiprocess_mode="livesum")
_connection_limits = _create_gauge("memloft_pool_connections_limit", "The connection limit of a kind of operation.")
_active_connections = _create_gauge("memloft_pool_connections_active", "The connections in use by a kind of operation.")
_queue_depths = _create_gauge("memloft_queue_depth", "The operations of a kind that wait for a connection.")


@cache
def get_duration_histogram(method: str, route: str, status: int) -> Histogram:
    return _request_durations.labels(method, route, status)


def _sample_gauges(services: Services) -> None:
    for kind, usage in services.db.get_pool_usage().items():
        unbatched_count = services.write_queue.depth if kind == "write" else 0
        _connection_limits.labels(kind).set(usage.connection_limit)
        _active_connections.labels(kind).set(usage.active_count)
        _queue_depths.labels(kind).set(usage.queue_depth + unbatched_count)


async def sample_forever(services: Services) -> None:
    """Publish this worker's gauges, for the scrapes that another worker serves."""
    while True:
        _sample_gauges(services)
        await asyncio.sleep(_SAMPLE_INTERVAL_SECONDS)


def _remove_gauges_of_dead_workers(directory: Path) -> None:
    """Granian has no hook for a worker's exit, so the PIDs are taken from the names of prometheus_client's files."""
    for file in directory.glob("gauge_livesum_*.db"):
        if not psutil.pid_exists(pid := int(file.stem.rpartition("_")[2])):
            with suppress(FileNotFoundError):  # another worker has removed it
                multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]


def render_metrics(services: Services) -> bytes:
    """The metrics of all workers, in Prometheus's text format."""
    _sample_gauges(services)
    if not (directory := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        return generate_latest(_registry)
    _remove_gauges_of_dead_workers(Path(directory))
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
