"""The rules that detect erased text in a file that would be uploaded.

A file is suspect on any of this evidence:

- It is an edited copy of an erased memory's file, or it is a held file, under any name.
- It shares text that the store no longer has with an erased memory's base copy, or with a held file.
- It has other text where an erased memory has the `[erased]` marker.
- It predates the erasure of a whole memory, and the previous sync did not see it.

A file's age is its modification time, or the time at which git first committed its content if that is earlier.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from memloft.sync import erased_text
from memloft.sync.erased_text import ErasedTextMatcher, MarkerContext
from memloft.sync.local.directory import LocalDirectory
from memloft.sync.local.file_status import FileStatus, stat_file
from memloft.sync.planner.renames import MIN_SIMILARITY, compute_shingles
from memloft.sync.planner.steps import Step
from memloft.sync.remote import RemoteStore
from memloft.sync.state.database import Hold, SyncState

_MAX_CHANGES_LISTED = 1_000  # per erased memory


_MAX_VERSIONS_READ = 16  # per erased memory


class ErasedHistory(NamedTuple):
    """The paths of an erased memory, and a sample of its versions as the erasure left them."""

    paths: set[str]
    texts: list[str]
    contexts: set[MarkerContext]


class Screening:
    """The evidence for one plan. Versions of erased memories are requested only when a rule needs them."""

    def __init__(
        self,
        directory: LocalDirectory,
        remote: RemoteStore,
        state: SyncState,
        previous_sync_at: float,
        commit_times: Mapping[str, int],
    ) -> None:
        self._directory, self._remote, self._state = directory, remote, state
        self._previous_sync_at, self._commit_times = previous_sync_at, commit_times
        self._histories: dict[str, ErasedHistory] = {}
        self._erased_bases = {path: base for path, base in state.base_files.items() if base.erased}

    def find_suspects(self, candidates: Mapping[str, Step], held_paths: set[str]) -> set[str]:
        live_hashes = {memory.sha256 for memory in self._state.remote_files.values()}
        candidates = {
            path: step for path, step in candidates.items() if self._directory.files[path].sha256 not in live_hashes
        }
        suspects = {path for path, step in candidates.items() if self._is_suspect(path, step)}
        if remaining_paths := candidates.keys() - suspects:
            matcher = self._build_matcher(held_paths | suspects)
            suspects |= {
                path for path in remaining_paths if self._has_removed_text(matcher.find_matches(self._read_file(path)))
            }
        return suspects

    def _is_suspect(self, path: str, step: Step) -> bool:
        status = stat_file(self._directory.root, path)
        if any(status.identity == hold.identity for hold in self._changed_holds):
            return True
        if not step.base and self._may_be_copy_of_held_file(status):
            return True
        written_at = min(status.modified_at, self._commit_times.get(path, status.modified_at))
        is_old = written_at < self._previous_sync_at or bool(step.base and step.base.restored)
        if (is_old or self._changed_holds) and self._replaces_past_marker(path):
            return True
        if is_old and not step.base and self._may_predate_erasure(path, written_at):
            return True
        return self._replaces_live_marker(path, step) or self._restores_removed_line(path, step)

    @cached_property
    def _changed_holds(self) -> list[Hold]:
        """The holds whose file was renamed, replaced, edited or deleted since the previous sync."""
        root = self._directory.root
        return [hold for path, hold in self._state.holds.items() if stat_file(root, path)[:2] != hold]

    def _may_be_copy_of_held_file(self, status: FileStatus) -> bool:
        """A held file's former content is unknown, so its size is all that identifies a copy."""
        return any(status.size == hold.size for hold in self._changed_holds) or self._has_untraceable_hold

    @cached_property
    def _has_untraceable_hold(self) -> bool:
        """A held file is gone, and no marker would reveal its text in an edited copy."""
        inodes = {inode: path for path, inode in self._directory.identities.items()}

        def is_renamed(hold: Hold) -> bool:
            path = inodes.get(hold.identity.partition(" ")[0])
            return path is not None and stat_file(self._directory.root, path).identity == hold.identity

        missing = [hold for path, hold in self._state.holds.items() if path not in self._directory.files]
        return not all(map(is_renamed, missing)) and not all(history.contexts for history in self._load_histories())

    def _replaces_past_marker(self, path: str) -> bool:
        return self._has_removed_text(erased_text.find_substitutions(self._read_file(path), self._past_contexts))

    @cached_property
    def _past_contexts(self) -> set[MarkerContext]:
        return {context for history in self._load_histories() for context in history.contexts}

    def _may_predate_erasure(self, path: str, written_at: float) -> bool:
        """Whether a new file may be an old copy of an erased memory that no marker would reveal."""
        return any(
            (written_at <= erasure.changed_at or self._copied_at > erasure.changed_at)
            and (path in (history := self._load_history(memory_id)).paths or not history.contexts)
            for memory_id, erasure in self._state.erasures.items()
        )

    @cached_property
    def _copied_at(self) -> float:
        """On a first sync, a time at which the store's files were copied in, which reset their modification times."""
        if self._state.base_files:
            return 0
        live_hashes = {memory.sha256 for memory in self._state.remote_files.values()}
        copies = [path for path, file in self._directory.files.items() if file.sha256 in live_hashes]
        return min((stat_file(self._directory.root, path).modified_at for path in copies), default=0)

    def _replaces_live_marker(self, path: str, step: Step) -> bool:
        """Whether `path` has other text at a base's marker, as after `git checkout` or saving a stale buffer."""
        if not self._marked_bases:
            return False
        text = self._read_file(path)
        return any(
            self._has_removed_text(substitutions)
            for base_path, (base_text, contexts) in self._marked_bases.items()
            if (substitutions := erased_text.find_substitutions(text, contexts))
            and (base_path == step.base_path or _is_version_of(base_text, text, substitutions))
        )

    def _restores_removed_line(self, path: str, step: Step) -> bool:
        """Whether an erased memory regains a line that had the marker, and that its base copy no longer has."""
        if not (step.base and step.base.memory_id in self._state.erasures):
            return False
        base_text = self._state.get_base_text(step.base_path) or ""
        contexts = self._load_history(step.base.memory_id).contexts - erased_text.find_contexts(base_text)
        removed_contexts = [context for context in contexts if not erased_text.find_substitutions(base_text, [context])]
        return self._has_removed_text(erased_text.find_substitutions(self._read_file(path), removed_contexts))

    @cached_property
    def _marked_bases(self) -> dict[str, tuple[str, set[MarkerContext]]]:
        state = self._state
        texts = {
            path: state.get_base_text(path) or ""
            for path, base in state.base_files.items()
            if base.memory_id in state.erasures
        }
        return {path: (text, contexts) for path, text in texts.items() if (contexts := erased_text.find_contexts(text))}

    def _build_matcher(self, held_paths: set[str]) -> ErasedTextMatcher:
        matcher = ErasedTextMatcher()
        old_texts = [text for path in self._erased_bases if (text := self._state.get_base_text(path))]
        old_texts += [self._read_file(path) for path in held_paths]
        for text in old_texts:
            matcher.add_text(text)
            matcher.add_fragments(erased_text.find_substitutions(text, self._past_contexts))
        return matcher

    def _has_removed_text(self, matches: set[str]) -> bool:
        """Whether the store lacks any of `matches`. Text that it still contains was not erased."""
        return any(
            match not in self._synced_text and all(match not in text for text in self._iterate_erased_versions())
            for match in matches
        )

    @cached_property
    def _synced_text(self) -> str:
        texts = (
            self._state.get_base_text(path) or "" for path in self._state.base_files.keys() - self._erased_bases.keys()
        )
        return "\n".join(map(erased_text.collapse_whitespace, texts))

    def _iterate_erased_versions(self) -> Iterator[str]:
        return (text for history in self._histories.values() for text in history.texts)

    def _load_histories(self) -> list[ErasedHistory]:
        return list(map(self._load_history, self._state.erasures))

    def _load_history(self, memory_id: str) -> ErasedHistory:
        if memory_id not in self._histories:
            remote = self._remote
            history = list(islice(remote.list_changes(memory_id), _MAX_CHANGES_LISTED))
            changes = [change for change in history if change.path and change.operation != "deleted"]
            stride = len(changes) // _MAX_VERSIONS_READ + 1
            texts = [remote.read_version(change) or "" for change in changes[::stride]]
            paths = {path for change in changes if (path := remote.to_relative_path(change.path))}
            contexts = {context for text in texts for context in erased_text.find_contexts(text)}
            # If a restore reverted the erasure, the memory's versions may contain the erased text.
            clean_texts = (
                [] if self._state.erasures[memory_id].reverted else map(erased_text.collapse_whitespace, texts)
            )
            self._histories[memory_id] = ErasedHistory(paths, list(clean_texts), contexts)
        return self._histories[memory_id]

    def _read_file(self, path: str) -> str:
        return self._directory.read_file(path, self._directory.files[path].sha256)


def _is_version_of(marked_text: str, text: str, substitutions: set[str]) -> bool:
    """Whether `text`, with markers in place of `substitutions`, resembles `marked_text`."""
    text = erased_text.collapse_whitespace(text)
    for substitution in substitutions:
        text = text.replace(substitution, erased_text.MARKER)
    first, second = compute_shingles(marked_text), compute_shingles(text)
    return len(first & second) >= MIN_SIMILARITY * max(len(first), len(second))
