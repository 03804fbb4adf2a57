"""Saving from an editor, whose text is based on a version that may be superseded by the time it is saved."""

from typing import Literal, NamedTuple

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.storage import commits, memories, rewriting, stores, versions
from memloft.core.storage.idempotency import IdempotentRequest
from memloft.core.storage.memories import Memory
from memloft.core.storage.staging import StagingArea
from memloft.core.storage.stores import Store
from memloft.core.storage.versions import Version
from memloft.db import Transaction
from memloft.errors import Conflict, Invalid
from memloft.text.limits import MAX_MESSAGE_CHARS
from memloft.text.line_endings import restore_line_endings
from memloft.text.merge import merge, merge_preferring_second
from memloft.text.paths import normalize_path


class EditBase(NamedTuple):
    """The version that an edit starts from, and the store's erasure count when that version was read."""

    version_id: str
    erasure_count: int | None


class Edit(NamedTuple):
    """Without a `base`, it creates a memory at `path`. With `recreate`, it does so if the base's memory is deleted.

    `editor_id` identifies one opened editor, which can save only once.
    """

    path: str
    content: str
    message: str | None
    base: EditBase | None
    editor_id: str | None
    recreate: bool


class EditorState(NamedTuple):
    """`may_be_erased` means that text may have been erased since the editor was opened, so it cannot save."""

    version: Version
    content: str
    has_saved: bool
    may_be_erased: bool


class SavedEdit(NamedTuple):
    path: str
    is_merged: bool


class EditConflictError(Conflict):
    """The edit cannot be saved as submitted. The editor continues with `content`, based on `next_base`.

    `live` is None if the memory is deleted. `base_content` and `actor_name` are set if `reason` is `edited`.
    """

    def __init__(
        self,
        reason: Literal["edited", "deleted", "erased", "saved"],
        live: Memory | None,
        next_base: EditBase | None,
        content: str,
        base_content: str = "",
        actor_name: str = "",
    ) -> None:
        super().__init__(f"The memory was {reason} after the editor was opened.")
        self.reason, self.live, self.next_base = reason, live, next_base
        self.content, self.base_content, self.actor_name = content, base_content, actor_name


def get_current_base(tx: Transaction, caller: Caller, store_id: str, memory_id: str) -> EditBase:
    tx.snapshot()
    store = stores.get_store(tx, caller, store_id, Permission.READ_MEMORIES)
    return EditBase(memories.get_memory(tx, caller, store_id, memory_id).version_id, store.erasures)


def get_editor_state(
    tx: Transaction, caller: Caller, store_id: str, base: EditBase, editor_id: str | None
) -> EditorState:
    tx.snapshot()
    store = stores.get_store(tx, caller, store_id, Permission.READ_HISTORY)
    version = versions.get_version(tx, store, base.version_id)
    content = (
        memories.get_memory(tx, caller, store_id, version.memory_id).content
        if version.superseded is None
        else versions.read_content(tx, store, version)
    )
    has_saved = bool(editor_id and _build_save_marker(caller, editor_id).get_cached_response(tx))
    may_be_erased = content is None or _may_predate_erasure(tx, store, base, version.memory_id)
    return EditorState(version, content or "", has_saved, may_be_erased)


class PlannedMerge(NamedTuple):
    """The merge of `texts`: the base, the live content and the edit. On a conflict, `content` prefers the edit."""

    texts: tuple[str, str, str]
    content: str
    has_conflict: bool


def plan_merge(tx: Transaction, caller: Caller, store_id: str, edit: Edit) -> PlannedMerge | None:
    """Merge in a read, because large texts can take seconds. None if `save_edit` has nothing to merge."""
    if edit.base is None:
        return None
    tx.snapshot()
    store = stores.get_store(tx, caller, store_id, Permission.WRITE_MEMORIES)
    version = versions.get_version(tx, store, edit.base.version_id)
    if version.superseded is None or (entry := StagingArea(tx, store).find_memory(version.memory_id)) is None:
        return None
    if (base_content := versions.read_content(tx, store, version)) is None:
        return None
    return _merge_texts((base_content, entry.content, restore_line_endings(base_content, edit.content)))


def _merge_texts(texts: tuple[str, str, str]) -> PlannedMerge:
    if (merged := merge(*texts)) is None:
        return PlannedMerge(texts, merge_preferring_second(*texts), has_conflict=True)
    return PlannedMerge(texts, merged, has_conflict=False)


def save_edit(tx: Transaction, caller: Caller, store_id: str, edit: Edit, planned: PlannedMerge | None) -> SavedEdit:
    """Commit the edit, merged with any changes since its base. Raise `EditConflictError` if that is not safe.

    It merges under the store's lock only if the memory changed after `planned` was computed.
    """
    if edit.message and len(edit.message) > MAX_MESSAGE_CHARS:
        raise Invalid(f"The message exceeds the limit of {MAX_MESSAGE_CHARS} characters.", param="message")
    marker = _build_save_marker(caller, edit.editor_id) if edit.base and edit.editor_id else None
    has_saved = bool(marker and marker.claim(tx))
    staging = commits.begin_commit(tx, caller, store_id, Permission.WRITE_MEMORIES)
    if edit.base:
        saved = _stage_merge(staging, edit, edit.base, planned, has_saved=has_saved)
    else:
        saved = _stage_creation(staging, edit.path, restore_line_endings("", edit.content))
    commits.write_commit(staging, caller, edit.message)
    if marker:
        marker.cache_response(tx, "saved", None, None)
    return saved


def _stage_merge(
    staging: StagingArea, edit: Edit, base: EditBase, planned: PlannedMerge | None, *, has_saved: bool
) -> SavedEdit:
    tx, store = staging.tx, staging.store
    version = versions.get_version(tx, store, base.version_id)
    entry = staging.find_memory(version.memory_id)
    live = entry.before if entry else None
    current_base = EditBase(live.version_id, store.erasures) if live else None
    is_head = live and live.version_id == version.id
    base_content = live.content if live and is_head else versions.read_content(tx, store, version)
    if base_content is None or _may_predate_erasure(tx, store, base, version.memory_id):
        # The erased text is unknown, so no part of the submitted content can be shown to be free of it.
        raise EditConflictError("erased", live, current_base, live.content if live else "")
    if has_saved:
        # The content may derive from the earlier save instead of `base`. A merge would then restore the lines of that
        # save that the user has since changed or removed.
        raise EditConflictError("saved", live, current_base, live.content if live else "")
    edited = restore_line_endings(base_content, edit.content)
    if entry is None or live is None:
        if not edit.recreate:
            raise EditConflictError("deleted", None, base, edit.content)
        return _stage_creation(staging, edit.path, edited)
    texts = (base_content, live.content, edited)
    merged = planned if planned and planned.texts == texts else _merge_texts(texts)
    if merged.has_conflict:
        actor_name = versions.get_version(tx, store, live.version_id).actor_name
        raise EditConflictError("edited", live, current_base, merged.content, base_content, actor_name)
    staging.write_content(entry, merged.content)
    return SavedEdit(live.path, is_merged=base_content != live.content)


def _stage_creation(staging: StagingArea, path: str, content: str) -> SavedEdit:
    path = normalize_path(path)
    staging.create_memory(path, content)
    return SavedEdit(path, is_merged=False)


def _build_save_marker(caller: Caller, editor_id: str) -> IdempotentRequest:
    """An idempotency record, which exists once the editor has saved."""
    return IdempotentRequest(caller.account, ("console editor", editor_id), None)


def _may_predate_erasure(tx: Transaction, store: Store, base: EditBase, memory_id: str) -> bool:
    """Whether text may have been erased from the memory after `base` was read."""
    return base.erasure_count != store.erasures and rewriting.has_erased_version(tx, store, memory_id)
