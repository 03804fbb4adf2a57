"""Finding the lines that contain a literal, under Unicode's canonical caseless matching."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice
from unicodedata import normalize

_MAX_LINE_CHARS = 500
_CHUNK_CHARS = 50
_CONTEXT_CHUNKS = 2


def find_matching_lines(literal: str, content: str, first_line: int = 1) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line from `first_line` on that contains `literal`, which has no line break."""
    folded_literal, folded_content = _fold_case(literal), _fold_case(content)
    if folded_literal not in folded_content:
        return
    lines = enumerate(zip(content.split("\n"), folded_content.split("\n"), strict=True), 1)
    for line_number, (line, folded_line) in islice(lines, first_line - 1, None):
        if (start := folded_line.find(folded_literal)) >= 0:
            yield line_number, _truncate_line(line.removesuffix("\r"), folded_line[:start], folded_literal)


def _fold_case(text: str) -> str:
    """The result is composed, so that `e` is not found in `é`."""
    return normalize("NFC", normalize("NFD", text).casefold())


def _get_decomposed_length(text: str) -> int:
    """Folding preserves this length, and it is additive, so it maps offsets in a folded line to the original."""
    return len(normalize("NFD", text.casefold()))


def _truncate_line(line: str, folded_prefix: str, folded_match: str) -> str:
    """Reduce a long `line` to the match and its context. `folded_prefix` is the text before the match."""
    if len(line) <= _MAX_LINE_CHARS:
        return line
    chunks = [line[index : index + _CHUNK_CHARS] for index in range(0, len(line), _CHUNK_CHARS)]
    chunk_ends = list(accumulate(map(_get_decomposed_length, chunks)))
    match_start = _get_decomposed_length(folded_prefix)
    match_end = match_start + _get_decomposed_length(folded_match)
    start = max(bisect_right(chunk_ends, match_start) - _CONTEXT_CHUNKS, 0)
    end = bisect_left(chunk_ends, match_end) + 1 + _CONTEXT_CHUNKS
    return ("…" if start else "") + "".join(chunks[start:end]) + ("…" if end < len(chunks) else "")
