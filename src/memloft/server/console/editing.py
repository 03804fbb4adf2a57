"""Creating, editing, moving, deleting and restoring memories."""

from functools import partial

from memloft.core.auth.authorization import Permission
from memloft.core.history import editing
from memloft.core.history.editing import Edit, EditBase, EditConflictError, PlannedMerge
from memloft.core.history.restore_version import restore_version
from memloft.core.storage import path_writes
from memloft.db import Transaction
from memloft.errors import Conflict, Invalid, MemloftError, PreconditionFailed
from memloft.server.console.request import ConsoleRequest
from memloft.server.console.routing import get, post
from memloft.server.console.store_page import StorePage
from memloft.server.http.messages import Response


def _parse_base(request: ConsoleRequest) -> EditBase | None:
    return EditBase(request["base"], request.get_integer("erasures")) if request["base"] else None


def _parse_seq(request: ConsoleRequest) -> int:
    """The store's seq when the form's page was rendered."""
    return request.get_integer("seq") or 0


@get("/stores/{store_id}/edit")
def show_editor(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    """The base is in the URL, because Back reloads the URL and restores the typed text, but no hidden field.

    Back to an editor that has saved redirects to a new one, and the redirect discards the typed text.
    """
    render = partial(StorePage(tx, request, store_id, Permission.WRITE_MEMORIES).render, "edit.html")
    if base := _parse_base(request):
        state = editing.get_editor_state(tx, request.caller, store_id, base, request["editor"] or None)
        if state.has_saved:
            return request.redirect("stores", store_id, "edit", memory=state.version.memory_id)
        return render(path=state.version.path or "", content=state.content, base=base, editor_state=state)
    if request["memory"]:
        base = editing.get_current_base(tx, request.caller, store_id, request["memory"])
        query = {"base": base.version_id, "erasures": base.erasure_count, "editor": request.generate_nonce()}
        return request.redirect("stores", store_id, "edit", **query)
    return render(path=request["path"], content="", base=None)


@post("/stores/{store_id}/edit")
async def save_memory(request: ConsoleRequest, store_id: str) -> Response:
    """On a conflict or invalid input, the editor is rendered again, so that the submitted text is not lost."""
    edit = Edit(
        path=request["path"],
        content=request["content"],
        message=request["message"] or None,
        base=_parse_base(request),
        editor_id=request["editor"] or None,
        recreate=bool(request["recreate"]),
    )

    def save_and_redirect(planned: PlannedMerge | None, tx: Transaction) -> Response:
        saved = editing.save_edit(tx, request.caller, store_id, edit, planned)
        return request.redirect("stores", store_id, path=saved.path, notice="merged" if saved.is_merged else "saved")

    try:
        planned = await request.db.read_long(lambda tx: editing.plan_merge(tx, request.caller, store_id, edit))
        return await request.submission.write(partial(save_and_redirect, planned))
    except (Conflict, Invalid) as error:
        return await request.db.read_long(partial(_render_rejected_edit, request, store_id, edit, error))


def _render_rejected_edit(
    request: ConsoleRequest, store_id: str, edit: Edit, error: MemloftError, tx: Transaction
) -> Response:
    store_page = StorePage(tx, request, store_id, Permission.WRITE_MEMORIES)
    render = partial(store_page.render, "edit.html", error.status, error=error)
    if not isinstance(error, EditConflictError):
        return render(path=edit.path, content=edit.content, base=edit.base)
    if error.reason in ("saved", "erased"):  # the submitted text is replaced, so this is a new editor
        request.fields["editor"] = request.generate_nonce()
    path = error.live.path if error.live else edit.path
    return render(path=path, content=error.content, base=error.next_base, conflict=error)


@post("/stores/{store_id}/move")
def move_path(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    path, is_directory, seq = request["path"], bool(request["directory"]), _parse_seq(request)
    try:
        moved = path_writes.move_path(
            tx, request.caller, store_id, path, request["to"], is_directory=is_directory, if_seq=seq
        )
    except PreconditionFailed:
        return request.redirect("stores", store_id, path=path, notice="stale")
    return request.redirect("stores", store_id, path=moved.path, notice="moved" if moved.is_changed else "unchanged")


@post("/stores/{store_id}/delete")
def delete_path(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    path, is_directory, seq = request["path"], bool(request["directory"]), _parse_seq(request)
    try:
        path_writes.delete_path(tx, request.caller, store_id, path, is_directory=is_directory, if_seq=seq)
    except PreconditionFailed:
        return request.redirect("stores", store_id, path=path, notice="stale")
    return request.redirect("stores", store_id, notice="deleted")


@post("/stores/{store_id}/restore")
def restore_memory(tx: Transaction, request: ConsoleRequest, store_id: str) -> Response:
    try:
        restored = restore_version(tx, request.caller, store_id, request["version"], if_seq=_parse_seq(request))
    except PreconditionFailed as error:
        return request.redirect("stores", store_id, "history", memory=error.details["memory_id"], notice="stale")
    notice = "restored" if restored.is_changed else "unchanged"
    return request.redirect("stores", store_id, path=restored.path, notice=notice)
