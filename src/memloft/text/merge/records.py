"""Records that neither a heading nor indentation marks: fields in a paragraph, or below a line of plain text."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from memloft.text.merge.blocks import Block, is_identifier_key
from memloft.text.merge.outline import Outline, group_blocks


class RecordRules:
    """Which keys begin a record, learned from all versions so that each is grouped alike.

    `first_keys` begin a paragraph of fields, as `name` does before `status: open`. `captioned_keys` follow a line of
    plain text that names them. A log of `ada: …` and `bob: …` lines has neither.
    """

    def __init__(self, outlines: Sequence[Outline], blocks: Mapping[str, Block], *, is_titled: bool) -> None:
        self._blocks, self._is_titled = blocks, is_titled
        self.first_keys = self._find_first_keys(outlines)
        self.captioned_keys = self._find_captioned_keys(outlines)

    def group(self, outline: Outline) -> Outline:
        if not (self.first_keys or self.captioned_keys):
            return outline
        starts: list[int] = []
        for index in range(len(outline.texts)):
            if not (starts and self._continues_record(outline, starts[-1], index)):
                starts.append(index)
        return group_blocks(outline, starts)

    def _continues_record(self, outline: Outline, start: int, index: int) -> bool:
        opener, block = self._blocks[outline.texts[start]], self._blocks[outline.texts[index]]
        if outline.gaps[index] or block.kind == "heading" or block.label in self.first_keys:
            return False
        if opener.kind == "text":
            return block.label in self.captioned_keys if index == start + 1 else block.is_keyed
        return opener.kind == "field" and opener.label in self.first_keys

    def _find_first_keys(self, outlines: Sequence[Outline]) -> set[str]:
        """Return the keys that begin several paragraphs, or a paragraph with an identifier field such as `id`.

        A key that always precedes other fields also qualifies if it repeats, or if its value changes without a title.
        """
        keys, repeated_keys, lone_keys = set[str](), set[str](), set[str]()
        first_lines = defaultdict[str, set[str]](set)
        leading_keys = []
        for outline in outlines:
            paragraph_keys = set()
            opening_key = None
            for gap, previous, block, following in self._iterate_keyed_lines(outline):
                key = block.label
                if following is None or following.kind != "field" or following.label == key:
                    lone_keys.add(key)
                if key in paragraph_keys:
                    (repeated_keys if previous else keys).add(key)
                if previous is None and block.kind == "field":
                    paragraph_keys.add(key)
                    first_lines[key].add(block.name)
                if previous is None:
                    opening_key = key if block.kind == "field" and (gap or not self._is_titled) else None
                if opening_key and block.kind == "field" and is_identifier_key(key):
                    keys.add(opening_key)
            leading_keys.append(paragraph_keys)
        always_leading = set.intersection(*filter(None, leading_keys), set(first_lines))
        changed_keys = {key for key, lines in first_lines.items() if len(lines) > 1 and not self._is_titled}
        return keys | (((repeated_keys | changed_keys) & always_leading) - lone_keys)

    def _find_captioned_keys(self, outlines: Sequence[Outline]) -> set[str]:
        """Keys of the base that always follow plain text. Under a title, which is their caption, they must repeat."""
        counts = [Counter[str]() for _ in outlines]
        uncaptioned = set()
        for outline, version_counts in zip(outlines, counts, strict=True):
            for _, previous, block, _ in self._iterate_keyed_lines(outline):
                version_counts[block.label] += 1
                if previous is None or previous.kind != "text":
                    uncaptioned.add(block.label)
        keys = counts[0].keys() - uncaptioned
        return {key for key in keys if not self._is_titled or any(version[key] > 1 for version in counts)}

    def _iterate_keyed_lines(self, outline: Outline) -> Iterator[tuple[str, Block | None, Block, Block | None]]:
        """Yield (gap, previous, block, following) for each keyed line. Neighbours in another paragraph are None."""
        gaps, texts = outline
        for index, text in enumerate(texts):
            if self._blocks[text].is_keyed and text.count("\n") == 1:
                previous = self._blocks[texts[index - 1]] if index and not gaps[index] else None
                has_following = index + 1 < len(texts) and not gaps[index + 1]
                yield (
                    gaps[index],
                    previous,
                    self._blocks[text],
                    self._blocks[texts[index + 1]] if has_following else None,
                )
