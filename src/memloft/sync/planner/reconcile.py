"""Builds the plan of a sync by a three-way comparison of the base, local and remote snapshots."""

from collections.abc import Callable, Iterator, Mapping

from memloft.sync.planner.conflicts import resolve_path_conflicts
from memloft.sync.planner.snapshots import BaseFile, LocalFile, RemoteFile
from memloft.sync.planner.steps import Step, compare_content


def build_plan(
    base: Mapping[str, BaseFile],
    local: Mapping[str, LocalFile],
    remote: Mapping[str, RemoteFile],
    is_blocked: Callable[[str], bool],
    local_renames: Mapping[str, str],
) -> list[Step]:
    """Return the steps, sorted by path. A blocked path gets none, so an unreadable file never counts as deleted.

    `local_renames` maps paths of `base` to new paths of `local`. Remote renames are found by memory ID.
    """
    paths = {
        path
        for path in base.keys() | local.keys() | remote.keys()
        if not _is_in_sync(base.get(path), local.get(path), remote.get(path)) and not is_blocked(path)
    }
    steps = []
    for base_path, local_path, remote_path in list(_find_renames(paths, base, local, remote, local_renames)):
        paths -= {base_path, local_path, remote_path}
        steps.append(
            _build_step(base_path, local_path, remote_path, base[base_path], local[local_path], remote.get(remote_path))
        )
        if local_path != base_path and base_path in local:  # a new file has taken the old path
            steps.append(_build_step(base_path, base_path, base_path, None, local[base_path], None))
    steps += [_build_step(path, path, path, base.get(path), local.get(path), remote.get(path)) for path in paths]
    return sorted(resolve_path_conflicts(steps), key=lambda step: step.path)


def _is_in_sync(base: BaseFile | None, local: LocalFile | None, remote: RemoteFile | None) -> bool:
    return bool(base and base[:2] == remote and base[1:3] == local and not (base.erased or base.restored))


def _find_renames(
    paths: set[str],
    base: Mapping[str, BaseFile],
    local: Mapping[str, LocalFile],
    remote: Mapping[str, RemoteFile],
    local_renames: Mapping[str, str],
) -> Iterator[tuple[str, str, str]]:
    """Yield the base path, the local path and the remote path of each renamed memory.

    A rename to a path that the other side uses is treated as a deletion and a new file, which loses no text.
    """
    new_remote_paths = {remote[path].memory_id: path for path in paths if path not in base and path not in local}
    for base_path in sorted(paths & base.keys()):
        if local_renames.get(base_path) in paths:
            yield base_path, local_renames[base_path], base_path
        elif base_path in local and base_path not in remote and base[base_path].memory_id in new_remote_paths:
            yield base_path, base_path, new_remote_paths.pop(base[base_path].memory_id)


def _build_step(
    base_path: str,
    local_path: str,
    remote_path: str,
    base: BaseFile | None,
    local: LocalFile | None,
    remote: RemoteFile | None,
) -> Step:
    action = compare_content(base, local, remote)
    if base and base.erased and (local or remote):
        action = "pull" if not local or local.sha256 in (base.sha256, remote and remote.sha256) else "hold"
    elif local_path != base_path or (remote_path != base_path and base and base.restored):
        action = "push"  # only the rename; the next plan reconciles the content
    elif remote_path != base_path:
        action = "pull" if action in ("record", "pull") else "merge"
    path = local_path if action in ("push", "hold") else remote_path
    return Step(action, path, base_path, local_path, remote_path, base, local, remote)
