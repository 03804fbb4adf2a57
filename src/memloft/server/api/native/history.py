"""Native routes for the change feed, undo and erasure."""

from typing import Annotated, Literal, cast

from msgspec import UNSET, Meta, UnsetType

from memloft.core import erasure
from memloft.core.auth.authorization import Permission
from memloft.core.history import undo
from memloft.core.history.undo_plan import plan_undo
from memloft.core.storage import change_feed
from memloft.core.storage.change_feed import ChangeFilter
from memloft.core.storage.versions import Version
from memloft.errors import Invalid
from memloft.model import (
    Actor,
    Change,
    Erased,
    ErasureRequest,
    Listing,
    NonEmptyString,
    Undone,
    UndoRequest,
    to_datetime,
)
from memloft.server.api.native.conventions import PageQuery, api, parse_point
from memloft.server.api.wire import unset_to_none
from memloft.server.http.routing import RouteCall
from memloft.text.paths import normalize_path


class ChangesQuery(PageQuery):
    since: str | UnsetType = UNSET
    until: str | UnsetType = UNSET
    wait: Annotated[float, Meta(ge=0, le=60)] = 0
    path: str | UnsetType = UNSET
    memory_id: NonEmptyString | UnsetType = UNSET
    actor: NonEmptyString | UnsetType = UNSET
    run: NonEmptyString | UnsetType = UNSET
    order: Literal["asc", "desc"] = "asc"


def _parse_filter(request: ChangesQuery | UndoRequest) -> ChangeFilter:
    path = unset_to_none(request.path)
    return ChangeFilter(
        since=parse_point(unset_to_none(request.since), "since"),
        until=parse_point(unset_to_none(request.until), "until"),
        path=None if path is None else normalize_path(path),
        actor=unset_to_none(request.actor),
        run=unset_to_none(request.run),
    )


def render_change(version: Version) -> Change:
    return Change(
        seq=version.seq,
        operation=version.operation,
        path=version.path,
        old_path=version.old_path,
        memory_id=version.memory_id,
        version_id=version.id,
        sha256=version.sha256,
        erased=version.erased_at is not None,
        actor=Actor(version.actor_id, version.actor_name),
        run=version.run,
        message=version.message,
        created_at=to_datetime(version.created_at),
        last_in_commit=version.id == version.last_of_commit,
    )


@api.get("/stores/{store_id}/changes", Permission.READ_HISTORY)
async def list_changes(call: RouteCall, store_id: str, query: ChangesQuery) -> Listing[Change]:
    """Every page has a `next`. With `wait`, it long-polls for up to that many seconds."""
    change_filter = _parse_filter(query)
    change_filter.memory_id = unset_to_none(query.memory_id)
    args = (store_id, change_filter, query.cursor or None, query.limit)
    if query.order == "asc":
        page = await call.services.watcher.wait_for_changes(call.guard.check_access, *args, query.wait)
    elif query.wait:
        raise Invalid("wait requires order=asc.", param="wait")
    else:
        page = await call.db.read(lambda tx: change_feed.list_changes(tx, call.caller, *args, descending=True))
    return Listing(list(map(render_change, page.items)), page.position, page.has_more)


@api.post("/stores/{store_id}/undo", Permission.UNDO_CHANGES)
async def undo_changes(call: RouteCall, store_id: str, body: UndoRequest) -> Undone:
    """Reverts changes with a new commit. Without `skip_conflicts`, a conflict is 409 and nothing is written."""
    change_filter = _parse_filter(body)
    change_filter.seq = body.seq
    if body.dry_run:
        return (await call.db.read_long(lambda tx: plan_undo(tx, call.caller, store_id, change_filter))).result
    response = await call.get_cached_response() or await undo.undo_changes(
        call.db, call.caller, store_id, change_filter, skip_conflicts=body.skip_conflicts, write=call.write
    )
    return cast(Undone, response)


@api.post("/erasures", Permission.ERASE, idempotency="ignored")
async def erase(call: RouteCall, body: ErasureRequest) -> Erased:
    """Erases a memory, a text or a user from all versions."""
    return await erasure.erase(call.db, call.caller, body)
