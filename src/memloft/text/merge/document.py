"""Building the merged text, one level of blocks at a time.

A conflict is recorded and resolved in favour of the second side, so that one pass serves every caller.
"""

import re
from collections import Counter
from functools import cached_property

from memloft.text.merge.alignment import DiffLimitExceeded
from memloft.text.merge.blocks import BULLET, Block, Parts, is_prose, split_cells, split_parts
from memloft.text.merge.gaps import GapChooser, Origin
from memloft.text.merge.level import Level, add_comma
from memloft.text.merge.outline import RULER
from memloft.text.merge.pairing import Pairing, Slot
from memloft.text.merge.window import Versions

_MAX_DEPTH = 32
_ITEM_WITHOUT_VALUE = re.compile(rf"(?:{BULLET}|#)[^:=]*")
_RULER_LINE = re.compile(rf"^{RULER}[ \t]*+\r?$", re.MULTILINE)


class DocumentMerge:
    """The merge of three texts whose last lines are terminated."""

    def __init__(self, versions: Versions, keep_headings_in_use: bool) -> None:
        self.has_conflict = False
        self._versions = versions
        self._keep_headings_in_use = keep_headings_in_use
        self._depth = 0

    def merge(self) -> str:
        merged = self._merge_bodies(self._versions, Parts("", "", ""), is_titled=False)
        self.has_conflict |= (
            self._has_conflicting_move(merged) or self._has_lost_ruler(merged) or self._is_emptied_yaml()
        )
        return merged

    def _has_conflicting_move(self, merged: str) -> bool:
        """Whether one side moved a unique item or heading that the other moved elsewhere or deleted."""
        base, first, second = self._line_counts
        return any(
            count > min(first[line], second[line])
            and base[line] == max(first[line], second[line]) == 1
            and (count > 1 or not line.startswith("#"))  # a deleted heading may be retained for blocks added below it
            and _ITEM_WITHOUT_VALUE.fullmatch(line)
            for line, count in _count_lines(merged).items()
        )

    def _has_lost_ruler(self, merged: str) -> bool:
        base, first, second, result = (len(_RULER_LINE.findall(text)) for text in (*self._versions, merged))
        return all(self._versions) and result <= base <= min(first, second) and first + second > 2 * base

    def _is_emptied_yaml(self) -> bool:
        """YAML writes a document without items as `[]`, which cannot be combined with an item."""
        is_emptied = any(text.strip() in ("[]", "{}") for text in self._versions)
        return is_emptied and not all(text.startswith(("[", "{")) for text in self._versions)

    def _merge_bodies(self, bodies: Versions, parent: Parts, *, is_titled: bool) -> str:
        if len(set(bodies)) < 3 or self._depth == _MAX_DEPTH:
            return self._merge_atomic(*bodies)
        level = Level(bodies, parent, is_titled=is_titled)
        try:
            pairing = Pairing(level, self._is_moved)
        except DiffLimitExceeded:
            return self._report_conflict(bodies[2])
        self.has_conflict |= pairing.has_conflict
        self._depth += 1
        texts = [self._merge_slot(level, slot.origin) for slot in pairing.slots]
        self._depth -= 1
        return self._join_blocks(level, list(zip(pairing.slots, texts, strict=True)))

    def _merge_slot(self, level: Level, origin: Origin) -> str:
        """Return the merged text of the block at `origin`, or an empty string if it is deleted."""
        base, first, second = (
            "" if index is None else outline.texts[index] for outline, index in zip(level.outlines, origin, strict=True)
        )
        if len({base, first, second}) < 3 or not second:
            return self._merge_atomic(base, first, second)
        if not base:
            return self._merge_additions(level, first, second)
        if not first:
            return self._merge_into_deleted(level, base, second)
        return self._merge_edits(level, (base, first, second))

    def _merge_edits(self, level: Level, texts: Versions) -> str:
        if level.blocks[texts[0]].kind == "row":
            rows = list(map(split_cells, texts))
            if len(set(map(len, rows))) > 1:
                return self._report_conflict(texts[2])
            return "|".join(map(self._merge_atomic, *rows, strict=False))
        heads, bodies, tails = zip(*map(split_parts, texts), strict=True)
        parent = Parts(self._merge_atomic(*heads), "", self._merge_atomic(*tails))
        return parent._replace(body=self._merge_bodies(bodies, parent, is_titled=level.is_title(texts[0]))).join()

    def _merge_additions(self, level: Level, first_text: str, second_text: str) -> str:
        """Two new sections of one name merge if both contain only list items and prose, as daily notes do."""
        first, second = split_parts(first_text), split_parts(second_text)
        are_sections = level.blocks[first_text].kind == "heading" and first.head == second.head
        bodies = Level([first.body, second.body], first, is_titled=True)
        texts = (text for outline in bodies.outlines for text in outline.texts)
        if not (are_sections and all(bodies.blocks[text].kind == "item" or is_prose(text) for text in texts)):
            return self._report_conflict(second_text)
        return first.head + self._merge_bodies(("", first.body, second.body), first, is_titled=True)

    def _merge_into_deleted(self, level: Level, base_text: str, second_text: str) -> str:
        """What remains of a block that the first side deleted and the second side edited."""
        base, second = split_parts(base_text), split_parts(second_text)
        is_container = level.blocks[base_text].kind in ("heading", "table") or base.head.rstrip().endswith(":")
        if not (self._keep_headings_in_use and is_container and base.head == second.head):
            return self._report_conflict(second_text)
        body = self._merge_bodies((base.body, "", second.body), base, is_titled=True)
        if level.is_title(base_text) and "field" in Level([body], base, is_titled=True).list_kinds():
            return self._report_conflict(second_text)  # a field describes the deleted record
        return base.head + body if body.strip() else ""

    def _join_blocks(self, level: Level, merged: list[tuple[Slot, str]]) -> str:
        base = level.outlines[0]
        dropped = [slot.origin for slot, text in merged if not text]
        chooser = GapChooser(level.outlines, dropped, default="\n" if level.records.first_keys else "")
        gaps: list[str] = []
        texts: list[str] = []
        previous: Origin | None = None
        for (origin, length), text in merged:
            if not text:
                continue
            gaps.append(chooser.choose_inner_gap(previous, origin) if previous else chooser.choose_leading_gap(origin))
            texts.append(text)
            previous = origin
            if length > 1:
                start, first, second = origin
                assert start is not None and first is not None and second is not None
                gaps += base.gaps[start + 1 : start + length]
                texts += base.texts[start + 1 : start + length]
                previous = start + length - 1, first + length - 1, second + length - 1
        if not texts:
            emptied = (outline.gaps[0] for outline in level.outlines if not outline.texts)
            return min(emptied, key=len, default=base.gaps[0] if self._depth else "")
        lines = texts
        if level.uses_commas:
            has_trailing_comma = self._merge_atomic(*level.has_trailing_comma)
            lines = [*map(add_comma, texts[:-1]), add_comma(texts[-1]) if has_trailing_comma else texts[-1]]
        body = "".join(map(str.__add__, gaps, lines, strict=False)) + chooser.choose_trailing_gap(texts[-1])
        # Parsing `body` must yield the same blocks; otherwise one has been joined to its new neighbour.
        self.has_conflict |= list(map(str.rstrip, level.split(body).texts)) != list(map(str.rstrip, texts))
        return body

    def _merge_atomic[T](self, base: T, first: T, second: T) -> T:
        """The three-way merge of a value that has no parts."""
        if first in (base, second):
            return second
        return first if second == base else self._report_conflict(second)

    def _report_conflict[T](self, resolution: T) -> T:
        self.has_conflict = True
        return resolution

    def _is_moved(self, block: Block, side: int) -> bool:
        base_count, side_count = (self._line_counts[version][block.naming_line] for version in (0, side))
        return 0 < base_count <= side_count

    @cached_property
    def _line_counts(self) -> list[Counter[str]]:
        return list(map(_count_lines, self._versions))


def _count_lines(text: str) -> Counter[str]:
    return Counter(map(str.strip, text.replace(",\n", "\n").replace(",\r\n", "\n").split("\n")))
