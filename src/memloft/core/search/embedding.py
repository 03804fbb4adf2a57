"""A static embedding model: the vector of a text is the sum of its tokens' vectors."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from memloft.core.search.analysis import is_unspaced, is_word
from memloft.core.search.arrays import Floats
from memloft.core.search.model_files import SCALES_FILE, VECTORS_FILE
from memloft.core.search.tokenizer import WORD_MARK, Tokenizer


class EmbeddingModel:
    """The vectors are memory-mapped, so processes share them, and only the rows in use are read."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._tokenizer = Tokenizer(directory)
        self._vectors = np.asarray(np.load(directory / VECTORS_FILE, mmap_mode="r"))
        self._scales = np.asarray(np.load(directory / SCALES_FILE, mmap_mode="r"))
        self.dimensions: int = self._vectors.shape[1]

    def embed(self, texts: Sequence[str]) -> Floats:
        """One row for each text. Its length is small for a common word, and zero if no token is known."""
        token_ids = self._tokenizer.tokenize(texts)
        ids = np.fromiter(chain.from_iterable(token_ids), np.intp)
        counts = np.fromiter(map(len, token_ids), np.intp)
        starts = np.cumsum(counts) - counts
        sums = np.zeros((len(texts), self.dimensions), np.float32)
        for offset in range(counts.max(initial=0)):  # few steps, each over all texts; `np.add.reduceat` is far slower
            rows = np.flatnonzero(counts > offset)
            tokens = ids[starts[rows] + offset]
            sums[rows] += self._vectors[tokens] * self._scales[tokens, None]
        return sums

    def is_known_word(self, word: str) -> bool:
        """Whether it is one token, which a misspelling, or a pair of characters from two words, rarely is."""
        spellings = (word, word.capitalize())
        return any(self._tokenizer.has_token(mark + form) for form in spellings for mark in (WORD_MARK, ""))

    def can_embed(self, term: str) -> bool:
        """A single letter has no meaning, but a character of an unspaced script does."""
        if is_unspaced(term):
            return len(term) == 1 or self.is_known_word(term)
        return is_word(term) and not (len(term) == 1 and term.isalpha())

    def is_random_letters(self, word: str) -> bool:
        """Whether it splits into tokens of one or two letters, whose sum is near many short words and means nothing."""
        return word.isascii() and len(self._tokenizer.tokenize([word])[0]) >= max(3, len(word) / 2)


def normalize_rows(vectors: Floats) -> Floats:
    unit_vectors: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))
    return unit_vectors
