"""Lists and hashes a directory tree. Subdirectories are opened by descriptor, and no symlink is followed."""

import os
import re
import stat
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from unicodedata import normalize

from memloft.errors import Invalid
from memloft.sync.local.atomic_rename import DirectoryEntry
from memloft.sync.local.ignore_rules import (
    DISPLACED_SUFFIX,
    GIT_IGNORE_FILE,
    IGNORE_FILE,
    RESERVED_FOR_SYNC,
    TEMPORARY_SUFFIX,
    IgnoreRules,
)
from memloft.sync.local.reading import OPEN_DIRECTORY_FLAGS, NotTextError, format_error, read_bytes, read_text
from memloft.sync.planner.snapshots import LocalFile
from memloft.text.paths import list_ancestors, normalize_path

MAX_MTIME_RESOLUTION_NS = 2_000_000_000  # that of FAT
_TEMPORARY_FILE_TTL_NS = 60_000_000_000


def compute_sha256(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def get_signature(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def get_identity(status: os.stat_result) -> str:
    return str(status.st_ino)


def _is_recently_modified(status: os.stat_result) -> bool:
    """Whether another write could have the same modification time, and so leave the signature unchanged."""
    resolution_ns = 20_000_000 if status.st_mtime_ns % 1_000_000_000 else MAX_MTIME_RESOLUTION_NS
    return abs(time.time_ns() - status.st_mtime_ns) < resolution_ns


class DirectoryScan:
    """One traversal of `root`. With `selected_paths`, it visits only those files and applies no ignore rules."""

    def __init__(
        self,
        root: Path,
        prefix: str,
        encoding: str | None,
        cached_files: Mapping[str, LocalFile],
        selected_paths: Collection[str] | None,
    ) -> None:
        self.files: dict[str, LocalFile] = {}
        self.identities: dict[str, str] = {}
        self.skipped: dict[str, str] = {}
        self.non_text: set[str] = set()  # a subset of `skipped`
        self.ignored: dict[str, str] = {}  # a directory is one entry, with a trailing slash
        self.disk_names: dict[str, str] = {}  # of each directory, and of each file whose name is not in NFC
        self.holding_directories: list[str] = []
        self.ignore_rules = IgnoreRules(use_defaults=selected_paths is None)
        self._root, self._prefix, self._encoding, self._cached_files = root, prefix, encoding, cached_files
        self._selected_paths = (
            None
            if selected_paths is None
            else {part for path in selected_paths for part in (path, *list_ancestors(path))}
        )

    def scan_directory(self, descriptor: int, directory: str = "") -> None:
        with os.scandir(descriptor) as iterator:
            entries = list(iterator)
        for entry in entries if self._selected_paths is None else ():
            if entry.name == GIT_IGNORE_FILE or directory + entry.name == IGNORE_FILE:
                self._load_ignore_file(DirectoryEntry(descriptor, entry.name), directory + entry.name)
        seen_names: set[str] = set()
        for entry in entries:
            name = normalize("NFC", entry.name)
            path = directory + name
            printable_path = os.fsencode(path).decode(errors="backslashreplace")
            try:
                is_directory = entry.is_dir(follow_symlinks=False)
                if (reason := self.ignore_rules.get_entry_reason(path, is_directory=is_directory)) == RESERVED_FOR_SYNC:
                    self._handle_reserved_entry(descriptor, entry, path)
                elif self._selected_paths is not None and path not in self._selected_paths:
                    continue
                elif reason:
                    if path != IGNORE_FILE:
                        self.ignored[printable_path + "/" * is_directory] = reason
                elif printable_path != path:
                    self.skipped[printable_path] = "Its name is not UTF-8. Rename it."
                elif name in seen_names:
                    self.files = {
                        other: file for other, file in self.files.items() if not f"{other}/".startswith(path + "/")
                    }
                    raise Invalid("Two names in its directory differ only in their Unicode form.")
                else:
                    seen_names.add(name)
                    self._scan_entry(descriptor, entry, path)
            except FileNotFoundError:
                continue
            except (Invalid, OSError) as error:
                self.skipped[path] = format_error(error)
                if isinstance(error, NotTextError):
                    self.non_text.add(path)

    def _load_ignore_file(self, entry: DirectoryEntry, path: str) -> None:
        """An unreadable ignore file fails its directory, since the files that it excludes would be uploaded."""
        try:
            data = read_bytes(entry)
            if b"\0" in data:
                raise Invalid("It is not UTF-8 text. Save it as UTF-8.")
            rules = data.decode("utf-8-sig", "strict" if path == IGNORE_FILE else "surrogateescape")  # as git: bytes
            self.ignore_rules.add_rules(path, normalize("NFC", rules))
        except (Invalid, OSError, ValueError, re.error) as error:
            raise Invalid(f"{self._root / path}: {format_error(error)}") from None

    def _handle_reserved_entry(self, descriptor: int, entry: os.DirEntry[str], path: str) -> None:
        if entry.name.endswith(DISPLACED_SUFFIX):
            self.holding_directories.append(path)
        elif entry.name.endswith(TEMPORARY_SUFFIX):
            with suppress(OSError):
                if time.time_ns() - entry.stat(follow_symlinks=False).st_ctime_ns > _TEMPORARY_FILE_TTL_NS:
                    os.unlink(entry.name, dir_fd=descriptor)

    def _scan_entry(self, descriptor: int, entry: os.DirEntry[str], path: str) -> None:
        status = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            self.disk_names[path] = entry.name
            subdirectory = os.open(entry.name, OPEN_DIRECTORY_FLAGS, dir_fd=descriptor)
            try:
                self.scan_directory(subdirectory, path + "/")
            finally:
                os.close(subdirectory)
            return
        if not path.endswith(entry.name):
            self.disk_names[path] = entry.name
        signature = get_signature(status)
        if (file := self._cached_files.get(path)) is None or file.signature != signature:
            if not stat.S_ISREG(status.st_mode):
                raise NotTextError("It is a symbolic link." if entry.is_symlink() else "It is not a regular file.")
            trusted_signature = "" if _is_recently_modified(status) else signature
            file = LocalFile(
                compute_sha256(read_text(DirectoryEntry(descriptor, entry.name), self._encoding)), trusted_signature
            )
            normalize_path(self._prefix + path, "Its path")
        self.files[path] = file
        self.identities[path] = get_identity(status)
