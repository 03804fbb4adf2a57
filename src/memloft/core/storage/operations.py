"""The operations of a native commit, which address memories by path."""

from msgspec import Struct

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import require_writable_path
from memloft.core.storage import commits
from memloft.core.storage.commits import Commit, WrittenVersion
from memloft.core.storage.staging import StagedMemory, StagingArea
from memloft.core.storage.versions import Version
from memloft.core.storage.write_batch import StoreWrite
from memloft.errors import Conflict, Invalid, MemloftError, NotFound, PathConflict, PreconditionFailed
from memloft.model import Append, Delete, Move, Op, Put, Replace
from memloft.text import limits
from memloft.text.limits import encode_content
from memloft.text.paths import normalize_path

_MAX_BATCHED_OPERATIONS = 4
_MAX_BATCHED_PATH_CHARS = 1024  # a batch looks up every ancestor of a path
_MAX_REPORTED_MATCHES = 10


class CommitResult(Struct, gc=False):
    """`versions` are the first `MAX_LISTED_CHANGES` of `version_count`."""

    seq: int
    versions: list[Version]
    version_count: int


class LocatedReplace(Replace):
    """`old` is known to occur only at the byte `offset`."""

    offset: int


def commit_operations(caller: Caller, store_id: str, ops: list[Op], message: str | None) -> StoreWrite[CommitResult]:
    """Apply normalized operations in order, all or none. An error has the `index` of the operation that failed."""
    paths = list_paths(ops)
    is_large = (
        len(ops) > _MAX_BATCHED_OPERATIONS
        or len("".join(paths)) > _MAX_BATCHED_PATH_CHARS
        or any(map(is_directory_operation, ops))
    )

    def apply(staging: StagingArea) -> CommitResult:
        staging.store.require_active()
        if is_large:
            prefetch_rows(staging, ops)
        try:
            for staging.operation_index, op in enumerate(ops):
                require_writable_path(caller, op.path)
                apply_operation(staging, op)
        except MemloftError as error:
            raise _add_operation_index(error, staging.operation_index) from None
        try:
            commit = commits.queue_commit(staging, caller, message, is_last=is_large)
        except PathConflict as error:
            raise _add_operation_index(error, staging.operation_index) from None
        listed = commit.written[: limits.MAX_LISTED_CHANGES]
        versions = [_build_version(commit, written, caller, message) for written in listed]
        return CommitResult(commit.seq, versions, len(commit.written))

    return StoreWrite(caller, store_id, apply, () if is_large else paths, is_large=is_large)


def is_directory_operation(op: Op) -> bool:
    return isinstance(op, Move | Delete) and op.folder


def list_paths(ops: list[Op]) -> list[str]:
    return [op.path for op in ops] + [op.to for op in ops if isinstance(op, Move)]


def prefetch_rows(staging: StagingArea, ops: list[Op]) -> None:
    """Read the rows that `ops` name, and up to `MAX_EDITED_BYTES` of the content that they need."""
    staging.load_paths_in_bulk(list_paths(ops))
    entries: dict[StagedMemory, None] = {}
    remaining_bytes = limits.MAX_EDITED_BYTES
    for op in ops:
        entry = None if isinstance(op, Move | Delete) else staging.find_by_path(op.path)
        if not entry or not entry.before or entry in entries or entry.before.size > remaining_bytes:
            continue
        # If a put drops over half of the content, a splice would save little against a full copy.
        if not isinstance(op, Put) or 2 * len(op.content.encode()) >= entry.before.size:
            entries[entry] = None
            remaining_bytes -= entry.before.size
    staging.load_contents(entries)


def _build_version(commit: Commit, written: WrittenVersion, caller: Caller, message: str | None) -> Version:
    """The version as a later read would return it."""
    memory, is_deletion = written.memory, written.operation == "deleted"
    return Version(
        id=written.version_id,
        seq=commit.seq,
        superseded=commit.seq if is_deletion else None,
        memory_id=memory.id,
        operation=written.operation,
        path=memory.path,
        old_path=written.old_path,
        sha256=None if is_deletion else memory.sha256,
        size=None if is_deletion else memory.size,
        metadata=None if is_deletion else memory.metadata,
        redacted_at=None,
        redacted_by=None,
        erased_at=None,
        created_at=commit.created_at,
        last_of_commit=commit.written[-1].version_id,
        actor_id=caller.id,
        actor_name=caller.name,
        run=caller.run,
        message=message,
    )


def _add_operation_index(error: MemloftError, index: int) -> MemloftError:
    error.details |= {"index": index, "reason": error.message}
    error.message = f"Operation {index}: {error.message}"
    return error


def normalize_operations(ops: list[Op]) -> None:
    for index, op in enumerate(ops):
        try:
            normalize_operation(op)
        except Invalid as error:
            raise _add_operation_index(error, index) from None


def normalize_operation(op: Op) -> None:
    """Normalize its paths in place, and validate everything that does not depend on the store."""
    op.path = normalize_path(op.path)
    if isinstance(op, Put | Append):
        encode_content(op.content)
    elif isinstance(op, Move):
        op.to = normalize_path(op.to, "to")
    if op.if_sha256 and is_directory_operation(op):
        raise Invalid("if_sha256 cannot be combined with folder: a directory has no hash.", param="if_sha256")


def apply_operation(staging: StagingArea, op: Op) -> None:
    entry = staging.find_by_path(op.path)
    if op.if_sha256:
        if entry is None:
            raise PreconditionFailed(f"'{op.path}' does not exist, so it does not have the expected hash.")
        entry.require_hash(op.if_sha256)
    if isinstance(op, Move | Delete) and op.if_seq is not None:
        staging.require_unchanged(op.path, op.if_seq)
    match op:
        case Put() | Append() if entry is None:
            staging.create_memory(op.path, op.content)
        case Put(if_absent=True):
            raise PreconditionFailed(f"'{op.path}' already exists.")
        case Move(folder=True):
            _move_directory(staging, op.path, op.to)
        case Delete(folder=True):
            for entry in _get_descendants(staging, op.path):
                staging.delete_memory(entry)
        case _ if entry is None:
            raise NotFound(f"No memory at '{op.path}'.")
        case Put():
            staging.write_content(entry, op.content)
        case Append() if not staging.is_bulk:  # a buffer costs more than it saves for a few operations
            staging.write_content(entry, entry.content + op.content)
        case Append():
            buffer = staging.open_buffer(entry)
            _splice_buffer(buffer, len(buffer), 0, op.content)
        case Replace():
            buffer = staging.open_buffer(entry)
            _splice_buffer(buffer, locate_replace(buffer, op).offset, len(op.old.encode()), op.new)
        case Move():
            staging.move_memory(entry, op.to)
        case Delete():
            staging.delete_memory(entry)


def locate_replace(buffer: bytearray, op: Replace) -> LocatedReplace:
    if isinstance(op, LocatedReplace):
        return op
    offset = find_unique_match(buffer, bytearray(op.old, "utf-8"))
    return LocatedReplace(op.path, op.old, op.new, offset, if_sha256=op.if_sha256)


def _splice_buffer(buffer: bytearray, offset: int, length: int, text: str) -> None:
    buffer[offset : offset + length] = text.encode()
    if len(buffer) > limits.MAX_MEMORY_BYTES:
        raise limits.build_size_error(len(buffer))


def find_unique_match[Text: (str, bytearray)](content: Text, text: Text) -> int:
    """Return the offset of `text` in `content`. Raise `Conflict` unless it occurs exactly once."""
    offsets: list[int] = []
    while len(offsets) <= _MAX_REPORTED_MATCHES:
        if (offset := content.find(text, offsets[-1] + 1 if offsets else 0)) < 0:
            break
        offsets.append(offset)
    if not offsets:
        raise Conflict("The text to replace does not occur. It must match exactly, whitespace too.", code="no_match")
    if len(offsets) > 1:
        newline = "\n" if isinstance(content, str) else b"\n"
        lines = ", ".join(str(content.count(newline, 0, offset) + 1) for offset in offsets[:_MAX_REPORTED_MATCHES])
        more = " and more" if len(offsets) > _MAX_REPORTED_MATCHES else ""
        message = f"The text to replace occurs several times, at lines {lines}{more}. Include more surrounding text."
        raise Conflict(message, code="several_matches")
    return offsets[0]


def _get_descendants(staging: StagingArea, directory: str) -> list[StagedMemory]:
    if entries := staging.list_descendants(directory):
        return entries
    raise NotFound(f"No memory under '{directory}/'.")


def _move_directory(staging: StagingArea, source: str, destination: str) -> None:
    if destination.startswith(source + "/"):
        raise Invalid("A directory cannot be moved into itself.", param="to")
    new_paths = {
        entry: normalize_path(destination + str(entry.path)[len(source) :], "to")
        for entry in _get_descendants(staging, source)
    }
    staging.load_paths_in_bulk(new_paths.values())
    for entry in new_paths:
        staging.delete_memory(entry)  # vacate every old path first: one memory may move to another's
    for entry, new_path in new_paths.items():
        staging.move_memory(entry, new_path)
