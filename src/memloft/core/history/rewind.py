"""Computing the state that one memory would have without some of its versions."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal, NamedTuple

from memloft.core.history.reversions import Effects
from memloft.core.storage import deltas
from memloft.core.storage.stores import Store
from memloft.core.storage.versions import Version
from memloft.db import Transaction
from memloft.gil import release_gil_periodically
from memloft.text.limits import MAX_MEMORY_BYTES
from memloft.text.merge import BlockIndex, merge


@dataclass(frozen=True, slots=True)
class StoredContent:
    """A reference to a version's content. References to the same text are equal."""

    sha256: str
    size: int
    version_id: str = field(compare=False)


type Content = StoredContent | str


class MemoryState(NamedTuple):
    """`content` is a `str` only if it is the result of a merge."""

    path: str
    content: Content
    metadata: str


class RewindConflict(Exception):
    def __init__(self, reason: Literal["edited", "moved", "redacted"], message: str) -> None:
        self.reason, self.message = reason, message


class _Patch(NamedTuple):
    """Apply the difference from the version at index `source` to the one at index `target`. -1 is before creation."""

    source: int
    target: int
    effects: dict[str, bool]


class MemoryRewinder:
    """`history` is the memory's versions, oldest first, from the one before the earliest that can be affected.

    `undos` maps the ID of each version that an undo wrote to its effects. Content is read only to merge it.
    """

    def __init__(self, tx: Transaction, store: Store, history: list[Version], undos: Mapping[str, Effects]) -> None:
        self._history, self._undos = history, undos
        self._reader, self._blocks = deltas.TextReader(tx, store.key, history[0].memory_id), BlockIndex()
        self.head = history[-1]
        self.live = self._get_state(len(history) - 1)
        self._indexes = {version.id: index for index, version in enumerate(history)}
        self._is_reverted = {
            version_id: is_reverted for effects in undos.values() for version_id, is_reverted in effects.items()
        }

    def count_already_undone(self, selected_ids: Collection[str]) -> int:
        return sum(
            version.id in selected_ids and not self._find_active_effects(version, self._is_reverted)
            for version in self._history
        )

    def compute_state(self, selected_ids: Collection[str]) -> tuple[MemoryState | None, Effects]:
        """The memory without the selected versions, None if it is then deleted, and the effects to record."""
        state = self.live
        patches = list(self._plan_patches(selected_ids))
        if not self._get_net_effects(patches):  # a change and its undo cancel out
            return state, {}
        applied = []
        for patch in release_gil_periodically(patches):
            if not self._exists_at(patch.source):
                if state is not None or not self._exists_at(patch.target):
                    continue
                state = self._get_state(patch.target)
            elif state is None:  # a later deletion takes precedence
                continue
            else:
                source, target = self._get_state(patch.source), self._get_state(patch.target)
                assert source, "the version exists"
                state = self._apply_difference(state, source, target)
            applied.append(patch)
        if (
            state
            and self.live
            and isinstance(state.content, str)
            and state.content == self._read_content(self.live.content)
        ):
            state = state._replace(content=self.live.content)
        return state, self._get_net_effects(applied)

    def _plan_patches(self, selected_ids: Collection[str]) -> Iterator[_Patch]:
        """Newest first. Consecutive versions form one patch, which needs only the versions at its ends."""
        is_reverted = dict(self._is_reverted)
        pending: _Patch | None = None
        for index in reversed(range(len(self._history))):
            version = self._history[index]
            active_effects = self._find_active_effects(version, is_reverted) if version.id in selected_ids else {}
            inverse = {version_id: not was_reverted for version_id, was_reverted in active_effects.items()}
            is_reverted |= inverse
            if active_effects == self._get_effects(version):
                pending = (pending or _Patch(index, index, {}))._replace(target=index - 1)
                pending.effects.update(inverse)
                continue
            if pending:
                yield pending
            pending = None
            yield from self._plan_partial_undo(inverse)
        if pending:
            yield pending

    def _plan_partial_undo(self, effects: Effects) -> Iterator[_Patch]:
        """For an undo that a later undo partly reversed: one patch for each version that it still affects."""
        for version_id in sorted((version_id for version_id in effects if effects[version_id]), reverse=True):
            yield _Patch(self._indexes[version_id], self._indexes[version_id] - 1, {version_id: True})
        for version_id in sorted(version_id for version_id in effects if not effects[version_id]):
            yield _Patch(self._indexes[version_id] - 1, self._indexes[version_id], {version_id: False})

    def _get_effects(self, version: Version) -> Effects:
        """An ordinary version's only effect is that it is applied."""
        return self._undos.get(version.id) or {version.id: False}

    def _find_active_effects(self, version: Version, is_reverted: Effects) -> Effects:
        return {
            version_id: value
            for version_id, value in self._get_effects(version).items()
            if is_reverted.get(version_id, False) == value
        }

    def _get_net_effects(self, patches: list[_Patch]) -> Effects:
        effects = {version_id: value for patch in patches for version_id, value in patch.effects.items()}
        return {
            version_id: value
            for version_id, value in effects.items()
            if self._is_reverted.get(version_id, False) != value
        }

    def _exists_at(self, index: int) -> bool:
        return index >= 0 and self._history[index].operation != "deleted"

    def _get_state(self, index: int) -> MemoryState | None:
        if not self._exists_at(index):
            return None
        version = self._history[index]
        is_readable = version.has_content or version.superseded is None  # a redacted head keeps its text
        if not is_readable or version.path is None or version.metadata is None or version.size is None:
            raise RewindConflict("redacted", f"The version at seq {version.seq} is needed, but was redacted or erased.")
        digest = version.sha256 or sha256(self._reader.read_text(version.id).encode()).hexdigest()
        return MemoryState(version.path, StoredContent(digest, version.size, version.id), version.metadata)

    def _read_content(self, content: Content) -> str:
        return content if isinstance(content, str) else self._reader.read_text(content.version_id)

    def _apply_difference(
        self, state: MemoryState, source: MemoryState, target: MemoryState | None
    ) -> MemoryState | None:
        content = self._merge_contents(source.content, target.content if target else "", state.content)
        if target is None and get_length(content):
            return state._replace(content=content)
        target_path = target.path if target else None
        if target_path != source.path and state.path not in (source.path, target_path):
            raise RewindConflict("moved", "The memory was moved by a later change.")
        if target is None:
            return None
        return MemoryState(
            target.path if state.path == source.path else state.path,
            content,
            target.metadata if state.metadata == source.metadata else state.metadata,
        )

    def _merge_contents(self, source: Content, target: Content, current: Content) -> Content:
        if target in (source, current):
            return current
        if current == source:
            return target
        current_text = self._read_content(current)  # newest first, for `TextReader`
        return apply_edit(self._read_content(source), self._read_content(target), current_text, self._blocks)


def get_length(content: Content) -> int:
    """In bytes for stored content, and otherwise in characters."""
    return len(content) if isinstance(content, str) else content.size


def apply_edit(source: str, target: str, current: str, blocks: BlockIndex | None = None) -> str:
    """Apply the difference from `source` to `target` to `current`, or raise `RewindConflict`."""
    content = merge(source, target, current, keep_headings_in_use=True, blocks=blocks)
    if content is None:
        raise RewindConflict("edited", "The undo conflicts with later edits of the same lines or record.")
    if len(content.encode()) > MAX_MEMORY_BYTES:
        raise RewindConflict("edited", f"The result would exceed the limit of {MAX_MEMORY_BYTES} bytes.")
    return content
