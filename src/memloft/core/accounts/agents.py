"""Agents by their names, and the tokens that are bound to them. An agent is an identity with a template."""

from msgspec import structs

from memloft.core.accounts import identities, mounts, templates
from memloft.core.accounts.identities import Identity
from memloft.core.accounts.mounts import AgentKey
from memloft.core.accounts.templates import Template
from memloft.core.auth import tokens
from memloft.core.auth.authentication import Caller, lock_account, require_active_token
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.ids import SECOND, get_time_us
from memloft.core.queries import Where
from memloft.db import Database, Transaction
from memloft.errors import Conflict, Invalid, Unauthenticated
from memloft.model import Agent, AgentAdded, AgentMount, AgentRequest
from memloft.text.limits import MAX_EXTERNAL_ID_CHARS, check_label

LOCAL_ACTOR_ID = "local"


def add_agent(tx: Transaction, caller: Caller, request: AgentRequest) -> AgentAdded:
    """Issue a token for an agent. An identity or template given by name is created if it does not exist."""
    authorize(tx, caller, Permission.MANAGE_AGENTS)
    validate_agent_request(request)
    require_active_token(tx, caller)
    identity = _resolve_identity(tx, caller.account, request.user, request.identity_id)
    template = _resolve_template(tx, caller.account, request.agent, request.template_id)
    agent = AgentKey(identity.id, template.id)
    store, is_created = mounts.ensure_default_store(tx, caller.account, agent)
    for store_id in request.mounts:
        mounts.mount_store(tx, caller, agent, store_id)
    expiry_times = [caller.expires_at, request.ttl_seconds and get_time_us() + request.ttl_seconds * SECOND]
    token, secret = tokens.issue_token(
        tx,
        caller.account,
        "agent",
        request.label or " ".join(template.name.split()),
        created_by=caller.id,
        identity_id=identity.id,
        template_id=template.id,
        expires_at=min(filter(None, expiry_times), default=None),
    )
    return AgentAdded(secret, token.id, identity.id, template.id, store.id, is_created)


def validate_agent_request(request: AgentRequest) -> None:
    if (request.agent is None) == (request.template_id is None):
        raise Invalid("Send one of agent and template_id.", param="agent")
    if (request.user is None) == (request.identity_id is None):
        raise Invalid("Send one of user and identity_id.", param="user")
    for param, name in (("agent", request.agent), ("label", request.label)):
        if name is not None:
            check_label(name, param)
    if request.user is not None:
        check_label(request.user, "user", MAX_EXTERNAL_ID_CHARS)


def _resolve_identity(tx: Transaction, account: str, user: str | None, identity_id: str | None) -> Identity:
    if user is None:
        identity = identities.load_identity(tx, account, str(identity_id))
    else:
        identity = identities.find_identity(tx, account, user) or identities.insert_identity(tx, account, user)
    if not identity.enabled:
        raise Conflict("The user is disabled.")
    return identity


def _resolve_template(tx: Transaction, account: str, name: str | None, template_id: str | None) -> Template:
    if name is None:
        return templates.load_active_template(tx, account, str(template_id))
    return templates.find_template(tx, account, name) or templates.insert_template(tx, account, name)


async def authenticate_local_agent(db: Database, agent: str, user: str, label: str | None, run: str) -> Caller:
    """The caller for a process that opens the database itself and so has no token. Call it for every request."""
    caller = Caller(LOCAL_ACTOR_ID, label or agent, "agent", tokens.DEFAULT_ACCOUNT, run=run)
    account = caller.account

    def find_agent(tx: Transaction) -> AgentKey | None:
        identity, template = identities.find_identity(tx, account, user), templates.find_template(tx, account, agent)
        if identity and not identity.enabled:
            raise Unauthenticated("The user is disabled.")
        return AgentKey(identity.id, template.id) if identity and template else None

    def create_agent(tx: Transaction) -> AgentKey:
        lock_account(tx, caller)
        return AgentKey(_resolve_identity(tx, account, user, None).id, _resolve_template(tx, account, agent, None).id)

    key = await db.read(find_agent) or await db.write(create_agent)
    return structs.replace(caller, identity_id=key.identity_id, template_id=key.template_id)


def list_agents(
    tx: Transaction, caller: Caller, agent: str | None, user: str | None, after: AgentKey, limit: int
) -> list[Agent]:
    """The agents that have a default store or a mount, optionally only those with the given names."""
    authorize(tx, caller, Permission.MANAGE_AGENTS)
    tx.snapshot()
    where = Where("i.account = ? AND i.deleted_at IS NULL AND i.id >= ?", caller.account, after.identity_id)
    where.add("(i.id, t.id) > (?, ?)", *after)
    where.add_optional("t.name = ? AND t.archived_at IS NULL", agent)
    where.add_optional("i.external_id = ?", user)
    rows = tx.fetch_all(
        f"""
        SELECT DISTINCT i.id, t.id, i.external_id, t.name
        FROM identities i JOIN mounts m ON m.identity_id = i.id JOIN templates t ON t.id = m.template_id
        WHERE {where.sql} ORDER BY i.id, t.id LIMIT (SELECT ?)
        """,
        (*where.args, limit),
    )
    agents = []
    for identity_id, template_id, user_name, agent_name in rows:
        agent_mounts = mounts.load_agent_mounts(tx, AgentKey(identity_id, template_id))
        store_id = agent_mounts.default_store.id if agent_mounts.default_store else None
        shared = [AgentMount(store.id, store.name, path) for path, store in agent_mounts.map_directories().items()]
        agents.append(Agent(agent_name, user_name, identity_id, template_id, store_id, shared))
    return agents
