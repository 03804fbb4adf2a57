"""CPU pinning, checks for required programs, and measurement of memory and CPU time."""

import os
import platform
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

SERVER_CORE, LOAD_CORE = 0, -1  # indexes into the cores that this process may use


class BenchmarkError(Exception):
    """A benchmark cannot produce a valid measurement."""


@contextmanager
def pin_to_core(core_index):
    """Set the CPU affinity inside the block. Processes and threads started there inherit it permanently."""
    allowed_cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if len(allowed_cores) < 2:
        raise BenchmarkError("The benchmark needs Linux and two cores: one for the server, one for the load.")
    os.sched_setaffinity(0, {allowed_cores[core_index]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed_cores)


def require_programs(**packages_by_program):
    if missing := [package for program, package in packages_by_program.items() if not shutil.which(program)]:
        raise BenchmarkError(f"Required programs are not installed. On Debian: apt install {' '.join(missing)}")


def describe_machine():
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def get_memory_mb(pid, field="Pss"):
    """Return the memory of `pid` and its descendants, counting shared pages once.

    `field` is a field of smaps_rollup; `Pss_Anon` excludes mapped files.
    """
    return sum(_read_size_kib(process / "smaps_rollup", field) for process in _list_process_tree(pid)) * 1024 / 1e6


def track_peak_memory(pid):
    """Return a function that gives the peak growth from now, in MiB, of the private memory of `pid` and descendants.

    The kernel records the peak of the resident set, so no spike is missed. Mapped files are subtracted from it.
    """
    processes = _list_process_tree(pid)

    def sum_sizes_mib(*fields):
        return sum(_read_size_kib(process / "status", field) for process in processes for field in fields) / 1024

    for process in processes:
        (process / "clear_refs").write_text("5")  # resets VmHWM to the current resident set
    initial_mib = sum_sizes_mib("RssAnon")
    return lambda: sum_sizes_mib("VmHWM") - sum_sizes_mib("RssFile", "RssShmem") - initial_mib


def get_cpu_seconds(pid):
    """Return the user and system time of `pid` and its descendants."""
    stats = ((process / "stat").read_text().rpartition(")")[2].split() for process in _list_process_tree(pid))
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def _list_process_tree(pid):
    """Return the directories in /proc of `pid` and its descendants."""
    process = Path(f"/proc/{pid}")
    child_pids = " ".join(listing.read_text() for listing in process.glob("task/*/children")).split()
    return [process, *(descendant for child in child_pids for descendant in _list_process_tree(child))]


def _read_size_kib(file, field):
    return int(re.search(rf"^{field}:\s*(\d+)", file.read_text(), re.MULTILINE)[1])
