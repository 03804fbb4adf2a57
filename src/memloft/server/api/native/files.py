"""Native routes for reading files by path, and for commits."""

from msgspec import UNSET, Struct, UnsetType

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.storage import edit_planning, operations, snapshots
from memloft.db import Transaction
from memloft.model import CommitRequest, Committed, File, Files
from memloft.server.api.native.conventions import PageQuery, api, parse_point
from memloft.server.api.native.history import render_change
from memloft.server.api.wire import Flag, decode_cursor, encode_cursor, unset_to_none
from memloft.server.http.routing import RouteCall


class FileQuery(Struct):
    at: str | UnsetType = UNSET


class FilesQuery(PageQuery):
    prefix: str = ""
    at: str | UnsetType = UNSET
    content: Flag = "false"


class NormalizedCommitRequest(CommitRequest):
    def __post_init__(self) -> None:
        operations.normalize_operations(self.ops)


@api.get("/stores/{store_id}/files", Permission.READ_MEMORIES)
def list_files(tx: Transaction, caller: Caller, store_id: str, query: FilesQuery) -> Files:
    """Sorted by path. A page with content also ends at 4 MiB."""
    files, seq, next_cursor = snapshots.read_listing(
        tx,
        caller,
        store_id,
        prefix=query.prefix,
        cursor=decode_cursor(query.cursor, snapshots.ListingCursor, "cursor") if query.cursor else None,
        at=parse_point(unset_to_none(query.at), "at"),
        limit=query.limit,
        content=query.content == "true",
    )
    return Files(files, encode_cursor(next_cursor) if next_cursor else None, next_cursor is not None, seq)


@api.get("/stores/{store_id}/files/{path:path}", Permission.READ_MEMORIES)
def get_file(tx: Transaction, caller: Caller, store_id: str, path: str, query: FileQuery) -> File:
    return snapshots.read_file(tx, caller, store_id, path, parse_point(unset_to_none(query.at), "at"))


@api.post("/stores/{store_id}/commits", Permission.WRITE_MEMORIES)
async def commit(call: RouteCall, store_id: str, body: NormalizedCommitRequest) -> Committed:
    """Applies all operations or none. An error has the `index` of the operation that failed."""
    if edit_planning.needs_planning(body.ops):
        write = await edit_planning.plan_commit(call.db, call.caller, store_id, body.ops, body.message)
    else:
        write = operations.commit_operations(call.caller, store_id, body.ops, body.message)
    return await call.commit(write, _render_commit)


def _render_commit(result: operations.CommitResult) -> Committed:
    changes = list(map(render_change, result.versions))
    return Committed(result.seq, changes, result.version_count, result.version_count > len(changes))
