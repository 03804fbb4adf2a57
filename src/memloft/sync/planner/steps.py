"""A step of a plan: the action for one memory."""

from typing import Literal, NamedTuple

from memloft.sync.planner.snapshots import BaseFile, LocalFile, RemoteFile

Action = Literal["record", "push", "pull", "merge", "hold", "move_local_aside", "move_remote_aside"]


class Step(NamedTuple):
    """The action for one memory. Its paths differ if a side renamed it, and `path` is its final path.

    `push` and `pull` are deletions if their source is None. `record` only updates the base, since both sides are equal.
    `hold` waits for `--release`. `move_*_aside` renames a file to a conflict copy, so a directory can take its path.
    """

    action: Action
    path: str
    base_path: str
    local_path: str
    remote_path: str
    base: BaseFile | None
    local: LocalFile | None
    remote: RemoteFile | None

    @property
    def deletes_in_store(self) -> bool:
        return self.action == "push" and self.local is None

    @property
    def deletes_in_directory(self) -> bool:
        return self.action == "pull" and self.remote is None

    @property
    def moves_in_store(self) -> bool:
        return self.action == "push" and self.remote_path != self.path

    @property
    def paths(self) -> tuple[str, str]:
        return self.path, self.local_path

    @property
    def content_action(self) -> Action:
        """The action for the content, regardless of any rename."""
        if self.base and self.base.erased:
            return self.action
        return compare_content(self.base, self.local, self.remote)

    @property
    def sends_local_text(self) -> bool:
        """Whether the file's content would reach the store: directly, in a merge or in a conflict copy."""
        return bool(self.local) and (self.action == "move_local_aside" or self.content_action not in ("record", "pull"))


def compare_content(base: BaseFile | None, local: LocalFile | None, remote: RemoteFile | None) -> Action:
    """Choose the action by a three-way comparison of content hashes."""
    base_hash, local_hash, remote_hash = (side and side.sha256 for side in (base, local, remote))
    if local_hash == remote_hash:
        return "record"
    if local_hash == base_hash:
        return "pull"
    if local_hash is None:  # an edit wins over a deletion, and a sync after a restore deletes nothing
        return "push" if remote_hash == base_hash and not (base and base.restored) else "pull"
    return "push" if remote_hash in (base_hash, None) else "merge"
