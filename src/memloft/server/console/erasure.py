"""Erasure, after a preview. The target is sent in a form body, never in a URL, which browsers and proxies record."""

from functools import partial

from memloft.core import erasure
from memloft.core.accounts import mounts
from memloft.core.auth.authorization import Permission
from memloft.core.queries import PageRequest
from memloft.core.storage import stores
from memloft.db import Transaction
from memloft.errors import Conflict, Invalid
from memloft.model import ErasureRequest
from memloft.server.console.request import ConsoleRequest
from memloft.server.console.routing import get, post
from memloft.server.http.messages import Response
from memloft.text.limits import strip_secret_input

_MAX_STORE_OPTIONS = 200


@get("/erase")
def show_erasure_form(tx: Transaction, request: ConsoleRequest) -> Response:
    newest_stores = stores.list_stores(tx, request.caller, PageRequest(_MAX_STORE_OPTIONS)).items
    return request.render("erase.html", stores=newest_stores, owners=mounts.find_store_owners(tx, newest_stores))


@post("/erase")
async def preview_or_erase(request: ConsoleRequest) -> Response:
    """Without the `fingerprint` of a preview, or if the targets have changed since, this only previews."""
    store, path, user, fingerprint = (request[name] or None for name in ("store", "path", "user", "fingerprint"))
    text = strip_secret_input(request.get_multiline_text("text")) or None
    if request["text"] and not text:
        raise Invalid("The text to erase contains only newlines.")
    build_request = partial(ErasureRequest, store, path, text, user)
    if fingerprint:
        try:
            return await request.submission.run_once(
                partial(_run_erasure, request, build_request(if_fingerprint=fingerprint))
            )
        except Conflict as error:
            if error.code != "preview_changed":
                raise
    return await _run_erasure(request, build_request(dry_run=True), preview_changed=bool(fingerprint))


async def _run_erasure(
    request: ConsoleRequest, erasure_request: ErasureRequest, *, preview_changed: bool = False
) -> Response:
    erased = await erasure.erase(request.db, request.caller, erasure_request)

    def render_result(tx: Transaction) -> Response:
        store_ids = {str(item.memory_store_id) for item in erased.destroyed if item.kind == "memory"}
        stores_by_id = {
            store_id: stores.get_store(tx, request.caller, store_id, Permission.ERASE) for store_id in store_ids
        }
        owners = mounts.find_store_owners(tx, list(stores_by_id.values()))
        status = 409 if preview_changed else 200
        return request.render(
            "erasure_result.html",
            status,
            erased=erased,
            stores=stores_by_id,
            owners=owners,
            preview_changed=preview_changed,
        )

    return await request.db.read_long(render_result)
