"""The text merge against a merge of the records that the text was rendered from.

`MERGE_CASES` sets the number of cases for each format.
"""

import json
import os
import random

import pytest

from memloft.text.merge import merge

CASE_COUNT = int(os.environ.get("MERGE_CASES", "1000"))
MIN_MERGE_RATE = 0.95
FIELD_VALUES = {"status": ["open", "done", "approved"], "owner": ["ops", "dev"]}
NAMES = [
    "deploy",
    "drop-db",
    "backup",
    "audit",
    "billing",
    "search",
    "login",
    "export",
    "alerts",
    "cache",
    "docs",
    "mail",
]


def render_fields(fields, template):
    return "".join(template.format(key, value) for key, value in fields.items())


def render_each(template, field_template, *, prefix="", separator=""):
    def render(records):
        blocks = (template.format(name, render_fields(fields, field_template)) for name, fields in records.items())
        return prefix + separator.join(blocks)

    return render


def to_objects(records):
    return [{"name": name, **fields} for name, fields in records.items()]


FORMATS = {
    "sections": render_each("## {}\n{}\n", "{}: {}\n"),
    "sections under a title": render_each("## {}\n\n{}", "- {}: {}\n", prefix="# Tasks\n\n", separator="\n"),
    "top-level sections": render_each("# {}\n{}", "{}: {}\n"),
    "sections between rulers": render_each("### {}\n{}", "**{}:** {}\n", separator="\n---\n\n"),
    "sections with CRLF": render_each("## {}\r\n{}\r\n", "{}: {}\r\n"),
    "paragraphs": render_each("name: {}\n{}", "{}: {}\n", separator="\n"),
    "paragraphs under a title": render_each("task: {}\n{}\n", "{}: {}\n", prefix="# Tasks\n\n"),
    "paragraphs without gaps": render_each("task: {}\n{}", "{}: {}\n"),
    "captioned fields": render_each("Task {}\n{}", "{}: {}\n"),
    "YAML mapping": render_each("{}:\n{}", "  {}: {}\n"),
    "YAML sequence": render_each("- name: {}\n{}", "  {}: {}\n"),
    "nested YAML sequence": render_each("  - task: {}\n{}", "    {}: {}\n", prefix="tasks:\n"),
    "TOML tables": render_each("[tasks.{}]\n{}", '{} = "{}"\n', separator="\n"),
    "TOML array of tables": render_each('[[task]]\nname = "{}"\n{}\n', '{} = "{}"\n'),
    "JSON object": lambda records: json.dumps(records, indent=2) + "\n",
    "JSON array": lambda records: json.dumps(to_objects(records), indent=2),
    "JSON with the ID last": lambda records: json.dumps(
        {"tasks": [{**fields, "id": name} for name, fields in records.items()]}, indent=4
    ),
    "nested bullets": render_each("- {}\n{}", "  - {}: {}\n"),
    "table": render_each("| {} |{}\n", " {1} |", prefix="| task | status | owner |\n|---|---|---|\n"),
    "table with a numeric first column": lambda records: (
        "| size | task | status | owner |\n|-|-|-|-|\n"
        + "".join(f"| {len(name)} | {name} |{render_fields(fields, ' {1} |')}\n" for name, fields in records.items())
    ),
    "paragraphs named last": render_each("{1}name: {0}\n", "{}: {}\n", separator="\n"),
    "bullets": render_each("- {}{}\n", ": {1}"),
    "bullets with a remark": render_each("* {}{}\n", " ({1})", prefix="# Tasks\n\n"),
}
SINGLE_FIELD_FORMATS = {"bullets", "bullets with a remark"}


def create_fields(generator, keys):
    return {key: generator.choice(FIELD_VALUES[key]) for key in keys}


def edit_records(generator, base, keys, new_names):
    records = [(name, dict(fields)) for name, fields in base.items()]
    for _ in range(generator.randint(1, 3)):
        action = generator.choice(["insert", "delete", "change"]) if records else "insert"
        if action == "insert":
            records.insert(generator.randint(0, len(records)), (new_names.pop(), create_fields(generator, keys)))
        elif action == "delete":
            records.pop(generator.randrange(len(records)))
        else:
            key = generator.choice(keys)
            generator.choice(records)[1][key] = generator.choice(FIELD_VALUES[key])
    return dict(records)


class RecordConflict(Exception):
    pass


def merge_values(base, first, second):
    if first in (base, second):
        return second
    if second == base:
        return first
    if not all(isinstance(value, dict) for value in (base, first, second)):
        raise RecordConflict
    merged = {key: merge_values(base.get(key), first.get(key), second.get(key)) for key in first | second}
    return {key: value for key, value in merged.items() if value is not None}


def iterate_valid_orders(merged, first, second):
    """Every order of the merged records that agrees with both sides' orders."""
    sequences = [[name for name in side if name in merged] for side in (first, second)]

    def extend(order):
        remaining = [[name for name in sequence if name not in order] for sequence in sequences]
        heads = {names[0] for names in remaining if names}
        if not heads:
            yield order
        for head in heads - {name for names in remaining for name in names[1:]}:
            yield from extend([*order, head])

    return extend([])


def generate_cases(format_name):
    generator = random.Random(format_name)
    keys = ["status"] if format_name in SINGLE_FIELD_FORMATS else list(FIELD_VALUES)
    for _ in range(CASE_COUNT):
        names = generator.sample(NAMES, len(NAMES))
        base = {names.pop(): create_fields(generator, keys) for _ in range(generator.randint(1, 6))}
        shares_new_names = generator.random() < 0.1
        first = edit_records(generator, base, keys, names.copy() if shares_new_names else names)
        yield base, first, edit_records(generator, base, keys, names)


@pytest.mark.parametrize("format_name", FORMATS)
def test_the_text_merge_agrees_with_the_record_merge(format_name):
    render = FORMATS[format_name]
    mergeable_count = merged_count = 0
    for index, (base, first, second) in enumerate(generate_cases(format_name)):
        texts = [render(records) for records in (base, first, second)]
        text = merge(*texts, keep_headings_in_use=index % 2 == 0)
        try:
            expected = merge_values(base, first, second)
        except RecordConflict:
            assert text is None, texts
            continue
        mergeable_count += 1
        if text is not None:
            merged_count += 1
            orders = iterate_valid_orders(expected, first, second)
            renderings = (render({name: expected[name] for name in order}) for order in orders)
            # Once all records are gone, no version shows how many blank lines would follow the title.
            assert text in renderings if expected else text.strip() == render({}).strip(), texts
    print(f"{format_name}: {merged_count / mergeable_count:.1%} of {mergeable_count} cases without a conflict merged")
    assert merged_count / mergeable_count >= MIN_MERGE_RATE
