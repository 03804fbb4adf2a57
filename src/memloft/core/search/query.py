"""What each term of a query matches in each searched store, and how much it weighs."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memloft.core.search.analysis import is_identifier, is_unspaced
from memloft.core.search.arrays import Floats, Indexes
from memloft.core.search.dates import find_date
from memloft.core.search.embedding import EmbeddingModel, normalize_rows
from memloft.core.search.index import Index
from memloft.core.search.keywords import find_keywords
from memloft.core.search.vocabulary import SEGMENT_START, Similarities

_UNRELATED_COSINE = 0.15
_MAX_NEIGHBORS = 16
_SUFFICIENT_DOCUMENT_COUNT = 200  # a term in this many memories selects enough candidates without its neighbors
_MAX_BURSTINESS = 4  # a long memory repeats every common word
_NON_WORD_IMPORTANCE = 0.5
_WORD_PART_IMPORTANCE = 0.2


class Matches(NamedTuple):
    """Parallel arrays: the query's term number `terms[i]` matches the store's `term_ids[i]` with `similarities[i]`."""

    terms: Indexes
    term_ids: Indexes
    similarities: Floats

    @classmethod
    def from_similarities(cls, by_term: Sequence[Similarities]) -> Matches:
        return cls(
            np.repeat(np.arange(len(by_term)), [len(similarities) for similarities in by_term]),
            np.array([id for similarities in by_term for id in similarities], np.intp),
            np.array([value for similarities in by_term for value in similarities.values()], np.float32),
        )


def to_similarity(cosines: Floats) -> Floats:
    similarities: Floats = np.maximum(cosines - _UNRELATED_COSINE, 0) / (1 - _UNRELATED_COSINE)
    return similarities


class Meaning:
    """The unit vectors of a query and of its words. A term without a meaning has the zero vector."""

    def __init__(self, model: EmbeddingModel, words: list[str], is_present: NDArray[np.bool_]) -> None:
        self.model = model
        has_meaning = [
            model.can_embed(word) and (is_in_store or not model.is_random_letters(word))
            for word, is_in_store in zip(words, is_present, strict=True)
        ]
        self.has_known_word = any(map(model.is_known_word, compress(words, has_meaning)))
        vectors = model.embed(words) * np.array(has_meaning, bool)[:, None]
        self.vector, self.term_vectors = normalize_rows(vectors.sum(axis=0)), normalize_rows(vectors)
        self.term_lengths: Floats = np.linalg.norm(vectors, axis=1)

    def add_neighbors(self, index: Index, forms: list[Similarities]) -> list[Similarities]:
        """Each term's `forms`, together with the store's words that are nearest to it."""
        word_vectors, expanded = index.vocabulary.get_vectors(self.model), list(forms)
        for term in np.flatnonzero(self.term_lengths).tolist():
            if index.vocabulary.count_documents(forms[term]) >= _SUFFICIENT_DOCUMENT_COUNT:
                continue
            term_ids, cosines = word_vectors.find_neighbors(self.term_vectors[term], _MAX_NEIGHBORS)
            pairs = zip(term_ids.tolist(), to_similarity(cosines).tolist(), strict=True)
            expanded[term] = forms[term] | {id: value for id, value in pairs if value > forms[term].get(id, 0)}
        return expanded


class Query:
    """`keywords` has one `Matches` for each index, and `expansions` adds the words of nearest meaning to them.

    `document_weights` and `passage_weights` are each term's share of the query, by its rarity among memories and among
    segments: a name may be in every memory, but in few segments.
    """

    def __init__(self, text: str, indexes: Sequence[Index], model: EmbeddingModel | None) -> None:
        self._indexes = indexes
        self.date = find_date(text)
        self.document_count = sum(index.document_count for index in indexes)
        self.vocabulary_size = sum(len(index.vocabulary) for index in indexes)
        self.average_length = sum(index.token_count for index in indexes) / max(self.document_count, 1)

        forms, self.corrections = find_keywords(text, self.date, [index.vocabulary for index in indexes], model)
        self.terms = list(forms)
        is_present = np.array(list(map(any, forms.values())), bool)
        self.is_identifier = is_present & np.array(list(map(is_identifier, self.terms)), bool)
        forms_by_index = [[term_forms[number] for term_forms in forms.values()] for number in range(len(indexes))]
        self.keywords = self.expansions = list(map(Matches.from_similarities, forms_by_index))

        self.meaning: Meaning | None = None
        if model:
            words = [self.corrections.get(term, term) for term in self.terms]
            self.meaning = Meaning(model, words, is_present)
            expanded = map(self.meaning.add_neighbors, indexes, forms_by_index, strict=True)
            self.expansions = list(map(Matches.from_similarities, expanded))
        self.document_weights, self.passage_weights = self._compute_weights(self._compute_importance(is_present))

    def list_matching_terms(self) -> set[str]:
        """The stores' terms that match as keywords."""
        pairs = zip(self._indexes, self.keywords, strict=True)
        return {index.vocabulary.terms[id] for index, matches in pairs for id in matches.term_ids.tolist()}

    def _compute_importance(self, is_present: NDArray[np.bool_]) -> Floats:
        """What a term is worth in any store. The model gives a common word a short vector."""
        importance, is_meaningful = is_present.astype(np.float32), is_present
        if self.meaning:
            lengths, is_meaningful = self.meaning.term_lengths, self.meaning.term_lengths > 0
            relative_lengths = np.sqrt(lengths / lengths.max(initial=1e-6))
            importance = np.where(is_meaningful, relative_lengths, importance * _NON_WORD_IMPORTANCE)
        pairs = (term for term in compress(self.terms, is_meaningful) if len(term) == 2 and is_unspaced(term))
        word_parts = {character for pair in pairs for character in pair}
        importance[[term in word_parts for term in self.terms]] *= _WORD_PART_IMPORTANCE
        return importance

    def _compute_weights(self, importance: Floats) -> tuple[Floats, Floats]:
        """Inverse frequencies, in which a similar word counts as a fraction of an occurrence.

        Both grow with burstiness: a memory repeats the words of its topic, but uses `mention` or `likely` once.
        """
        document_counts, occurrence_counts, segment_count = np.zeros(len(self.terms)), np.zeros(len(self.terms)), 0
        for index, (terms, term_ids, similarities) in zip(self._indexes, self.expansions, strict=True):
            vocabulary = index.vocabulary
            document_counts += np.bincount(
                terms, similarities**2 * vocabulary.document_frequencies[term_ids], len(self.terms)
            )
            occurrence_counts += np.bincount(
                terms, similarities**2 * vocabulary.collection_frequencies[term_ids], len(self.terms)
            )
            segment_count += int(vocabulary.collection_frequencies[SEGMENT_START])
        burstiness = np.minimum((occurrence_counts + 1) / (document_counts + 1), _MAX_BURSTINESS)
        weights = importance * (1 + np.log(burstiness))
        document_counts = np.minimum(document_counts, self.document_count)
        document_idf = np.log1p((self.document_count - document_counts + 0.5) / (document_counts + 0.5))
        passage_idf = np.log1p(segment_count / (occurrence_counts + 1))
        return _to_shares(document_idf * weights), _to_shares(passage_idf * weights)


def _to_shares(weights: np.ndarray) -> Floats:
    shares: Floats = (weights / max(weights.sum(), 1e-12)).astype(np.float32)
    return shares
