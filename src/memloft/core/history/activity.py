"""A store's recent commits, in the groups that a user would undo together."""

from collections import Counter

from msgspec import Struct

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.ids import SECOND
from memloft.core.storage import commit_log, stores
from memloft.core.storage.stores import Store
from memloft.core.storage.versions import Version
from memloft.db import Transaction

_IDLE_INTERVAL = 30 * 60 * SECOND
_MAX_COMMITS = 2000
_MAX_GROUPS = 20
_MAX_VERSIONS_PER_GROUP = 5


class CommitGroup(Struct):
    """One actor's commits in one run or, without a run, between two idle intervals. Lists are newest first."""

    run: str | None
    actor_id: str
    actor_name: str
    started_at: int
    ended_at: int
    seqs: list[int] = []
    change_count: int = 0
    newest_versions: list[Version] = []


class Activity(Struct):
    """`next_seq` is the `last_seq` of the next page, or 0 if there is none."""

    groups: list[CommitGroup]
    change_counts_by_actor: list[tuple[str, int]]
    next_seq: int


def list_recent_activity(tx: Transaction, caller: Caller, store_id: str, last_seq: int | None) -> Activity:
    store = stores.get_store(tx, caller, store_id, Permission.READ_HISTORY)
    groups: list[CommitGroup] = []
    open_groups: dict[tuple[str | None, str, str], CommitGroup] = {}
    change_counts: Counter[str] = Counter()
    next_seq = 0
    for commit in commit_log.list_commits(tx, store, last_seq or store.seq, _MAX_COMMITS):
        key = (commit.run, commit.actor_id, commit.actor_name)
        group = open_groups.get(key)
        if group is None or (not commit.run and group.started_at - commit.created_at >= _IDLE_INTERVAL):
            if len(groups) == _MAX_GROUPS:
                break
            group = open_groups[key] = CommitGroup(*key, commit.created_at, commit.created_at)
            groups.append(group)
        group.seqs.append(commit.seq)
        group.started_at = commit.created_at
        group.change_count += commit.change_count
        change_counts[commit.actor_name] += commit.change_count
        next_seq = commit.seq - 1
    _load_newest_versions(tx, store, groups)
    return Activity(groups, change_counts.most_common(), next_seq)


def _load_newest_versions(tx: Transaction, store: Store, groups: list[CommitGroup]) -> None:
    groups_by_seq = {seq: group for group in groups for seq in group.seqs[:_MAX_VERSIONS_PER_GROUP]}
    for version in commit_log.list_commit_versions(tx, store, groups_by_seq, _MAX_VERSIONS_PER_GROUP):
        group = groups_by_seq[version.seq]
        if len(group.newest_versions) < _MAX_VERSIONS_PER_GROUP:
            group.newest_versions.append(version)
