"""Detection of erased text in local content. Nothing that this module computes is written to disk."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple
from unicodedata import normalize

MARKER = "[erased]"

_CONTEXT_CHARS = 32
_MIN_PHRASE_CHARS = 8
_WORDS_PER_PHRASE = 6
_WORD_CHARACTER = re.compile(r"\w")
_TOKEN = re.compile(r"\w[\w.@+/-]{6,}\w")


class MarkerContext(NamedTuple):
    """The text on each side of a marker: `("key: ", "\\n")` for the line `key: [erased]`."""

    before: str
    after: str


def _normalize_lines(text: str) -> str:
    return "\n" + "".join(f"{line.strip()}\n" for line in normalize("NFC", text).splitlines() if line.strip())


def collapse_whitespace(text: str) -> str:
    return " ".join(normalize("NFC", text).split())


def find_contexts(text: str) -> set[MarkerContext]:
    """Each marker's context: the rest of its line, or the adjacent lines if that has no word."""
    contexts = set()
    for left, right in pairwise(_normalize_lines(text).split(MARKER)):
        before, after = left[-_CONTEXT_CHARS:], right[:_CONTEXT_CHARS]
        same_line = MarkerContext(before.rpartition("\n")[2] or "\n", "".join(after.partition("\n")[:2]))
        for context in (same_line, MarkerContext(before, after)):
            if all(context) and _WORD_CHARACTER.search("".join(context)):
                contexts.add(context)
                break
    return contexts


def find_substitutions(text: str, contexts: Iterable[MarkerContext]) -> set[str]:
    """Return what `text` has instead of a marker: `{"hunter2"}` for `key: hunter2` and `key: [erased]`."""
    text = _normalize_lines(text)
    return {
        collapse_whitespace(gap)
        for context in contexts
        if MARKER.join(context) not in text
        for gap in _find_gaps(text, context)
        if gap.strip() and MARKER not in gap
    }


def _find_gaps(text: str, context: MarkerContext) -> Iterator[str]:
    before, after = context
    end = 0
    while (start := text.find(before, end)) >= 0 and (end := text.find(after, start + len(before) + 1)) >= 0:
        yield text[text.rfind(before, start, end - 1) + len(before) : end]


def extract_phrases(text: str) -> set[str]:
    """The substrings by which a copy of `text` is recognized: lines, runs of words, and tokens such as keys."""
    lines = {collapse_whitespace(line) for line in text.splitlines() if _WORD_CHARACTER.search(line)}
    words = collapse_whitespace(text).split()
    return {
        *({line for line in lines if len(line) >= _MIN_PHRASE_CHARS or _has_digit(line)} or lines),
        *(" ".join(words[start : start + _WORDS_PER_PHRASE]) for start in range(len(words) - _WORDS_PER_PHRASE + 1)),
        *(token for word in words for token in _TOKEN.findall(word) if _has_digit(token) or "@" in token),
    }


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


class ErasedTextMatcher:
    """Matches the fragments and phrases that an erasure may have removed, taken from texts that predate it."""

    def __init__(self) -> None:
        self._fragments: set[str] = set()
        self._phrases: set[str] = set()

    def add_fragments(self, fragments: Iterable[str]) -> None:
        self._fragments.update(fragments)

    def add_text(self, text: str) -> None:
        self._phrases |= extract_phrases(text)

    def find_matches(self, text: str) -> set[str]:
        if not (self._fragments or self._phrases):
            return set()
        collapsed = collapse_whitespace(text)
        lines = set(map(collapse_whitespace, text.splitlines()))
        fragments = {fragment for fragment in self._fragments if fragment in collapsed}
        return fragments | self._phrases & (extract_phrases(text) | lines)
