"""A store's distinct terms, each with an ID, and the terms that count as a match for a query term."""

import weakref
from bisect import bisect_left, insort
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from memloft.core.search.analysis import is_unspaced, is_word
from memloft.core.search.arrays import Indexes, ensure_capacity
from memloft.core.search.embedding import EmbeddingModel
from memloft.core.search.languages import list_stem_functions
from memloft.core.search.names import RomanizedTerms
from memloft.core.search.word_vectors import WordVectors

SEGMENT_START = 0  # the ID that precedes each segment in a document; no term has it

_INFLECTION_SIMILARITY = 0.9
_OTHER_LANGUAGE_SIMILARITY = 0.75  # of a word that has the same stem only in a less likely language
_MIN_OTHER_STEM_CHARS = 4
_MAX_STEM_CANDIDATES = 300
_MIN_CORRECTED_CHARS, _MIN_CHARS_FOR_TWO_EDITS = 4, 8
_MAX_SORTED_INSERTIONS = 200

type Similarities = dict[int, float]  # by term ID: 1 for the same word, down to 0 for an unrelated one


class Correction(NamedTuple):
    """The smallest is the best."""

    edit_distance: int
    negated_document_frequency: int
    word: str


class Vocabulary(dict[str, int]):
    """Maps a term to its ID, adding it if it is new. A term is forgotten when its last memory is removed."""

    def __init__(self) -> None:
        self.terms = [""]
        self.document_frequencies = np.zeros(1, np.intp)
        self.collection_frequencies = np.zeros(1, np.intp)
        self._vectors: WordVectors | None = None
        self._sorted_words: list[str] = []
        self._romanized_terms = RomanizedTerms(weakref.proxy(self))  # a cycle would outlive eviction
        self._sorted_term_count = 1  # the last two cover the IDs below this

    def __missing__(self, term: str) -> int:
        term_id = self[term] = len(self.terms)
        self.terms.append(term)
        return term_id

    @property
    def size_bytes(self) -> int:
        vector_bytes = self._vectors.size_bytes if self._vectors else 0
        return 150 * len(self.terms) + self._romanized_terms.size_bytes + vector_bytes

    def count_terms(self, term_ids: Indexes, document_counts: Indexes | int, occurrence_counts: Indexes) -> None:
        """Add the counts, which may be negative, to the frequencies of the distinct `term_ids`."""
        self.document_frequencies = ensure_capacity(self.document_frequencies, len(self.terms))
        self.collection_frequencies = ensure_capacity(self.collection_frequencies, len(self.terms))
        self.document_frequencies[term_ids] += document_counts
        self.collection_frequencies[term_ids] += occurrence_counts

    def count_documents(self, term_ids: Iterable[int]) -> int:
        """The sum of the terms' document frequencies."""
        return sum(int(self.document_frequencies[id]) for id in term_ids)

    def remove_unused(self, term_ids: Indexes) -> None:
        """Forget those of `term_ids` that no memory has, with their vectors, so that no erased word remains."""
        unused = term_ids[(self.document_frequencies[term_ids] == 0) & (term_ids != SEGMENT_START)]
        for term_id in unused.tolist():
            term, self.terms[term_id] = self.terms[term_id], ""
            del self[term]
            self._romanized_terms.remove_term(term)
            position = bisect_left(self._sorted_words, term)
            if self._sorted_words[position : position + 1] == [term]:
                del self._sorted_words[position]
        if self._vectors:
            self._vectors.remove(unused)

    def get_vectors(self, model: EmbeddingModel) -> WordVectors:
        if self._vectors is None or self._vectors.model is not model:
            self._vectors = WordVectors(model)
        self._vectors.add_new_terms(self.terms)
        return self._vectors

    def get_romanized_terms(self) -> RomanizedTerms:
        self._index_new_terms()
        return self._romanized_terms

    def find_forms(self, term: str) -> Similarities:
        """The term and its inflections, by ID, each with its similarity to the term."""
        forms: Similarities = {}
        if is_word(term) and not is_unspaced(term):
            for rank, stem_words in reversed(list(enumerate(list_stem_functions(term)))):
                [stem] = stem_words([term])
                if rank and (len(stem) < _MIN_OTHER_STEM_CHARS or not term.startswith(stem[:-1])):
                    continue
                # A stem's last letter may not be in the word, as in `happi` from `happy`.
                words = self._list_words(stem if len(stem) < (6 if rank else 4) else stem[:-1], _MAX_STEM_CANDIDATES)
                for word, word_stem in zip(words, stem_words(words), strict=True):
                    if word_stem in (stem, term):  # a stemmer may also shorten a word that has no suffix
                        forms[self[word]] = _OTHER_LANGUAGE_SIMILARITY if rank else _INFLECTION_SIMILARITY
        if term in self:
            forms[self[term]] = 1.0
        return forms

    def find_correction(self, term: str) -> Correction | None:
        """The nearest word with the same first letter."""
        if len(term) < _MIN_CORRECTED_CHARS or not is_word(term):
            return None
        max_edits = 1 if len(term) < _MIN_CHARS_FOR_TWO_EDITS else 2
        words = self._list_words(term[0], len(self))
        matches = process.extract(term, words, scorer=OSA.distance, score_cutoff=max_edits, limit=None)
        ranked = (
            Correction(int(edits), -int(self.document_frequencies[self[word]]), word) for word, edits, _ in matches
        )
        return min(ranked, default=None)

    def _list_words(self, prefix: str, limit: int) -> list[str]:
        self._index_new_terms()
        start = bisect_left(self._sorted_words, prefix)
        return self._sorted_words[start : min(bisect_left(self._sorted_words, prefix + "\U0010ffff"), start + limit)]

    def _index_new_terms(self) -> None:
        if self._sorted_term_count == len(self.terms):
            return
        new_terms, self._sorted_term_count = self.terms[self._sorted_term_count :], len(self.terms)
        self._romanized_terms.add_terms(new_terms)
        words = [term for term in new_terms if term and is_word(term) and not is_unspaced(term)]
        if len(words) > _MAX_SORTED_INSERTIONS:
            self._sorted_words = sorted(self._sorted_words + words)
        else:
            for word in words:
                insort(self._sorted_words, word)
