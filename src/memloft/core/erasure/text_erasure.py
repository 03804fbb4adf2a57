"""Erasing a text from all of history: long reads find it and plan the new deltas, and short writes apply them."""

from contextlib import nullcontext, suppress
from functools import partial

from memloft.batching import batch_by_size
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.erasure import occurrences, remaining
from memloft.core.erasure.chain_rewriting import plan_batches, rewrite_chains
from memloft.core.erasure.metadata_erasure import erase_from_metadata
from memloft.core.erasure.occurrences import Occurrences
from memloft.core.erasure.pattern import ErasurePattern
from memloft.core.erasure.preview import confirm_targets
from memloft.core.erasure.progress import Progress, track_progress
from memloft.core.maintenance import scrub
from memloft.core.storage import idempotency, rewriting, scanning, stores
from memloft.db import Database, Row, Transaction
from memloft.errors import NotFound
from memloft.gil import release_gil_periodically
from memloft.model import Erased, ErasureRequest

_MAX_VERSIONS_PER_LISTING = 10_000


async def erase_text(db: Database, caller: Caller, text: str, request: ErasureRequest) -> Erased:
    """Every store is searched before the first write, so a stale `if_fingerprint` destroys nothing.

    No lock spans the stores. A memory that first receives the text after the search counts as written after the
    erasure, and is not modified.
    """
    pattern = ErasurePattern(text)
    occurrences_by_store = await _search_stores(db, caller, request.store, pattern)
    erase_metadata = partial(erase_from_metadata, caller, request.store, pattern)
    targets = [item for matches in occurrences_by_store.values() for item in matches.memories + matches.messages]
    targets += await db.read_long(partial(erase_metadata, dry_run=True))
    unmodified = [item for matches in occurrences_by_store.values() for item in matches.remaining]
    if not request.store:
        unmodified += await db.read_long(partial(remaining.find_in_account, caller.account, pattern))
    erased = confirm_targets(request, targets, unmodified)
    if not request.dry_run:
        with track_progress(targets) as progress:
            for store_id, matches in occurrences_by_store.items():
                with suppress(NotFound):  # the store was deleted concurrently
                    await _rewrite_store(db, caller, store_id, pattern, matches, progress)
            progress.record_commit(len(await db.write(partial(erase_metadata, dry_run=False))))
            keys = await db.read_long(partial(_find_cached_responses, caller, request.store, pattern))
            await db.write(partial(_clear_cached_responses, keys))
    return erased


async def _search_stores(
    db: Database, caller: Caller, only_store_id: str | None, pattern: ErasurePattern
) -> dict[str, Occurrences]:
    def list_store_ids(tx: Transaction) -> list[str]:
        authorize(tx, caller, Permission.ERASE)
        return scanning.list_store_ids(tx, caller.account)

    by_store = {}
    for store_id in [only_store_id] if only_store_id else await db.read(list_store_ids):
        with nullcontext() if only_store_id else suppress(NotFound):  # the store was deleted concurrently
            by_store[store_id] = await db.read_long(partial(occurrences.find_occurrences, caller, store_id, pattern))
    return by_store


async def _rewrite_store(
    db: Database, caller: Caller, store_id: str, pattern: ErasurePattern, matches: Occurrences, progress: Progress
) -> None:
    for memories in batch_by_size(matches.memories, lambda memory: memory.count, _MAX_VERSIONS_PER_LISTING):
        matching_ids = {memory.id: matches.matching_version_ids[memory.id] for memory in memories}
        for batch in await db.read_long(partial(plan_batches, caller, store_id, matching_ids)):
            await rewrite_chains(db, caller, store_id, pattern, batch)
            progress.record_commit(sum(chain.last_id is None for chain in batch))
    if matches.memories or matches.messages or matches.has_redacted_hashes:
        await db.write(partial(_rewrite_messages_and_hashes, caller, store_id, pattern))
        progress.record_commit(len(matches.messages))


def _rewrite_messages_and_hashes(caller: Caller, store_id: str, pattern: ErasurePattern, tx: Transaction) -> None:
    store = stores.lock_store(tx, caller, store_id, Permission.ERASE)
    rewriting.replace_commit_messages(tx, store, occurrences.compute_replaced_messages(tx, store, pattern))
    # A redacted version may have contained the text, and short content can be guessed from its hash.
    rewriting.destroy_redacted_hashes(tx, store)


def _find_cached_responses(caller: Caller, store_id: str | None, pattern: ErasurePattern, tx: Transaction) -> list[Row]:
    """The idempotency keys whose responses may contain the text."""
    candidates = idempotency.find_candidates(tx, caller.account, pattern.json_substring, store_id)
    return [
        (key,)
        for key, seq, response in release_gil_periodically(candidates)
        if seq == idempotency.ANY_COMMIT or pattern.matches_json(response)
    ]


def _clear_cached_responses(keys: list[Row], tx: Transaction) -> None:
    idempotency.clear_responses(tx, keys)
    scrub.request_scrub(tx)
