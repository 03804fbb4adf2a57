"""Anthropic's memory tool, run on the server."""

from functools import partial
from typing import Annotated, Any
from urllib.parse import unquote

from msgspec import Meta, Struct

from memloft.core.auth.authorization import Permission
from memloft.core.storage.idempotency import IdempotencyKeyConflict
from memloft.core.workspace import layout, viewing
from memloft.core.workspace.editing import Editor, prepare_edit
from memloft.errors import Conflict, Forbidden, Invalid, NotFound
from memloft.model import NonEmptyString, ToolResult
from memloft.server.api.native.conventions import api
from memloft.server.http.routing import RouteCall
from memloft.text.paths import normalize_path
from memloft.validation import convert

_ROOT = "/memories/"
_VIEW_STYLE = viewing.ViewStyle(
    root=_ROOT,
    format_continuation=lambda line: f"view_range [{line}, -1]",
    is_hidden=lambda name: name.startswith(".") or name == "node_modules",
)


class _Command(Struct, tag_field="command"):
    pass


class View(_Command, tag="view"):
    path: str
    view_range: tuple[Annotated[int, Meta(le=2**31)], int] | None = None
    from_char: Annotated[int, Meta(ge=0)] = 0


class Create(_Command, tag="create"):
    path: str
    file_text: str


class StrReplace(_Command, tag="str_replace"):
    path: str
    old_str: NonEmptyString
    new_str: str | None = None


class Insert(_Command, tag="insert"):
    path: str
    insert_line: int
    insert_text: str


class Delete(_Command, tag="delete"):
    path: str


class Rename(_Command, tag="rename"):
    old_path: str
    new_path: str


EditCommand = Create | StrReplace | Insert | Delete | Rename
_ANY_COMMAND: Any = View | EditCommand


def _to_workspace_path(path: str) -> str:
    if not (path + "/").startswith(_ROOT):
        raise Invalid(f"A path must be /memories, or start with {_ROOT}.")
    relative_path = path[len(_ROOT) :].removesuffix("/")
    decoded = unquote(unquote(relative_path))
    if decoded != relative_path and (".." in decoded.split("/") or "\\" in decoded):
        raise Invalid("A path must stay inside /memories.")
    return relative_path and normalize_path(relative_path)


def _run_view(command: View, workspace: layout.Workspace) -> ToolResult:
    first_line, last_line = command.view_range or (1, -1)
    path = _to_workspace_path(command.path)
    line_range = max(first_line, 1), None if last_line == -1 else last_line
    return ToolResult(viewing.view_path(workspace, _VIEW_STYLE, path, *line_range, command.from_char))


def _run_edit(command: EditCommand, editor: Editor) -> str:
    match command:
        case Create(path, text):
            return editor.write_file(_to_workspace_path(path), text, overwrite=True)
        case StrReplace(path, old, new):
            return editor.replace_text(_to_workspace_path(path), old, new or "")
        case Insert(path, after_line, text):
            return editor.insert_text(_to_workspace_path(path), after_line, text)
        case Delete(path):
            return editor.delete_path(_to_workspace_path(path))
        case Rename(path, destination):
            return editor.move_path(_to_workspace_path(path), _to_workspace_path(destination))


@api.post("/workspace/tool", Permission.USE_WORKSPACE)
async def run_memory_tool(call: RouteCall, body: dict[str, Any]) -> ToolResult:
    """Runs one command as the model sent it. An error that the model can correct is a result with `is_error`."""
    try:
        command = convert(body, _ANY_COMMAND)
        if isinstance(command, View):
            return await layout.run_in_workspace(call.db, call.caller, partial(_run_view, command))
        edit, is_large = partial(_run_edit, command), isinstance(command, Delete | Rename)
        return await call.commit(
            await prepare_edit(call.db, call.caller, edit, root=_ROOT, is_large=is_large), ToolResult
        )
    except IdempotencyKeyConflict:
        raise
    except (Conflict, Forbidden, Invalid, NotFound) as error:
        return ToolResult(f"Error: {error.message}", is_error=True)
