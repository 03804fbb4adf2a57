"""A memory's versions, a store's activity, and undo."""

from collections.abc import Callable
from functools import partial

from memloft.core.auth.authorization import Permission
from memloft.core.history import activity, undo
from memloft.core.history.undo_plan import plan_undo
from memloft.core.queries import PageRequest
from memloft.core.storage import stores, versions
from memloft.core.storage.change_feed import ChangeFilter
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import Conflict, NotFound
from memloft.model import Undone
from memloft.server.console.request import ConsoleRequest
from memloft.server.console.routing import get, post
from memloft.server.console.store_page import StorePage
from memloft.server.http.messages import TEXT, Response

_PAGE_SIZE = 30


@get("/stores/{store_id}/history")
def show_history(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    store_page = StorePage(tx, request, store_id, Permission.READ_HISTORY)
    store = store_page.store
    page = versions.list_versions(tx, store, PageRequest(_PAGE_SIZE, request["after"]), memory_id=request["memory"])
    if not page.items:
        raise NotFound.for_id("Memory", request["memory"])
    selected = versions.get_version(tx, store, request["version"]) if request["version"] else page.items[0]
    before_and_after = versions.read_before_and_after(tx, store, selected)
    return store_page.render("history.html", page=page, selected=selected, before_and_after=before_and_after)


@get("/stores/{store_id}/activity")
def show_activity(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    store_page = StorePage(tx, request, store_id, Permission.READ_HISTORY)
    recent_activity = activity.list_recent_activity(tx, request.caller, store_id, request.get_integer("until"))
    return store_page.render("activity.html", activity=recent_activity, revision=_format_revision(store_page.store))


@get("/stores/{store_id}/poll")
async def get_revision(request: ConsoleRequest, store_id: str) -> Response:
    """The activity page polls this. A long poll would hold one of a browser's six HTTP/1.1 connections per tab."""
    store = await request.db.read(lambda tx: stores.get_store(tx, request.caller, store_id, Permission.READ_HISTORY))
    return request.build_response(200, TEXT, _format_revision(store).encode())


def _format_revision(store: Store) -> str:
    """It changes with every commit, and with every erasure, which may rewrite history without a commit."""
    return f"{store.seq}.{store.erasures}"


def _parse_change_filter(request: ConsoleRequest) -> ChangeFilter:
    return ChangeFilter(
        since=request.get_integer("since"),
        until=request.get_integer("until"),
        actor=request["actor"] or None,
        run=request["run"] or None,
        without_run=not request["run"],
    )


@get("/stores/{store_id}/undo")
def preview_undo(tx: Transaction, request: ConsoleRequest, store_id: str, *, preview_changed: bool = False) -> Response:
    store_page = StorePage(tx, request, store_id, Permission.UNDO_CHANGES)
    plan = plan_undo(tx, request.caller, store_id, _parse_change_filter(request))
    return store_page.render(
        "undo.html",
        409 if preview_changed else 200,
        undone=plan.result,
        fingerprint=plan.fingerprint,
        preview_changed=preview_changed,
    )


@post("/stores/{store_id}/undo")
async def undo_changes(request: ConsoleRequest, store_id: str) -> Response:
    def commit_and_redirect(commit: Callable[[Transaction], Undone], tx: Transaction) -> Response:
        commit(tx)
        return request.redirect("stores", store_id, "activity", notice="undone")

    try:
        return await undo.undo_changes(
            request.db,
            request.caller,
            store_id,
            _parse_change_filter(request),
            skip_conflicts=True,  # the fingerprint permits only the previewed conflicts
            if_fingerprint=request["fingerprint"],
            write=lambda commit: request.submission.write(partial(commit_and_redirect, commit)),
        )
    except Conflict as error:
        if error.code != "preview_changed":
            raise
    return await request.db.read_long(lambda tx: preview_undo(tx, request, store_id, preview_changed=True))
