"""The local side of import, export and sync. Subdirectories are opened by descriptor, and no symlink is followed."""

import errno
import os
import stat
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from memloft.errors import Invalid
from memloft.sync.local.atomic_rename import DirectoryEntry, generate_temporary_name, rename_without_replacing
from memloft.sync.local.displacement import create_holding_directory, displace_file, release_displaced
from memloft.sync.local.ignore_rules import IgnoreRules
from memloft.sync.local.reading import OPEN_DIRECTORY_FLAGS, format_error, read_text
from memloft.sync.local.scan import MAX_MTIME_RESOLUTION_NS, DirectoryScan, compute_sha256, get_identity, get_signature
from memloft.sync.local.writers import WriterDetector
from memloft.sync.planner.snapshots import LocalFile
from memloft.text.paths import list_ancestors, normalize_path

OPEN_FOR_WRITING = "Another process has the file open and may write to it. It is updated once that process closes it."

_MAX_INDIVIDUAL_FSYNCS = 64
# An `open` call that resolved a path just before the file was displaced is not visible as a writer until it returns.
_OPEN_GRACE_SECONDS = 0.05


class FileAccessError(Exception):
    """One file cannot be read or written. The run skips it and continues."""


class FileBusyError(FileAccessError):
    """Another process has the file open, and its next write would be lost if the file were replaced or deleted."""


class FileChangedError(Exception):
    """The file has changed since it was scanned."""


class LocalDirectory:
    """Paths are store paths relative to `prefix`. They are in NFC, regardless of their Unicode form on disk."""

    def __init__(self, root: Path, prefix: str, encoding: str | None = None) -> None:
        self.root = root
        self.files: dict[str, LocalFile] = {}
        self.identities: dict[str, str] = {}  # the inode of each of `files`: stable across renames and in-place edits
        self.skipped: dict[str, str] = {}
        self.non_text: set[str] = set()
        self.ignored: dict[str, str] = {}
        self.ignore_rules = IgnoreRules()
        self.busy_paths: set[str] = set()  # the paths for which `FileBusyError` was raised since the last `scan`
        self.open_displaced: list[str] = []  # paths whose previous inode a writer had open at the last `flush`
        self.has_recovered_write = False  # since the last `scan`
        self._prefix, self._encoding = prefix, encoding
        self._disk_names: dict[str, str] = {}
        self._writers = WriterDetector()
        self._unflushed_paths: list[str] = []
        self._deleted_paths: list[str] = []
        self._holding_directories: list[str] = []
        self._release_time = 0.0

    def scan(self, cached_files: Mapping[str, LocalFile], selected_paths: Collection[str] | None = None) -> None:
        """Reuse the hashes of `cached_files`. With `selected_paths`, scan only those, and apply no ignore rules."""
        scan = DirectoryScan(self.root, self._prefix, self._encoding, cached_files, selected_paths)
        if self.root.exists():
            with self._open_directory([]) as descriptor:
                scan.scan_directory(descriptor)
        self.files, self.identities, self._disk_names = scan.files, scan.identities, scan.disk_names
        self.skipped, self.non_text = scan.skipped, scan.non_text
        self.ignored, self.ignore_rules = scan.ignored, scan.ignore_rules
        self._holding_directories, self.has_recovered_write = scan.holding_directories, False
        self.busy_paths = set()
        self._writers.discard_snapshot()

    def get_block_reason(self, path: str) -> str | None:
        """Return why `path` cannot be transferred in either direction, or None if it can."""
        for part in (path, *list_ancestors(path)):
            if part in self.skipped:
                return self.skipped[part]
        if path not in self.files:
            try:
                normalize_path(path, "Its path")
            except Invalid as error:
                return format_error(error)
        return self.ignore_rules.get_file_reason(path)

    def read_file(self, path: str, sha256: str) -> str:
        with self._open_entry(path) as entry:
            return self._read_expected(entry, sha256)

    def check_no_writer(self, path: str) -> None:
        """Raise `FileBusyError` if another process has `path` open for writing."""
        with self._open_entry(path) as entry:
            if not self._writers.wait_until_closed(entry):
                self.busy_paths.add(path)
                raise FileBusyError(OPEN_FOR_WRITING)

    def write_file(self, path: str, text: str, *, expected_hash: str | None) -> LocalFile:
        """Write `text` atomically if the file has `expected_hash`, or, for None, if it does not exist."""
        if expected_hash:
            self.check_no_writer(path)
        try:
            return self._write_atomically(path, text, expected_hash)
        except FileAccessError:
            if expected_hash or not self._deleted_paths:
                raise
        self.flush()  # removes the directories that deletions emptied, one of which may have had this name
        return self._write_atomically(path, text, expected_hash)

    def _write_atomically(self, path: str, text: str, expected_hash: str | None) -> LocalFile:
        data = text.encode()
        # The time is backdated, so that an edit within the file system's time resolution changes the signature.
        modified_ns = time.time_ns() - MAX_MTIME_RESOLUTION_NS
        with (
            self._open_entry(path, create=True) as target,
            _write_temporary_file(target, data, modified_ns, is_replacement=bool(expected_hash)) as (
                temporary,
                identity,
            ),
        ):
            if expected_hash:
                self._displace_file(path, target, expected_hash, temporary, data)
            else:
                _create_file(temporary, target)
            self._unflushed_paths.append(path)
            self.identities[path] = identity
            with suppress(FileNotFoundError):  # a deletion that follows the write does not undo it
                if (status := os.lstat(target.name, dir_fd=target.directory)).st_mtime_ns == modified_ns:
                    return LocalFile(compute_sha256(text), get_signature(status))
        return LocalFile(compute_sha256(text), "")

    def delete_file(self, path: str, sha256: str) -> None:
        """`flush` removes the directories that this leaves empty."""
        self.check_no_writer(path)
        with self._open_entry(path) as target:
            self._displace_file(path, target, sha256)
        self._disk_names.pop(path, None)
        self.identities.pop(path, None)
        self._deleted_paths.append(path)

    def _displace_file(
        self,
        path: str,
        target: DirectoryEntry,
        sha256: str,
        replacement: DirectoryEntry | None = None,
        data: bytes | None = None,
    ) -> None:
        expected = self._read_expected(target, sha256).encode()
        holding = create_holding_directory(target.directory, expected, *([] if data is None else [data]))
        self._holding_directories.append(_replace_name(path, holding.name))
        is_displaced = displace_file(target, expected, replacement, holding, self._writers)
        self._release_time = time.monotonic() + _OPEN_GRACE_SECONDS
        if not is_displaced:
            raise FileChangedError

    def flush(self) -> None:
        """Make the writes durable, then remove the displaced files and the directories that deletions emptied."""
        self._flush_written_files()
        self._release_displaced_files()
        deleted_paths, self._deleted_paths = self._deleted_paths, []
        for path in deleted_paths:
            with suppress(FileAccessError, FileChangedError):
                for ancestor in list_ancestors(path):
                    with self._open_entry(ancestor) as entry:
                        os.rmdir(entry.name, dir_fd=entry.directory)
                    self._disk_names.pop(ancestor, None)

    def _flush_written_files(self) -> None:
        """Without fsync, a power failure could truncate a file, which the next sync would upload as an edit."""
        written_paths, self._unflushed_paths = self._unflushed_paths, []
        if len(written_paths) > _MAX_INDIVIDUAL_FSYNCS:
            os.sync()
            return
        for path in written_paths:
            with suppress(FileAccessError, FileChangedError), self._open_entry(path) as (descriptor, name):
                with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=descriptor), "rb") as file:
                    os.fsync(file)
                os.fsync(descriptor)

    def _release_displaced_files(self) -> None:
        pending, self._holding_directories, self.open_displaced = self._holding_directories, [], []
        if not pending:
            return
        time.sleep(max(0, self._release_time - time.monotonic()))
        self._writers.discard_snapshot()
        for path in pending:
            with suppress(FileAccessError, FileChangedError), self._open_parent(path) as holding:
                is_recovered, open_name = release_displaced(holding, self._writers)
                self.has_recovered_write |= is_recovered
                if open_name:
                    self._holding_directories.append(path)
                    self.open_displaced.append(_replace_name(path, open_name))

    def _read_expected(self, entry: DirectoryEntry, sha256: str) -> str:
        if compute_sha256(text := read_text(entry, self._encoding)) != sha256:
            raise FileChangedError
        return text

    @contextmanager
    def _open_entry(self, path: str, *, create: bool = False) -> Iterator[DirectoryEntry]:
        """Validate the memory path `path`, open its parent directory, and yield its entry there."""
        try:
            normalize_path(path)
        except Invalid as error:
            raise FileAccessError(error.message) from None
        with self._open_parent(path, create=create) as entry:
            yield entry

    @contextmanager
    def _open_parent(self, path: str, *, create: bool = False) -> Iterator[DirectoryEntry]:
        try:
            with self._open_directory(list_ancestors(path)[::-1], create=create) as descriptor:
                yield DirectoryEntry(descriptor, self._get_disk_name(path))
        except FileNotFoundError:
            raise FileChangedError from None
        except (Invalid, OSError) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise FileAccessError(format_error(error)) from None

    @contextmanager
    def _open_directory(self, ancestors: list[str], *, create: bool = False) -> Iterator[int]:
        descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for ancestor in ancestors:
                name = self._get_disk_name(ancestor)
                if create and ancestor not in self._disk_names:
                    try:
                        os.mkdir(name, dir_fd=descriptor)
                    except FileExistsError:
                        _check_exact_name(DirectoryEntry(descriptor, name))
                    self._disk_names[ancestor] = name
                parent, descriptor = descriptor, os.open(name, OPEN_DIRECTORY_FLAGS, dir_fd=descriptor)
                os.close(parent)
            yield descriptor
        finally:
            os.close(descriptor)

    def _get_disk_name(self, path: str) -> str:
        return self._disk_names.get(path) or path.rpartition("/")[2]


@contextmanager
def _write_temporary_file(
    target: DirectoryEntry, data: bytes, modified_ns: int, *, is_replacement: bool
) -> Iterator[tuple[DirectoryEntry, str]]:
    """Yield a file beside `target` with its identity, and remove it if the block fails."""
    name = generate_temporary_name()
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=target.directory)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            if is_replacement:
                os.fchmod(descriptor, stat.S_IMODE(os.lstat(target.name, dir_fd=target.directory).st_mode))
            stream.write(data)
            stream.flush()
            os.utime(descriptor, ns=(modified_ns, modified_ns))
            if is_replacement and hasattr(os, "posix_fadvise"):
                # Starts writeback, as ext4 does for a plain rename over a file but not for an exchange.
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            identity = get_identity(os.fstat(descriptor))
        yield DirectoryEntry(target.directory, name), identity
    except BaseException:
        with suppress(OSError):
            os.unlink(name, dir_fd=target.directory)
        raise


def _create_file(temporary: DirectoryEntry, target: DirectoryEntry) -> None:
    try:
        rename_without_replacing(temporary, target)
    except FileExistsError:
        _check_exact_name(target)
        if not stat.S_ISDIR(os.lstat(target.name, dir_fd=target.directory).st_mode):
            raise FileChangedError from None
        os.rmdir(target.name, dir_fd=target.directory)  # fails unless it is empty
        _create_file(temporary, target)


def _check_exact_name(entry: DirectoryEntry) -> None:
    """Reject an existing `entry` whose name on disk differs, as is possible on a case-insensitive file system."""
    if entry.name not in os.listdir(entry.directory):  # noqa: PTH208 (a descriptor)
        raise Invalid(f"The file system does not distinguish '{entry.name}' from an existing name.")


def _replace_name(path: str, name: str) -> str:
    return path[: path.rfind("/") + 1] + name
