"""Holds downloads of erased text that a server restore has brought back."""

from memloft.sync import erased_text
from memloft.sync.executor.merging import merge_texts, read_base_text
from memloft.sync.local.directory import LocalDirectory
from memloft.sync.planner.steps import Step
from memloft.sync.remote import RemoteStore
from memloft.sync.state.database import SyncState


def may_download_erased_text(directory: LocalDirectory, remote: RemoteStore, state: SyncState, step: Step) -> bool:
    """Whether the step takes text from a memory whose erasure a restore has reverted.

    A merge is safe if the local side has replaced that text, and the store's new edit does not repeat it.
    """
    erasure = step.remote and state.erasures.get(step.remote.memory_id)
    if not (erasure and erasure.reverted and step.action in ("pull", "merge")):
        return False
    if step.base and not (step.base.restored or step.base.erased):
        return False  # the base was synced after the restore
    if step.action == "pull" or not step.local:
        return True
    local_text = directory.read_file(step.local_path, step.local.sha256)
    remote_text = dict(remote.read_contents([step.remote_path], len(state.remote_files))).get(step.remote_path, "")
    if (merged := merge_texts(remote, state, step, local_text, remote_text)) is None:
        return True
    base_text = read_base_text(remote, state, step) or ""
    matcher = erased_text.ErasedTextMatcher()
    matcher.add_text(base_text)
    matcher.add_fragments(erased_text.find_substitutions(base_text, erased_text.find_contexts(local_text)))
    known_text = erased_text.collapse_whitespace(local_text)
    return any(match not in known_text for match in matcher.find_matches(merged))
