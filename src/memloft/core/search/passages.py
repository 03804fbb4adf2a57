"""Scoring candidates by soft term matching: each query term scores its most similar word in a stretch of text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memloft.core.search.arrays import Floats, Indexes, find_largest
from memloft.core.search.documents import Document
from memloft.core.search.index import Index
from memloft.core.search.query import Matches, Query, to_similarity
from memloft.core.search.vocabulary import SEGMENT_START

_K1, _B = 1.2, 0.75  # of BM25
_CONTEXT_SEGMENTS, _CONTEXT_DECAY = 2, 0.7  # a term also counts in nearby segments, less with each step
_VECTOR_SEGMENTS = 3
_TITLE_SEGMENTS = 2  # the path and the first line
_MAX_SEGMENTS = 200  # of a longer document, only the most promising are scored
_MIN_SHOWN_SHARE = 1 / 3  # of the best segment's score, for a neighbouring segment to be part of the snippet


class Signals(NamedTuple):
    """One value for each document. The first four are from 0 to about 1."""

    document: Floats  # BM25, in which a similar word counts as a fraction of an occurrence, and the path twice
    passage: Floats  # how well the best segment, with its context, covers the query's terms
    title: Floats  # the same for the path and the first line
    vector: Floats  # the best similarity of adjacent segments as a whole to the query as a whole
    has_keyword: NDArray[np.bool_]
    # The first, last and best segment to show, numbered from the content's first.
    segments: list[tuple[int, int, int]]


class _Selection(NamedTuple):
    """The term IDs of a document to score and, unless they are all of it, the numbers of their segments."""

    term_ids: NDArray[np.uint32]
    segment_numbers: Indexes | None


class _Tokens:
    """The term IDs of several documents as one array, with the boundaries of their segments."""

    def __init__(self, selections: list[_Selection]) -> None:
        tokens = np.concatenate([selection.term_ids for selection in selections], dtype=np.intp)
        self.term_ids, self._columns = np.unique(tokens, return_inverse=True)
        self._segment_starts = np.flatnonzero(tokens == SEGMENT_START)
        token_counts = np.array([len(selection.term_ids) for selection in selections])
        self._document_starts = np.cumsum(token_counts) - token_counts
        self.first_segments = np.searchsorted(self._segment_starts, self._document_starts)
        self.end_segments = np.append(self.first_segments[1:], len(self._segment_starts))
        self._has_successor = np.ones(len(self._segment_starts) - 1, np.float32)  # in the same document
        self._has_successor[self.first_segments[1:] - 1] = 0

    def tabulate(self, matches: Matches, term_count: int) -> Floats:
        """The similarities of `matches`, with a row for each query term and a column for each of `term_ids`."""
        columns = np.minimum(np.searchsorted(self.term_ids, matches.term_ids), len(self.term_ids) - 1)
        is_present = self.term_ids[columns] == matches.term_ids
        similarities = np.zeros((term_count, len(self.term_ids)), np.float32)
        similarities[matches.terms[is_present], columns[is_present]] = matches.similarities[is_present]
        return similarities

    def expand(self, by_term_id: Floats) -> Floats:
        """From a column for each of `term_ids` to a column for each token."""
        return by_term_id.take(self._columns, axis=-1)

    def mark_first_occurrences(self, window: int) -> NDArray[np.bool_]:
        """For each token, whether it is the first with its term ID in the last `window` segments of its document."""
        steps = np.ones(len(self._segment_starts), np.intp)
        steps[self.first_segments] = window
        positions = np.cumsum(steps)  # of each segment, with a gap before each document
        token_counts = np.diff(self._segment_starts, append=len(self._columns))
        keys = self._columns * (positions[-1] + window) + np.repeat(positions, token_counts)
        order = np.argsort(keys)
        is_first = np.ones(len(keys), bool)
        is_first[order[1:]] = np.diff(keys[order]) >= window
        return is_first

    def reduce_segments(self, function: np.ufunc, by_token: Floats) -> Floats:
        by_segment: Floats = function.reduceat(by_token, self._segment_starts, axis=-1)
        return by_segment

    def sum_documents(self, by_token: Floats) -> Floats:
        by_document: Floats = np.add.reduceat(by_token, self._document_starts, axis=-1)
        return by_document

    def shift_backward(self, by_segment: Floats) -> Floats:
        """For each segment, the value of the next one in the same document, or 0."""
        shifted = np.zeros_like(by_segment)
        shifted[..., :-1] = by_segment[..., 1:] * self._has_successor
        return shifted

    def shift_forward(self, by_segment: Floats) -> Floats:
        shifted = np.zeros_like(by_segment)
        shifted[..., 1:] = by_segment[..., :-1] * self._has_successor
        return shifted

    def take_maxima(self, by_segment: Floats) -> Floats:
        by_document: Floats = np.maximum.reduceat(by_segment, self.first_segments, axis=-1)
        return by_document


def saturate(frequencies: Floats, lengths: Floats, query: Query) -> Floats:
    """BM25's term score, from 0 to 1, for a frequency in a document of that length."""
    scores: Floats = frequencies / (frequencies + _K1 * (1 - _B + _B * lengths / np.float32(query.average_length)))
    return scores


def compute_signals(query: Query, index_number: int, index: Index, documents: Sequence[Document]) -> Signals:
    selections = [_select_segments(query, query.expansions[index_number], index, document) for document in documents]
    tokens = _Tokens(selections)
    similarities = tokens.tabulate(query.keywords[index_number], len(query.terms))
    has_keyword = tokens.sum_documents(tokens.expand(similarities.max(axis=0))) > 0
    vector_scores = np.zeros(len(documents), np.float32)
    if meaning := query.meaning:
        word_vectors = index.vocabulary.get_vectors(meaning.model)
        unit_vectors = np.vstack([meaning.term_vectors, meaning.vector])
        cosines, lengths = word_vectors.compute_cosines(unit_vectors, tokens.term_ids)
        similarities = np.maximum(similarities, to_similarity(cosines[:-1]))
        vector_scores = _compare_passage_vectors(tokens, cosines[-1], lengths)

    by_token = tokens.expand(similarities)
    document_lengths = np.array([document.token_count for document in documents], np.float32)
    by_segment = tokens.reduce_segments(np.maximum, by_token)
    by_path = by_segment[:, tokens.first_segments]
    term_scores = saturate(tokens.sum_documents(by_token**2) + by_path**2, document_lengths, query)
    by_pair = np.maximum(by_segment, tokens.shift_backward(by_segment))
    by_passage = by_segment
    for _ in range(_CONTEXT_SEGMENTS):
        context = np.maximum(tokens.shift_backward(by_passage), tokens.shift_forward(by_passage))
        by_passage = np.maximum(by_passage, _CONTEXT_DECAY * context)
    return Signals(
        document=query.document_weights @ term_scores,
        passage=tokens.take_maxima(query.passage_weights @ by_passage),
        title=query.document_weights @ by_pair[:, tokens.first_segments],
        vector=vector_scores,
        has_keyword=has_keyword,
        segments=_choose_segments(
            tokens, selections, query.passage_weights @ by_pair, query.passage_weights @ by_segment
        ),
    )


def _compare_passage_vectors(tokens: _Tokens, cosines: Floats, lengths: Floats) -> Floats:
    """For each document, the best cosine of a passage and the query, from the `cosines` and `lengths` of the words.

    A passage's vector is never built: its length is estimated as if its distinct words were unrelated.
    """
    by_token = tokens.expand(np.stack([cosines * lengths, lengths**2]))
    by_token *= tokens.mark_first_occurrences(_VECTOR_SEGMENTS)
    sums = by_segment = tokens.reduce_segments(np.add, by_token)
    for _ in range(_VECTOR_SEGMENTS - 1):
        sums = by_segment + tokens.shift_backward(sums)
    dot_products, squared_lengths = sums
    return np.maximum(tokens.take_maxima(dot_products / np.sqrt(squared_lengths + 1e-6)), 0)


def _select_segments(query: Query, matches: Matches, index: Index, document: Document) -> _Selection:
    term_ids = np.frombuffer(document.term_ids, np.uint32)
    if len(term_ids) <= _MAX_SEGMENTS or len(starts := np.flatnonzero(term_ids == SEGMENT_START)) <= _MAX_SEGMENTS:
        return _Selection(term_ids, None)
    weights = np.zeros(len(index.vocabulary.terms), np.float32)
    np.maximum.at(weights, matches.term_ids, matches.similarities**3 * query.passage_weights[matches.terms])
    token_weights = weights[term_ids]
    # A segment's rarest match counts most, so that repetitions of a common term do not outrank it.
    estimates = np.maximum.reduceat(token_weights, starts) * np.sqrt(np.add.reduceat(token_weights, starts))
    best = find_largest(estimates, _MAX_SEGMENTS // 2)
    is_selected = np.zeros(len(starts) + 1, bool)
    is_selected[:_TITLE_SEGMENTS] = is_selected[best] = is_selected[best + 1] = True
    is_selected = is_selected[:-1]
    return _Selection(
        term_ids[np.repeat(is_selected, np.diff(starts, append=len(term_ids)))], np.flatnonzero(is_selected)
    )


def _choose_segments(
    tokens: _Tokens, selections: list[_Selection], pair_scores: Floats, segment_scores: Floats
) -> list[tuple[int, int, int]]:
    """The best pair of segments in each document's content, without a segment that contributes little."""
    chosen = []
    bounds = zip(tokens.first_segments.tolist(), tokens.end_segments.tolist(), selections, strict=True)
    for path_segment, end, (_, numbers) in bounds:
        if end - path_segment == 1:
            chosen.append((0, 0, 0))
            continue
        start = 1 + int(pair_scores[path_segment + 1 : end].argmax())
        scores = {
            int(offset if numbers is None else numbers[offset]) - 1: float(segment_scores[path_segment + offset])
            for offset in range(start, min(start + 2, end - path_segment))
        }
        best = max(scores, key=scores.__getitem__)
        neighbors = (n for n, score in scores.items() if abs(n - best) == 1 and score > _MIN_SHOWN_SHARE * scores[best])
        shown = [best, *neighbors]
        chosen.append((min(shown), max(shown), best))
    return chosen
