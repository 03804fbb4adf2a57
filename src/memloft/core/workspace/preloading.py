"""Building a local agent's search indexes before its first search."""

import asyncio
import logging

from memloft.core.accounts import identities, mounts, templates
from memloft.core.accounts.mounts import AgentKey
from memloft.core.auth.tokens import DEFAULT_ACCOUNT
from memloft.core.search.searcher import Searcher
from memloft.core.storage.stores import Store
from memloft.db import Database, Transaction

# The build starts by importing numpy, which would delay the responses of the client's handshake by about 70 ms.
START_DELAY_SECONDS = 0.2

log = logging.getLogger("memloft")


async def preload_indexes(db: Database, searcher: Searcher, agent: str, user: str) -> None:
    """It creates no agent or store. It is not retried after a failure, because a search builds any missing index."""
    await asyncio.sleep(START_DELAY_SECONDS)
    try:
        for store in await db.read(lambda tx: _list_nonempty_stores(tx, agent, user)):
            await searcher.preload_index(store)
    except Exception as error:
        log.warning("Preloading the search indexes failed with %s.", type(error).__name__)


def _list_nonempty_stores(tx: Transaction, agent: str, user: str) -> list[Store]:
    identity = identities.find_identity(tx, DEFAULT_ACCOUNT, user)
    template = templates.find_template(tx, DEFAULT_ACCOUNT, agent)
    if not (identity and identity.enabled and template):
        return []
    agent_mounts = mounts.load_agent_mounts(tx, AgentKey(identity.id, template.id))
    stores = [agent_mounts.default_store, *agent_mounts.map_directories().values()]
    return [store for store in stores if store and store.entry_count]
