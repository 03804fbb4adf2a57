"""The line diff, and the three-way merge on top of it."""

import re
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memloft.text.diff import compute_hunks, format_unified_diff, split_lines
from memloft.text.merge import merge, merge_preferring_second

CONFLICT = None


def to_lines(letters):
    """Return a text with one line for each of `letters`."""
    return letters and "".join(f"{letter}\n" for letter in letters)


# base, first, second, result
LINE_CASES = {
    "one side changed": ("abc", "aXc", "abc", "aXc"),
    "distant edits": ("abcde", "Xbcde", "abcdY", "XbcdY"),
    "adjacent edits": ("abc", "Xbc", "aYc", "XYc"),
    "a deletion beside an edit": ("abc", "bc", "aYc", "Yc"),
    "an addition before an edit": ("abc", "aXbc", "aYc", "aXYc"),
    "an addition after an edit": ("ab", "aX", "abY", "aXY"),
    "an addition among deleted lines": ("abcd", "ad", "abYcd", "aYd"),
    "both append": ("a", "aX", "aY", "aXY"),
    "both prepend": ("a", "Xa", "Ya", "XYa"),
    "both fill an empty file": ("", "X", "Y", "XY"),
    "additions with a common prefix": ("a", "aSX", "aSY", "aSXY"),
    "additions with a common suffix": ("a", "aXS", "aYS", "aXSYS"),
    "one addition contains the other": ("a", "aS", "aXSY", "aXSY"),
    "the same line added at two positions": ("ab", "Sab", "abS", "SabS"),
    "the same edit, and another": ("abc", "Xbc", "XbY", "XbY"),
    "the same edit, and an append": ("ab", "aX", "aXY", "aXY"),
    "one deletion contains the other": ("abcd", "ad", "abd", "ad"),
    "deletions that overlap in part": ("abcd", "ad", "ab", CONFLICT),
    "an edit of a line that may now belong to added ones": ("ab", "aXYb", "aZ", CONFLICT),
    "one line edited differently": ("abc", "aXc", "aYc", CONFLICT),
    "overlapping edits": ("abcd", "aXd", "abY", CONFLICT),
    "an edit of a deleted line": ("abc", "ac", "aYc", CONFLICT),
    "an edit in an emptied file": ("abc", "", "aYc", CONFLICT),
    "a moved line that was deleted": ("abcd", "bcda", "bcd", CONFLICT),
}


@pytest.mark.parametrize("case", LINE_CASES)
def test_plain_lines_merge_unless_the_edits_touch_or_are_ambiguous(case):
    *versions, expected = map(to_lines, LINE_CASES[case])
    assert merge(*versions) == expected


TABLE = "| task | status | owner |/|-|-|-|/"
# base, first, second, result; with a slash for each line feed
STRUCTURE_CASES = {
    "an edit of a field that another record repeats": (
        "## deploy/status: open//",
        "## deploy/status: done//## drop-db/status: open//",
        "## deploy/status: approved//",
        CONFLICT,
    ),
    "a deleted record whose value another took": (
        "## a/status: done/## b/status: open/",
        "## a/status: open/",
        "## a/status: done/",
        "## a/status: open/",
    ),
    "the same with plain values": ("## a/done/## b/open/", "## a/open/", "## a/done/", "## a/open/"),
    "the same with setext headings": ("a/===/done/b/===/open/", "a/===/open/", "a/===/done/", "a/===/open/"),
    "the same with bold headings": ("**a**/done/**b**/open/", "**a**/open/", "**a**/done/", "**a**/open/"),
    "a field of a replaced record": (
        "name: a/status: open/",
        "name: b/status: open/",
        "name: a/status: done/",
        CONFLICT,
    ),
    "a field added to a deleted record": ("## a/x: 1/## b/x: 1/", "## a/x: 1/", "## a/x: 1/## b/x: 1/y: 2/", CONFLICT),
    "one field added with two values": ("## a/x: 1/", "## a/y: 2/x: 1/", "## a/x: 1/y: 3/", CONFLICT),
    "an item and a section appended": ("## a/- x/", "## a/- x//## b/- z/", "## a/- x/- y/", "## a/- x/- y//## b/- z/"),
    "a line and a first section appended": ("x/", "x/## b/z/", "x/y/", "x/y/## b/z/"),
    "a line appended to text that got a heading": ("x/", "# T/x/", "x/y/", CONFLICT),
    "both start the list of one day": ("# Log/", "# Log/## Mon/- a/", "# Log/## Mon/- b/", "# Log/## Mon/- a/- b/"),
    "log entries with one prefix": ("- a/", "- a/- note: x/", "- a/- note: y/", "- a/- note: x/- note: y/"),
    "dated log entries": ("", "- 2027-01-08 x/", "- 2027-01-08 y/", "- 2027-01-08 x/- 2027-01-08 y/"),
    "one item added in two positions": ("- a/", "- b/- a/", "- a/- b/", CONFLICT),
    "one item among others added": ("- a/", "- a/- x/- b/", "- a/- y/- b/", "- a/- x/- y/- b/"),
    "an item moved to two sections": (
        "## To do/- a/## Done/## Dropped/",
        "## To do/## Done/- a/## Dropped/",
        "## To do/## Done/## Dropped/- a/",
        CONFLICT,
    ),
    "a section renamed twice": ("## x/## a/long text/", "## x/## b/long text/", "## x/## c/long text/", CONFLICT),
    "an item reworded twice": ("- x/- Likes tea/", "- x/- Likes jam/", "- x/- Likes mud/", CONFLICT),
    "an item moved and deleted": ("## To do/- a/## Done/", "## To do/## Done/- a/", "## To do/## Done/", CONFLICT),
    "renumbered rows": (
        "|#|task|status|/|-|-|-|/|1|deploy|open|/",
        "|#|task|status|/|-|-|-|/|1|drop-db|open|/|2|deploy|open|/",
        "|#|task|status|/|-|-|-|/|1|deploy|approved|/",
        CONFLICT,
    ),
    "sorted keys without a known identifier": (
        "- owner: ops/  status: open/  task: deploy/",
        "- owner: ops/  status: open/  task: drop-db/",
        "- owner: ops/  status: approved/  task: deploy/",
        CONFLICT,
    ),
    "a first field that does not identify its record": (
        "- team: ops/  job: deploy/  status: open/",
        "- team: dev/  job: deploy/  status: open/- team: ops/  job: drop-db/  status: open/",
        "- team: ops/  job: deploy/  status: approved/",
        CONFLICT,
    ),
    "a replaced record that is named last": ("x: 1/name: a/", "x: 1/name: b/", "x: 2/name: a/", CONFLICT),
    "a renamed title": ("# A/## s/- x/", "# B/## s/- x/", "# A/## s/- x/- y/", "# B/## s/- x/- y/"),
    "a removed byte-order mark": ("\ufeff# A/x: 1/", "# A/x: 1/", "\ufeff# A/x: 2/", "# A/x: 2/"),
    "entries of one date": ("", "- 2027-01-08: x/", "- 2027-01-08: y/", "- 2027-01-08: x/- 2027-01-08: y/"),
    "entries of one writer": ("", "ada: did x/", "ada: did y/", "ada: did x/ada: did y/"),
    "two code blocks": ("", "```/x/```/", "```/y/```/", "```/x/```/```/y/```/"),
    "two checkboxes checked": ("- [ ] a/- [ ] b/", "- [x] a/- [ ] b/", "- [ ] a/- [x] b/", "- [x] a/- [x] b/"),
    "two cells of a row": (TABLE + "|a|1|x|/", TABLE + "|a|2|x|/", TABLE + "|a|1|y|/", TABLE + "|a|2|y|/"),
    "a row and a column added": ("|a|/|-|/|1|/", "|a|b|/|-|-|/|1|2|/", "|a|/|-|/|1|/|3|/", CONFLICT),
    "front matter and body": (
        "---/t: a/u: 1/---/x/",
        "---/t: b/u: 1/---/x/",
        "---/t: a/u: 1/---/x/y/",
        "---/t: b/u: 1/---/x/y/",
    ),
    "a comment in code is no heading": ("```/# a/x/```/", "```/# a/X/```/", "```/# a/x/```/y/", "```/# a/X/```/y/"),
    "a paragraph keeps its blank line": ("a//b/c/", "a//c/", "a//b/d/c/", "a//d/c/"),
    "JSON numbers": ("[/  1,/  2/]/", "[/  1,/  2,/  3/]/", "[/  1,/  2,/  4/]/", "[/  1,/  2,/  3,/  4/]/"),
    "an emptied YAML list": ("- a/", "[]/", "- a/- b/", CONFLICT),
}


@pytest.mark.parametrize("case", STRUCTURE_CASES)
def test_an_edit_stays_in_its_record(case):
    *versions, expected = (text and text.replace("/", "\n") for text in STRUCTURE_CASES[case])
    assert merge(*versions) == expected


@pytest.mark.parametrize(
    ("base", "second", "expected"),
    [
        ("# Log/- a/", "# Log/- a/- b/", "# Log/- b/"),
        ("# Log//## Mon/a/", "# Log//## Mon/a/b/", "# Log//## Mon/b/"),
        ("# Log/ada: x/", "# Log/ada: x/bob: y/", "# Log/bob: y/"),
        (TABLE + "|a|1|x|/", TABLE + "|a|1|x|/|b|1|x|/", TABLE + "|b|1|x|/"),
        ("## a/status: open/", "## a/status: open/owner: ops/", CONFLICT),
        ("# Log/- a/", "# Log/- A/", CONFLICT),
    ],
)
def test_a_deleted_section_can_keep_its_heading_for_added_items(base, second, expected):
    base, second, expected = (text and text.replace("/", "\n") for text in (base, second, expected))
    assert merge(base, "", second, keep_headings_in_use=True) == expected
    assert merge(base, "", second) is CONFLICT


@pytest.mark.parametrize(
    ("base", "first", "second", "expected"),
    [
        ("abcde", "aXcdY", "aZcde", "aZcdY"),
        ("abcd", "aXYd", "aZcd", "aZYd"),
        ("ab", "aXY", "aZ", "aZY"),
        ("abc", "acY", "aZc", "aZcY"),
        ("abc", "aXcY", "ac", "acY"),
    ],
)
def test_preferring_the_second_side_changes_only_the_conflicting_lines(base, first, second, expected):
    assert merge(*map(to_lines, (base, first, second))) is CONFLICT
    assert merge_preferring_second(*map(to_lines, (base, first, second))) == to_lines(expected)


@pytest.mark.parametrize(
    ("base", "first", "second", "merged"),
    [
        ("a", "a\nX", "a\nY", "a\nX\nY"),
        ("a", "a\nX\n", "a\nY\n", "a\nX\nY\n"),
        ("a", "X", "a\nY\n", "X\nY\n"),
        ("a\nb", "X\nb", "a\nb\n", "X\nb\n"),
        ("a\nb\n", "X\nb\n", "a\nb", "X\nb"),
        ("a\nb", "X\nb", "a\nY", "X\nY"),
        ("a\r\nb", "a\r\nb\r\nX", "a\r\nb\r\nY", "a\r\nb\r\nX\r\nY"),
    ],
)
def test_adding_a_final_newline_does_not_conflict(base, first, second, merged):
    assert merge(base, first, second) == merged


def test_only_a_line_feed_ends_a_line():
    assert split_lines("a\rb\x0c\x85\u2028\r\n\nc") == ["a\rb\x0c\x85\u2028\r\n", "\n", "c"]


@pytest.mark.parametrize(
    "edited", [to_lines("b" * 2000 + "a" * 2000), to_lines("ab" * 2000).replace("a\n", "a\nX\n" * 3)]
)
def test_a_merge_that_exceeds_the_step_limit_is_a_conflict(edited):
    base = to_lines("a" * 2000 + "b" * 2000)
    assert merge(base, edited, base + "last\n") is CONFLICT


def test_an_edit_far_below_its_heading_stays_in_its_section():
    def render(name, last):
        return (
            f"# Tasks\n## {name}\n"
            + "".join(f"- step {index}\n" for index in range(500))
            + f"{last}## end\n"
            + "x\n" * 500
        )

    assert merge(render("a", ""), render("a", "- y\n"), render("a", "### z\n")) == render("a", "- y\n### z\n")
    assert merge(render("a", ""), render("b", ""), render("a", "- y\n")) is CONFLICT


def test_a_large_file_with_a_thousand_edits_on_each_side_merges():
    def render_numbered_lines(*edited):
        return "".join(f"{index}{' edited' * (index % 50 in edited)}\n" for index in range(50_000))

    assert merge(render_numbered_lines(), render_numbered_lines(1), render_numbered_lines(2)) == render_numbered_lines(
        1, 2
    )


texts = st.text("ab\n\n\r", max_size=30)
repetitive_lines = st.lists(st.sampled_from("abcde"), max_size=14)
many_examples = settings(max_examples=200)


@many_examples
@given(repetitive_lines, repetitive_lines)
def test_hunks_turn_old_into_new_with_the_fewest_changes(old, new):
    @cache
    def count_common_lines(x, y):
        if x == len(old) or y == len(new):
            return 0
        return (
            1 + count_common_lines(x + 1, y + 1)
            if old[x] == new[y]
            else max(count_common_lines(x + 1, y), count_common_lines(x, y + 1))
        )

    patched, hunks = old.copy(), compute_hunks(old, new)
    for start, end, lines in reversed(hunks):
        patched[start:end] = lines
    assert patched == new
    assert sum(end - start for start, end, _ in hunks) == len(old) - count_common_lines(0, 0)


@many_examples
@given(texts, texts)
def test_a_unified_diff_applies_as_a_patch(old, new):
    patched = split_lines(old)
    for hunk in reversed(format_unified_diff(old, new).split("@@ -")[1:]):
        header, *body = split_lines(hunk)
        start, length = map(int, re.match(r"(\d+),(\d+)", header).groups())
        start -= bool(length)
        body = [
            line[:-1] if following.startswith("\\") else line
            for line, following in zip(body, [*body[1:], ""], strict=True)
        ]
        assert patched[start : start + length] == [line[1:] for line in body if line[0] in " -"]
        patched[start : start + length] = [line[1:] for line in body if line[0] in " +"]
    assert "".join(patched) == new


@many_examples
@given(texts, texts, st.booleans())
def test_a_change_on_one_side_is_taken_byte_for_byte(base, changed, keep_headings):
    assert merge(base, changed, base, keep_headings_in_use=keep_headings) == changed
    assert merge(base, base, changed, keep_headings_in_use=keep_headings) == changed


@many_examples
@given(st.lists(st.tuples(st.sampled_from([0, 1]), st.sampled_from(["keep", "edit", "delete", "add"])), max_size=12))
def test_changes_to_different_lines_all_survive(line_edits):
    def render_version(*sides):
        changed = {"keep": "{0}\n", "edit": "edited {0}\n", "delete": "", "add": "{0}\nafter {0}\n"}
        return "".join(
            changed[action if side in sides else "keep"].format(index)
            for index, (side, action) in enumerate(line_edits)
        )

    merged = merge_preferring_second(render_version(), render_version(0), render_version(1))
    assert sorted(split_lines(merged)) == sorted(split_lines(render_version(0, 1)))
    assert merge(render_version(), render_version(0), render_version(1)) in (merged, CONFLICT)


@many_examples
@given(repetitive_lines, repetitive_lines, repetitive_lines, st.booleans())
def test_a_merge_keeps_every_new_line_and_invents_none(base, first, second, keep_headings):
    merged = merge(*(to_lines("".join(side)) for side in (base, first, second)), keep_headings_in_use=keep_headings)
    if merged is not CONFLICT:
        assert {*first, *second} - {*base} <= set(merged.split()) <= {*first, *second}


LINES = [
    "",
    "---",
    "# t",
    "## a",
    "## b",
    "- x",
    "- y: 1",
    "  - z",
    "k: 1",
    "k: 2",
    "name: n",
    "l:",
    "p",
    "```",
    "{",
    "}",
]
documents = st.lists(st.sampled_from([*LINES, "|a|", "|-|", "[t]", '  "q": 1,']), max_size=8).map("\n".join)


@settings(max_examples=500)
@given(documents, documents, documents, st.booleans())
def test_any_mix_of_structures_keeps_every_new_word(base, first, second, keep_headings):
    def find_words(*texts):
        return set(re.findall(r"\w+", " ".join(texts)))

    merged = merge(base, first, second, keep_headings_in_use=keep_headings)
    if merged is not CONFLICT:
        assert find_words(first, second) - find_words(base) <= find_words(merged) <= find_words(first, second)
    assert find_words(second) - find_words(base) <= find_words(merge_preferring_second(base, first, second))
