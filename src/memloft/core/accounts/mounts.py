"""Mounts: the stores that an agent can reach. An agent is an identity with a template, and has one default store."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from memloft import model
from memloft.core import json_columns
from memloft.core.accounts import identities, templates
from memloft.core.auth.authentication import Caller, lock_account
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.ids import next_timestamp_us
from memloft.core.queries import Where
from memloft.core.storage import stores
from memloft.core.storage.idempotency import record_subject
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import Conflict, Invalid, NotFound
from memloft.text.limits import MAX_MOUNTS_PER_AGENT
from memloft.text.paths import SHARED_PREFIX, to_directory_name

Access = Literal["read_only", "read_write"]

DEFAULT_STORE_NAME = "System Default Memory"

_SELECT_BY_STORE = """
    SELECT store_id, identity_id, template_id, i.external_id, t.name, access
    FROM mounts JOIN identities i ON i.id = identity_id JOIN templates t ON t.id = template_id WHERE store_id = ?
"""


class AgentKey(NamedTuple):
    identity_id: str
    template_id: str


class Mount(Struct):
    """`suffix` was added to the mount's directory name because another mount had that name."""

    store: Store
    access: Access
    is_default: bool
    suffix: str
    created_at: int


class AgentMounts(NamedTuple):
    """`explicit` are the mounts other than the default store's, oldest first."""

    default: Mount | None
    explicit: list[Mount]

    @property
    def default_store(self) -> Store | None:
        return self.default.store if self.default else None

    def map_directories(self) -> dict[str, Store]:
        """The directory of each explicit mount. It follows the store's name, unless another mount had it first."""
        directories: dict[str, str] = {}
        for mount in sorted(self.explicit, key=lambda mount: max(mount.created_at, mount.store.named_at)):
            directory = _build_directory(mount.store, mount.suffix)
            while directory in directories.values():  # the store was renamed to another mount's name
                directory = f"{directory[:-1]}{_build_suffix(mount.store)}/"
            directories[mount.store.id] = directory
        return {directories[mount.store.id]: mount.store for mount in self.explicit}


def _build_directory(store: Store, suffix: str = "") -> str:
    return f"{SHARED_PREFIX}{to_directory_name(store.name)}{suffix}/"


def _build_suffix(store: Store) -> str:
    return "-" + store.id[-6:]


def list_mounts(tx: Transaction, caller: Caller, agent: AgentKey) -> list[Mount]:
    """The default store's mount first."""
    authorize(tx, caller, Permission.MANAGE_MOUNTS, identity_id=agent.identity_id)
    _require_agent(tx, caller.account, agent)
    default, explicit = load_agent_mounts(tx, agent)
    return [default, *explicit] if default else explicit


def list_store_mounts(
    tx: Transaction, caller: Caller, store_id: str, after: AgentKey, limit: int
) -> list[model.StoreMount]:
    store = stores.get_store(tx, caller, store_id, Permission.MANAGE_STORES)
    sql = (
        f"{_SELECT_BY_STORE} AND (identity_id, template_id) > (?, ?) ORDER BY identity_id, template_id LIMIT (SELECT ?)"
    )
    return [model.StoreMount(*fields) for _, *fields in tx.fetch_all(sql, (store.id, *after, limit))]


def mount_store(tx: Transaction, caller: Caller, agent: AgentKey, store_id: str) -> Mount:
    """Mount a store read-only. If it is already mounted, return that mount."""
    authorize(tx, caller, Permission.MANAGE_MOUNTS, identity_id=agent.identity_id)
    record_subject(tx, agent.identity_id)
    lock_account(tx, caller)
    identities.load_identity(tx, caller.account, agent.identity_id)
    templates.load_active_template(tx, caller.account, agent.template_id)
    store = stores.get_store(tx, caller, store_id, Permission.MANAGE_MOUNTS)
    if caller.identity_id and not _is_mountable_by_identity(tx, caller.identity_id, store):
        raise NotFound.for_id("Store", store_id)
    store.require_active()
    if store.identity_id:
        raise Invalid("A default store cannot be mounted.", param="memory_store_id")
    existing = load_agent_mounts(tx, agent)
    for mount in existing.explicit:
        if mount.store.id == store.id:
            return mount
    if len(existing.explicit) >= MAX_MOUNTS_PER_AGENT:
        raise Invalid(f"This identity and template already have {MAX_MOUNTS_PER_AGENT} mounts, which is the limit.")
    suffix = _build_suffix(store) if _build_directory(store) in existing.map_directories() else ""
    return _insert_mount(tx, agent, Mount(store, "read_only", False, suffix, next_timestamp_us()))


def _is_mountable_by_identity(tx: Transaction, identity_id: str, store: Store) -> bool:
    """Knowing a store's ID must not be enough for an end user to read it."""
    return json_columns.decode_object(store.metadata).get("memloft.mountable") == "true" or bool(
        tx.fetch_one("SELECT 1 FROM mounts WHERE store_id = ? AND identity_id = ? LIMIT 1", (store.id, identity_id))
    )


def create_and_mount_store(
    tx: Transaction,
    caller: Caller,
    name: str,
    description: str,
    metadata: Mapping[str, str] | None,
    agent: AgentKey | None,
) -> Store:
    """Create a store and, if `agent` is given, mount it in the same transaction."""
    store = stores.create_store(tx, caller, name, description, metadata)
    return mount_store(tx, caller, agent, store.id).store if agent else store


def unmount_store(tx: Transaction, caller: Caller, agent: AgentKey, store_id: str) -> None:
    authorize(tx, caller, Permission.MANAGE_MOUNTS, identity_id=agent.identity_id)
    record_subject(tx, agent.identity_id)
    lock_account(tx, caller)
    mount = next((mount for mount in list_mounts(tx, caller, agent) if mount.store.id == store_id), None)
    if mount is None:
        raise NotFound("The store is not mounted for this identity and template.")
    if mount.is_default:
        raise Conflict("A default store cannot be unmounted.")
    _delete_mounts(tx, Where("identity_id = ? AND template_id = ? AND store_id = ?", *agent, store_id))


# The functions below are for calling code that has authorized the request and, for a write, locked the account.


def load_agent_mounts(tx: Transaction, agent: AgentKey) -> AgentMounts:
    # It joins `stores`, which the storage package owns, so that every workspace request needs only one statement.
    rows = tx.fetch_all(
        f"""
        SELECT access, is_default, suffix, mounts.created_at, {stores.QUALIFIED_COLUMNS}
        FROM mounts JOIN stores ON stores.id = store_id
        WHERE mounts.identity_id = ? AND template_id = ? ORDER BY mounts.created_at, store_id
        """,
        agent,
    )
    mounts = [
        Mount(Store(*store), access, bool(is_default), suffix, created_at)
        for access, is_default, suffix, created_at, *store in rows
    ]
    default = next((mount for mount in mounts if mount.is_default), None)
    return AgentMounts(default, [mount for mount in mounts if mount is not default])


def find_store_owners(tx: Transaction, candidates: list[Store]) -> dict[str, model.StoreMount]:
    """By store ID, the agent of each of `candidates` that is a mounted default store."""
    rows = tx.fetch_batch(_SELECT_BY_STORE, [(store.id,) for store in candidates if store.identity_id])
    return {store_id: model.StoreMount(*fields) for store_id, *fields in rows}


def list_explicitly_mounted_store_ids(tx: Transaction, identity_id: str) -> list[str]:
    sql = "SELECT DISTINCT store_id FROM mounts WHERE identity_id = ? AND is_default = 0"
    return [store_id for (store_id,) in tx.fetch_all(sql, (identity_id,))]


def ensure_default_store(tx: Transaction, account: str, agent: AgentKey) -> tuple[Store, bool]:
    """Return the agent's default store, and whether this call created it."""
    _require_agent(tx, account, agent)
    if store := load_agent_mounts(tx, agent).default_store:
        return store, False
    store = stores.insert_store(tx, account, DEFAULT_STORE_NAME, identity_id=agent.identity_id)
    return _insert_mount(tx, agent, Mount(store, "read_write", True, "", next_timestamp_us())).store, True


def delete_store_mounts(tx: Transaction, store: Store) -> None:
    store.mount_count -= _delete_mounts(tx, Where("store_id = ?", store.id))


def delete_identity_mounts(tx: Transaction, identity_id: str) -> int:
    """Return how many mounts were deleted."""
    return _delete_mounts(tx, Where("identity_id = ?", identity_id))


def _require_agent(tx: Transaction, account: str, agent: AgentKey) -> None:
    identities.load_identity(tx, account, agent.identity_id)
    templates.load_template(tx, account, agent.template_id)


def _insert_mount(tx: Transaction, agent: AgentKey, mount: Mount) -> Mount:
    tx.execute(
        """
        INSERT INTO mounts (identity_id, template_id, store_id, access, is_default, suffix, created_at)
        VALUES (?, ?, ?, ?, ?, ?, ?)
        """,
        (*agent, mount.store.id, mount.access, int(mount.is_default), mount.suffix, mount.created_at),
    )
    stores.adjust_mount_counts(tx, [mount.store.id], 1)
    mount.store.mount_count += 1
    return mount


def _delete_mounts(tx: Transaction, condition: Where) -> int:
    rows = tx.fetch_all(f"DELETE FROM mounts WHERE {condition.sql} RETURNING store_id", condition.args)
    stores.adjust_mount_counts(tx, [store_id for (store_id,) in rows], -1)
    return len(rows)
