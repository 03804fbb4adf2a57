"""The state of one path in each of the three snapshots: base, local and remote."""

from typing import NamedTuple


class BaseFile(NamedTuple):
    """The version that both sides had when they were last in sync.

    `erased`: an erasure has changed the memory since. `restored`: the server was restored from a backup since, and
    `sha256` is that of the backup's version, or empty if it has none. `identity`: the file's inode.
    """

    memory_id: str
    sha256: str
    signature: str = ""
    erased: bool = False
    restored: bool = False
    identity: str = ""


class LocalFile(NamedTuple):
    """A scanned file. It is not read again while its `signature` (size, times, inode) is non-empty and unchanged."""

    sha256: str
    signature: str


class RemoteFile(NamedTuple):
    """A live memory in the store."""

    memory_id: str
    sha256: str
