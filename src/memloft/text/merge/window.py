"""Narrowing a merge to the region that a side changed, so that a long log costs little more than a short one."""

import re
from bisect import bisect_left
from itertools import islice
from typing import NamedTuple

from memloft.text.delta import compute_splice
from memloft.text.merge.blocks import NO_RANK, get_heading_rank, split_parts
from memloft.text.merge.outline import iterate_blocks, split_blocks

Versions = tuple[str, str, str]  # base, first, second

_MARGIN_BLOCKS = 60  # unchanged blocks on each side of the region, from which the kind of record is recognized
_LOOKAHEAD_BLOCKS = 3  # where a block ends can depend on the blocks that follow it
_MARGIN_ROWS = re.compile(rf"(?:(?:\||[-*+] ).*\n){{{_MARGIN_BLOCKS}}}(?=\||[-*+] )")  # of a table or a flat list


class Window(NamedTuple):
    """`versions` exclude the result's `prefix` and `suffix`, and start with the `headings` that enclose the region."""

    prefix: str
    headings: str
    versions: Versions
    suffix: str

    def expand(self, merged: str) -> str:
        if self.suffix:  # it starts with its own gap
            merged = merged.removesuffix(split_blocks(merged).gaps[-1])
        return self.prefix + merged.removeprefix(self.headings) + self.suffix


class _Heading(NamedTuple):
    rank: int
    text: str


class BlockIndex:
    """The blocks of a text. For a series of similar texts, only the part after the common prefix is parsed again.

    `offsets[i]` is where block `i` starts, with its gap, and `headings[i]` are the headings that are open there.
    Both have one more item, for the end of the last block.
    """

    def __init__(self) -> None:
        self._text = ""
        self.offsets = [0]
        self.headings: list[tuple[_Heading, ...]] = [()]

    def update_text(self, text: str) -> None:
        valid_count = self.find_stable_block(compute_splice(self._text, text).offset) + 1
        del self.offsets[valid_count:], self.headings[valid_count:]
        self._text, headings = text, self.headings[-1]
        for block, end in iterate_blocks(text, self.offsets[-1]):
            if (rank := get_heading_rank(block)) < NO_RANK:
                headings = (*(heading for heading in headings if heading.rank < rank), _Heading(rank, block))
            self.offsets.append(end)
            self.headings.append(headings)

    def find_block(self, offset: int) -> int:
        """The index of the first block that ends at or after `offset`."""
        return bisect_left(self.offsets, offset, 1) - 1

    def find_stable_block(self, offset: int) -> int:
        """The index of a block whose start does not depend on the text from `offset` on."""
        return max(self.find_block(offset) - _LOOKAHEAD_BLOCKS, 0)


def find_window(versions: Versions, blocks: BlockIndex) -> Window:
    """It updates `blocks` to the base."""
    base, first, second = versions
    blocks.update_text(base)
    splices = [compute_splice(base, side) for side in (first, second)]
    start_index = max(blocks.find_block(min(splice.offset for splice in splices)) - _MARGIN_BLOCKS, 0)
    end_index = blocks.find_block(max(splice.offset + splice.length for splice in splices)) + _MARGIN_BLOCKS + 1
    prefix = base[: blocks.offsets[start_index]]
    headings = "".join(heading.text for heading in blocks.headings[start_index])
    if base.startswith(first) and second.startswith(base):
        # `first` only truncates, as the undo of an append does, so it cannot affect what `second` appended far below.
        suffix = second[_find_margin_end(second, blocks, len(base)) :]
        unshared = (base, first, second.removesuffix(suffix))
        if row_window := _find_row_window_start(base, blocks, len(first)):
            prefix, headings = row_window
    else:
        suffix = base[blocks.offsets[end_index] :] if end_index < len(blocks.offsets) else ""
        unshared = (base.removesuffix(suffix), first.removesuffix(suffix), second.removesuffix(suffix))
    base, first, second = (headings + text[len(prefix) :] for text in unshared)
    return Window(prefix, headings, (base, first, second), suffix)


def _find_row_window_start(base: str, blocks: BlockIndex, offset: int) -> tuple[str, str] | None:
    """A window's `prefix` and `headings` for a change at `offset` inside a block that has many rows."""
    index = blocks.find_block(offset)
    block_start, start = blocks.offsets[index], offset
    for _ in range(_MARGIN_BLOCKS):
        start = base.rfind("\n", block_start, max(start - 1, 0)) + 1
    if start <= block_start or not _MARGIN_ROWS.match(base, start):
        return None
    block, _ = next(iterate_blocks(base, block_start))
    head = split_parts(block).head
    if base.index(head, block_start) + len(head) > start:
        return None
    return base[:start], "".join(heading.text for heading in blocks.headings[index]) + head


def _find_margin_end(text: str, blocks: BlockIndex, base_length: int) -> int:
    """The end of the margin after the first `base_length` characters of `text`, which are the text of `blocks`."""
    if rows := _MARGIN_ROWS.match(text, base_length):
        return rows.end()
    ends = (end for _, end in iterate_blocks(text, blocks.offsets[blocks.find_stable_block(base_length)]))
    return next(islice(ends, _LOOKAHEAD_BLOCKS + _MARGIN_BLOCKS, None), len(text))
