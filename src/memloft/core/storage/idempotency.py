"""Idempotency keys: the first response to a request is cached, and returned again for a retry.

A cached response may quote text, so erasure must find it. While a request runs, the core records its subject: the
store or identity that it concerns and, for memories, the commit that wrote them.
"""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256

import msgspec

from memloft.core.ids import DAY, get_time_us
from memloft.core.queries import Where, build_contains_condition
from memloft.db import Row, Transaction
from memloft.errors import Conflict

ANY_COMMIT = 0  # as a subject's seq: the response may refer to any memory of the store

_CLEAR = "UPDATE replays SET seq = NULL, fingerprint = NULL, reply = NULL"


class IdempotencyKeyConflict(Conflict):
    """The key has been used, and its response cannot be returned again."""


class IdempotentRequest:
    """`scope` identifies the request within the account: the key, the route and its owner. `body` must then match."""

    def __init__(
        self, account: str, scope: tuple[str | None, ...], body: object, *, is_permanent: bool = False
    ) -> None:
        """The response is cached for a day or, if `is_permanent`, for as long as its subject exists."""
        self._account, self._is_permanent = account, is_permanent
        self.key = _compute_digest((account, *scope))
        self.fingerprint = _compute_digest(body)

    def execute_once(self, tx: Transaction, work: Callable[[Transaction], str]) -> str:
        return ResponseCache(tx, [self]).execute_once(self, lambda: work(tx))

    def claim(self, tx: Transaction) -> str | None:
        """Wait for a concurrent duplicate to finish, then return the cached response if there is one."""
        return ResponseCache(tx, [self]).get_response(self)

    def get_cached_response(self, tx: Transaction) -> str | None:
        return ResponseCache(tx, [self], lock=False).get_response(self)

    def cache_response(self, tx: Transaction, response: str, subject_id: str | None, seq: int | None) -> None:
        created_at = get_time_us()
        expires_at = None if self._is_permanent else created_at + DAY
        tx.execute(
            """
            INSERT INTO replays (key, account, subject, seq, created_at, expires_at, fingerprint, reply)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE
            SET subject = excluded.subject, seq = excluded.seq, created_at = excluded.created_at,
                expires_at = excluded.expires_at, fingerprint = excluded.fingerprint, reply = excluded.reply
            """,
            (self.key, self._account, subject_id, seq, created_at, expires_at, self.fingerprint, response),
        )


class ResponseCache:
    """The cached responses of some requests, read in one query after their concurrent duplicates have finished."""

    def __init__(self, tx: Transaction, requests: Iterable[IdempotentRequest], *, lock: bool = True) -> None:
        self._tx = tx
        keys, now = sorted({request.key for request in requests}), get_time_us()
        for key in keys if lock else ():
            tx.lock(f"replay {key}")
        sql = "SELECT key, fingerprint, reply FROM replays WHERE key = ? AND (expires_at IS NULL OR expires_at > ?)"
        self._rows = {row[0]: row[1:] for row in tx.fetch_batch(sql, [(key, now) for key in keys])}

    def get_response(self, request: IdempotentRequest) -> str | None:
        if request.key not in self._rows:
            return None
        fingerprint, response = self._rows[request.key]
        if response is None:
            message = "What this Idempotency-Key wrote has since been destroyed."
            raise IdempotencyKeyConflict(message, code="idempotency_forgotten")
        if fingerprint != request.fingerprint:
            message = "This Idempotency-Key was used with a different body."
            raise IdempotencyKeyConflict(message, code="idempotency_mismatch")
        return str(response)

    def execute_once(self, request: IdempotentRequest, work: Callable[[], str]) -> str:
        """Return the cached response, or run `work` and cache the response that it returns."""
        if (response := self.get_response(request)) is not None:
            return response
        subjects = self._tx.subjects = []
        try:
            response = work()
        finally:
            self._tx.subjects = None
        seqs = {seq for _, seq in subjects if seq is not None}
        seq = ANY_COMMIT if len(seqs) > 1 else min(seqs, default=None)
        request.cache_response(self._tx, response, subjects[0][0] if subjects else None, seq)
        self._rows[request.key] = request.fingerprint, response
        return response


def _compute_digest(value: object) -> str:
    return sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def record_subject(tx: Transaction, subject_id: str, seq: int | None = None) -> None:
    """Record that the response concerns a store or identity and, with `seq`, the memories of that commit.

    The first subject of a request owns its response. Without an idempotency key, this does nothing.
    """
    if tx.subjects is not None:
        tx.subjects.append((subject_id, seq))


def clear_subject_responses(tx: Transaction, account: str, subject_id: str) -> None:
    """The keys stay reserved for the rest of their day, so that a late retry is not applied again."""
    sql = f"{_CLEAR}, expires_at = created_at + ? WHERE account = ? AND subject = ?"
    tx.execute(sql, (DAY, account, subject_id))


def clear_memory_responses(
    tx: Transaction, account: str, store_id: str, store_key: int, memory_ids: Iterable[str]
) -> None:
    """Clear the responses to the commits of these memories, and those that may refer to any memory of the store."""
    in_store = f"{_CLEAR} WHERE account = ? AND subject = ?"
    tx.execute(f"{in_store} AND seq = {ANY_COMMIT}", (account, store_id))
    tx.execute_batch(
        f"{in_store} AND seq IN (SELECT seq FROM versions WHERE store = ? AND memory_id = ?)",
        [(account, store_id, store_key, memory_id) for memory_id in memory_ids],
    )


def find_candidates(tx: Transaction, account: str, substring: str | None, store_id: str | None) -> Iterator[Row]:
    """The key, seq and text of each response that contains `substring` (if given) or may refer to any memory."""
    where = Where("account = ? AND reply IS NOT NULL", account)
    where.add_optional(f"(seq = {ANY_COMMIT} OR {build_contains_condition('reply')})", substring)
    where.add_optional("subject = ?", store_id)
    return tx.stream(f"SELECT key, seq, reply FROM replays WHERE {where.sql}", where.args)


def clear_responses(tx: Transaction, keys: list[Row]) -> None:
    tx.execute_batch(f"{_CLEAR} WHERE key = ?", keys)
