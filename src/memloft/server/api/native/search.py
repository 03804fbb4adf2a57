"""The native search route."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from memloft.core.auth.authorization import Permission
from memloft.core.search.searcher import SearchRequest
from memloft.model import SearchMode, SearchResults
from memloft.server.api.native.conventions import api, parse_time
from memloft.server.api.wire import Flag, unset_to_none
from memloft.server.http.routing import RouteCall
from memloft.text.limits import MAX_QUERY_CHARS


class SearchQuery(Struct):
    q: Annotated[str, Meta(max_length=MAX_QUERY_CHARS)]
    prefix: str = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 10
    highlight: Flag = "false"
    mode: SearchMode | UnsetType = UNSET
    since: str | UnsetType = UNSET
    until: str | UnsetType = UNSET

    def to_request(self) -> SearchRequest:
        since = None if self.since is UNSET else parse_time(self.since, "since")
        until = None if self.until is UNSET else parse_time(self.until, "until")
        return SearchRequest(self.q, self.limit, unset_to_none(self.mode), since, until, self.highlight == "true")


@api.get("/stores/{store_id}/search", Permission.READ_MEMORIES)
async def search_store(call: RouteCall, store_id: str, query: SearchQuery) -> SearchResults:
    """Searches content and paths, sorted by relevance. `q` has no query syntax. Results are not paginated."""
    return await call.services.searcher.search_store(call.caller, store_id, query.to_request(), query.prefix)
