"""Benchmarks of memloft under load. Run `python -m benchmarks --help` from the repository root."""
