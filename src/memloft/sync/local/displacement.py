"""Replacing and deleting a file without losing a concurrent write.

A check followed by a rename or an unlink destroys whatever is written between the two. So the old inode is moved, in
one atomic step, to a holding directory beside the file, and is checked there. If it has changed it is moved back.
Otherwise it stays until no writer has it open, and `release_displaced` then recovers any write that reached it late.

The holding directory's name has the size and hash of the contents that may be discarded, and the file in it has its
original name. So the next run can release what a crash left behind, with no other state.
"""

import fcntl
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from memloft.sync.local.atomic_rename import DirectoryEntry, exchange_entries, rename_entry, rename_without_replacing
from memloft.sync.local.ignore_rules import DISPLACED_SUFFIX, TEMPORARY_PREFIX
from memloft.sync.local.reading import OPEN_DIRECTORY_FLAGS, read_bytes
from memloft.sync.local.writers import WriterDetector


def create_holding_directory(parent: int, *contents: bytes) -> DirectoryEntry:
    fields = [secrets.token_hex(4), *map(_compute_fingerprint, contents)]
    name = TEMPORARY_PREFIX + "-".join(fields) + DISPLACED_SUFFIX
    os.mkdir(name, 0o700, dir_fd=parent)
    return DirectoryEntry(parent, name)


def displace_file(
    target: DirectoryEntry,
    expected: bytes,
    replacement: DirectoryEntry | None,
    holding: DirectoryEntry,
    writers: WriterDetector,
) -> bool:
    """Move `target` into `holding`, and `replacement` to `target`. Revert and return False if `target` changed."""
    with _lock_directory(holding) as directory:
        displaced = DirectoryEntry(directory, target.name)
        if replacement:
            rename_entry(replacement, displaced)
            exchange_entries(displaced, target)
        else:
            rename_entry(target, displaced)
        try:
            if not writers.has_writer(displaced) and read_bytes(displaced, len(expected) + 1) == expected:
                return True
        except FileNotFoundError:  # the file system cannot keep the old inode
            return True
        except OSError:  # `target` had become a directory or a symbolic link
            pass
        with suppress(FileExistsError, FileNotFoundError):  # `target` changed again: the release recovers the rest
            (exchange_entries if replacement else rename_without_replacing)(displaced, target)
        return False


def release_displaced(holding: DirectoryEntry, writers: WriterDetector) -> tuple[bool, str | None]:
    """Remove `holding`. Return whether a write was recovered, and the name of its file if that is still open."""
    is_recovered = False
    with _lock_directory(holding) as directory:
        for name in os.listdir(directory):  # noqa: PTH208 (a descriptor)
            displaced = DirectoryEntry(directory, name)
            if not stat.S_ISREG(os.lstat(name, dir_fd=directory).st_mode):
                _save_recovered_copy(displaced, holding.directory)
            elif writers.wait_until_closed(displaced):
                is_recovered |= _recover_late_write(displaced, holding)
            else:
                return is_recovered, name
        os.rmdir(holding.name, dir_fd=holding.directory)
    return is_recovered, None


def _recover_late_write(displaced: DirectoryEntry, holding: DirectoryEntry) -> bool:
    """Repeat an append on the current file, as if it had followed the replacement. Save any other write as a copy."""
    data = read_bytes(displaced)
    appended = _find_appended_bytes(data, holding.name)
    if appended is None or (appended and not _append_bytes(displaced, holding.directory, appended)):
        _save_recovered_copy(displaced, holding.directory)
        return True
    os.unlink(displaced.name, dir_fd=displaced.directory)
    return bool(appended)


def _find_appended_bytes(data: bytes, holding_name: str) -> bytes | None:
    """Return the bytes after the longest content that `holding_name` identifies. None if none is a prefix of `data`."""
    fingerprints = holding_name.removeprefix(TEMPORARY_PREFIX).removesuffix(DISPLACED_SUFFIX).split("-")[1:]
    sizes = [int(field) for fingerprint in fingerprints if (field := fingerprint.partition("_")[0]).isdecimal()]
    for size in sorted(sizes, reverse=True):
        if _compute_fingerprint(data[:size]) in fingerprints:
            return data[size:]
    return None if data else b""


def _append_bytes(displaced: DirectoryEntry, parent: int, data: bytes) -> bool:
    mode = stat.S_IMODE(os.lstat(displaced.name, dir_fd=displaced.directory).st_mode)
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(displaced.name, flags, mode, dir_fd=parent)
    except OSError:
        return False
    with os.fdopen(descriptor, "ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file)
    return True


def _save_recovered_copy(displaced: DirectoryEntry, parent: int) -> None:
    rename_without_replacing(
        displaced, DirectoryEntry(parent, f"recovered-{secrets.token_hex(4)}-{displaced.name[-50:]}")
    )


def _compute_fingerprint(content: bytes) -> str:
    return f"{len(content)}_{sha256(content).hexdigest()[:32]}"


@contextmanager
def _lock_directory(entry: DirectoryEntry) -> Iterator[int]:
    """The lock prevents an export and a sync of one directory from releasing each other's files too early."""
    descriptor = os.open(entry.name, OPEN_DIRECTORY_FLAGS, dir_fd=entry.directory)
    try:
        with suppress(OSError):  # NFS locks no directories
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)
