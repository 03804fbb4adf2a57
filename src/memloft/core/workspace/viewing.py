"""Files and directories as text for a model. Output is bounded, and truncated output says how to continue."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from memloft.core.storage import directories, memories, snapshots
from memloft.core.workspace.formatting import format_numbered_line, format_size
from memloft.core.workspace.layout import Workspace
from memloft.errors import Invalid, NotFound
from memloft.model import File
from memloft.text.diff import split_lines
from memloft.text.paths import SHARED_PREFIX

MAX_VIEW_CHARS = 16_000

_MAX_VIEW_ENTRIES = 200
_MAX_SUMMED_FILES = 1000
_ENTRY_OVERHEAD_CHARS = 20  # the size column and `ViewStyle.root`
_FETCH_SIZE = 50


class ViewStyle(NamedTuple):
    """What differs between the views of the MCP tools and those of Anthropic's memory tool.

    `root` is the prefix of displayed paths. `format_continuation` gives the tool arguments that start a view at a line
    number. `is_hidden` selects the names that a directory listing omits.
    """

    root: str
    format_continuation: Callable[[int], str]
    is_hidden: Callable[[str], bool]


class DirectoryEntry(NamedTuple):
    """`path` is a workspace path. A directory has a trailing slash and no `size`."""

    path: str
    size: int | None = None


def find_file(workspace: Workspace, path: str) -> File | None:
    store, store_path = workspace.resolve_path(path)
    with suppress(NotFound):
        return snapshots.get_file(workspace.tx, workspace.caller, store.id, store_path)
    return None


def build_not_found_error(display_path: str) -> NotFound:
    return NotFound(f"The path {display_path} does not exist. View its directory to see what does.")


def view_path(
    workspace: Workspace,
    style: ViewStyle,
    path: str,
    first_line: int = 1,
    last_line: int | None = None,
    from_char: int = 0,
) -> str:
    """A file's numbered lines, or two levels of a directory. The root is the empty path."""
    if file := find_file(workspace, path):
        return _view_file(style, style.root + path, file, first_line, last_line, from_char)
    return _view_directory(workspace, style, path, first_line)


def _view_file(
    style: ViewStyle, display_path: str, file: File, first_line: int, last_line: int | None, from_char: int
) -> str:
    lines = split_lines(file.content or "")
    if first_line > max(len(lines), 1) or (last_line is not None and last_line < first_line):
        raise Invalid(f"{display_path} has {len(lines)} lines, so that range is empty.")
    if from_char and from_char > (length := len(lines[first_line - 1].rstrip("\n")) if lines else 0):
        raise Invalid(f"Line {first_line} of {display_path} has {length:,} characters. Lower from_char, or omit it.")
    output = [f"Here's the content of {display_path} with line numbers:"]
    totals = f"The file has {len(lines):,} lines and {file.size:,} bytes."
    remaining_chars = MAX_VIEW_CHARS
    for line_number, line in enumerate(lines[first_line - 1 : last_line], first_line):
        numbered_line = format_numbered_line(line_number, line[from_char if line_number == first_line else 0 :])
        if len(numbered_line) <= remaining_chars:
            output.append(numbered_line)
            remaining_chars -= len(numbered_line) + 1
            continue
        continuation = style.format_continuation(line_number)
        if line_number > first_line:
            output.append(f"[Cut before line {line_number}. {totals} To read on: {continuation}.]")
        else:
            end = from_char + remaining_chars
            output.append(format_numbered_line(line_number, line[from_char:end]))
            output.append(f"[Cut inside line {line_number}. {totals} To read on: {continuation} with from_char={end}.]")
        break
    return "\n".join(output)


def _view_directory(workspace: Workspace, style: ViewStyle, path: str, first_line: int) -> str:
    directory = path and path + "/"
    if workspace.resolve_path(path)[1] and not any(iterate_children(workspace, directory)):
        raise build_not_found_error(style.root + path)
    tree = _walk_directory(workspace, directory, style.is_hidden, depth=2)
    display_path = (style.root + path).rstrip("/") or "/"
    output = [
        f"Here're the files and directories up to 2 levels deep in {display_path}:",
        f"{_format_directory_size(workspace, directory)}\t{display_path}",
    ]
    remaining_chars = MAX_VIEW_CHARS
    for index, entry in enumerate(islice(tree, first_line - 1, first_line + _MAX_VIEW_ENTRIES)):
        remaining_chars -= len(entry.path) + _ENTRY_OVERHEAD_CHARS
        if index == _MAX_VIEW_ENTRIES or remaining_chars < 0:
            continuation = style.format_continuation(first_line + index)
            output.append(f"[The list is cut here. For more, view a subdirectory, or {continuation}.]")
            break
        size = _format_directory_size(workspace, entry.path) if entry.size is None else format_size(entry.size)
        output.append(f"{size}\t{style.root}{entry.path}")
    return "\n".join(output)


def iterate_children(workspace: Workspace, directory: str) -> Iterator[DirectoryEntry]:
    """The entries directly in `directory`: first those that mounts add, then the stored ones in path order."""
    virtual_directories = _list_virtual_directories(workspace, directory)
    yield from map(DirectoryEntry, virtual_directories)
    store, store_directory = workspace.resolve_path(directory)
    mount_point = directory.removesuffix(store_directory)
    cursor, has_more = "", True
    while has_more:
        page = memories.list_children(workspace.tx, workspace.caller, store.id, store_directory, cursor, _FETCH_SIZE)
        for child in page.items:
            cursor, size = (child, None) if isinstance(child, str) else (child.path, child.size)
            if mount_point + cursor not in virtual_directories:
                yield DirectoryEntry(mount_point + cursor, size)
        has_more = page.has_more


def _list_virtual_directories(workspace: Workspace, directory: str) -> list[str]:
    if directory == SHARED_PREFIX:
        return list(workspace.mounted_stores)
    return [SHARED_PREFIX] if workspace.mounted_stores and not directory else []


def _walk_directory(
    workspace: Workspace, directory: str, is_hidden: Callable[[str], bool], depth: int
) -> Iterator[DirectoryEntry]:
    for entry in iterate_children(workspace, directory):
        if not is_hidden(entry.path[len(directory) :].rstrip("/")):
            yield entry
            if entry.size is None and depth > 1:
                yield from _walk_directory(workspace, entry.path, is_hidden, depth - 1)


def _format_directory_size(workspace: Workspace, directory: str) -> str:
    """A trailing `+` marks a lower bound: the sum stops after `_MAX_SUMMED_FILES` files."""
    if directory == SHARED_PREFIX and workspace.mounted_stores:
        return format_size(sum(store.total_size for store in workspace.mounted_stores.values()))
    store, store_directory = workspace.resolve_path(directory)
    if not store_directory:
        return format_size(store.total_size)
    sizes = directories.list_file_sizes(workspace.tx, store, store_directory, _MAX_SUMMED_FILES)
    return format_size(sum(sizes)) + ("+" if len(sizes) == _MAX_SUMMED_FILES else "")
