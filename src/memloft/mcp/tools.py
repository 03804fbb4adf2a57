"""The MCP tools. The model is shown each class's docstring as the description, and its fields as the arguments."""

from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from memloft.core.auth.authentication import Caller
from memloft.core.search.searcher import SearchRequest
from memloft.core.services import Services
from memloft.core.workspace import history, layout, viewing
from memloft.core.workspace.briefing import build_briefing
from memloft.core.workspace.editing import Editor, prepare_edit
from memloft.core.workspace.layout import Workspace
from memloft.model import Hit
from memloft.text.limits import MAX_QUERY_CHARS
from memloft.text.paths import normalize_path
from memloft.validation import convert, reject_nul
lazy from memloft.core.search.snippets import ELLIPSIS

INSTRUCTIONS = (
    "This server is your long-term memory: text files that last between conversations. Begin each conversation by "
    "calling memory_view() with no arguments; it returns a briefing of what you remember. Use memory_search before "
    "you answer from recall, and save what will matter later with memory_append, memory_edit or memory_write."
)

Path = Annotated[str, Meta(description="Relative to the memory's root, such as projects/billing.md.")]

_MAX_HITS = 50
_NO_MATCH_MESSAGE = 'Nothing matches. Try other words, or look around with memory_view(path="/").'
_VIEW_STYLE = viewing.ViewStyle(
    root="", format_continuation=lambda line: f"from_line={line}", is_hidden=lambda name: False
)


def _to_workspace_path(path: str) -> str:
    relative_path = path.removeprefix("/").removesuffix("/")
    return "" if relative_path in ("", ".") else normalize_path(relative_path)


class Tool(Struct, forbid_unknown_fields=True):
    name: ClassVar[str]
    is_read_only: ClassVar[bool] = False
    is_destructive: ClassVar[bool] = False

    async def run(self, services: Services, caller: Caller) -> str:
        raise NotImplementedError


class EditTool(Tool):
    may_change_directory: ClassVar[bool] = False

    async def run(self, services: Services, caller: Caller) -> str:
        write = await prepare_edit(services.db, caller, self.apply, is_large=self.may_change_directory)
        return await services.write_queue.submit(write)

    def apply(self, editor: Editor) -> str:
        raise NotImplementedError


class View(Tool):
    """Read your memory. With no path: the briefing, which you should read first in each conversation.
    With a file: its numbered lines. With a directory, or "/": its contents."""

    name, is_read_only = "memory_view", True

    path: Path = ""
    from_line: Annotated[
        int, Meta(ge=1, le=2**31, description="The first line to show, to continue a view that was cut.")
    ] = 1
    from_char: Annotated[int, Meta(ge=0, description="Where to start within that line, if it was cut.")] = 0

    async def run(self, services: Services, caller: Caller) -> str:
        return await layout.run_in_workspace(services.db, caller, self.apply)

    def apply(self, workspace: Workspace) -> str:
        if not self.path and self.from_line == 1:
            return build_briefing(workspace)
        return viewing.view_path(
            workspace, _VIEW_STYLE, _to_workspace_path(self.path), self.from_line, None, self.from_char
        )


class Search(Tool):
    """Find memories by their content and paths, in your own files and the shared ones. Best matches come first, each
    with its path, line, date of last update and a verbatim snippet, which memory_edit accepts as `old`."""

    name, is_read_only = "memory_search", True

    query: Annotated[str, Meta(max_length=MAX_QUERY_CHARS, description="Keywords or a whole question, as plain text.")]
    prefix: Annotated[str, Meta(description="Only paths that start with this, such as projects/.")] = ""
    limit: Annotated[int, Meta(ge=1, le=_MAX_HITS, description="The maximum number of hits.")] = 8

    async def run(self, services: Services, caller: Caller) -> str:
        request, prefix = SearchRequest(self.query, self.limit), self.prefix.removeprefix("/")
        results = await layout.search_workspace(services.db, services.searcher, caller, request, prefix)
        blocks = [_format_hit(hit) for hit in results.data] or [_NO_MATCH_MESSAGE]
        notes = [f"Searched for '{used}' instead of '{word}'." for word, used in results.corrections.items()]
        if results.has_more:
            advice = "Raise limit, or narrow" if self.limit < _MAX_HITS else "Narrow"
            notes.append(f"There are more results. {advice} the query or prefix.")
        if results.notice:
            notes.append(results.notice)
        return "\n\n".join([*blocks, f"[{' '.join(notes)}]"] if notes else blocks)


def _format_hit(hit: Hit) -> str:
    """The header reports a truncated line, because memory_edit would not find a snippet with its ellipses."""
    text = hit.snippet.removeprefix(ELLIPSIS).removesuffix(ELLIPSIS)
    truncation = "" if text == hit.snippet else ", partial line"
    return f"{hit.path}:{hit.line} (updated {hit.updated_at:%Y-%m-%d}{truncation})\n{text}"


class Write(EditTool):
    """Create a file. To add to one that exists use memory_append, and to change part of it memory_edit."""

    name, is_destructive = "memory_write", True

    path: Path
    content: str
    overwrite: Annotated[bool, Meta(description="Replace all of an existing file.")] = False

    def apply(self, editor: Editor) -> str:
        return editor.write_file(_to_workspace_path(self.path), self.content, overwrite=self.overwrite)


class Append(EditTool):
    """Add text to the end of a file, starting on a new line. Creates the file if it is missing. Safe while other agents
    write to it."""

    name = "memory_append"

    path: Path
    content: str

    def apply(self, editor: Editor) -> str:
        return editor.append_text(_to_workspace_path(self.path), self.content)


class Edit(EditTool):
    """Replace one piece of text in a file."""

    name, is_destructive = "memory_edit", True

    path: Path
    old: Annotated[str, Meta(min_length=1, description="Exact text that occurs once, without line numbers.")]
    new: Annotated[str, Meta(description="The replacement text; empty to remove it.")]

    def apply(self, editor: Editor) -> str:
        return editor.replace_text(_to_workspace_path(self.path), self.old, self.new)


class Move(EditTool):
    """Rename or move a file or a directory. It keeps its history, and nothing is overwritten."""

    name, may_change_directory = "memory_move", True

    path: Path
    to: Annotated[str, Meta(description="The whole new path.")]

    def apply(self, editor: Editor) -> str:
        return editor.move_path(_to_workspace_path(self.path), _to_workspace_path(self.to))


class Delete(EditTool):
    """Delete a file, or a directory with its contents. History keeps the text, and a person can restore it."""

    name, is_destructive, may_change_directory = "memory_delete", True, True

    path: Path

    def apply(self, editor: Editor) -> str:
        return editor.delete_path(_to_workspace_path(self.path))


class History(Tool):
    """See who changed one of your files and when, with the latest changes as diffs. Works for deleted files too."""

    name, is_read_only = "memory_history", True

    path: Path

    async def run(self, services: Services, caller: Caller) -> str:
        return await layout.run_in_workspace(services.db, caller, self.apply, is_long=True)

    def apply(self, workspace: Workspace) -> str:
        return history.describe_history(workspace, _to_workspace_path(self.path))


TOOLS: dict[str, type[Tool]] = {tool.name: tool for tool in (View, Search, Write, Append, Edit, Move, Delete, History)}


async def call_tool(services: Services, caller: Caller, name: str, arguments: dict[str, Any]) -> str:
    reject_nul(arguments)
    non_null_arguments = {key: value for key, value in arguments.items() if value is not None}
    return await convert(non_null_arguments, TOOLS[name]).run(services, caller)
