"""Detection of files that another process has open for writing."""

import fcntl
import os
import signal
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

lazy import psutil

from memloft.sync.local.atomic_rename import DirectoryEntry

_CLOSE_TIMEOUT_SECONDS = 0.1
_POLL_SECONDS = 0.002
_NETWORK_FILE_SYSTEMS = frozenset({"nfs", "nfs4", "cifs", "smb3"})  # they deny leases even without a writer


class WriterDetector:
    """Asks the kernel for a lease where it can, and otherwise searches a snapshot of all processes' descriptors."""

    def __init__(self) -> None:
        self._open_inodes: set[tuple[int, int]] | None = None

    def discard_snapshot(self) -> None:
        self._open_inodes = None

    def wait_until_closed(self, entry: DirectoryEntry) -> bool:
        """Return False if a writer still has `entry` open after a timeout that outlasts a shell's `>>`."""
        deadline = time.monotonic() + _CLOSE_TIMEOUT_SECONDS
        while self.has_writer(entry):
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
            self.discard_snapshot()
        return True

    def has_writer(self, entry: DirectoryEntry) -> bool:
        descriptor = os.open(entry.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=entry.directory)
        try:
            if (is_open := _probe_lease(descriptor)) is not None:
                return is_open
            status = os.fstat(descriptor)
        finally:
            os.close(descriptor)  # releases the lease
        if self._open_inodes is None:
            self._open_inodes = _list_open_inodes()
        return (status.st_dev, status.st_ino) in self._open_inodes


def _probe_lease(descriptor: int) -> bool | None:
    """Whether the file has a writer, for which Linux denies a read lease. None if leases are unavailable."""
    if sys.platform != "linux":
        return None
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the default, SIGIO, would terminate this process
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return None if _is_network_device(os.fstat(descriptor).st_dev) else True
    except OSError:  # another user owns the file, or the file system has no leases
        return None
    return False


@cache
def _is_network_device(device: int) -> bool:
    with suppress(OSError):
        for mount in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
            if mount.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                return mount.partition(" - ")[2].split()[0] in _NETWORK_FILE_SYSTEMS
    return False


def _list_open_inodes() -> set[tuple[int, int]]:
    """The device and inode numbers. psutil has no access mode on macOS, so readers count as writers there."""
    inodes = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            for file in process.open_files():
                if getattr(file, "mode", None) != "r":
                    with suppress(OSError):
                        status = os.stat(file.path)  # noqa: PTH116
                        inodes.add((status.st_dev, status.st_ino))
    return inodes
