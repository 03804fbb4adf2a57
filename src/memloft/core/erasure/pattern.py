"""Matching the text to erase, and replacing it with a placeholder."""

import re
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize

import msgspec

from memloft.core import json_columns
from memloft.errors import Invalid
from memloft.model import Excerpt
from memloft.text import canonical

PLACEHOLDER = "[erased]"

_PLACEHOLDER_CANDIDATES = (PLACEHOLDER, f"({PLACEHOLDER})", f"{{{PLACEHOLDER}}}", f"|{PLACEHOLDER}|")
_MAX_EXCERPTS = 3
_CONTEXT_CHARS = 40
_SKIP_BYTES = 16 * 1024


class ErasurePattern:
    """The text, in any Unicode normalization form and with LF or CRLF line endings.

    Every match contains `substring` verbatim, so SQL can prefilter by it. It is None if no substring qualifies.
    """

    def __init__(self, text: str) -> None:
        text = normalize("NFC", text)
        if text in PLACEHOLDER or not text.strip():
            raise Invalid(f"The text must not be blank or part of '{PLACEHOLDER}'.", param="text")
        if canonical.is_combining_mark(text[0]):
            raise Invalid("The text must not start with a combining mark. Include its base character.", param="text")
        lines = re.split(r"\r?\n", text)
        substring = max(map(canonical.find_invariant_substring, lines), key=len)
        self.substring = substring or None
        self.json_substring = _escape_json(substring) or None
        self._substring_bytes = substring.encode()
        self._skip_bytes = len(self._substring_bytes) + _SKIP_BYTES
        self._longest_line_in_json = _escape_json(max(lines, key=len))
        self._line_count = len(lines)
        self._pattern = re.compile(r"\r?\n".join(map(re.escape, lines)))
        self._placeholder = _choose_placeholder(text)

    def matches_bytes(self, data: bytes | bytearray) -> bool:
        return any(self.matches_text(data[lines].decode()) for lines in self._find_candidate_ranges(data))

    def matches_text(self, text: str) -> bool:
        return self._pattern.search(normalize("NFC", text)) is not None

    def matches_json(self, document: str) -> bool:
        """Tests the longest line only, because a diff in `document` prefixes each line of the text."""
        return self._longest_line_in_json in normalize("NFC", document)

    def preview_matches(self, content: str) -> tuple[int, list[Excerpt]]:
        """The number of matches in `content`, and excerpts of the first few."""
        spans = list(canonical.find_spans(self._pattern, content))
        segments = _split_at_spans(content, spans)
        excerpts = []
        for index, (start, _) in enumerate(spans[:_MAX_EXCERPTS], 1):
            before = self._placeholder.join(segments[:index]).rpartition("\n")[2][-_CONTEXT_CHARS:]
            after = self._placeholder.join(segments[index:]).partition("\n")[0][:_CONTEXT_CHARS]
            excerpt = self.replace_in_text(before + self._placeholder + after)  # truncation can expose a base character
            excerpts.append(Excerpt(content.count("\n", 0, start) + 1, excerpt.strip()))
        return len(spans), excerpts

    def replace_in_bytes(self, data: bytes) -> bytes:
        parts: list[bytes] = []
        end = 0
        for lines in self._find_candidate_ranges(data):
            parts += data[end : lines.start], self.replace_in_text(data[lines].decode()).encode()
            end = lines.stop
        return b"".join((*parts, data[end:]))

    def replace_in_json(self, text: str) -> str:
        if self.json_substring and self.json_substring not in text:
            return text
        document = json_columns.decode_object(text)
        return (
            text if (replaced := self._replace_in_value(document)) == document else json_columns.encode_object(replaced)
        )

    def replace_in_text(self, text: str) -> str:
        if text.isascii():
            return self._pattern.sub(self._placeholder, text)
        return self._placeholder.join(_split_at_spans(text, list(canonical.find_spans(self._pattern, text))))

    def _replace_in_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.replace_in_text(value)
        if type(value) in (int, float) and self.matches_bytes(msgspec.json.encode(value)):
            return self._placeholder
        if isinstance(value, dict):
            return {self._replace_in_value(key): self._replace_in_value(item) for key, item in value.items()}
        return list(map(self._replace_in_value, value)) if isinstance(value, list) else value

    def _find_candidate_ranges(self, data: bytes | bytearray) -> Iterator[slice]:
        """Disjoint ranges of whole lines that contain every match, so that the rest is not decoded or normalized."""
        start = end = search_start = 0
        while (index := data.find(self._substring_bytes, search_start)) >= 0 and end < len(data):
            low = index
            # Skipping ahead bounds the number of iterations for a text that occurs on most lines.
            high = search_start = data.rfind(self._substring_bytes, index, index + self._skip_bytes) + 1
            for _ in range(self._line_count):
                low = max(data.rfind(b"\n", 0, low), 0)
                high = data.find(b"\n", high) + 1 or len(data)
            if low > end:
                if end:
                    yield slice(start, end)
                start = low
            end = high
        if end:
            yield slice(start, end)


def _escape_json(text: str) -> str:
    return msgspec.json.encode(text).decode()[1:-1]


def _split_at_spans(text: str, spans: list[tuple[int, int]]) -> list[str]:
    """The segments of `text` before, between and after `spans`."""
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def _choose_placeholder(text: str) -> str:
    """The first placeholder that cannot form `text` again with adjacent characters, as `[erased]` and `b` form `]b`."""
    for placeholder in _PLACEHOLDER_CANDIDATES:
        overlaps = any(
            text.startswith(placeholder[index:]) or text.endswith(placeholder[:index])
            for index in range(1, len(placeholder))
        )
        if not (overlaps or placeholder in text or text in placeholder):
            return placeholder
    raise Invalid(
        f"The text overlaps '{PLACEHOLDER}', so replacing it could form it again. Erase a part of it.", param="text"
    )
