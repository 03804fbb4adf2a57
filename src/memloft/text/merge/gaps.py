"""Choosing the gaps (blank lines and rulers) between merged blocks, which may come from different sides."""

from collections.abc import Sequence

from memloft.text.merge.outline import Outline

# A block's index in the base, the first and the second version; None where it is absent.
Origin = tuple[int | None, int | None, int | None]


class GapChooser:
    """`dropped` are the blocks that are not in the result. `default` is used where no version has two blocks."""

    def __init__(self, outlines: Sequence[Outline], dropped: Sequence[Origin], default: str) -> None:
        self._default = default
        self._versions = [(outline, {origin[v] for origin in dropped}) for v, outline in enumerate(outlines)]

    def choose_leading_gap(self, origin: Origin) -> str:
        gaps = [outline.gaps[0] if outline.texts else None for outline, _ in self._versions]
        origin_gaps = [gap if index == 0 else None for gap, index in zip(gaps, origin, strict=True)]
        return _choose_changed(origin_gaps if 0 in origin[1:] else gaps) or ""

    def choose_trailing_gap(self, last_text: str) -> str:
        """A version that ends in the bare heading of `last_text` is ignored: its gap is the one below the heading."""
        gaps = [
            gaps[-1] if texts and (texts[-1] == last_text or not last_text.startswith(texts[-1] + gaps[-1])) else None
            for (gaps, texts), _ in self._versions
        ]
        return _choose_changed(gaps) or ""

    def choose_inner_gap(self, previous: Origin, following: Origin) -> str:
        """The gap between `previous` and `following` in a version where they are adjacent.

        Otherwise, the shorter of the gap after `previous` and the gap before `following`.
        """
        shared = [
            outline.gaps[after] if before is not None and after == before + 1 else None
            for (outline, _), before, after in zip(self._versions, previous, following, strict=True)
        ]
        if (gap := _choose_changed(shared)) is not None:
            return gap
        adjacent_gaps = [self._find_adjacent_gap(previous, 1), self._find_adjacent_gap(following, -1)]
        if known := [gap for gap in adjacent_gaps if gap is not None]:
            return min(known, key=len)
        typical = (outline.gaps[1] for outline, _ in self._versions if len(outline.texts) > 1)
        return next(typical, self.choose_trailing_gap("") or self._default)

    def _find_adjacent_gap(self, origin: Origin, step: int) -> str | None:
        """The widest gap between a block and its next remaining neighbour in the direction `step`."""
        candidates: list[str | None] = []
        for (outline, dropped), index in zip(self._versions, origin, strict=True):
            gaps = []
            while index is not None and 0 <= index + step < len(outline.texts):
                gaps.append(outline.gaps[max(index, index + step)])
                index = index + step if index + step in dropped else None
            candidates.append(max(gaps, key=len, default=None))
        return _choose_changed(candidates)


def _choose_changed(gaps: Sequence[str | None]) -> str | None:
    """Return the longest side gap that differs from the base gap, `gaps[0]`, or else the base gap."""
    base, *sides = gaps
    return max((gap for gap in sides if gap is not None and gap != base), key=len, default=base)
