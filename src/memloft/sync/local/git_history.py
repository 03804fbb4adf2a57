"""The age of a file's content according to git, since a checkout resets the file's modification time."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

_LOG_OPTIONS = ("--all", "--reflog", "--full-history", "-m", "--root", "--raw", "--no-abbrev", "--no-renames")


def find_commit_times(root: Path, paths: Iterable[str]) -> dict[str, int]:
    """For each of `paths` whose content is in a commit or a stash, the earliest author time of that content."""
    root = root.resolve()
    if not any((directory / ".git").exists() for directory in (root, *root.parents)):
        return {}
    files = {path: file for path in paths for file in (root / normalize("NFD", path), root / path) if file.is_file()}
    blob_ids = _run_git(root, "hash-object", "--stdin-paths", input_lines=map(str, files.values())) if files else []
    # Uncommitted edits, which are the usual case, need no traversal of the history.
    if not blob_ids or "blob" not in _run_git(root, "cat-file", "--batch-check=%(objecttype)", input_lines=blob_ids):
        return {}
    times = _read_blob_times(root)
    return {path: times[blob_id] for path, blob_id in zip(files, blob_ids, strict=False) if blob_id in times}


def _read_blob_times(root: Path) -> dict[str, int]:
    times: dict[str, int] = {}
    authored_at = 0
    for line in _run_git(root, "log", *_LOG_OPTIONS, "--no-show-signature", "--no-color", "--format=%at", "--", "."):
        if line.isdecimal():
            authored_at = int(line)
        elif line.startswith(":"):  # :OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS PATH
            blob_id = line.split()[3]
            times[blob_id] = min(authored_at, times.get(blob_id, authored_at))
    return times


def _run_git(root: Path, *arguments: str, input_lines: Iterable[str] = ()) -> list[str]:
    """The lines of standard output, which are incomplete if git fails and empty if it is not installed."""
    # In a hook, GIT_DIR may name another repository. A partial clone would fetch each unknown object from its remote.
    environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        process = subprocess.run(
            ["git", *arguments],
            cwd=root,
            env=environment | {"GIT_NO_LAZY_FETCH": "1"},
            input=os.fsencode("".join(f"{line}\n" for line in input_lines)),
            capture_output=True,
            check=False,
        )
    except OSError:
        return []
    return os.fsdecode(process.stdout).split("\n")[:-1]
