"""Ranking in two stages: the postings select candidates, and the candidates' own words decide the order.

Statistics are exact counts of the live memories in the searched stores. Scores therefore compare across those stores,
and depend neither on what was deleted nor on when an index was built.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memloft.batching import batch_by_size
from memloft.core.search.analysis import is_unspaced
from memloft.core.search.arrays import Floats
from memloft.core.search.dates import score_days
from memloft.core.search.documents import Document
from memloft.core.search.index import Index
from memloft.core.search.passages import Signals, compute_signals, saturate
from memloft.core.search.query import Query

# The weights of the document, passage, title and vector signals, each in standard deviations among the candidates.
_SIGNAL_WEIGHTS = np.array([1.0, 1.0, 0.5, 0.2], np.float32)
_MIN_DEVIATION = 0.02
_DATE_WEIGHT = 3.0
_DATE_ESTIMATE = 0.1

# A memory without any keyword is a hit only if its passage or vector signal is this high, and near the highest.
_MIN_PASSAGE_SIGNAL, _MIN_SHARE_OF_BEST_PASSAGE = 0.18, 0.5
_MIN_VECTOR_SIGNAL, _MIN_SHARE_OF_BEST_VECTOR = 0.28, 0.7
_MIN_UNSPACED_VECTOR_SIGNAL = 0.16  # the model lacks many Chinese words, and the sum of their characters is imprecise
_SMALL_VOCABULARY_SIZE, _NOISE_GROWTH = 200, 2.5  # if no keyword matches, a larger vocabulary raises the minimums

_MIN_CANDIDATES = 30
_EXTRA_CANDIDATES = 15
_MAX_BATCH_BYTES = 200_000  # of the term IDs that are scored together
_MAX_DOCUMENT_BYTES = 20_000  # about as much as is scored of a long document
_DECIMALS = 4  # so that equal memories have equal scores, whatever the order of the arithmetic


class Scope(NamedTuple):
    """An index and the filters on it. `since` and `until` are inclusive timestamps."""

    store_index: Index
    includes_path: Callable[[str], bool] | None
    since: int | None
    until: int | None


class Match(NamedTuple):
    """`scope` indexes the searched scopes. `segments` are the first, last and best segment of the snippet."""

    score: float
    scope: int
    document: Document
    segments: tuple[int, int, int]


class _Candidate(NamedTuple):
    scope: int
    document: Document
    estimate: float
    date_score: float
    identifier_share: float


def rank_documents(scopes: Sequence[Scope], query: Query, limit: int) -> list[Match]:
    """The best `limit` relevant documents. Among equal scores, the newest comes first."""
    candidate_count = max(_MIN_CANDIDATES, limit + _EXTRA_CANDIDATES)
    candidates: list[_Candidate] = []
    batches: list[Signals] = []
    for number, scope in enumerate(scopes):
        selected = _select_candidates(query, number, scope, candidate_count)
        for batch in batch_by_size(selected, _get_scored_bytes, _MAX_BATCH_BYTES):
            batches.append(compute_signals(query, number, scope.store_index, [each.document for each in batch]))
            candidates += batch
    if not candidates:
        return []
    signals = np.concatenate([np.stack(batch[:4]) for batch in batches], axis=1)
    has_keyword = np.concatenate([batch.has_keyword for batch in batches])
    noise = 1.0 if has_keyword.any() else _estimate_noise(query)
    is_relevant = has_keyword | _find_related(signals, query, noise)
    scores = _combine_signals(signals, candidates)
    segments = (chosen for batch in batches for chosen in batch.segments)
    matches = [
        Match(round(score, _DECIMALS), candidate.scope, candidate.document, chosen)
        for score, candidate, chosen, is_hit in zip(scores.tolist(), candidates, segments, is_relevant, strict=True)
        if is_hit
    ]
    matches.sort(key=lambda match: (-match.score, -match.document.updated_at, match.scope, match.document.path))
    return matches[:limit]


def _get_scored_bytes(candidate: _Candidate) -> int:
    return min(len(candidate.document.term_ids), _MAX_DOCUMENT_BYTES)


def _estimate_noise(query: Query) -> float:
    """How much nearer by chance the nearest words are than in a small store. Several terms average that out."""
    excess_size = max(np.log(query.vocabulary_size) / np.log(_SMALL_VOCABULARY_SIZE) - 1, 0)
    return float(1 + _NOISE_GROWTH * excess_size * np.linalg.norm(query.passage_weights))


def _find_related(signals: Floats, query: Query, noise: float) -> NDArray[np.bool_]:
    """Which candidates are near enough in meaning. The vector of a query without a known word is arbitrary."""
    _, passage_scores, _, vector_scores = signals
    is_related: NDArray[np.bool_] = passage_scores >= max(
        _MIN_PASSAGE_SIGNAL * noise, _MIN_SHARE_OF_BEST_PASSAGE * passage_scores.max()
    )
    if query.meaning and query.meaning.has_known_word:
        minimum = _MIN_UNSPACED_VECTOR_SIGNAL if any(map(is_unspaced, query.terms)) else _MIN_VECTOR_SIGNAL
        is_related |= vector_scores >= max(minimum * noise**2, _MIN_SHARE_OF_BEST_VECTOR * vector_scores.max())
    return is_related


def _combine_signals(signals: Floats, candidates: list[_Candidate]) -> Floats:
    """A memory with all of the query's identifiers outranks every memory with none."""
    estimates, date_scores, identifier_shares = np.array([candidate[2:] for candidate in candidates], np.float32).T
    # The deviations come from a fixed number of candidates, so that the order does not depend on the limit.
    deviations = signals[:, np.argsort(-estimates, kind="stable")[:_MIN_CANDIDATES]].std(axis=1) + _MIN_DEVIATION
    weights = _SIGNAL_WEIGHTS / deviations
    scores: Floats = weights @ signals + _DATE_WEIGHT * date_scores
    scores += identifier_shares * scores.max()
    return scores


def _select_candidates(query: Query, scope_number: int, scope: Scope, count: int) -> Iterator[_Candidate]:
    """The live documents in scope with the highest estimates, the newest first among equals."""
    index = scope.store_index
    if not index.document_count:
        return
    estimates, identifier_shares = _estimate_scores(query, scope_number, index)
    updated_at = index.updated_at[: len(estimates)]
    is_eligible = (estimates > 0) & (index.lengths[: len(estimates)] > 0)
    if scope.since is not None:
        is_eligible &= updated_at >= scope.since
    if scope.until is not None:
        is_eligible &= updated_at <= scope.until
    numbers = np.flatnonzero(is_eligible)
    date_scores = score_days(query.date, index.days[numbers]) if query.date else np.zeros(len(numbers), np.float32)
    values = np.round(estimates[numbers] + identifier_shares[numbers] + _DATE_ESTIMATE * date_scores, _DECIMALS + 2)
    positions = np.arange(len(numbers))
    if scope.includes_path is None and len(numbers) > count:
        positions = np.flatnonzero(values >= np.partition(values, -count)[-count])
    for position in positions[np.lexsort((-updated_at[numbers[positions]], -values[positions]))].tolist():
        document = index.documents[number := numbers[position]]
        assert document
        if scope.includes_path is None or scope.includes_path(document.path):
            yield _Candidate(scope_number, document, values[position], date_scores[position], identifier_shares[number])
            if (count := count - 1) == 0:
                return


def _estimate_scores(query: Query, scope_number: int, index: Index) -> tuple[np.ndarray, np.ndarray]:
    """For each document: BM25 over the expanded terms, and the share of the query's identifiers that it has."""
    matches = query.expansions[scope_number]
    weights = matches.similarities**2 * query.document_weights[matches.terms]
    identifier_weights = query.is_identifier[matches.terms] / max(query.is_identifier.sum(), 1)
    estimates, identifier_shares = np.zeros(len(index.documents)), np.zeros(len(index.documents))
    for postings in index.postings:
        positions, numbers, frequencies = postings.look_up(matches.term_ids)
        term_scores = saturate(frequencies.astype(np.float32), index.lengths[numbers], query)
        np.add.at(estimates, numbers, (weights[positions] * term_scores).astype(np.float64))
        if query.is_identifier.any():
            np.add.at(identifier_shares, numbers, identifier_weights[positions])
    return estimates, identifier_shares
