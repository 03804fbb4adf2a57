"""Native routes for agents and their workspaces."""

from msgspec import UNSET, UnsetType

from memloft.core.accounts import agents
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.workspace import layout
from memloft.core.workspace.briefing import describe_workspace
from memloft.db import Transaction
from memloft.model import Agent, AgentAdded, AgentRequest, Listing, SearchResults, Workspace
from memloft.server.api.native.conventions import (
    PageQuery,
    api,
    build_listing,
    decode_agent_cursor,
    encode_agent_cursor,
)
from memloft.server.api.native.search import SearchQuery
from memloft.server.api.wire import unset_to_none
from memloft.server.http.routing import RouteCall


class ValidatedAgentRequest(AgentRequest):
    def __post_init__(self) -> None:
        agents.validate_agent_request(self)


class AgentsQuery(PageQuery):
    agent: str | UnsetType = UNSET
    user: str | UnsetType = UNSET


@api.post("/agents", Permission.MANAGE_AGENTS, idempotency="ignored")
def add_agent(tx: Transaction, caller: Caller, body: ValidatedAgentRequest) -> AgentAdded:
    """Every call issues a new token, which expires no later than the caller's."""
    return agents.add_agent(tx, caller, body)


@api.get("/agents", Permission.MANAGE_AGENTS)
def list_agents(tx: Transaction, caller: Caller, query: AgentsQuery) -> Listing[Agent]:
    items = agents.list_agents(
        tx,
        caller,
        unset_to_none(query.agent),
        unset_to_none(query.user),
        decode_agent_cursor(query.cursor),
        query.limit + 1,
    )
    return build_listing(items, query.limit, encode_agent_cursor)


@api.get("/workspace", Permission.USE_WORKSPACE)
async def get_workspace(call: RouteCall) -> Workspace:
    """`briefing` is text for a system prompt."""
    return await layout.run_in_workspace(call.db, call.caller, describe_workspace)


@api.get("/workspace/search", Permission.USE_WORKSPACE)
async def search_workspace(call: RouteCall, query: SearchQuery) -> SearchResults:
    """Searches all of the workspace's stores together. Hits have workspace paths."""
    return await layout.search_workspace(call.db, call.services.searcher, call.caller, query.to_request(), query.prefix)
