"""A store's versions in commit order: the change feed, and the changes that an undo selects.

A position in the feed is a version's ID, so a reader can resume in the middle of a commit.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from memloft.core.auth import tokens
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.ids import get_id_bound, to_microseconds
from memloft.core.queries import Page, Where
from memloft.core.storage import stores, versions
from memloft.core.storage.stores import Store
from memloft.core.storage.versions import Version
from memloft.db import Transaction
from memloft.errors import Conflict
from memloft.model import Operation

type Point = int | datetime  # a seq or a time

START = "0"  # the position before every version


class ChangeFilter(Struct):
    """Every field that is set applies. `actor` is a token's ID or name. `path` also matches a move away from it."""

    seq: int | None = None
    since: Point | None = None
    until: Point | None = None
    path: str | None = None
    memory_id: str | None = None
    actor: str | None = None
    actor_is_id: bool = False
    run: str | None = None
    without_run: bool = False
    operation: Operation | None = None


class FeedPage(Page[Version]):
    """`position` is where the next page starts, and `seq` is the store's seq when this page was read."""

    position: str
    seq: int


def list_changes(
    tx: Transaction,
    caller: Caller,
    store_id: str,
    change_filter: ChangeFilter,
    position: str | None,
    limit: int,
    *,
    descending: bool = False,
) -> FeedPage:
    store = stores.get_store(tx, caller, store_id, Permission.READ_HISTORY)
    return read_feed(tx, store, change_filter, position, limit, descending=descending)


def list_newest_changes_with_content(
    tx: Transaction,
    caller: Caller,
    store_id: str,
    change_filter: ChangeFilter,
    position: str | None,
    limit: int,
    *,
    content: bool,
) -> tuple[FeedPage, list[str | None]]:
    """Also return each version's content, which is None unless `content` is set."""
    tx.snapshot()
    store = stores.get_store(tx, caller, store_id, Permission.READ_HISTORY)
    page = read_feed(tx, store, change_filter, position, limit, descending=True)
    return page, [versions.read_content(tx, store, version) if content else None for version in page.items]


def resolve_seq(tx: Transaction, store: Store, point: Point) -> int:
    """The last commit at or before `point`."""
    if isinstance(point, int):
        return min(point, store.seq)
    return _find_last_seq_before(tx, store, to_microseconds(point) + 1)


def _find_last_seq_before(tx: Transaction, store: Store, timestamp_us: int) -> int:
    sql = "SELECT seq FROM versions WHERE store = ? AND id < ? ORDER BY id DESC LIMIT 1"
    return min(tx.fetch_value(sql, (store.key, get_id_bound(versions.ID_PREFIX, timestamp_us))) or 0, store.seq)


def get_position_after(tx: Transaction, store: Store, seq: int) -> str:
    return tx.fetch_value("SELECT last_version FROM commits WHERE store = ? AND seq = ?", (store.key, seq)) or START


def read_feed(
    tx: Transaction,
    store: Store,
    change_filter: ChangeFilter,
    position: str | None,
    limit: int,
    *,
    descending: bool = False,
) -> FeedPage:
    """The matching versions that follow `position` in the given direction."""
    first_seq, last_seq = _resolve_seq_range(tx, store, change_filter)
    low = get_position_after(tx, store, first_seq - 1) if first_seq > 1 else START
    high = get_position_after(tx, store, last_seq)
    id_range = Where("v.id > ? AND v.id <= ?", low, high)
    if position and descending:
        last_seq = min(last_seq, _get_position_seq(tx, store, position))
        id_range = Where("v.id > ? AND v.id < ?", low, position) if position <= high else id_range
    elif position:
        first_seq = max(first_seq, _get_position_seq(tx, store, position))
        id_range = Where(id_range.sql, max(low, position), high)
    direction: Literal["ASC", "DESC"] = "DESC" if descending else "ASC"
    matches = _select_versions(tx, store, change_filter, id_range, (first_seq, last_seq), direction, limit + 1)
    has_more = len(matches) > limit
    if has_more or descending:
        position = matches[:limit][-1].id if matches else position or START
    else:
        position = max(high, position or START)  # past the versions that the filter excluded, so none is read again
    return FeedPage(matches[:limit], has_more, position, store.seq)


def _resolve_seq_range(tx: Transaction, store: Store, change_filter: ChangeFilter) -> tuple[int, int]:
    """The first and last commit that `change_filter` matches."""
    since, until, seq = change_filter.since or 0, change_filter.until, change_filter.seq
    last_seq = store.seq if until is None else resolve_seq(tx, store, until)
    if isinstance(since, int):
        first_seq = min(since, store.seq + 1)
    else:
        first_seq = _find_last_seq_before(tx, store, to_microseconds(since)) + 1
    if seq is None:
        return first_seq, last_seq
    return max(first_seq, min(seq, store.seq + 1)), min(last_seq, seq)


def _get_position_seq(tx: Transaction, store: Store, position: str) -> int:
    if position == START:
        return 0
    seq: int | None = tx.fetch_value("SELECT seq FROM versions WHERE store = ? AND id = ?", (store.key, position))
    if seq is None:
        raise build_history_changed_error()
    return seq


def build_history_changed_error() -> Conflict:
    message = "The cursor is not part of this store's history; the database may have been restored. Start again."
    return Conflict(message, code="history_changed")


def _select_versions(
    tx: Transaction,
    store: Store,
    change_filter: ChangeFilter,
    id_range: Where,
    seq_range: tuple[int, int],
    direction: Literal["ASC", "DESC"],
    limit: int,
) -> list[Version]:
    """Start from the most selective index that the filter allows: by memory, by commit or by version ID."""
    path, memory_id, actor = change_filter.path, change_filter.memory_id, change_filter.actor
    where = Where("v.store = ?", store.key)
    where.add_optional("c.run = ?", change_filter.run)
    if change_filter.without_run:
        where.add("c.run IS NULL")
    where.add_optional("v.operation = ?", change_filter.operation)
    if change_filter.operation not in (None, "created") and not (memory_id or actor):
        where.add("v.operation <> 'created'")  # the condition of the partial index `versions_by_operation`
    if actor:
        condition = build_actor_condition(tx, store, actor, is_id=change_filter.actor_is_id)
        where.add(condition.sql, *condition.args)
    if path or memory_id:
        where.add(id_range.sql, *id_range.args)
        where.add_optional("(v.old_path = ? OR (v.path = ? AND v.path_redacted_at IS NULL))", path, path)
        memory_ids = [memory_id] if memory_id else versions.find_memory_ids_by_past_path(tx, store, str(path))
        sql = f"{versions.SELECT} AND {where.sql} AND v.memory_id = ? ORDER BY v.id {direction} LIMIT (SELECT {limit})"
        rows = tx.fetch_batch(sql, [(*where.args, id) for id in memory_ids])
        rows = sorted(rows, reverse=direction == "DESC")[:limit]
    elif change_filter.run or actor:
        where.add("c.store = ? AND c.seq BETWEEN ? AND ?", store.key, *seq_range)
        where.add(
            f"({id_range.sql}) IS TRUE", *id_range.args
        )  # IS TRUE prevents the query planner from using the ID index
        order = f"ORDER BY c.seq {direction}, v.id {direction} LIMIT (SELECT ?)"
        rows = tx.fetch_all(f"{versions.SELECT_BY_COMMIT} AND {where.sql} {order}", (*where.args, limit))
    else:
        where.add(id_range.sql, *id_range.args)
        sql = f"{versions.SELECT} AND {where.sql} ORDER BY v.id {direction} LIMIT (SELECT ?)"
        rows = tx.fetch_all(sql, (*where.args, limit))
    return [Version(*row) for row in rows]


def build_actor_condition(tx: Transaction, store: Store, actor: str, *, is_id: bool = False) -> Where:
    """A condition on the commits `c`. They are indexed by actor name, so a token's ID is paired with its name."""
    if name := tokens.find_token_name(tx, store.account, actor):
        return Where("c.actor_name = ? AND c.actor_id = ?", name, actor)
    actor_name_sql = "SELECT 1 FROM commits WHERE store = ? AND actor_name = ? LIMIT 1"
    if not is_id and tx.fetch_one(actor_name_sql, (store.key, actor)):
        return Where("c.actor_name = ?", actor)
    return Where("c.actor_id = ?", actor)


def list_actor_ids(tx: Transaction, store: Store, actor: str) -> list[str]:
    """The tokens that wrote to the store under the name or ID `actor`."""
    where = build_actor_condition(tx, store, actor)
    sql = f"SELECT DISTINCT actor_id FROM commits c WHERE store = ? AND {where.sql} ORDER BY actor_id"
    return [id for (id,) in tx.fetch_all(sql, (store.key, *where.args))]
