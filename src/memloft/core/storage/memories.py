"""Reading live memories."""

from itertools import starmap

from msgspec import Struct

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.queries import Page, PageRequest, fetch_page
from memloft.core.storage import stores
from memloft.db import Transaction
from memloft.errors import NotFound
from memloft.text.paths import get_next_key, get_prefix_range

ID_PREFIX = "mem_"

_MAX_SORTED_MATCHES = 2000
_MIN_FETCH_SIZE = 4


class Memory(Struct, gc=False):
    """A listing reads only the first columns, and leaves the others at their defaults.

    `version_id` and `seq` are the head version's. `chain` is the read cost of the deltas behind the head.
    """

    id: str
    path: str
    sha256: str
    size: int
    metadata: str
    created_at: int
    updated_at: int
    version_id: str = ""
    seq: int = 0
    chain: int = 0
    content: str = ""

    @property
    def has_content(self) -> bool:
        """False if the row was read without its `content`."""
        return bool(self.content) or not self.size


LISTED_COLUMNS = "id, path, sha256, size, metadata, created_at, updated_at"
_COLUMNS_WITH_HEAD = f"{LISTED_COLUMNS}, version_id"
COLUMNS_WITHOUT_CONTENT = f"{_COLUMNS_WITH_HEAD}, seq, chain"
ALL_COLUMNS = f"{COLUMNS_WITHOUT_CONTENT}, content"
_SELECT_BY_ID = f"SELECT {ALL_COLUMNS} FROM memories WHERE store = {stores.KEY_SUBQUERY} AND id = ?"


def list_timestamps(memories: list[Memory]) -> list[int]:
    """Each memory's `created_at` and `updated_at`, in turn, for conversion in one batch."""
    return [timestamp for memory in memories for timestamp in (memory.created_at, memory.updated_at)]


def get_memory(tx: Transaction, caller: Caller, store_id: str, memory_id: str) -> Memory:
    store_args = stores.authorize_subquery(tx, caller, store_id, Permission.READ_MEMORIES)
    row = tx.fetch_one(_SELECT_BY_ID, (*store_args, memory_id))
    if row is None:
        require_readable_store(tx, caller, store_id)
        raise NotFound.for_id("Memory", memory_id)
    return Memory(*row)


def require_readable_store(tx: Transaction, caller: Caller, store_id: str) -> None:
    """After a query on `KEY_SUBQUERY` returned no rows, raise `NotFound` if the store is the cause."""
    stores.get_store(tx, caller, store_id, Permission.READ_MEMORIES)


def list_newest_memories(
    tx: Transaction, caller: Caller, store_id: str, request: PageRequest, prefix: str = ""
) -> Page[Memory]:
    if prefix:
        store = stores.get_store(tx, caller, store_id, Permission.READ_MEMORIES)
        return _list_newest_with_prefix(tx, store.key, request, prefix)
    select = f"SELECT {LISTED_COLUMNS} FROM memories WHERE store = {stores.KEY_SUBQUERY}"
    store_args = stores.authorize_subquery(tx, caller, store_id, Permission.READ_MEMORIES)
    page = fetch_page(tx, Memory, select, store_args, request)
    if not page.items:
        require_readable_store(tx, caller, store_id)
    return page


def _list_newest_with_prefix(tx: Transaction, store_key: int, request: PageRequest, prefix: str) -> Page[Memory]:
    """No index orders by both path and ID. Few matches are found by path and sorted; many are filtered in ID order."""
    tx.snapshot()
    args = (store_key, *get_prefix_range(prefix))
    by_path = "FROM memories WHERE store = ? AND path >= ? AND path < ? ORDER BY path"
    if tx.fetch_one(f"SELECT 1 {by_path} LIMIT 1 OFFSET {_MAX_SORTED_MATCHES}", args):
        # IS TRUE prevents both query planners from using the path index.
        select = f"SELECT {LISTED_COLUMNS} FROM memories WHERE store = ? AND (path >= ? AND path < ?) IS TRUE"
    else:
        matches = f"SELECT {LISTED_COLUMNS} {by_path} LIMIT (SELECT {_MAX_SORTED_MATCHES})"
        select = f"SELECT * FROM ({matches}) AS matches WHERE TRUE"
    return fetch_page(tx, Memory, select, args, request)


def list_memories_by_path(
    tx: Transaction, caller: Caller, store_id: str, prefix: str, after: str, limit: int, *, content: bool = False
) -> Page[Memory]:
    """`after` is a path, or a directory with a trailing slash, which skips everything in it."""
    store_args = stores.authorize_subquery(tx, caller, store_id, Permission.READ_MEMORIES)
    low, high = get_prefix_range(prefix)
    rows = tx.fetch_all(
        f"""
        SELECT {ALL_COLUMNS if content else _COLUMNS_WITH_HEAD} FROM memories
        WHERE store = {stores.KEY_SUBQUERY} AND path >= ? AND path < ? ORDER BY path LIMIT (SELECT ?)
        """,
        (*store_args, max(low, get_next_key(after)), high, limit + 1),
    )
    if not rows:
        require_readable_store(tx, caller, store_id)
    return Page(list(starmap(Memory, rows[:limit])), len(rows) > limit)


def list_children(
    tx: Transaction, caller: Caller, store_id: str, directory: str, after: str, limit: int, *, content: bool = False
) -> Page[Memory | str]:
    """The memories and subdirectories directly in `directory`. A directory has a trailing slash; the root is empty.

    It seeks past each subdirectory, so the cost does not depend on their contents. The fetch size grows while it
    finds only memories.
    """
    tx.snapshot()
    directory = get_prefix_range(directory)[0]
    children: list[Memory | str] = []
    fetch_size, has_more = _MIN_FETCH_SIZE, True
    while has_more and len(children) <= limit:
        page = list_memories_by_path(tx, caller, store_id, directory, after, fetch_size, content=content)
        for memory in page.items:
            name, slash, _ = memory.path[len(directory) :].partition("/")
            if (child := directory + name + slash) != after:
                children.append(child if slash else memory)
            after = child
        has_more = page.has_more
        fetch_size = _MIN_FETCH_SIZE if after.endswith("/") else min(fetch_size * 8, max(limit - len(children), 0) + 1)
    return Page(children[:limit], len(children) > limit)
