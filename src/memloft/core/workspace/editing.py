"""The edits that an agent's tools apply to its default store."""

from collections.abc import Callable

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import require_writable_path
from memloft.core.storage import commits, operations
from memloft.core.storage.staging import StagedMemory, StagingArea
from memloft.core.storage.write_batch import StoreWrite
from memloft.core.workspace.briefing import INDEX_FILE, MAX_INDEX_CHARS
from memloft.core.workspace.formatting import format_numbered_line, truncate_text
from memloft.core.workspace.layout import read_workspace
from memloft.core.workspace.viewing import build_not_found_error
from memloft.db import Database
from memloft.errors import Conflict, Invalid
from memloft.model import Delete, Move
from memloft.text.diff import split_lines

_CONTEXT_LINES = 2
_MAX_EXCERPT_CHARS = 4000


async def prepare_edit(
    db: Database, caller: Caller, edit: Callable[[Editor], str], *, root: str = "", is_large: bool = False
) -> StoreWrite[str]:
    """The write that applies `edit` to the caller's default store. `is_large` if it may move or delete a directory."""
    store = (await read_workspace(db, caller)).default_store
    return StoreWrite(caller, store.id, lambda staging: edit(Editor(staging, caller, root)), is_large=is_large)


class Editor:
    """Each edit is one commit, and returns a message for the model.

    Paths are normalized, and the root is the empty path. Messages show them with the prefix `root`.
    """

    def __init__(self, staging: StagingArea, caller: Caller, root: str) -> None:
        self._staging = staging
        self._caller = caller
        self._root = root

    def write_file(self, path: str, content: str, *, overwrite: bool) -> str:
        staging = self._begin_commit(path)
        if (memory := staging.find_by_path(path)) is None:
            staging.create_memory(path, content)
            return self._commit(staging, f"File created successfully at: {self._root}{path}")
        if not overwrite:
            raise Conflict(
                f"{path} already exists. Add to it with memory_append or change it with memory_edit; "
                "to replace all of it, pass overwrite=true."
            )
        staging.write_content(memory, content)
        return self._commit(staging, f"Replaced the existing file {self._root}{path}. Its earlier text is in history.")

    def append_text(self, path: str, text: str) -> str:
        staging = self._begin_commit(path)
        if (memory := staging.find_by_path(path)) is None:
            staging.create_memory(path, text)
            return self._commit(staging, f"Created {self._root}{path}.")
        content = memory.content
        staging.write_content(memory, _end_last_line(content, _detect_newline(content)) + text if text else content)
        return self._commit(staging, f"Appended to {self._root}{path}.")

    def replace_text(self, path: str, old: str, new: str) -> str:
        staging = self._begin_commit(path)
        memory = self._get_file(staging, path)
        content = memory.content
        if old not in content and "\r\n" in content:  # a view does not show carriage returns
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        offset = operations.find_unique_match(content, old)
        staging.write_content(memory, content[:offset] + new + content[offset + len(old) :])
        excerpt = _format_excerpt(memory.content, content.count("\n", 0, offset), new.count("\n") + 1)
        return self._commit(staging, f"The memory file {self._root}{path} has been edited:\n{excerpt}")

    def insert_text(self, path: str, after_line: int, text: str) -> str:
        staging = self._begin_commit(path)
        memory = self._get_file(staging, path)
        newline = _detect_newline(memory.content)
        lines = split_lines(_end_last_line(memory.content, newline))
        if not 0 <= after_line <= len(lines):
            raise Invalid(f"insert_line is {after_line}; it must be within [0, {len(lines)}].")
        lines.insert(after_line, _end_last_line(text, newline) or newline)
        staging.write_content(memory, "".join(lines))
        return self._commit(staging, f"The file {self._root}{path} has been edited.")

    def move_path(self, path: str, destination: str) -> str:
        staging = self._begin_commit(path, destination)
        if staging.find_by_path(destination) or staging.has_descendants(destination):
            raise Conflict(
                f"The destination {self._root}{destination} already exists. Choose another, or delete it first."
            )
        is_directory = self._get_file_or_directory(staging, path) is None
        operations.apply_operation(staging, Move(path, destination, folder=is_directory))
        return self._commit(staging, f"Successfully renamed {self._root}{path} to {self._root}{destination}")

    def delete_path(self, path: str) -> str:
        staging = self._begin_commit(path)
        is_directory = self._get_file_or_directory(staging, path) is None
        operations.apply_operation(staging, Delete(path, folder=is_directory))
        count_note = f" (files: {len(staging.touched)})" if is_directory else ""
        return self._commit(staging, f"Successfully deleted {self._root}{path}{count_note}")

    def _begin_commit(self, *paths: str) -> StagingArea:
        for path in paths:
            if not path:
                raise Invalid("The root of the memory cannot be changed. Name a file or a directory in it.")
            require_writable_path(self._caller, path)
        self._staging.load_paths(paths)
        return self._staging

    def _get_file_or_directory(self, staging: StagingArea, path: str) -> StagedMemory | None:
        """The memory at `path`, or None if `path` is a directory. Raise `NotFound` if it is neither."""
        memory = staging.find_by_path(path)
        if memory is None and not staging.has_descendants(path):
            raise build_not_found_error(self._root + path)
        return memory

    def _get_file(self, staging: StagingArea, path: str) -> StagedMemory:
        if (memory := self._get_file_or_directory(staging, path)) is None:
            raise Invalid(f"The path {self._root}{path} is a directory. Name a file in it.")
        return memory

    def _commit(self, staging: StagingArea, message: str) -> str:
        """Return `message`, with a warning if the commit leaves the index file too long for the briefing."""
        for written in commits.queue_commit(staging, self._caller).written:
            memory = written.memory
            if memory.path == INDEX_FILE and written.operation != "deleted" and len(memory.content) > MAX_INDEX_CHARS:
                message += (
                    f"\n{INDEX_FILE} now has {len(memory.content):,} characters, and the briefing carries only the "
                    f"first {MAX_INDEX_CHARS:,}. Move details to other files."
                )
        return message


def _format_excerpt(content: str, line_index: int, line_count: int) -> str:
    """`line_count` numbered lines from the zero-based `line_index`, with context before and after them."""
    start, end = max(line_index - _CONTEXT_LINES, 0), line_index + line_count + _CONTEXT_LINES
    lines = enumerate(split_lines(content)[start:end], start + 1)
    excerpt = "\n".join(format_numbered_line(line_number, line) for line_number, line in lines)
    return truncate_text(excerpt, _MAX_EXCERPT_CHARS, "View the file for the rest.")


def _detect_newline(content: str) -> str:
    return "\r\n" if "\r\n" in content else "\n"


def _end_last_line(text: str, newline: str) -> str:
    return text if not text or text.endswith("\n") else text + newline
