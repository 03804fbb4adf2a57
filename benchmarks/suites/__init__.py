"""The registry of suites. A suite is a function that takes a `BenchmarkRunner` and yields `Row`s."""

from benchmarks.suites import (
    anthropic,
    console,
    etcd,
    footprint,
    interfaces,
    isolation,
    mcp,
    native,
    postgres,
    scale,
    search,
    shapes,
    sync,
)

SUITES = {
    "etcd": etcd.run_suite,
    "anthropic": anthropic.run_suite,
    "native": native.run_suite,
    "postgres": postgres.run_suite,
    "search": search.run_suite,
    "mcp": mcp.run_suite,
    "sync": sync.run_suite,
    "console": console.run_suite,
    "interfaces": interfaces.run_suite,
    "shapes": shapes.run_suite,
    "scale": scale.run_suite,
    "isolation": isolation.run_suite,
    "footprint": footprint.run_suite,
}
