"""Describing the targets of an erasure, and binding it to those that its dry run listed."""

from hashlib import sha256

from memloft.core.storage.versions import Version
from memloft.errors import Conflict
from memloft.model import Actor, Destroyed, Erased, ErasureRequest, Remaining, to_datetime


def describe_memory(store_id: str, history: list[Version], affected: list[Version]) -> Destroyed:
    """Identify a memory by its last path and the first of the `affected` versions. Both lists are oldest first."""
    path = next((version.path for version in reversed(history) if version.path), None)
    first = affected[0]
    actor, written_at = Actor(first.actor_id, first.actor_name), to_datetime(first.created_at)
    return Destroyed("memory", first.memory_id, store_id, path, len(affected), actor, written_at)


def confirm_targets(request: ErasureRequest, destroyed: list[Destroyed], remaining: list[Remaining]) -> Erased:
    """Build the response, before any write. Raises `Conflict` if `request.if_fingerprint` does not match it.

    The fingerprint covers kinds and IDs only: it reveals no content, and an edit of a target does not invalidate it.
    """
    fingerprint = sha256("\n".join(sorted(f"{item.kind} {item.id}" for item in destroyed)).encode()).hexdigest()
    if request.if_fingerprint not in (None, fingerprint):
        message = "The erasure's targets have changed since the preview. Nothing was erased. Preview it again."
        raise Conflict(message, code="preview_changed")
    return Erased(request.dry_run, destroyed, remaining, fingerprint)
