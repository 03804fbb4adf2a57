"""Searching text under Unicode canonical equivalence, without changing how the rest of it is encoded."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from unicodedata import category, combining, is_normalized, normalize

_MAX_DECOMPOSITION_LENGTH = 4
_DECOMPOSABLE_CODE_POINTS = range(0x80, 0x30000)  # the higher planes have no decompositions


def is_combining_mark(character: str) -> bool:
    return category(character).startswith("M")


def find_spans(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """Match `pattern` against the NFC form of `text`, and yield the corresponding index ranges of `text` itself.

    A range includes the combining marks that follow the match, which would otherwise attach to its replacement.
    `pattern` must not match an empty string or start at a combining mark.
    """
    normalized = normalize("NFC", text)
    is_nfc = normalized == text
    previous_end = source_end = 0
    while match := pattern.search(normalized, previous_end):
        start, end = match.span()
        while end < len(normalized) and is_combining_mark(normalized[end]):
            end += 1
        if is_nfc:
            yield start, end
        else:
            source_start = _skip_equivalent(text, source_end, normalized[previous_end:start])
            source_end = _skip_equivalent(text, source_start, normalized[start:end])
            yield source_start, source_end
        previous_end = end


def _skip_equivalent(text: str, index: int, equivalent: str) -> int:
    """The end of the substring at `index` that is equivalent to `equivalent`. Both have the same length in NFD."""
    remaining_length = len(normalize("NFD", equivalent))
    while remaining_length > 0:
        step = max(1, remaining_length // _MAX_DECOMPOSITION_LENGTH)
        remaining_length -= len(normalize("NFD", text[index : index + step]))
        index += step
    return index


def find_invariant_substring(text: str) -> str:
    """The longest substring of the NFC `text` that every equivalent form contains verbatim. It may be empty."""
    return max(("".join(run) for invariant, run in groupby(text, _is_invariant) if invariant), key=len, default="")


def _is_invariant(character: str) -> bool:
    return is_normalized("NFD", character) and not combining(character) and character not in _get_nfc_replacements()


@cache
def _get_nfc_replacements() -> frozenset[str]:
    """The characters that NFC substitutes for others, such as `K` for U+212A KELVIN SIGN."""
    replaced = (character for character in map(chr, _DECOMPOSABLE_CODE_POINTS) if not is_normalized("NFC", character))
    return frozenset("".join(normalize("NFC", character) for character in replaced))
