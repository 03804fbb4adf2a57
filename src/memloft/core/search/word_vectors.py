"""The vector of each word of a vocabulary. Each distinct word is embedded once, and no memory or passage ever is."""

from itertools import batched

import numpy as np
from numpy.typing import NDArray

from memloft.core.search.arrays import Floats, Indexes, ensure_capacity, find_largest
from memloft.core.search.embedding import EmbeddingModel, normalize_rows

_WORDS_PER_BATCH = 2000
_NEIGHBOR_CANDIDATES = 64
_SIGN_BITS = 255  # so that a distance fits in a byte
_INT8_MAX = 127


class WordVectors:
    """Row 0 is the zero vector, for terms that are not words."""

    def __init__(self, model: EmbeddingModel) -> None:
        self.model = model
        self._term_count, self._row_count = 0, 1
        self._rows = np.zeros(0, np.int32)  # by term ID
        self._term_ids = np.zeros(1, np.int32)  # by row, as are the rest
        self._quantized = np.zeros((1, model.dimensions), np.int8)
        self._unit_scales = np.zeros(1, np.float32)
        self._lengths = np.zeros(1, np.float32)
        self._signs = _pack_signs(self._quantized)

    @property
    def size_bytes(self) -> int:
        return self._quantized.nbytes + self._signs.nbytes + 3 * self._lengths.nbytes + self._rows.nbytes

    def add_new_terms(self, terms: list[str]) -> None:
        """`terms` is the whole vocabulary, by ID."""
        if self._term_count == len(terms):
            return
        word_ids = [id for id in range(self._term_count, len(terms)) if terms[id] and self.model.can_embed(terms[id])]
        self._rows = ensure_capacity(self._rows, len(terms))
        capacity = self._row_count + len(word_ids)
        self._term_ids = ensure_capacity(self._term_ids, capacity)
        self._quantized = ensure_capacity(self._quantized, capacity)
        self._unit_scales = ensure_capacity(self._unit_scales, capacity)
        self._lengths = ensure_capacity(self._lengths, capacity)
        self._signs = np.asfortranarray(ensure_capacity(self._signs, capacity))  # searched by column
        for batch in batched(word_ids, _WORDS_PER_BATCH, strict=False):
            self._append_rows(list(batch), self.model.embed([terms[id] for id in batch]))
        self._term_count = len(terms)

    def _append_rows(self, term_ids: list[int], vectors: Floats) -> None:
        rows = slice(self._row_count, self._row_count + len(term_ids))
        self._row_count = rows.stop
        self._rows[term_ids], self._term_ids[rows] = np.arange(rows.start, rows.stop), term_ids
        self._lengths[rows] = np.linalg.norm(vectors, axis=1)
        unit_vectors = normalize_rows(vectors)
        self._unit_scales[rows] = np.maximum(np.abs(unit_vectors).max(axis=1), 1e-12) / _INT8_MAX
        self._quantized[rows] = np.rint(unit_vectors / self._unit_scales[rows, None])
        self._signs[rows] = _pack_signs(vectors)

    def remove(self, term_ids: Indexes) -> None:
        rows = self._rows[term_ids[term_ids < self._term_count]]
        for array in (self._quantized, self._unit_scales, self._lengths, self._signs):
            array[rows] = 0

    def compute_cosines(self, unit_vectors: Floats, term_ids: Indexes) -> tuple[Floats, Floats]:
        """The cosine of each vector (row) and term (column), and the length of each term's vector in the model."""
        rows = self._rows[term_ids]
        products = self._quantized.take(rows, axis=0).astype(np.float32) @ unit_vectors.T
        return products.T * self._unit_scales[rows], self._lengths[rows]

    def find_neighbors(self, unit_vector: Floats, count: int) -> tuple[Indexes, Floats]:
        """The IDs of the `count` nearest words, and their cosines.

        The number of dimensions whose signs differ approximates the angle, and selects the candidates.
        """
        distances = np.zeros(self._row_count, np.uint8)
        for column, signs in zip(self._signs[: self._row_count].T, _pack_signs(unit_vector), strict=True):
            distances += np.bitwise_count(column ^ signs)
        max_distance = int(np.searchsorted(np.bincount(distances).cumsum(), _NEIGHBOR_CANDIDATES))
        rows = np.flatnonzero(distances <= max_distance)
        cosines = self._quantized[rows].astype(np.float32) @ unit_vector * self._unit_scales[rows]
        nearest = find_largest(cosines, count)
        return self._term_ids[rows[nearest]].astype(np.intp), cosines[nearest]


def _pack_signs(vectors: NDArray[np.float32 | np.int8]) -> NDArray[np.uint64]:
    bits = np.zeros((*vectors.shape[:-1], _SIGN_BITS + 1), bool)
    bits[..., : min(vectors.shape[-1], _SIGN_BITS)] = vectors[..., :_SIGN_BITS] > 0
    return np.packbits(bits, axis=-1).view(np.uint64)
