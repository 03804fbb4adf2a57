"""The identity, size and modification time of a local file."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

_FS_IOC_GETVERSION = 0x80087601  # Linux: read the inode's generation number


class FileStatus(NamedTuple):
    """`identity` is the inode and its generation, which tells a renamed file from a new one that reuses the inode."""

    identity: str
    size: int
    modified_at: float


def stat_file(root: Path, path: str) -> FileStatus:
    """A file that cannot be found counts as arbitrarily old."""
    for file in (root / path, root / normalize("NFD", path)):
        with suppress(OSError), os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
            status = os.fstat(stream.fileno())
            return FileStatus(f"{status.st_ino} {_read_generation(stream.fileno())}", status.st_size, status.st_mtime)
    return FileStatus("", -1, 0)


def _read_generation(descriptor: int) -> str:
    """Empty where the file system has none, as on APFS, which does not reuse inodes."""
    try:
        return fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)).hex()
    except OSError:
        return ""
