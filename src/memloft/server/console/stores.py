"""The list of stores, and each store's settings."""

from memloft.core.accounts import lifecycle, mounts, store_settings
from memloft.core.accounts.mounts import AgentKey
from memloft.core.accounts.store_settings import StoreSettings
from memloft.core.auth.authorization import Permission
from memloft.core.queries import PageRequest
from memloft.core.storage import stores
from memloft.db import Transaction
from memloft.server.console.request import ConsoleRequest
from memloft.server.console.routing import get, post
from memloft.server.console.store_page import StorePage
from memloft.server.http.messages import Response

_PAGE_SIZE = 50


def _parse_settings(request: ConsoleRequest, prefix: str = "") -> StoreSettings:
    name, description = (request.get_multiline_text(prefix + field) for field in ("name", "description"))
    return StoreSettings(name, description)


@get("/")
def list_stores(tx: Transaction, request: ConsoleRequest) -> Response:
    page = stores.list_stores(tx, request.caller, PageRequest(_PAGE_SIZE, request["after"]))
    return request.render("stores.html", page=page, owners=mounts.find_store_owners(tx, page.items))


@post("/stores")
def create_store(tx: Transaction, request: ConsoleRequest) -> Response:
    store = store_settings.create_store(tx, request.caller, _parse_settings(request))
    return request.redirect("stores", store.id)


@get("/stores/{store_id}/settings")
def show_settings(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    store_page = StorePage(tx, request, store_id, Permission.MANAGE_STORES)
    store_mounts = mounts.list_store_mounts(tx, request.caller, store_id, AgentKey("", ""), _PAGE_SIZE)
    return store_page.render("settings.html", mounts=store_mounts)


@post("/stores/{store_id}/settings")
def save_settings(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    base, edited = _parse_settings(request, "base_"), _parse_settings(request)
    store_settings.merge_settings(tx, request.caller, store_id, base, edited)
    return request.redirect("stores", store_id, "settings", notice="saved")


@post("/stores/{store_id}/settings/archive")
def archive_store(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    lifecycle.archive_store(tx, request.caller, store_id)
    return request.redirect("stores", store_id, "settings")


@post("/stores/{store_id}/settings/delete")
def delete_store(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    store_settings.delete_store(tx, request.caller, store_id, confirmed_name=request["name"])
    return request.redirect(notice="store_deleted")
