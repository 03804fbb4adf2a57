"""Replacing a text in memories and their history: long reads plan the new deltas, and short writes store them."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from memloft.batching import batch_by_size
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.erasure import occurrences, redaction
from memloft.core.erasure.pattern import ErasurePattern
from memloft.core.queries import PageRequest
from memloft.core.storage import commits, deltas, rewriting, stores, versions
from memloft.core.storage.deltas import Chain
from memloft.core.storage.staging import StagingArea
from memloft.db import Database, Row, Transaction
from memloft.text.limits import MIB

_MAX_BYTES_PER_WRITE = MIB
_MAX_GROUPS_PER_WRITE = 100


class _Plan(NamedTuple):
    """It is valid while the store's `erasures` equals `erasure_count`, or else while the chains still have `states`.

    `head_ids` has the newest version of each memory whose last chain is among them. `rewritten` excludes that version
    and later ones, which are planned under the store's lock. `replaced_heads` maps each live content to its
    replacement, which is slow to compute if it has many matches.
    """

    erasure_count: int
    states: set[Row]
    head_ids: dict[str, str]
    rewritten: list[deltas.Rewritten]
    replaced_heads: dict[bytes, bytes]


def plan_batches(caller: Caller, store_id: str, matching_ids: Mapping[str, str], tx: Transaction) -> list[list[Chain]]:
    """The chains for each write. `matching_ids` has, by memory ID, the ID of one version that contains the text."""
    tx.snapshot()
    store = stores.get_store(tx, caller, store_id, Permission.ERASE)
    groups = _group_chains(deltas.list_chains(tx, store.key, list(matching_ids)), matching_ids)
    batches = batch_by_size(
        groups, lambda group: sum(chain.size for chain in group), _MAX_BYTES_PER_WRITE, _MAX_GROUPS_PER_WRITE
    )
    return [[chain for group in batch for chain in group] for batch in batches]


def _group_chains(chains: list[Chain], matching_ids: Mapping[str, str]) -> Iterator[list[Chain]]:
    """Yield the chains that must share a write. A memory's last group has its head and its matching version.

    The head is last, because a concurrent restore can copy the text into it. The matching version is deferred so that
    a repeat after a failure still finds the memory, and marks it as erased.
    """
    deferred: list[Chain] = []
    for chain in chains:
        if chain.last_id is None:
            yield [*deferred, chain]
            deferred = []
        elif chain.first_id <= matching_ids[chain.memory_id] <= chain.last_id:
            deferred = [chain]
        else:
            yield [chain]


async def rewrite_chains(
    db: Database, caller: Caller, store_id: str, pattern: ErasurePattern, chains: list[Chain]
) -> None:
    """Only another erasure or redaction of the same versions causes a retry, so ordinary writes cannot starve it."""
    while True:
        plan = await db.read_long(partial(_plan_chains, caller, store_id, pattern, chains))
        if await db.write(partial(_write_chains, caller, store_id, pattern, chains, plan)):
            return


def _plan_chains(caller: Caller, store_id: str, pattern: ErasurePattern, chains: list[Chain], tx: Transaction) -> _Plan:
    """It can take seconds. It needs no lock, because commits do not change superseded versions."""
    tx.snapshot()
    store = stores.get_store(tx, caller, store_id, Permission.ERASE)
    plan = _Plan(store.erasures, deltas.read_chain_states(tx, store.key, chains), {}, [], {})
    for chain in chains:
        if chain.last_id is None:
            [head] = versions.list_versions(tx, store, PageRequest(1), memory_id=chain.memory_id).items
            plan.head_ids[chain.memory_id] = head.id
        plan.rewritten.extend(deltas.plan_rewrite(tx, store.key, chain, pattern.replace_in_bytes, include_head=True))
    for entry in StagingArea(tx, store).load_memories(plan.head_ids):
        data = entry.content.encode()
        plan.replaced_heads[data] = pattern.replace_in_bytes(data)
    return plan


def _write_chains(
    caller: Caller, store_id: str, pattern: ErasurePattern, chains: list[Chain], plan: _Plan, tx: Transaction
) -> bool:
    """Return False if `plan` is stale.

    Live memories change by a commit, which readers of the feed see. Superseded versions then change in place.
    """

    def replace_in_bytes(data: bytes) -> bytes:
        return plan.replaced_heads.get(data) or pattern.replace_in_bytes(data)

    staging = commits.begin_commit(tx, caller, store_id, Permission.ERASE)
    store = staging.store
    if store.erasures != plan.erasure_count and not plan.states <= deltas.read_chain_states(tx, store.key, chains):
        return False
    for entry in staging.load_memories(plan.head_ids):
        content = replace_in_bytes(entry.content.encode()).decode()
        staging.restore_content(entry, content, pattern.replace_in_json(entry.metadata))
    commits.write_commit(staging, caller, allow_archived=True)
    rewritten = list(plan.rewritten)
    for memory_id, head_id in plan.head_ids.items():
        rewritten += deltas.plan_rewrite(tx, store.key, Chain(memory_id, head_id, None, 0), replace_in_bytes)
        metadata_by_version_id = occurrences.compute_replaced_metadata(tx, store, memory_id, pattern)
        rewriting.replace_version_metadata(tx, store, metadata_by_version_id)
        rewriting.mark_erased(tx, store, memory_id)
    deltas.write_rewritten(tx, store.key, rewritten)
    redaction.invalidate_derived_data(tx, store, plan.head_ids)
    return True
