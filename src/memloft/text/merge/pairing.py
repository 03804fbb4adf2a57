"""Both sides' changes to one list of sibling blocks, as one sequence of slots. It does not look inside a block."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from memloft.text.diff import compute_hunks
from memloft.text.merge.alignment import Alignment, Change
from memloft.text.merge.blocks import Block, is_prose
from memloft.text.merge.gaps import Origin
from memloft.text.merge.identities import Identities
from memloft.text.merge.level import Level

FIRST, SECOND = 1, 2  # the sides' positions in an `Origin`, after the base


class Slot(NamedTuple):
    """One block in each version that has it. With a `length`, a run of blocks that neither side changed."""

    origin: Origin
    length: int = 0

    @property
    def adding_side(self) -> int | None:
        """The side that added the block, if no other version has it."""
        base, first, second = self.origin
        return None if base is not None or None not in (first, second) else SECOND if first is None else FIRST

    def is_retained_by(self, side: int | None) -> bool:
        """Whether that side has the block, and the other side did not delete it."""
        return self.adding_side == side or None not in self.origin[1:]


class Pairing:
    """Where the sides conflict, `has_conflict` is set and `slots` follow the second side.

    `is_moved(block, side)` tells whether a side that removed a block here has it elsewhere in the document.
    """

    def __init__(self, level: Level, is_moved: Callable[[Block, int], bool]) -> None:
        self._level, self._is_moved = level, is_moved
        self._base = level.outlines[0]
        self._identities = Identities(level)
        self._sides = {side: Alignment(level, self._identities, level.outlines[side]) for side in (FIRST, SECOND)}
        self.has_conflict = (
            all(side.is_rewrite for side in self._sides.values())
            or self._is_alignment_ambiguous(FIRST, SECOND)
            or self._is_alignment_ambiguous(SECOND, FIRST)
        )
        self.slots = self._combine_shared_additions(list(self._iterate_slots()))

    def _iterate_slots(self) -> Iterator[Slot]:
        first, second = self._sides.values()
        changed = first.changes.keys() | second.changes.keys()
        start = 0
        for index in sorted({*changed, *first.insertions, *second.insertions, len(self._base.texts)}):
            if start < index:
                yield Slot(self._get_origin(start), index - start)
            yield from self._interleave_insertions(index)
            if index in changed:
                yield from self._pair_changes(index)
            start = index + (index in changed)

    def _get_origin(self, index: int) -> Origin:
        return index, self._sides[FIRST].indexes[index], self._sides[SECOND].indexes[index]

    def _get_text(self, side: int, index: int | None) -> str:
        """Empty for a block that is absent."""
        return "" if index is None else self._level.outlines[side].texts[index]

    def _pair_changes(self, index: int) -> Iterator[Slot]:
        origin, base_text = self._get_origin(index), self._base.texts[index]
        first, second = (self._sides[side].changes.get(index, Change("edited", origin[side])) for side in self._sides)
        first_text, second_text = self._get_text(FIRST, first.side_index), self._get_text(SECOND, second.side_index)
        if not (first_text or second_text):
            is_moved = any(
                self._is_moved(self._level.blocks[base_text], side) or self._has_other_successor(side, index)
                for side in self._sides
            )
            self.has_conflict |= is_moved or first.action != second.action
        if base_text not in (first_text, second_text) and (first_text or second_text):
            self.has_conflict |= any(self._has_other_successor(side, index) for side in self._sides)
        if "replaced" not in (first.action, second.action):
            yield Slot(origin)
            return
        successor: Origin
        if first.action == "edited" and first_text == base_text:
            successor = None, None, second.side_index
        elif second.action == "edited" and second_text == base_text:
            successor = None, first.side_index, None
        elif first_text == second_text:
            successor = None, first.side_index, second.side_index
        else:
            self.has_conflict = True
            successor = None, None, second.side_index
        yield Slot((index, None, None))
        if successor != (None, None, None):
            yield Slot(successor)

    def _has_other_successor(self, side: int, index: int) -> bool:
        successor = self._get_text(side, self._sides[side].indexes[index])
        return self._identities.record_keys.has_other_pairing(self._base.texts[index], successor, side)

    def _interleave_insertions(self, position: int) -> list[Slot]:
        """The blocks that the sides inserted before `position`."""
        first, second = (side.insertions.get(position, []) for side in self._sides.values())
        slots: list[Slot] = []
        shared = self._match_insertions(first, second) if first and second else []
        for (i, j), (next_i, next_j) in pairwise([(-1, -1), *shared, (len(first), len(second))]):
            runs = {FIRST: first[i + 1 : next_i], SECOND: second[j + 1 : next_j]}
            unshared = [
                (self._get_sort_key(side, run, index, position), side, index)
                for side, run in runs.items()
                for index in run
            ]
            slots += (Slot((None, i, None) if side == FIRST else (None, None, i)) for _, side, i in sorted(unshared))
            if next_i < len(first):
                slots.append(Slot((None, first[next_i], second[next_j])))
        return slots

    def _match_insertions(self, first: list[int], second: list[int]) -> list[tuple[int, int]]:
        """The offsets at which two runs that were inserted at one position contain the same block.

        Equal lines among plain text may belong to different records. They match only where one run contains the
        other, or at the start of both.
        """
        old, new = ([self._get_text(side, i) for i in run] for side, run in ((FIRST, first), (SECOND, second)))
        matches: list[tuple[int, int]] = []
        i = j = 0
        differences = compute_hunks(old, new)
        if differences is None:
            return []
        for start, end, added in [*differences, (len(old), len(old), [])]:
            matches += zip(range(i, start), range(j, j + start - i), strict=True)
            i, j = end, j + start - i + len(added)
        is_contained = len(matches) == min(len(old), len(new))
        if is_contained or all(self._level.blocks[text].kind != "text" for text in old + new):
            return matches
        return [match for offset, match in enumerate(matches) if match == (offset, offset)]

    def _get_sort_key(self, side: int, run: list[int], index: int, position: int) -> tuple[int, bool, bool]:
        """Sort continuations first and headings last, so that no block moves under the other side's heading."""
        gaps, texts = self._level.outlines[side]
        starts_paragraph = run[0] > 0 and bool(gaps[run[0]])
        return -self._level.blocks[texts[index]].rank, starts_paragraph, not self._is_replaced(side, position - 1)

    def _is_replaced(self, side: int, index: int) -> bool:
        change = self._sides[side].changes.get(index)
        return change is not None and change.action == "replaced"

    def _combine_shared_additions(self, slots: list[Slot]) -> list[Slot]:
        """Give one slot to a block that both sides added, in different positions or with different contents."""
        positions: dict[int, dict[str, int]] = {FIRST: {}, SECOND: {}}
        for position, slot in enumerate(slots):
            if side := slot.adding_side:
                positions[side][self._identities[self._get_text(side, slot.origin[side])]] = position
        combined: dict[int, Slot | None] = {}
        for identity in positions[FIRST].keys() & positions[SECOND].keys():
            first, second = (slots[positions[side][identity]].origin[side] for side in (FIRST, SECOND))
            assert first is not None and second is not None
            if not self._is_same_block(first, second):
                continue
            # A copy can move to the other's position unless it would pass a block that its own side has.
            start, end = sorted(positions[side][identity] for side in (FIRST, SECOND))
            can_advance, can_retreat = (
                not any(slots[between].is_retained_by(slots[position].adding_side) for between in range(start + 1, end))
                for position in (start, end)
            )
            self.has_conflict |= not (can_advance or can_retreat)
            combined |= {start: None, end: None, (end if can_advance else start): Slot((None, first, second))}
        return [result for position, slot in enumerate(slots) if (result := combined.get(position, slot))]

    def _is_same_block(self, first: int, second: int) -> bool:
        """Whether two added blocks of one identity are the same thing, and not similar entries of a log."""
        first_text, second_text = self._get_text(FIRST, first), self._get_text(SECOND, second)
        block = self._level.blocks[first_text]
        if block.kind == "text" or first_text in self._identities.anonymous:
            return False
        if first_text != second_text and first_text.lstrip().startswith(("```", "~~~")):
            return False
        if first_text != second_text and block.kind in ("item", "field") and first_text.count("\n") == 1:
            siblings = [
                other for other in map(self._level.blocks.__getitem__, self._base.texts) if other.kind == block.kind
            ]
            if not siblings:
                return not all(is_prose(re.split("[:：]", text)[-1]) for text in (first_text, second_text))
            return all(other.is_keyed and other.label not in self._identities.repeated_labels for other in siblings)
        if self._follows_added_text(FIRST, first) or self._follows_added_text(SECOND, second):
            self.has_conflict |= block.kind != "heading"  # each may belong to the text above it
        return True

    def _follows_added_text(self, side: int, index: int) -> bool:
        texts = self._level.outlines[side].texts
        run = next((run for run in self._sides[side].insertions.values() if index in run), [])
        return any(self._level.blocks[texts[other]].kind == "text" for other in run if other < index)

    def _is_alignment_ambiguous(self, side: int, other_side: int) -> bool:
        """Whether `side` changed a line that the other side may have assigned to another record.

        Plain and repeated lines have no identity. From `a, open` to `a, done, b, open` the diff finds an insertion
        before `open`, so the other side's edit of `open` would be applied to `b`.
        """
        changes, other, base = self._sides[side].changes, self._sides[other_side], self._base.texts
        resized_ends = {hunk.end for hunk in other.hunks if abs(len(hunk.lines) - (hunk.end - hunk.start)) > 1}
        for start, end, added in self._sides[side].hunks:
            follows_replaced = self._is_replaced(other_side, start - 1) and start - 1 not in changes
            if follows_replaced and self._is_moved(self._level.blocks[base[start - 1]], other_side):
                return True
            if start == end or not self._lacks_identity(base[start]):
                continue
            is_removed = [other.indexes[index] is None for index in (start - 1, start, end - 1)]
            if (added and start in resized_ends) or (start > 0 and is_removed == [True, True, False]):
                return True
        return False

    def _lacks_identity(self, text: str) -> bool:
        block = self._level.blocks[text]
        is_repeated_field = (
            block.kind == "field" and text.count("\n") == 1 and block.label in self._identities.repeated_labels
        )
        return block.kind == "text" or is_repeated_field or text in self._identities.anonymous
