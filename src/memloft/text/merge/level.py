"""The children of one block in all three versions, split by the same rules."""

import re
from collections.abc import Sequence
from functools import cached_property

from memloft.text.merge.blocks import NO_RANK, Block, Kind, Parts, classify_block, split_cells
from memloft.text.merge.outline import Outline, group_blocks, split_blocks
from memloft.text.merge.records import RecordRules

_FINAL_LINE_END = re.compile(r"(,?)(\r?\n)\Z")


class _BlockCache(dict[str, Block]):
    def __init__(self, parent: Parts) -> None:
        self._in_array = parent.is_bracketed and parent.head.rstrip().endswith("[")

    def __missing__(self, text: str) -> Block:
        block = self[text] = classify_block(text, in_array=self._in_array)
        return block


class Level:
    """`outlines` has one outline for each of the `bodies`, and `blocks` classifies the texts in them.

    `is_titled` means that the parent names what its fields describe, as `## deploy` does for `status: open`. Between
    brackets, the commas that separate the blocks are not part of their texts.
    """

    def __init__(self, bodies: Sequence[str], parent: Parts, *, is_titled: bool) -> None:
        self.blocks = _BlockCache(parent)
        self.columns = [title.strip() for title in split_cells(parent.head.partition("\n")[0])[1:-1]]  # of a table
        outlines = [split_blocks(body) for body in bodies]
        self.uses_commas = parent.is_bracketed and _are_comma_separated(outlines)
        self.has_trailing_comma = [any(map(_ends_with_comma, outline.texts[-1:])) for outline in outlines]
        outlines = [self._group_sections(self._remove_commas(outline)) for outline in outlines]
        may_hold_records = not parent.is_bracketed and any(block.is_keyed for block in self.blocks.values())
        no_blocks = [Outline([""], [])]
        self.records = RecordRules(outlines if may_hold_records else no_blocks, self.blocks, is_titled=is_titled)
        self.outlines = [self.records.group(outline) for outline in outlines]

    def split(self, body: str) -> Outline:
        return self.records.group(self._group_sections(self._remove_commas(split_blocks(body))))

    def list_kinds(self) -> set[Kind]:
        return {self.blocks[text].kind for outline in self.outlines for text in outline.texts}

    def is_title(self, text: str) -> bool:
        """Whether a block's head names its contents. A document's only top heading may cover many records."""
        return self.blocks[text].rank != 1 or self._has_many_top_headings

    @cached_property
    def _has_many_top_headings(self) -> bool:
        return any(sum(self.blocks[text].rank == 1 for text in outline.texts) > 1 for outline in self.outlines)

    def _remove_commas(self, outline: Outline) -> Outline:
        if not self.uses_commas:
            return outline
        return Outline(outline.gaps, [_FINAL_LINE_END.sub(r"\2", text) for text in outline.texts])

    def _group_sections(self, outline: Outline) -> Outline:
        """Group each heading with the blocks up to the next heading of its rank or a lower one."""
        if {self.blocks[text].rank for text in set(outline.texts)} <= {NO_RANK}:
            return outline
        starts, open_rank = [], NO_RANK
        for index, text in enumerate(outline.texts):
            if (rank := self.blocks[text].rank) <= open_rank:
                starts.append(index)
                open_rank = rank
        return group_blocks(outline, starts)


def add_comma(text: str) -> str:
    return _FINAL_LINE_END.sub(r",\2", text)


def _ends_with_comma(text: str) -> bool:
    return text.endswith((",\n", ",\r\n"))


def _are_comma_separated(outlines: list[Outline]) -> bool:
    """Where no version has two elements, JSON is recognized by its quotes and brackets."""
    if inner := [text for outline in outlines for text in outline.texts[:-1]]:
        return all(map(_ends_with_comma, inner))
    return all(text.lstrip().startswith(('"', "{", "[")) for outline in outlines for text in outline.texts)
