"""Splitting a text into a list of sibling blocks."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from memloft.text.merge.blocks import (
    BULLET,
    HEADING,
    TABLE_HEADER,
)

RULER = r"(?:-{3,}|\*{3,}|_{3,})"

_DEEPER_LINE = r"(?:[ \t]*+\r?\n)*+ \3[ \t]++\S.*\n"
# The groups are the gap, the block, its indentation and its code fence. Sections and records are grouped afterwards.
_BLOCK = re.compile(
    rf"""
    ((?: [ \t]*+ (?:{RULER}[ \t]*+)? \r?\n )*+)
    (?: \Z | (([ \t]*+) (?:
        (```|~~~)[^`\n]*+\n (?:(?![ \t]*+\4).*\n)*+ (?:.*\n)?
      | {TABLE_HEADER} (?:[ \t]*+\|.*\n)*+
      | (?<![ \t]) {HEADING}
      | (?!{BULLET}) .*:[ \t]*+\r?\n (?: \3{BULLET}.*\n | {_DEEPER_LINE} )++
      | .*[{{[(][ \t]*+\r?\n (?:{_DEEPER_LINE})*+ (?:\3[]}})].*\n)?
      | .*\n (?:{_DEEPER_LINE})*+
    )))
    """,
    re.VERBOSE,
)


class Outline(NamedTuple):
    """`gaps[i]` is the blank lines and rulers before `texts[i]`. One more gap follows the last block."""

    gaps: list[str]
    texts: list[str]


def split_blocks(body: str) -> Outline:
    """Split `body` without grouping sections or records: a heading is a separate block."""
    matches = _BLOCK.findall(body)
    texts = [match[1] for match in matches if match[1]]
    return Outline([match[0] for match in matches[: len(texts) + 1]], texts)


def iterate_blocks(body: str, offset: int) -> Iterator[tuple[str, int]]:
    """Lazily yield the text and end offset of each block after `offset`, which is 0 or the end of a block."""
    return ((match[2], match.end()) for match in _BLOCK.finditer(body, offset) if match[2])


def group_blocks(outline: Outline, starts: list[int]) -> Outline:
    """Join the blocks from each index of `starts` up to the next one."""
    gaps, texts = outline
    groups = [
        texts[start] + "".join(gaps[index] + texts[index] for index in range(start + 1, end))
        for start, end in pairwise([*starts, len(texts)])
    ]
    return Outline([*(gaps[start] for start in starts), gaps[-1]], groups)
