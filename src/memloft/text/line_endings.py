"""Restores the line endings that a browser's `textarea` normalizes."""

import re

from memloft.text.diff import Hunk, compute_hunks, split_lines

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_CR_LINE_ENDING = re.compile(r"\r\n?")


def restore_line_endings(original: str, submitted: str) -> str:
    """Give unedited lines their ending in `original`, and edited lines its most common ending."""
    result = _LINE.findall(original)
    submitted_lines = split_lines(_CR_LINE_ENDING.sub("\n", submitted))
    hunks = compute_hunks(split_lines(_CR_LINE_ENDING.sub("\n", original)), submitted_lines)
    line_ending = "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n"
    for hunk in reversed([Hunk(0, len(result), submitted_lines)] if hunks is None else hunks):
        result[hunk.start : hunk.end] = [line.replace("\n", line_ending) for line in hunk.lines]
    return "".join(result)
