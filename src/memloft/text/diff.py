"""Line diffs by Myers's algorithm, with a bound on the running time."""

from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import compress, count
from typing import NamedTuple, cast

_MAX_SEARCH_STEPS = 150_000  # enough for hundreds of edits to lines that both texts contain
_MAX_HUNKS = 10_000
_CONTEXT_LINES = 3

type _Run = tuple[int, int, int]  # consecutive matching lines: old index, new index, length
type _RunList = tuple[_Run, _RunList] | None  # a linked list, last run first
_UNREACHED: tuple[int, _RunList] = (-1, None)


class Hunk(NamedTuple):
    """Lines `start` up to `end` of the old text become `lines`."""

    start: int
    end: int
    lines: list[str]


def split_lines(text: str) -> list[str]:
    """Return the lines with their line endings. Unlike in `str.splitlines`, only a line feed ends a line."""
    return StringIO(text, newline="\n").readlines()


def compute_hunks(old: list[str], new: list[str]) -> list[Hunk] | None:
    """Return a minimal edit from `old` to `new`, or None if it exceeds `_MAX_SEARCH_STEPS` or `_MAX_HUNKS`."""
    # A line that only one side has cannot match. Filtering such lines out makes most searches trivial.
    line_codes = {line: chr(code) for code, line in enumerate(set(old).intersection(new))}
    (old_indexes, old_codes), (new_indexes, new_codes) = (
        _encode_common_lines(old, line_codes),
        _encode_common_lines(new, line_codes),
    )
    if (runs := _find_common_runs(old_codes, new_codes)) is None:
        return None
    hunks = []
    old_next = new_next = 0
    for old_index, new_index, length in _split_into_contiguous_runs(runs, old_indexes, new_indexes):
        if old_index != old_next or new_index != new_next:
            hunks.append(Hunk(old_next, old_index, new[new_next:new_index]))
            if len(hunks) > _MAX_HUNKS:
                return None
        old_next, new_next = old_index + length, new_index + length
    if old_next < len(old) or new_next < len(new):
        hunks.append(Hunk(old_next, len(old), new[new_next:]))
    return hunks


def _encode_common_lines(lines: list[str], line_codes: dict[str, str]) -> tuple[Sequence[int], str]:
    """Return the indexes of the `lines` that are in `line_codes`, and a string with one code for each."""
    codes = list(map(line_codes.get, lines))
    if all(codes):
        return range(len(lines)), "".join(cast(list[str], codes))
    return list(compress(count(), codes)), "".join(filter(None, codes))


def _split_into_contiguous_runs(
    runs: list[_Run], old_indexes: Sequence[int], new_indexes: Sequence[int]
) -> Iterator[_Run]:
    """Map `runs` to indexes in the full texts, bisecting each until it spans no line that was filtered out."""
    stack = runs[::-1]
    while stack:
        x, y, length = stack.pop()
        last = length - 1
        if old_indexes[x + last] - old_indexes[x] == last == new_indexes[y + last] - new_indexes[y]:
            yield old_indexes[x], new_indexes[y], length
        else:
            half = length // 2
            stack += (x + half, y + half, length - half), (x, y, half)


def _find_common_runs(a: str, b: str) -> list[_Run] | None:
    """Myers's O(ND) search, on one character for each line."""
    # For each diagonal x - y: the furthest x reached, and the runs on the path to it.
    furthest: dict[int, tuple[int, _RunList]] = {1: (0, None)}
    step_count = 0
    for edit_count in range(len(a) + len(b) + 1):
        for diagonal in range(
            max(-edit_count, edit_count - 2 * len(b)), min(edit_count, 2 * len(a) - edit_count) + 1, 2
        ):
            x, runs = furthest.get(diagonal + 1, _UNREACHED)
            left, left_runs = furthest.get(diagonal - 1, _UNREACHED)
            if left >= x:
                x, runs = left + 1, left_runs
            y = x - diagonal
            if x < len(a) and y < len(b) and a[x] == b[y]:
                length = _measure_run(a, x, b, y)
                runs = ((x, y, length), runs)
                x, y = x + length, y + length
                step_count += 2 * length.bit_length() + length // 2048  # the cost of `_measure_run`
            if x >= len(a) and y >= len(b):
                return list(_iterate_runs(runs))[::-1]
            if (step_count := step_count + 1) > _MAX_SEARCH_STEPS:
                return None
            furthest[diagonal] = (x, runs)
    return None


def _iterate_runs(runs: _RunList) -> Iterator[_Run]:
    while runs:
        run, runs = runs
        yield run


def _measure_run(a: str, x: int, b: str, y: int) -> int:
    """Return the length of the match at `a[x]` and `b[y]`, by exponential search to minimize Python iterations."""
    length, step = 1, 1
    while step:
        if x + length + step <= len(a) and b.startswith(a[x + length : x + length + step], y + length):
            length += step
            step *= 4
        else:
            step //= 4
    return length


def format_unified_diff(old_text: str, new_text: str) -> str:
    """The hunks of a unified diff, without the two file header lines."""
    old, new = split_lines(old_text), split_lines(new_text)
    hunks = compute_hunks(old, new)
    output: list[str] = []
    line_offset = 0
    for group in _group_adjacent_hunks([Hunk(0, len(old), new)] if hunks is None else hunks):
        start, end = max(group[0].start - _CONTEXT_LINES, 0), min(group[-1].end + _CONTEXT_LINES, len(old))
        added_count = sum(len(hunk.lines) - (hunk.end - hunk.start) for hunk in group)
        old_range = _format_range(start, end - start)
        new_range = _format_range(start + line_offset, end - start + added_count)
        output.append(f"@@ -{old_range} +{new_range} @@\n")
        line_offset += added_count
        for hunk in group:
            output += _prefix_lines(" ", old[start : hunk.start]) + _prefix_lines("-", old[hunk.start : hunk.end])
            output += _prefix_lines("+", hunk.lines)
            start = hunk.end
        output += _prefix_lines(" ", old[start:end])
    return "".join(output)


def truncate_diff(diff: str, max_chars: int) -> str:
    """The leading whole lines of `diff` that fit in `max_chars`."""
    return diff[: diff.rfind("\n", 0, max_chars) + 1]


def _group_adjacent_hunks(hunks: list[Hunk]) -> list[list[Hunk]]:
    groups: list[list[Hunk]] = []
    for hunk in hunks:
        if not groups or hunk.start - groups[-1][-1].end > 2 * _CONTEXT_LINES:
            groups.append([])
        groups[-1].append(hunk)
    return groups


def _format_range(start: int, length: int) -> str:
    return f"{start + bool(length)},{length}"


def _prefix_lines(prefix: str, lines: Sequence[str]) -> list[str]:
    return [prefix + line if line[-1] == "\n" else f"{prefix}{line}\n\\ No newline at end of file\n" for line in lines]
