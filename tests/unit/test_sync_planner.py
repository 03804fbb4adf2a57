"""The planner's three-way cases. A single letter represents a content hash."""

import pytest

from memloft.sync.guards.mass_deletion import is_mass_deletion
from memloft.sync.planner.reconcile import build_plan
from memloft.sync.planner.snapshots import BaseFile, LocalFile, RemoteFile

SYNCED = BaseFile("id", "a", "signature")
ERASED = SYNCED._replace(erased=True)
RESTORED = SYNCED._replace(restored=True)


def plan_actions(base, local_hashes, remote_hashes, renames=None, blocked=()):
    local = {path: LocalFile(sha256, "signature") for path, sha256 in local_hashes.items() if sha256}
    remote = {path: RemoteFile("id", sha256) for path, sha256 in remote_hashes.items() if sha256}
    steps = build_plan({"old": base} if base else {}, local, remote, blocked.__contains__, renames or {})
    return [(step.action, step.path) for step in steps]


@pytest.mark.parametrize(
    ("base", "local_hash", "remote_hash", "expected"),
    [
        (None, "a", None, "push"),
        (None, None, "a", "pull"),
        (None, "a", "a", "record"),
        (None, "a", "b", "merge"),
        (SYNCED, "a", "a", None),
        (SYNCED, "b", "a", "push"),
        (SYNCED, "a", "b", "pull"),
        (SYNCED, "b", "b", "record"),
        (SYNCED, "b", "c", "merge"),
        (SYNCED, None, "a", "push"),
        (SYNCED, "a", None, "pull"),
        (SYNCED, None, "b", "pull"),
        (SYNCED, "b", None, "push"),
        (SYNCED, None, None, "record"),
        (ERASED, "a", "b", "pull"),
        (ERASED, "a", None, "pull"),
        (ERASED, "b", "b", "pull"),
        (ERASED, None, "a", "pull"),
        (ERASED, "c", "b", "hold"),
        (ERASED, "c", None, "hold"),
        (ERASED, None, None, "record"),
        (RESTORED, "a", "a", "record"),
        (RESTORED, "b", "a", "push"),
        (RESTORED, "b", "c", "merge"),
        (RESTORED, None, "a", "pull"),
    ],
)
def test_the_action_for_one_path(base, local_hash, remote_hash, expected):
    sides = base, {"old": local_hash}, {"old": remote_hash}
    assert plan_actions(*sides) == ([(expected, "old")] if expected else [])
    assert plan_actions(*sides, blocked={"old"}) == []


RENAMED = {"old": "new"}
MULTIPLE_PATH_CASES = {
    "local rename": (SYNCED, {"new": "a"}, {"old": "a"}, RENAMED, [("push", "new")]),
    "local rename, both edit": (SYNCED, {"new": "b"}, {"old": "c"}, RENAMED, [("push", "new")]),
    "local rename, path reused": (
        SYNCED,
        {"new": "a", "old": "b"},
        {"old": "a"},
        RENAMED,
        [("push", "new"), ("push", "old")],
    ),
    "local rename, erased": (ERASED, {"new": "a"}, {"old": "b"}, RENAMED, [("pull", "old")]),
    "local rename and edit, erased": (ERASED, {"new": "c"}, {"old": "b"}, RENAMED, [("hold", "new")]),
    "remote rename": (SYNCED, {"old": "a"}, {"new": "a"}, {}, [("pull", "new")]),
    "remote rename, local edit": (SYNCED, {"old": "b"}, {"new": "a"}, {}, [("merge", "new")]),
    "remote rename, local delete": (SYNCED, {}, {"new": "a"}, {}, [("pull", "new"), ("record", "old")]),
    "a restore reverted a rename": (RESTORED, {"old": "a"}, {"new": "a"}, {}, [("push", "old")]),
    "local file, remote directory": (None, {"x": "a"}, {"x/y": "b"}, {}, [("move_local_aside", "x")]),
    "local directory, remote file": (None, {"x/y": "b"}, {"x": "a"}, {}, [("move_remote_aside", "x")]),
    "file becomes directory": (SYNCED, {"old/y": "b"}, {"old": "a"}, {}, [("push", "old"), ("push", "old/y")]),
}


@pytest.mark.parametrize("name", MULTIPLE_PATH_CASES)
def test_the_actions_for_several_paths(name):
    *inputs, expected = MULTIPLE_PATH_CASES[name]
    assert plan_actions(*inputs) == expected


@pytest.mark.parametrize(
    ("file_count", "threshold"), [(2, 2), (3, 3), (6, 3), (10, 5), (30, 10), (100, 26), (999, 100)]
)
def test_the_mass_deletion_threshold(file_count, threshold):
    held_counts = [count for count in range(file_count + 1) if is_mass_deletion(count, file_count)]
    assert held_counts == list(range(threshold, file_count + 1))
