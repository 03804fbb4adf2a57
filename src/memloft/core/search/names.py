"""Matching a name across scripts by its romanization: `Иван` and `Ivan`, `王小明` and `Wang Xiaoming`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse, pairwise, product

from anyascii import anyascii

from memloft.core.search.analysis import is_unspaced
from memloft.core.search.languages import ENGLISH_STOP_TERMS

_MIN_WORD_CHARS, _MAX_PAIR_CHARS = 4, 12
# Of Cyrillic names, in which `й` has been folded to `и`: Sergey, Dmitry, Yuri, Natalia, Alexei.
_COMMON_VARIANTS = [("i$", "y"), ("ii$", "y"), ("ii$", "i"), ("i?ya$", "ia"), ("ks", "x")]

type NameMatch = tuple[str, str]  # a term of the query, and a term of the store


class RomanizedTerms:
    """A store's terms by their romanizations. Pairs of unspaced characters are too many, and are composed on demand."""

    def __init__(self, term_ids: Mapping[str, int]) -> None:
        self._term_ids = term_ids
        self._terms: defaultdict[str, set[str]] = defaultdict(set)

    @property
    def size_bytes(self) -> int:
        return 320 * len(self._terms)

    def add_terms(self, terms: Iterable[str]) -> None:
        for term in filterfalse(str.isascii, terms):
            if not _is_pair(term):
                self._terms[_to_key(term)].add(term)

    def remove_term(self, term: str) -> None:
        if not term.isascii() and (terms := self._terms.get(key := _to_key(term))):
            terms.discard(term)
            if not terms:
                del self._terms[key]

    def match_names(self, names: Sequence[Sequence[str]]) -> Iterator[NameMatch]:
        """Each of `names` is a run of capitalized words or of unspaced characters.

        One syllable is too ambiguous, so it only matches together with an adjacent one.
        """
        for name in names:
            for word in name:
                yield from ((word, term) for term in self._find_spellings(word))
            for first, second in pairwise(name):
                if is_unspaced(first):
                    yield from ((first + second, term) for term in self._find_spellings(first + second))
                    syllables = [_romanize(first), _romanize(second)]
                    if all(syllable in self._term_ids and syllable not in ENGLISH_STOP_TERMS for syllable in syllables):
                        yield from zip((first, second), syllables, strict=True)
                else:
                    yield from product((first, second), self._find_pairs(first, second))

    def _find_spellings(self, word: str) -> Iterator[str]:
        romanization = _romanize(word)
        if len(romanization) < _MIN_WORD_CHARS or len(word) == 1:
            return
        if not word.isascii():
            spellings = {romanization, *(re.sub(old, new, romanization) for old, new in _COMMON_VARIANTS)}
            yield from spellings & self._term_ids.keys()
            return
        yield from filterfalse(is_unspaced, self._terms.get(_to_key(word), ()))
        for split in range(1, len(word) if len(word) <= _MAX_PAIR_CHARS else 0):
            yield from self._find_pairs(word[:split], word[split:])

    def _find_pairs(self, first: str, second: str) -> Iterator[str]:
        pairs = map("".join, product(self._terms.get(_to_key(first), ()), self._terms.get(_to_key(second), ())))
        return (pair for pair in pairs if _is_pair(pair) and pair in self._term_ids)


def _is_pair(term: str) -> bool:
    return len(term) == 2 and is_unspaced(term)


def _romanize(term: str) -> str:
    return anyascii(term).lower().replace("'", "")


def _to_key(term: str) -> str:
    """The same for the common variants of a romanization."""
    return re.sub("(?<=.)[iy]+", "i", re.sub("(?<=.)x", "ks", _romanize(term)))
