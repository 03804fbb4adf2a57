"""The remote side of import, export and sync: the memories of one store under a prefix."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import structs

from memloft.batching import batch_by_size
from memloft.client import Client, Point
from memloft.errors import Archived, Conflict, Forbidden, Invalid, MemloftError, NotFound
from memloft.model import Append, Change, Move, Op, Put
from memloft.sync.planner.snapshots import RemoteFile
from memloft.text.limits import MAX_OPERATIONS_PER_REQUEST, MIB
from memloft.text.paths import normalize_path

_MAX_BATCH_CHARS = MIB  # at six bytes of JSON per character, the worst case, a batch is below the body limit
# On SQLite, moving, deleting or overwriting a memory copies it while other writes wait, so a batch affects up to 4 MiB.
_STORED_BYTES_PER_CHAR = 4
_LISTED_FILES_PER_READ = 50  # reading one memory costs about as much as listing this many with their content


def normalize_prefix(prefix: str) -> str:
    return prefix and normalize_path(prefix.removesuffix("/"), "--prefix") + "/"


def _count_chars(op: Op) -> int:
    return len(op.path) + (len(op.content) if isinstance(op, Put | Append) else 0)


class RemoteStore:
    """Paths are relative to `prefix`, which is empty or ends in a slash."""

    def __init__(self, client: Client, store_id: str, prefix: str) -> None:
        self.client, self.store_id, self.prefix = client, store_id, prefix
        self.listed_sizes: dict[str, int] = {}  # by path, as of the last `list_files` that returned it

    def to_relative_path(self, path: str | None) -> str | None:
        """Return None if the store's `path` is outside `prefix`."""
        return path[len(self.prefix) :] if path and path.startswith(self.prefix) else None

    def list_files(self, at: Point | None = None) -> tuple[dict[str, RemoteFile], int]:
        """Return the memories by path, and the `seq` of that snapshot."""
        files = {}
        for page in self.client.file_pages(self.store_id, self.prefix, at=at):
            for file in page.data:
                if path := self.to_relative_path(file.path):
                    files[path] = RemoteFile(file.memory_id, file.sha256 or "")
                    self.listed_sizes[path] = file.size or 0
        return files, page.seq

    def read_contents(
        self, paths: Iterable[str], memory_count: int, at: int | None = None
    ) -> Iterator[tuple[str, str]]:
        """Yield the path and text of each readable memory, by single reads or one listing, whichever is faster."""
        relative_paths = {self.prefix + path: path for path in paths}
        if len(relative_paths) > 2 + memory_count // _LISTED_FILES_PER_READ:
            common_directory = posixpath.commonpath(map(posixpath.dirname, relative_paths))
            for file in self.client.files(
                self.store_id, common_directory and f"{common_directory}/", at=at, content=True
            ):
                if file.path in relative_paths and file.content is not None:
                    yield relative_paths[file.path], file.content
            return
        for store_path, path in relative_paths.items():
            try:
                if (content := self.client.read(self.store_id, store_path, at=at).content) is not None:
                    yield path, content
            except Invalid, NotFound:
                continue

    def list_changes(self, memory_id: str, page_size: int = 1_000) -> Iterator[Change]:
        """One memory's changes, newest first."""
        return self.client.changes(self.store_id, memory_id=memory_id, order="desc", page_size=page_size)

    def read_version(self, change: Change) -> str | None:
        """None if `change` is a deletion, or its content was destroyed."""
        try:
            return change.path and self.client.read(self.store_id, change.path, at=change.seq).content
        except NotFound:
            return None

    def push(
        self, ops: Iterable[Op], message: str, get_stored_size: Callable[[str], int | None]
    ) -> Iterator[tuple[list[Op], Mapping[str, str] | MemloftError]]:
        """Commit `ops` in batches. Yield each batch with its memory IDs by path, or a rejected operation and error.

        `get_stored_size` estimates the bytes of the memory at a path.
        """

        def compute_cost(op: Op) -> int:
            return _count_chars(op) + (get_stored_size(op.path) or 0) // _STORED_BYTES_PER_CHAR

        for batch in batch_by_size(ops, compute_cost, _MAX_BATCH_CHARS, MAX_OPERATIONS_PER_REQUEST):
            yield from self._commit(batch, message)

    def _commit(self, batch: list[Op], message: str) -> Iterator[tuple[list[Op], Mapping[str, str] | MemloftError]]:
        """Bisect a rejected `batch` until the rejected operations are isolated."""
        try:
            committed = self.client.commit(self.store_id, map(self._add_prefix, batch), message)
        except (Conflict, Forbidden, Invalid, NotFound) as error:
            if isinstance(error, Archived) or error.code == "store_full" or self._is_store_error(error):
                raise
            if len(batch) == 1:
                error.message = error.details.get("reason", error.message)  # without the index in the batch
                yield batch, error
                return
            yield from self._commit(batch[: len(batch) // 2], message)
            yield from self._commit(batch[len(batch) // 2 :], message)
        else:
            yield batch, {str(self.to_relative_path(change.path)): change.memory_id for change in committed.changes}

    @staticmethod
    def _is_store_error(error: MemloftError) -> bool:
        return isinstance(error, Forbidden | NotFound) and "index" not in error.details and "param" not in error.details

    def _add_prefix(self, op: Op) -> Op:
        destination = {"to": self.prefix + op.to} if isinstance(op, Move) else {}
        return structs.replace(op, path=self.prefix + op.path, **destination)
