"""The JSON of the native API. The server validates requests against it, and the client decodes responses."""

from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct, json

from memloft.text.limits import MAX_MESSAGE_CHARS, MAX_OPERATIONS_PER_REQUEST

Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$", max_length=64)]
Seq = Annotated[int, Meta(ge=0, le=2**62)]
NonEmptyString = Annotated[str, Meta(min_length=1)]
Operation = Literal["created", "updated", "deleted"]
_StoreName = Annotated[str, Meta(min_length=1, max_length=1024)]
_StoreDescription = Annotated[str, Meta(max_length=16_384)]
_StoreMetadata = Annotated[
    dict[Annotated[str, Meta(min_length=1, max_length=64)], Annotated[str, Meta(max_length=512)]], Meta(max_length=16)
]

_decode_datetimes = json.Decoder(list[datetime], strict=False).decode


def to_datetime(timestamp_us: int) -> datetime:
    return datetime.fromtimestamp(timestamp_us / 1e6, UTC)  # a float has microsecond precision until the year 2242


def to_datetimes(timestamps_us: list[int], *, whole_seconds: bool = False) -> list[datetime]:
    """Convert timestamps in one batch; converting each separately takes half the time of a list request."""
    seconds = [us // 1_000_000 for us in timestamps_us] if whole_seconds else [us / 1e6 for us in timestamps_us]
    return _decode_datetimes(json.encode(seconds))


class RequestBody(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Listing[T](Struct):
    """One page. Pass `next` as `cursor` to get the following page."""

    data: list[T]
    next: str | None
    has_more: bool


class Actor(Struct, frozen=True):
    id: str
    name: str


class File(Struct, omit_defaults=True):
    """`content` is None if it was not requested, or is redacted."""

    path: str
    content: str | None
    sha256: str | None
    size: int | None
    memory_id: str
    seq: int
    updated_at: datetime
    redacted: bool = False


class Files(Listing[File]):
    """All pages of one listing are read at the same `seq`."""

    seq: int


class Change(Struct):
    """What one commit did to one memory. `path` and `sha256` are None where they were destroyed."""

    seq: int
    operation: Operation
    path: str | None
    old_path: str | None
    memory_id: str
    version_id: str
    sha256: str | None
    erased: bool
    actor: Actor
    run: str | None
    message: str | None
    created_at: datetime
    last_in_commit: bool


class _Op(RequestBody, tag_field="op", kw_only=True):
    if_sha256: Sha256 | None = None


class Put(_Op, tag="put"):
    path: str
    content: str
    if_absent: bool = False


class Append(_Op, tag="append"):
    """Creates the file if it does not exist."""

    path: str
    content: str


class Replace(_Op, tag="replace"):
    """`old` must occur exactly once."""

    path: str
    old: NonEmptyString
    new: str


class Move(_Op, tag="move"):
    """With `folder`, it moves everything under `path/`. `if_seq` is as for `Delete`."""

    path: str
    to: str
    folder: bool = False
    if_seq: Seq | None = None


class Delete(_Op, tag="delete"):
    """With `folder`, it deletes everything under `path/`.

    With `if_seq`, it fails if a memory at or under `path` was created, changed or moved there after that store `seq`.
    """

    path: str
    folder: bool = False
    if_seq: Seq | None = None


Op = Put | Append | Replace | Move | Delete


class CommitRequest(RequestBody):
    ops: Annotated[list[Op], Meta(max_length=MAX_OPERATIONS_PER_REQUEST)]
    message: Annotated[str, Meta(max_length=MAX_MESSAGE_CHARS)] | None = None


class Committed(Struct):
    """If nothing changed, `seq` is the store's current `seq`.

    `changes` lists the first 1,000 of `change_count` changes. If `has_more`, the change feed has the rest.
    """

    seq: int
    changes: list[Change]
    change_count: int = 0
    has_more: bool = False

    def __post_init__(self) -> None:
        self.change_count = self.change_count or len(self.changes)  # a response that 0.1.0 cached has no count


class UndoRequest(RequestBody):
    """A change must match every filter that is set. `since` and `until` are a `seq` or an RFC 3339 time."""

    actor: NonEmptyString | None = None
    run: NonEmptyString | None = None
    seq: Seq | None = None
    since: Seq | str | None = None
    until: Seq | str | None = None
    path: str | None = None
    dry_run: bool = False
    skip_conflicts: bool = False


class Reversal(Struct):
    """What an undo does to one memory. `diff` is the hunks of a unified diff, or with `diff_truncated` their start."""

    operation: Operation
    path: str
    old_path: str | None
    memory_id: str
    diff: str
    diff_truncated: bool = False


class UndoConflict(Struct):
    path: str | None
    memory_id: str
    reason: Literal["edited", "moved", "path_taken", "redacted"]
    message: str


class Undone(Struct):
    """`already_undone` counts the selected changes that an earlier undo has reverted.

    With `has_more`, `changes` or `conflicts` has only the first items. `change_count` and `conflict_count` count all.
    """

    seq: int
    changes: list[Reversal]
    conflicts: list[UndoConflict]
    already_undone: int = 0
    change_count: int = 0
    conflict_count: int = 0
    has_more: bool = False

    def __post_init__(self) -> None:
        self.change_count = self.change_count or len(self.changes)  # a response that 0.1.0 cached has no counts
        self.conflict_count = self.conflict_count or len(self.conflicts)


class ErasureRequest(RequestBody):
    """One of: `store` and `path`; `text`, with or without `store`; `user`.

    With `if_fingerprint`, from a dry run, it fails with `preview_changed` unless the targets are still the same.
    """

    store: NonEmptyString | None = None
    path: str | None = None
    text: NonEmptyString | None = None
    user: NonEmptyString | None = None
    dry_run: bool = False
    if_fingerprint: NonEmptyString | None = None


class Excerpt(Struct):
    """The context of one match, with `[erased]` substituted. `line` is 1-based, in the content before the erasure."""

    line: int
    text: str


class Destroyed(Struct):
    """`count` counts versions for a memory, memories for a store, and commit messages for `messages`.

    In a text erasure, `match_count` counts the matches in a memory's live content, and `excerpts` shows the first few.
    """

    kind: Literal["memory", "store", "identity", "messages", "metadata"]
    id: str
    memory_store_id: str | None = None
    path: str | None = None
    count: int = 1
    first_written_by: Actor | None = None
    first_written_at: datetime | None = None
    match_count: int = 0
    excerpts: list[Excerpt] = []


class Remaining(Struct):
    """An occurrence that erasure does not change. `id` identifies it, or the store or memory that contains it."""

    kind: Literal["path", "store", "run", "actor", "identity", "template", "token", "mounted_store", "moved_memory"]
    id: str
    memory_store_id: str | None = None
    path: str | None = None


class Erased(Struct):
    """`fingerprint` is a hash of the kinds and IDs in `destroyed`, for `ErasureRequest.if_fingerprint`."""

    dry_run: bool
    destroyed: list[Destroyed]
    remaining: list[Remaining]
    fingerprint: str


class Hit(Struct):
    """`snippet` has … where a line is truncated. `highlights`, if requested, are its matching ranges."""

    path: str
    score: float
    snippet: str
    line: int
    memory_id: str
    memory_store_id: str
    updated_at: datetime
    highlights: list[tuple[int, int]] = []

    def split_snippet(self) -> list[tuple[str, bool]]:
        """Split the snippet at the highlights. Each part comes with whether it matches."""
        offsets = [0, *(offset for span in self.highlights for offset in span), len(self.snippet)]
        return [(self.snippet[start:end], bool(index % 2)) for index, (start, end) in enumerate(pairwise(offsets))]


SearchMode = Literal["hybrid", "keyword"]


class SearchResults(Listing[Hit], omit_defaults=True):
    """There is one page, and `has_more` tells that a higher limit would return more.

    `corrections` maps a misspelled word of the query to the word that was used. `notice` explains why `mode` is
    `keyword`, unless that was requested.
    """

    mode: SearchMode
    corrections: dict[str, str]
    notice: str | None = None


class MatchingLine(Struct):
    """`line` counts from 1. `text` has … where a long line is truncated around its first match."""

    memory_store_id: str
    path: str
    line: int
    text: str


class StoreName(Struct):
    id: str
    name: str


class Store(StoreName):
    """`system_managed` is true for an agent's default store."""

    description: str
    status: Literal["active", "archived"]
    entry_count: int
    total_size: int
    metadata: dict[str, str]
    system_managed: bool
    created_at: datetime
    updated_at: datetime


class CreateStoreRequest(RequestBody):
    name: _StoreName
    description: _StoreDescription | None = None
    metadata: _StoreMetadata | None = None


class UpdateStoreRequest(RequestBody):
    """A field that is absent or null is unchanged. `metadata` replaces the whole map."""

    name: _StoreName | None = None
    description: _StoreDescription | None = None
    metadata: _StoreMetadata | None = None


class StoreMount(Struct):
    """An identity and a template that mount a store."""

    identity_id: str
    template_id: str
    user: str
    agent: str
    access: Literal["read_only", "read_write"]


class AgentRequest(RequestBody):
    """One of `agent` (a template's name) and `template_id`, and one of `user` (an external ID) and `identity_id`."""

    agent: str | None = None
    template_id: NonEmptyString | None = None
    user: str | None = None
    identity_id: NonEmptyString | None = None
    label: str | None = None
    mounts: Annotated[list[NonEmptyString], Meta(max_length=100)] = []
    ttl_seconds: Annotated[int, Meta(ge=1, le=2**31)] | None = None


class AgentAdded(Struct):
    """`created` is true if the request created the default store."""

    token: str
    token_id: str
    identity_id: str
    template_id: str
    memory_store_id: str
    created: bool


class AgentMount(Struct):
    memory_store_id: str
    name: str
    folder: str


class Agent(Struct):
    agent: str
    user: str
    identity_id: str
    template_id: str
    memory_store_id: str | None
    mounts: list[AgentMount]


class WorkspaceStore(Struct):
    memory_store_id: str
    name: str
    description: str
    folder: str
    access: Literal["read_only", "read_write"]


class Workspace(Struct):
    """The agent's default store comes first in `stores`."""

    agent: str
    user: str
    stores: list[WorkspaceStore]
    briefing: str


class ToolResult(Struct):
    content: str
    is_error: bool = False


class Token(Struct):
    id: str
    name: str
    kind: str
    created_by: str | None
    expires_at: datetime | None


class ConsoleLink(Struct):
    path: str


class Deleted(Struct):
    id: str
    deleted: bool = True


class Revoked(Struct):
    """The IDs of the revoked tokens."""

    revoked: list[str]
