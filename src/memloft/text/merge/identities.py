"""What identifies each sibling across the three versions."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from memloft.text.merge.blocks import is_identifier_key, is_prose, parse_fields, split_cells
from memloft.text.merge.level import Level

_NUMBER_OR_DATE = re.compile(r"[\d\W_TZ]*")


class Identities(dict[str, str]):
    """For each block's text, the first of its label, its name and its text that no version has twice.

    Table rows and other records with fields are named by the field that `RecordKeys` chooses.
    """

    def __init__(self, level: Level) -> None:
        counts = [Counter(outline.texts) for outline in level.outlines]
        blocks = {text: level.blocks[text] for version in counts for text in version}
        self.record_keys = RecordKeys(level)
        self.repeated_labels = _find_repeats(counts, {text: block.label for text, block in blocks.items()})
        unusable_labels = self.repeated_labels | {block.label for block in blocks.values() if block.needs_name}
        names = {text: block.name for text, block in blocks.items() if block.label in unusable_labels}
        names |= self.record_keys.names
        repeated_names = _find_repeats(counts, names)
        self.anonymous = {text for text, name in names.items() if name in repeated_names or name == text}
        for text, block in blocks.items():
            self[text] = text if text in self.anonymous else names.get(text, block.label)
        self |= dict.fromkeys(_find_document_titles(level), "#")


class RecordKeys:
    """The fields that could identify the records of a level: those whose values no version has twice.

    `names` has each record's value of the best candidate key, or its whole text if no key is reliable.
    """

    def __init__(self, level: Level) -> None:
        records = {text for outline in level.outlines for text in outline.texts if level.blocks[text].needs_name}
        parsed = {text: fields for text in records if (fields := _parse_record(level, text))}
        self._versions = [[text for text in outline.texts if text in parsed] for outline in level.outlines]
        self._fields = {text: parsed[text] for version in self._versions for text in version}
        keys = list(dict.fromkeys(key for fields in self._fields.values() for key in fields))
        self._candidates = [key for key in keys if all(self._is_unique(key, version) for version in self._versions)]
        self._is_sorted = len(keys) > 2 and keys == sorted(keys) and not level.columns
        self.names = {text: self._choose_name(text, fields) for text, fields in self._fields.items()}

    def _is_unique(self, key: str, texts: list[str]) -> bool:
        values = [fields[key] for text in texts if key in (fields := self._fields[text])]
        return len(set(values)) == len(values)

    def _choose_name(self, text: str, fields: dict[str, str]) -> str:
        """Prefer an identifier key, then the first non-numeric field unless the keys are sorted.

        A number or a date may be a mere sequence number, and alphabetical order does not indicate the primary key.
        """
        usable = [key for key in self._candidates if key in fields]
        identifiers = sorted(filter(is_identifier_key, usable), key=lambda key: key.casefold() != "id")
        fallback_keys = [] if self._is_sorted else [key for key in usable if not _NUMBER_OR_DATE.fullmatch(fields[key])]
        return next((f"{key}: {fields[key]}" for key in identifiers + fallback_keys), text)

    def has_other_pairing(self, old: str, new: str, side: int) -> bool:
        """Whether another field would pair the base's record `old`, or its successor `new`, as well or better.

        `new` is empty if the side has no record of that name. Always False if the first candidate key is an identifier.
        """
        if old not in self._fields or any(map(is_identifier_key, self._candidates[:1])):
            return False
        threshold = self._count_equal_fields(old, new) if new else len(self._fields[old]) - 1
        return any(
            self._count_equal_fields(text, alternative) >= threshold
            for text, partner, version in ((old, new, side), (new, old, 0))
            for field in self._fields.get(text, {}).items()
            if (alternative := self._records_by_field[version].get(field, partner)) != partner
            and alternative not in self._unchanged[side]
        )

    def _count_equal_fields(self, text: str, other: str) -> int:
        return len(self._fields[text].items() & self._fields.get(other, {}).items())

    @cached_property
    def _records_by_field(self) -> list[dict[tuple[str, str], str]]:
        return [
            {field: text for text in version for field in self._fields[text].items() if field[0] in self._candidates}
            for version in self._versions
        ]

    @cached_property
    def _unchanged(self) -> list[set[str]]:
        return [set(version).intersection(self._versions[0]) for version in self._versions]


def _parse_record(level: Level, text: str) -> dict[str, str]:
    if level.blocks[text].kind != "row":
        return parse_fields(text)
    cells = [cell.strip() for cell in split_cells(text)[1:-1]]
    return {
        level.columns[index] if index < len(level.columns) else str(index): cell for index, cell in enumerate(cells)
    }


def _find_repeats(counts: Iterable[Counter[str]], values: dict[str, str]) -> set[str]:
    repeats = set()
    for version in counts:
        seen = set()
        for text, occurrences in version.items():
            if (value := values.get(text)) is not None:
                if occurrences > 1 or value in seen:
                    repeats.add(value)
                seen.add(value)
    return repeats


def _find_document_titles(level: Level) -> list[str]:
    """Each version's only top-level section, if a shared subheading or sentence shows that it was renamed."""
    titles = [[text for text in outline.texts if level.blocks[text].rank == 1] for outline in level.outlines]
    if any(len(version) != 1 for version in titles) or len({level.blocks[text].label for [text] in titles}) == 1:
        return []
    shared_lines = set.intersection(*(set(text.split("\n")[1:]) for [text] in titles))
    return [text for [text] in titles] if any(line[:1] == "#" or is_prose(line) for line in shared_lines) else []
