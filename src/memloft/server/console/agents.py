"""Agents, with their mounts and briefings."""

from msgspec import structs

from memloft.core.accounts import agents, identities, mounts, templates
from memloft.core.accounts.mounts import AgentKey
from memloft.core.auth import tokens
from memloft.core.queries import PageRequest
from memloft.core.storage import stores
from memloft.core.workspace.briefing import build_briefing
from memloft.core.workspace.layout import Workspace
from memloft.db import Transaction
from memloft.model import AgentRequest
from memloft.server.console.request import ConsoleRequest
from memloft.server.console.routing import get, post
from memloft.server.http.messages import Response
from memloft.validation import convert

_PAGE_SIZE = 50
_MAX_STORE_OPTIONS = 200
_AGENT_PATH = "/agents/{identity_id}/{template_id}"


@get("/agents")
def list_agents(tx: Transaction, request: ConsoleRequest) -> Response:
    after = AgentKey(request["identity"], request["template"])
    matches = agents.list_agents(tx, request.caller, None, request["user"] or None, after, _PAGE_SIZE + 1)
    return request.render("agents.html", agents=matches[:_PAGE_SIZE], has_more=len(matches) > _PAGE_SIZE)


@post("/agents")
def add_agent(tx: Transaction, request: ConsoleRequest) -> Response:
    fields = ("agent", "template_id", "user", "identity_id", "label")
    agent_request = convert({name: request[name] or None for name in fields}, AgentRequest)
    added = agents.add_agent(tx, request.caller, agent_request)
    return request.render("new_token.html", secret=added.token, added=added)


@get(_AGENT_PATH)
def show_agent(tx: Transaction, request: ConsoleRequest, identity_id: str, template_id: str) -> Response:
    tx.snapshot()
    caller, agent_key = request.caller, AgentKey(identity_id, template_id)
    identity = identities.get_identity(tx, caller, identity_id)
    template = templates.get_template(tx, caller, template_id)
    agent_mounts = mounts.load_agent_mounts(tx, agent_key)
    default_store, stores_by_directory = agent_mounts.default_store, agent_mounts.map_directories()
    agent_caller = structs.replace(caller, kind="agent", identity_id=identity_id, template_id=template_id)
    mounted_ids = {store.id for store in stores_by_directory.values()}
    mountable_stores = stores.list_stores(
        tx, caller, PageRequest(_MAX_STORE_OPTIONS), is_default=False, include_archived=False
    ).items
    return request.render(
        "agent.html",
        identity=identity,
        template=template,
        default_store=default_store,
        stores_by_directory=stores_by_directory,
        briefing=default_store and build_briefing(Workspace(tx, agent_caller, default_store, stores_by_directory)),
        mountable_stores=[store for store in mountable_stores if store.id not in mounted_ids],
        tokens=tokens.list_active_tokens(tx, caller, "", _PAGE_SIZE, agent_key),
    )


@post(_AGENT_PATH + "/mount")
def mount_store(tx: Transaction, request: ConsoleRequest, identity_id: str, template_id: str) -> Response:
    mounts.mount_store(tx, request.caller, AgentKey(identity_id, template_id), request["store"])
    return request.redirect("agents", identity_id, template_id, notice="mounted")


@post(_AGENT_PATH + "/unmount")
def unmount_store(tx: Transaction, request: ConsoleRequest, identity_id: str, template_id: str) -> Response:
    mounts.unmount_store(tx, request.caller, AgentKey(identity_id, template_id), request["store"])
    return request.redirect("agents", notice="unmounted")
