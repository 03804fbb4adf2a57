"""Loading an agent's workspace, and resolving its paths to stores."""

from collections.abc import Callable
from typing import NamedTuple

from memloft.core.accounts import mounts
from memloft.core.accounts.mounts import AgentKey
from memloft.core.auth.authentication import Caller, lock_account
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.search.searcher import Searcher, SearchRequest, Source
from memloft.core.storage.stores import Store
from memloft.db import Database, Transaction
from memloft.model import SearchResults
from memloft.text.paths import get_prefix_range


class Workspace(NamedTuple):
    """The keys of `mounted_stores` are mount points, such as `shared/handbook/`."""

    tx: Transaction
    caller: Caller
    default_store: Store
    mounted_stores: dict[str, Store]

    def resolve_path(self, path: str) -> tuple[Store, str]:
        """The store that holds `path`, and the path within that store, which is empty for its root."""
        for mount_point, store in self.mounted_stores.items():
            if (path + "/").startswith(mount_point):
                return store, path[len(mount_point) :]
        return self.default_store, path


class _DefaultStoreMissing(Exception):
    pass


def get_agent_key(caller: Caller) -> AgentKey:
    assert caller.identity_id and caller.template_id
    return AgentKey(caller.identity_id, caller.template_id)


def load_workspace(tx: Transaction, caller: Caller) -> Workspace:
    """Nothing is cached, so that mounting or archiving a store applies to the next request."""
    authorize(tx, caller, Permission.USE_WORKSPACE)
    tx.snapshot()
    agent_mounts = mounts.load_agent_mounts(tx, get_agent_key(caller))
    if agent_mounts.default_store is None:
        raise _DefaultStoreMissing
    return Workspace(tx, caller, agent_mounts.default_store, agent_mounts.map_directories())


def _create_default_store(tx: Transaction, caller: Caller) -> None:
    lock_account(tx, caller)
    mounts.ensure_default_store(tx, caller.account, get_agent_key(caller))


async def run_in_workspace[T](
    db: Database, caller: Caller, operation: Callable[[Workspace], T], *, is_long: bool = False
) -> T:
    """Run `operation` in a read. The agent's default store is created if it is missing."""
    read = db.read_long if is_long else db.read
    while True:
        try:
            return await read(lambda tx: operation(load_workspace(tx, caller)))
        except _DefaultStoreMissing:
            await db.write(lambda tx: _create_default_store(tx, caller))


async def read_workspace(db: Database, caller: Caller) -> Workspace:
    """Its transaction has ended."""
    return await run_in_workspace(db, caller, lambda workspace: workspace)


async def search_workspace(
    db: Database, searcher: Searcher, caller: Caller, request: SearchRequest, prefix: str = ""
) -> SearchResults:
    """Search all the workspace's stores with one ranking. The hits have workspace paths."""
    workspace = await read_workspace(db, caller)
    prefix = get_prefix_range(prefix)[0]
    # A mount shadows the default store's memories under its mount point.
    sources = [Source(workspace.default_store, prefix, hidden_prefixes=tuple(workspace.mounted_stores))] + [
        Source(store, prefix[len(mount_point) :], mount_point)
        for mount_point, store in workspace.mounted_stores.items()
        if mount_point.startswith(prefix) or prefix.startswith(mount_point)
    ]
    return await searcher.search(sources, request)
