"""Splitting text into a model's tokens, with a memory-mapped vocabulary.

The `tokenizers` library needs 590 MB and 1.7 s to load the default model's 500,000 tokens.
"""

import re
import string
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import marisa_trie
import msgspec
import numpy as np

from memloft.core.search.model_files import SCORES_FILE, SETTINGS_FILE, TRIE_FILE

WORD_MARK = "\u2581"  # begins each token that begins a word

_MAX_WORD_CHARS = 250  # a longer word is split, because segmentation takes memory quadratic in its length
_PUNCTUATION = re.escape(string.punctuation)
_IDEOGRAPHS = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
_SEPARATORS = rf"\s\u200b-\u200f\ufeff{WORD_MARK}"
_UNIGRAM_WORD = re.compile(rf"[^{_SEPARATORS}{_PUNCTUATION}]{{1,{_MAX_WORD_CHARS}}}|[{_PUNCTUATION}]")
_BERT_PUNCTUATION = f"{_PUNCTUATION}¡§«¶·»¿،؛؟।॥‐-‧‰-⁞、-〃〈-】・！（），．：；？"
_WORDPIECE_WORD = re.compile(
    rf"[^{_SEPARATORS}{_BERT_PUNCTUATION}{_IDEOGRAPHS}]{{1,{_MAX_WORD_CHARS}}}|[^{_SEPARATORS}]"
)
_UNKNOWN_CHARACTER_SCORE = -100.0  # below the log probability of any token

type _Segmentation = tuple[float, tuple[int, ...]]  # total score, token IDs


class TokenizerSettings(msgspec.Struct):
    is_wordpiece: bool = False
    nfkc: bool = False
    lowercase: bool = False
    strip_accents: bool = False


class Tokenizer:
    """Finds the segmentation of each word with the highest total score, and prefers a longer first token in a tie.

    That is the Unigram algorithm, and with equal scores it is WordPiece's. Unigram omits an unknown character, and
    WordPiece the whole word. No text is cached between calls, so none outlives its erasure.
    """

    def __init__(self, directory: Path) -> None:
        self._settings = msgspec.json.decode((directory / SETTINGS_FILE).read_bytes(), type=TokenizerSettings)
        self._trie = marisa_trie.Trie().mmap(str(directory / TRIE_FILE))
        self._scores = np.load(directory / SCORES_FILE, mmap_mode="r").data  # a memoryview is faster to index
        self._word_pattern = _WORDPIECE_WORD if self._settings.is_wordpiece else _UNIGRAM_WORD
        self._unknown_score = -np.inf if self._settings.is_wordpiece else _UNKNOWN_CHARACTER_SCORE

    def has_token(self, token: str) -> bool:
        return token in self._trie

    def tokenize(self, texts: Iterable[str]) -> list[list[int]]:
        """The token IDs of each text."""
        by_suffix: dict[str, _Segmentation] = {}
        return [
            [id for word in self._find_words(text) for id in self._segment_word(WORD_MARK + word, by_suffix)]
            for text in texts
        ]

    def _find_words(self, text: str) -> list[str]:
        if self._settings.nfkc:
            text = unicodedata.normalize("NFKC", text)
        if self._settings.lowercase:
            text = text.lower()
        if self._settings.strip_accents and not text.isascii():
            text = "".join(c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn")
        return self._word_pattern.findall(text)

    def _segment_word(self, word: str, by_suffix: dict[str, _Segmentation]) -> tuple[int, ...]:
        """The Viterbi algorithm, from the end of `word`. `by_suffix` memoizes the best segmentation of each suffix."""
        find_prefixes, scores = self._trie.iter_prefixes_with_ids, self._scores
        segmentations: list[_Segmentation] = [(0.0, ())]  # by the length of the suffix
        suffix = ""
        for character in reversed(word):
            if not (best := by_suffix.get(suffix := character + suffix)):
                best_score, best_ids = segmentations[-1]
                best_score += self._unknown_score
                for token, token_id in find_prefixes(suffix):
                    score, ids = segmentations[-len(token)]
                    if (score := score + scores[token_id]) >= best_score:
                        best_score, best_ids = score, (token_id, *ids)
                best = by_suffix[suffix] = best_score, best_ids
            segmentations.append(best)
        score, ids = segmentations[-1]
        return ids if score > -np.inf else ()
