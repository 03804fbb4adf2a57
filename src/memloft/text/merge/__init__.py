"""The three-way merge used by undo, sync and the console. Ambiguous changes are reported as a conflict.

A line diff aligns repeated lines such as `status: open` across records, and so applies an edit to the wrong record.
This merge works on the structure of the text instead:

    window      the region that a side changed
    blocks      what a line, a section, a list item or a table row is
    outline     a text as a list of sibling blocks
    records     groups of blocks that no heading or indentation delimits
    level       the outlines of one block's children in all three versions
    identities  what identifies each sibling across the versions
    alignment   what one side did to each sibling
    pairing     both sides' changes in one sequence
    document    the result, descending only into a block that both sides changed
    gaps        the blank lines between the blocks of the result
"""

from memloft.text.merge.document import DocumentMerge
from memloft.text.merge.window import BlockIndex, find_window

__all__ = ["BlockIndex", "merge", "merge_preferring_second"]

_BOM = "\ufeff"


def merge(
    base: str, first: str, second: str, *, keep_headings_in_use: bool = False, blocks: BlockIndex | None = None
) -> str | None:
    """Both sides' changes to `base`, or None if they conflict or exceed the diff's work limit.

    Blocks that both sides inserted at one position are all included, `first`'s first, without duplicates.
    Adding to a section that the other side deleted is a conflict. With `keep_headings_in_use`, a section that `first`
    deleted is retained, with only its heading and the list items, rows or text that `second` added.
    Merges with similar bases are faster if they share `blocks`.
    """
    text, has_conflict = _merge_texts(base, first, second, keep_headings_in_use, blocks or BlockIndex())
    return None if has_conflict else text


def merge_preferring_second(base: str, first: str, second: str) -> str:
    """Both sides' changes, with `second`'s text wherever they conflict. For a person to review."""
    return _merge_texts(base, first, second, False, BlockIndex())[0]


def _merge_texts(
    base: str, first: str, second: str, keep_headings_in_use: bool, blocks: BlockIndex
) -> tuple[str, bool]:
    if first in (base, second):
        return second, False
    if second == base:
        return first, False
    if any(has_bom := [text.startswith(_BOM) for text in (base, first, second)]):
        base, first, second = (text.removeprefix(_BOM) for text in (base, first, second))
        merged, has_conflict = _merge_texts(base, first, second, keep_headings_in_use, blocks)
        return _BOM * (has_bom[2] if has_bom[0] == has_bom[1] else has_bom[1]) + merged, has_conflict
    texts = (base, first, second)
    base_end, first_end, second_end = (_find_missing_line_end(text, texts) for text in texts)
    window = find_window((base + base_end, first + first_end, second + second_end), blocks)
    document = DocumentMerge(window.versions, keep_headings_in_use)
    merged = window.expand(document.merge())

    if base_end and first_end and second_end:
        return merged.removesuffix(second_end), document.has_conflict
    # Otherwise the last line stays unterminated only if a side wrote it so.
    last_line = _get_last_line(merged)
    unterminated = [
        (_get_last_line(text), end)
        for text, end in ((first, first_end), (second, second_end))
        if end and _get_last_line(text) + end == last_line
    ]
    if len(unterminated) == 2 or (unterminated and unterminated[0] != (_get_last_line(base), base_end)):
        merged = merged.removesuffix(unterminated[0][1])
    return merged, document.has_conflict


def _get_last_line(text: str) -> str:
    return text[text.rfind("\n", 0, -1) + 1 :]


def _find_missing_line_end(text: str, versions: tuple[str, ...]) -> str:
    """The line ending to append to an unterminated last line, so that terminating it does not count as an edit."""
    if not text or text.endswith("\n"):
        return ""
    candidates = ((stem, end) for stem in (_get_last_line(text), "") for end in ("\r\n", "\n"))
    return next((end for stem, end in candidates if any(stem + end in version for version in versions)), "\n")
