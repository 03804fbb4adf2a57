"""Atomic renames that destroy no file: `renameat2` on Linux and `renameatx_np` on macOS."""

import ctypes
import errno
import os
import secrets
import sys
from contextlib import suppress
from typing import NamedTuple

from memloft.sync.local.ignore_rules import TEMPORARY_PREFIX, TEMPORARY_SUFFIX

_FUNCTION_NAME, _EXCHANGE, _NO_REPLACE = ("renameatx_np", 2, 4) if sys.platform == "darwin" else ("renameat2", 2, 1)
_RENAME = getattr(ctypes.CDLL(None, use_errno=True), _FUNCTION_NAME, None)
_UNSUPPORTED_ERRNOS = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


class DirectoryEntry(NamedTuple):
    """A name in the directory that has the descriptor `directory`."""

    directory: int
    name: str


def generate_temporary_name() -> str:
    return f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}{TEMPORARY_SUFFIX}"


def rename_entry(source: DirectoryEntry, target: DirectoryEntry) -> None:
    os.rename(source.name, target.name, src_dir_fd=source.directory, dst_dir_fd=target.directory)


def rename_without_replacing(source: DirectoryEntry, target: DirectoryEntry) -> None:
    """Raise `FileExistsError` if `target` exists."""
    if _rename_with_flag(source, target, _NO_REPLACE):
        return
    with suppress(FileNotFoundError):
        os.lstat(target.name, dir_fd=target.directory)
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    rename_entry(source, target)


def exchange_entries(source: DirectoryEntry, target: DirectoryEntry) -> None:
    """Swap two files. `target` exists throughout.

    A file system without the system call, such as NFS, keeps the old `target` through a hard link. If it has no hard
    links either, `source` does not exist afterwards.
    """
    if _rename_with_flag(source, target, _EXCHANGE):
        return
    link = DirectoryEntry(target.directory, generate_temporary_name())
    try:
        os.link(target.name, link.name, src_dir_fd=target.directory, dst_dir_fd=link.directory)
    except OSError as error:
        if error.errno not in (errno.EPERM, *_UNSUPPORTED_ERRNOS):
            raise
        rename_entry(source, target)
    else:
        rename_entry(source, target)
        rename_entry(link, source)


def _rename_with_flag(source: DirectoryEntry, target: DirectoryEntry, flag: int) -> bool:
    """Return False if the C library or the file system does not support `flag`."""
    if _RENAME is None:
        return False
    if _RENAME(source.directory, os.fsencode(source.name), target.directory, os.fsencode(target.name), flag) == 0:
        return True
    if (code := ctypes.get_errno()) in _UNSUPPORTED_ERRNOS:
        return False
    raise OSError(code, os.strerror(code))
