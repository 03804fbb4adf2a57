"""The passage of a memory that a hit shows."""

import re
from itertools import islice

from memloft.core.search.analysis import SEGMENT

ELLIPSIS = "…"

_MAX_SNIPPET_CHARS = 800
_MAX_TITLE_CHARS = 120
_MIN_BODY_CHARS = 300
_MAX_BODY_SEGMENTS = 12
_HEADING = re.compile(r"#{1,6} |\*\*.*\*\*:?$|.*[:：]$|title:")


def build_snippet(content: str, first: int, last: int, best: int) -> tuple[str, int]:
    """Return the segments `first` to `last` verbatim, and the line number of segment `best`.

    A title or heading answers nothing by itself, so the text after it is included. `ELLIPSIS` marks a truncated line.
    """
    segments = list(islice(SEGMENT.finditer(content), first, last + 1 + _MAX_BODY_SEGMENTS))
    if not segments:
        return "", 1
    best_segment, last_segment = segments[best - first], segments[last - first]
    start, end = segments[0].start(), last_segment.end()
    if end - start > _MAX_SNIPPET_CHARS:  # the whitespace between two segments is unbounded
        start, end = best_segment.span()
    elif _is_heading(last_segment[0].rstrip(), is_first_segment=last == 0):
        ends = [segment.end() for segment in segments if segment.end() - start <= _MAX_SNIPPET_CHARS]
        end = next((offset for offset in ends if offset >= end + _MIN_BODY_CHARS), ends[-1])
    line_end = content.find("\n", end)
    before = ELLIPSIS if content[content.rfind("\n", 0, start) + 1 : start].strip() else ""
    after = ELLIPSIS if content[end : None if line_end < 0 else line_end].strip() else ""
    return before + content[start:end].rstrip() + after, content.count("\n", 0, best_segment.start()) + 1


def _is_heading(text: str, *, is_first_segment: bool) -> bool:
    return len(text) <= _MAX_TITLE_CHARS and (is_first_segment or _HEADING.match(text) is not None)
