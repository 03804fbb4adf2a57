"""Aligns one side with the base, to find the change to each block."""

import re
from collections import Counter
from functools import cached_property
from itertools import compress, count
from operator import ne
from typing import Literal, NamedTuple

from memloft.text.diff import Hunk, compute_hunks
from memloft.text.merge.identities import Identities
from memloft.text.merge.level import Level
from memloft.text.merge.outline import Outline

_WORD = re.compile(r"\w[\w.-]*")


class Change(NamedTuple):
    """The change to one block. `side_index` is its successor in the side's outline, if it has one.

    `edited`: the block has the same identity, and its content may differ. `replaced`: the blocks at its position may
    be a rewording of it, so it can be neither merged into nor treated as deleted.
    """

    action: Literal["edited", "replaced", "deleted"]
    side_index: int | None


class DiffLimitExceeded(Exception):
    """The diff exceeded its work limit."""


class Alignment:
    """`changes` are by index in the base, and `insertions` by the index in the base that they precede.

    `indexes` maps the base's indexes to the side's, with None for a block that was removed.
    """

    def __init__(self, level: Level, identities: Identities, side: Outline) -> None:
        self._level, self._identities, self._base = level, identities, level.outlines[0]
        self.outline = side
        differences = compute_hunks(
            *(list(map(identities.__getitem__, outline.texts)) for outline in (self._base, side))
        )
        if differences is None:
            raise DiffLimitExceeded
        self.hunks: list[Hunk] = differences
        self.changes: dict[int, Change] = {}
        self.insertions: dict[int, list[int]] = {}
        self.indexes: list[int | None] = []
        side_index = 0
        for start, end, added in differences:
            side_index = self._match_run(start, side_index)
            self._add_hunk(range(start, end), range(side_index, side_index + len(added)))
            side_index += len(added)
        self._match_run(len(self._base.texts), side_index)

    @property
    def is_rewrite(self) -> bool:
        """Whether the side has blocks, but none of the base's."""
        return bool(self.indexes and self.outline.texts) and self.indexes.count(None) == len(self.indexes)

    def _match_run(self, end: int, side_start: int) -> int:
        """Pair the blocks up to `end` with the side's from `side_start` on. Returns the side's next index."""
        start = len(self.indexes)
        side_end = side_start + end - start
        self.indexes += range(side_start, side_end)
        for old, new in zip(self._base, self.outline, strict=True):
            for offset in compress(count(), map(ne, old[start:end], new[side_start:side_end], strict=False)):
                self.changes[start + offset] = Change("edited", side_start + offset)
        return side_end

    def _add_hunk(self, removed: range, added: range) -> None:
        old, new = self._base.texts[removed.start : removed.stop], self.outline.texts[added.start : added.stop]
        is_replacement = bool(old and new) and self._may_be_reworded(old, new)
        successors = iter(added)
        for index in removed:
            self.changes[index] = (
                Change("replaced", next(successors, None)) if is_replacement else Change("deleted", None)
            )
        if inserted := list(successors):
            self.insertions[removed.stop] = inserted
        self.indexes += [None] * len(removed)

    def _may_be_reworded(self, old: list[str], new: list[str]) -> bool:
        """False only for named records that were replaced by unrelated ones, with other names and contents."""
        for text in old:
            block = self._level.blocks[text]
            is_keyed = block.needs_name or (block.is_keyed and block.label not in self._identities.repeated_labels)
            if text in self._identities.anonymous or not (is_keyed or text.count("\n") > 1):
                return True
        old_words, new_words = (set().union(*map(self._get_identity_words, texts)) for texts in (old, new))
        if (old_words & new_words) - self._common_words:
            return True
        shared_contents = set(map(self._get_content, old)).intersection(map(self._get_content, new))
        return any(self._content_counts[content] == 1 for content in shared_contents)

    def _get_identity_words(self, text: str) -> set[str]:
        """The words of the block's identity, excluding its key (`name` in `name: a`)."""
        return set(_WORD.findall(re.split("[:=] ", self._identities[text])[-1].casefold()))

    def _get_content(self, text: str) -> str:
        """The block's words apart from those of its identity."""
        identity_words = self._get_identity_words(text)
        return " ".join(word for word in _WORD.findall(text.casefold()) if word not in identity_words)

    @cached_property
    def _common_words(self) -> set[str]:
        """The words in the identity of every base block, such as `task` in `Task 1` and `Task 2`."""
        return (
            set.intersection(*map(self._get_identity_words, self._base.texts)) if len(self._base.texts) > 1 else set()
        )

    @cached_property
    def _content_counts(self) -> Counter[str]:
        return Counter(map(self._get_content, self._base.texts))
