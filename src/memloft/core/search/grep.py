"""Finding a literal in live text, in pages of bounded work. It uses no index."""

from typing import Annotated, NamedTuple

from msgspec import Meta

from memloft.core.accounts import mounts
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.queries import PageRequest
from memloft.core.storage import stores
from memloft.core.storage.path_scans import scan_path_range
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import Invalid
from memloft.gil import release_gil_periodically
from memloft.model import MatchingLine
from memloft.text.limits import MAX_MEMORY_BYTES, MAX_QUERY_CHARS, MIB
from memloft.text.line_matching import find_matching_lines
from memloft.text.paths import get_next_key, get_prefix_range

_MAX_STORES_PER_PAGE = 100
_MAX_MEMORIES_PER_PAGE = 5000
_MAX_BYTES_PER_PAGE = 4 * MIB


class GrepCursor(NamedTuple):
    """The first line that the next page examines. Neither the store nor the path needs to exist any longer."""

    store_id: str
    path: str = ""
    line: Annotated[int, Meta(ge=1, le=MAX_MEMORY_BYTES)] = 1


def grep_memories(
    tx: Transaction,
    caller: Caller,
    literal: str,
    *,
    store_id: str | None,
    prefix: str,
    cursor: GrepCursor | None,
    limit: int,
) -> tuple[list[MatchingLine], GrepCursor | None]:
    """One page of matches, by store (newest first), path and line, and the next page's cursor. It is a long read.

    `store_id` None means every store that `caller` may read. A page may have fewer than `limit` matches, or none.
    """
    authorize(tx, caller, Permission.READ_MEMORIES)
    if not 0 < len(literal) <= MAX_QUERY_CHARS or "\n" in literal or "\r" in literal:
        raise Invalid(f"The text to find must be one line of 1 to {MAX_QUERY_CHARS} characters.", param="q")
    tx.snapshot()
    low, high = get_prefix_range(prefix)
    matches: list[MatchingLine] = []
    memory_count = byte_count = 0
    for store_count, store in enumerate(_list_remaining_stores(tx, caller, store_id, cursor)):
        if store_count == _MAX_STORES_PER_PAGE:
            return matches, GrepCursor(store.id)
        start = cursor if cursor and cursor.store_id == store.id else GrepCursor(store.id)
        for path, size, content in release_gil_periodically(scan_path_range(tx, store, max(low, start.path), high)):
            if memory_count >= _MAX_MEMORIES_PER_PAGE or byte_count >= _MAX_BYTES_PER_PAGE:
                return matches, GrepCursor(store.id, path)
            memory_count += 1
            byte_count += size
            for line, text in find_matching_lines(literal, content, start.line if path == start.path else 1):
                if len(matches) == limit:
                    return matches, GrepCursor(store.id, path, line)
                matches.append(MatchingLine(store.id, path, line, text))
    return matches, None


def _list_remaining_stores(
    tx: Transaction, caller: Caller, store_id: str | None, cursor: GrepCursor | None
) -> list[Store]:
    """The readable stores from the cursor's on, newest first: at most one more than a page examines."""
    if store_id is not None:
        store_ids = [store_id]
    elif caller.identity_id and caller.template_id:
        agent_mounts = mounts.load_agent_mounts(tx, mounts.AgentKey(caller.identity_id, caller.template_id))
        store_ids = [mount.store.id for mount in (agent_mounts.default, *agent_mounts.explicit) if mount]
    else:
        request = PageRequest(_MAX_STORES_PER_PAGE + 1, after=get_next_key(cursor.store_id) if cursor else "")
        return stores.list_stores(tx, caller, request).items
    readable = [stores.get_store(tx, caller, id, Permission.READ_MEMORIES) for id in sorted(store_ids, reverse=True)]
    return [store for store in readable if cursor is None or store.id <= cursor.store_id]
