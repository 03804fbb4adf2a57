"""Blocks: a line with the lines that belong to it. One grammar covers Markdown, YAML, TOML and indented JSON.

A misread block costs at most a needless conflict, so the grammar needs no file type.
"""

import re
from typing import Literal, NamedTuple

Kind = Literal["heading", "table", "row", "item", "field", "caption", "text"]

BULLET = r"(?:[-*+]|\d{1,9}[.)])(?=\s)"
# In order: ATX, TOML and INI tables, a bold line, setext.
HEADING = r"""(?:
    \#{1,6}[ \t].*\n
  | \[\[?[^][,\n]++\]\]?[ \t]*+\r?\n
  | \*\*[^*\n]++\*\*:?[ \t]*+\r?\n
  | \w[^:\n]*+\n(?:={3,}|-{3,})[ \t]*+\r?\n
)"""
TABLE_HEADER = r"\|.*\n[ \t]*+\|[ :|]*+-[ :|-]*+\r?\n"

_HEADING = re.compile(HEADING, re.VERBOSE)
_TABLE_HEADER = re.compile(rf"[ \t]*+{TABLE_HEADER}")
_ITEM = re.compile(rf"{BULLET}\s++(?:\[[ xX]\]\s++)?")
_KEY = re.compile(r"""("[^"\n]*+"|[*`]{0,2}[^\W\d][\w.'/-]*+(?: [\w.'/-]++){0,3}[*`]{0,2}) ?(?::(?=[\s*]|$)|=|：)""")
# The subject of a list item: `Ada` in `- Ada (admin)`. A leading date or time marks a log entry and is excluded.
_ITEM_SUBJECT = re.compile(r"(?!\W*\d{4}-\d\d|\W*\d\d?:\d\d).{1,80}?(?=: | \(| [-–—] )")
_IDENTIFIER_KEY = re.compile(r"\W*(?:\w+[_ -])?(?:id|name|title|key|slug)\W*", re.IGNORECASE)
_PHRASE = re.compile(r"\w\W* \W*\w|[^\x00-\u2e7f]{4}")  # two words, or four ideographs
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_CLOSING_LINE = re.compile(r"[ \t]*+(?:[]})]|```|~~~)")
_EMPTY_BRACKETS = re.compile(r"([ \t]*+)(.*[{[])([]}]\r?\n)")

_BOLD_RANK = 7
NO_RANK = 1000


class Parts(NamedTuple):
    """`head` opens a block and `tail` closes it. `body` is the next level of blocks."""

    head: str
    body: str
    tail: str

    @property
    def is_bracketed(self) -> bool:
        return bool(self.tail) and self.head.rstrip().endswith(("{", "["))

    def join(self) -> str:
        if self.is_bracketed and not self.body:
            return self.head.rstrip() + self.tail.lstrip()
        return self.head + self.body + self.tail


class Block(NamedTuple):
    """A block's classification. It is identified by `label`, or by the longer `name` if siblings share the label.

    For `status: open` they are `status` and the whole line. `is_keyed` means that the label is a key, so that
    the rest is a value. A block that `needs_name`, such as the list item `- id: 7` with more fields below it, is
    never identified by its label. `rank` is a heading's level. The kind `text` is one plain line, and `caption` is
    such a line with lines that belong to it.
    """

    kind: Kind
    label: str
    name: str
    is_keyed: bool = False
    needs_name: bool = False
    rank: int = NO_RANK

    @property
    def naming_line(self) -> str:
        """The stripped line by which the block is recognized elsewhere in a document."""
        return self.name.rpartition("\n")[2] if self.needs_name else self.name.partition("\n")[0]


def split_parts(text: str) -> Parts:
    if header := _HEADING.match(text) or _TABLE_HEADER.match(text):
        return Parts(header[0], text[header.end() :], "")
    if empty := _EMPTY_BRACKETS.fullmatch(text):
        indent, opening, closing = empty.groups()
        return Parts(indent + opening + closing[1:], "", indent + closing)
    head_end, tail_start = text.find("\n") + 1, text.rfind("\n", 0, -1) + 1
    indent_width = len(text) - len(text.lstrip(" \t"))
    closing = _CLOSING_LINE.match(text, tail_start) if tail_start else None
    if closing and len(closing[0]) - len(closing[0].lstrip(" \t")) == indent_width:
        return Parts(text[:head_end], text[head_end:tail_start], text[tail_start:])
    return Parts(text[:head_end], text[head_end:], "")


def split_cells(row: str) -> list[str]:
    """Split `row` at each unescaped `|`. The text outside the outer borders is included, so the split is lossless."""
    return _CELL_BORDER.split(row)


def is_identifier_key(key: str) -> bool:
    return _IDENTIFIER_KEY.fullmatch(key) is not None


def is_prose(line: str) -> bool:
    """Whether `line` is a phrase, and not a field or a single value."""
    bullet = _ITEM.match(line := line.strip())
    content = line[bullet.end() :] if bullet else line
    return not _KEY.match(content) and _PHRASE.search(content) is not None


def parse_fields(record: str) -> dict[str, str]:
    """The keys and values in a record's first lines. A repeated key has its first value."""
    lines = (line.strip().removeprefix("- ").removesuffix(",") for line in record.split("\n", 50)[:50])
    fields: dict[str, str] = {}
    for line in lines:
        if key := _KEY.match(line):
            fields.setdefault(key[1].strip('"*`'), line[key.end() :].strip())
    return fields


def classify_block(text: str, *, in_array: bool) -> Block:
    """`in_array` means that `text` is an element of a JSON array."""
    line, _, rest = text.partition("\n")
    line = line.strip()
    if line.startswith("|"):
        if _TABLE_HEADER.match(text):
            return Block("table", "|".join(map(str.strip, split_cells(line))), line)
        return Block("row", line, line, needs_name=True)
    if heading := _HEADING.match(text):
        name = f"{line}\n{_find_record_name(text[heading.end() :])}"
        return Block("heading", line, name, needs_name=line.startswith("[["), rank=get_heading_rank(text))
    if line in ("{", "[", "-", "{}", "[]"):
        return Block("item", line[0], f"{line[0]}\n{_find_record_name(rest)}", needs_name=in_array or line == "-")

    bullet = _ITEM.match(line)
    content = line[bullet.end() :] if bullet else line
    key = _KEY.match(content) or (bullet and _ITEM_SUBJECT.match(content))
    kind: Kind = "item" if bullet or in_array else "field" if key else "caption" if rest else "text"
    label = ("- " if bullet else "") + (key[key.lastindex or 0] if key else content)
    if not rest:
        return Block(kind, label, line, bool(key or (bullet and "[" in bullet[0])))  # a checkbox is a value too
    if key and content[key.end() :].strip() not in ("", "{", "[", "|", ">"):  # the first field of a record
        return Block(kind, label, _find_record_name(text), True, needs_name=True)
    return Block(kind, label, f"{line}\n{_find_record_name(rest)}", bool(key))


def get_heading_rank(text: str) -> int:
    """A heading contains those of a higher rank that follow it. `NO_RANK` if the block is not a heading."""
    if not (heading := _HEADING.match(text)):
        return NO_RANK
    if text.startswith("#"):
        return len(text) - len(text.lstrip("#"))
    if text.startswith("["):
        return _BOLD_RANK + 1 + heading[0].count(".")
    return _BOLD_RANK if text.startswith("*") else 1 if heading[0].rstrip().endswith("=") else 2


def _find_record_name(body: str) -> str:
    """The line that is likeliest to distinguish a record from its siblings: a field such as `id`, or else the first."""
    lines = [line.strip().removesuffix(",") for line in body.split("\n", 50)[:50] if line.strip()]
    identifiers = (line for line in lines if (key := _KEY.match(line.removeprefix("- "))) and is_identifier_key(key[1]))
    return next(identifiers, "".join(lines[:1]))
