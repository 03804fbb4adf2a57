"""Reading a store: directories, memories and search, in its current state or at an earlier commit."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from memloft.core.auth.authorization import Permission
from memloft.core.search.searcher import SearchRequest, Source
from memloft.core.storage import change_feed, memories, snapshots
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import Invalid, NotFound
from memloft.model import File
from memloft.server.console.request import ConsoleRequest
from memloft.server.console.routing import get
from memloft.server.console.store_page import StorePage
from memloft.server.http.messages import Response
from memloft.text.paths import list_ancestors, normalize_path

_PAGE_SIZE = 100
_MAX_TREE_CHILDREN = 40
_MAX_TREE_DEPTH = 8
_MAX_HITS = 30


@get("/stores/{store_id}")
def browse_store(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    permission = Permission.READ_HISTORY if request["at"] or request["time"] else Permission.READ_MEMORIES
    store_page = StorePage(tx, request, store_id, permission)
    store, at = store_page.store, _resolve_requested_seq(tx, request, store_page.store)
    path = request["path"].removesuffix("/")
    path = path and normalize_path(path)
    directory = path and path + "/"
    tree = {
        name: memories.list_children(tx, request.caller, store_id, name, "", _MAX_TREE_CHILDREN)
        for name in ["", *[f"{ancestor}/" for ancestor in reversed(list_ancestors(directory))][:_MAX_TREE_DEPTH]]
        if at is None
    }
    render = partial(store_page.render, path=path, at=at, tree=tree)
    if file := _find_file(tx, request, store, path, at):
        change_filter = change_feed.ChangeFilter(until=file.seq, memory_id=file.memory_id)
        [version] = change_feed.list_changes(
            tx, request.caller, store_id, change_filter, None, 1, descending=True
        ).items
        return render("memory.html", file=file, version=version)
    page = (
        memories.list_children(tx, request.caller, store_id, directory, request["after"], _PAGE_SIZE)
        if at is None
        else snapshots.list_files(tx, store, at, directory, request["after"], _PAGE_SIZE, content=False)
    )
    return render("directory.html", page=page, directory=directory)


def _resolve_requested_seq(tx: Transaction, request: ConsoleRequest, store: Store) -> int | None:
    if request["time"]:
        try:  # `time` is the browser's local time, and `offset` is UTC minus that time, in minutes
            offset = timedelta(minutes=int(request["offset"] or 0))
            timestamp = datetime.fromisoformat(request["time"]).replace(tzinfo=UTC) + offset
        except ValueError, OverflowError:
            raise Invalid("time must be an ISO 8601 date and time, and offset a number of minutes.") from None
        return change_feed.resolve_seq(tx, store, timestamp)
    seq = request.get_integer("at")
    return None if seq is None else change_feed.resolve_seq(tx, store, seq)


def _find_file(tx: Transaction, request: ConsoleRequest, store: Store, path: str, at: int | None) -> File | None:
    with suppress(NotFound):
        return (
            snapshots.get_file(tx, request.caller, store.id, path)
            if at is None
            else snapshots.get_file_at(tx, store, path, at)
        )
    return None


@get("/stores/{store_id}/search")
async def search_store(request: ConsoleRequest, store_id: str) -> Response:
    store_page = await request.db.read(lambda tx: StorePage(tx, request, store_id, Permission.READ_MEMORIES))
    search_request = SearchRequest(request["q"], _MAX_HITS, highlight=True)
    results = await request.services.searcher.search([Source(store_page.store)], search_request)
    return store_page.render("search.html", results=results)
