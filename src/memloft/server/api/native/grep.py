"""The native grep route."""

from msgspec import UNSET, UnsetType

from memloft.core.auth.authorization import Permission
from memloft.core.search.grep import GrepCursor, grep_memories
from memloft.model import Listing, MatchingLine
from memloft.server.api.native.conventions import PageQuery, api
from memloft.server.api.wire import decode_cursor, encode_cursor, unset_to_none
from memloft.server.http.routing import RouteCall


class GrepQuery(PageQuery, kw_only=True):
    q: str
    store: str | UnsetType = UNSET
    prefix: str = ""


@api.get("/grep", Permission.READ_MEMORIES)
async def grep_stores(call: RouteCall, query: GrepQuery) -> Listing[MatchingLine]:
    """Finds the lines that contain `q`, ignoring case, in `store` or in every store that the token may read.

    The work for one page is bounded, so a page may be short or empty while `has_more` is true.
    """
    cursor = decode_cursor(query.cursor, GrepCursor, "cursor") if query.cursor else None
    store_id = unset_to_none(query.store)
    matches, next_cursor = await call.db.read_long(
        lambda tx: grep_memories(
            tx, call.caller, query.q, store_id=store_id, prefix=query.prefix, cursor=cursor, limit=query.limit
        )
    )
    return Listing(matches, encode_cursor(next_cursor) if next_cursor else None, next_cursor is not None)
