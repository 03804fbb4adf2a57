"""Which files import, export and sync include, and how they report the rest."""

import json

import pytest

from tests.support.deployment import sqlite_only
from tests.support.native_store import delete, put
from tests.support.trees import create_files, get_reasons_by_path, get_skip_reasons, read_files

pytestmark = sqlite_only

upload_commands = pytest.mark.parametrize("command", ["import", "sync"])

PNG = b"\x89PNG\r\n\x1a\n\0\0"
RESERVED = [
    ".git/hooks/pre-commit",
    "sub/.GIT/config",
    "worktree/.git",
    ".g\u200cit/config",
    ".git./config",
    "GIT~1/config",
    ".memloft/state.db",
    ".memloft-1.tmp",
    ".memloft-1.displaced/a.md",
]
GIT_RULES = {
    "top level": ({".gitignore": "credentials.json\nbuild/\n"}, ["build.md"], ["sub/credentials.json", "build/a.md"]),
    "nested": ({"sub/.gitignore": "/a.md\n*.log\n"}, ["a.md", "b.log", "sub/c/a.md"], ["sub/a.md", "sub/c/b.log"]),
    "nested negation": ({".gitignore": "*.log\n", "sub/.gitignore": "!a.log\n"}, ["sub/a.log"], ["a.log", "sub/b.log"]),
    "overridden": ({"sub/.gitignore": "*.json\n", ".memloftignore": "!a.json\n"}, ["sub/a.json"], ["sub/b.json"]),
    "negation of other rules": ({".gitignore": "!.env\n!b\n", ".memloftignore": "b\n"}, ["a.md"], [".env", "b"]),
    "BOM, CRLF and Latin-1": ({".gitignore": b"\xef\xbb\xbfkey\r\n# caf\xe9\r\n"}, ["a.md"], ["key"]),
}


def test_export_writes_every_memory(memloft, store, tmp_path):
    paths = [".profile.md", "orders/4913", "a.tmp", ".claude/a.md", ".memloft-notes.md", ".gitignore", ".memloftignore"]
    store.commit(*(put(path, "*") for path in paths))
    assert memloft("export", store.id, tmp_path) == "7 downloaded.\n"
    assert read_files(tmp_path) == dict.fromkeys(paths, b"*")
    assert memloft("export", store.id, tmp_path) == "7 unchanged.\n"


def test_export_names_each_reserved_path_and_fails(memloft, store, tmp_path):
    store.commit(*map(put, [*RESERVED, "a.md"]))
    skipped = get_skip_reasons(memloft, "export", store.id, tmp_path)
    assert {path for path, reason in skipped.items() if "reserved" in reason} == set(RESERVED)
    assert list(tmp_path.iterdir()) == [tmp_path / "a.md"]


def test_no_rule_makes_sync_write_a_reserved_path(memloft, store, tmp_path):
    store.commit(*map(put, [*RESERVED, "a.md"]))
    memloft("sync", store.id, create_files(tmp_path, {".memloftignore": "!*\n"}))
    assert read_files(tmp_path).keys() == {".memloftignore", "a.md"}


@upload_commands
@pytest.mark.parametrize(("rules", "included", "ignored"), GIT_RULES.values(), ids=GIT_RULES)
def test_gitignore_files_apply(memloft, store, tmp_path, command, rules, included, ignored):
    create_files(tmp_path, {".gitignore": "*\n"})  # above DIR, so it does not apply
    memloft(command, store.id, create_files(tmp_path / "notes", dict.fromkeys(included + ignored, "text") | rules))
    assert store.contents().keys() == set(included)


@upload_commands
@pytest.mark.parametrize("directory", ["", "sub/"])
def test_an_unreadable_gitignore_excludes_its_directory(memloft, store, tmp_path, command, directory):
    create_files(tmp_path, {directory + ".gitignore": "key".encode("utf-16"), directory + "key": "secret"})
    assert ".gitignore: It is not UTF-8" in memloft.run_failing(command, store.id, tmp_path)
    assert store.contents() == {}


@pytest.mark.parametrize("command", [["import", "--delete"], ["sync"]], ids=" ".join)
def test_a_file_that_becomes_ignored_is_deleted_on_neither_side(memloft, store, tmp_path, command):
    memloft(
        *command,
        store.id,
        create_files(tmp_path, dict.fromkeys(["a.md", "both.log", "local.log", "remote.log"], "text")),
    )
    create_files(tmp_path, {".gitignore": "*.log\n"})
    (tmp_path / "remote.log").unlink()
    store.commit(delete("local.log"))
    memloft(*command, store.id, tmp_path)
    assert store.contents().keys() == {"a.md", "both.log", "remote.log"}
    assert read_files(tmp_path).keys() == {".gitignore", "a.md", "both.log", "local.log"}


@upload_commands
def test_ignored_and_binary_files_are_counted_and_do_not_fail_the_run(memloft, store, tmp_path, command):
    create_files(tmp_path, {"a.md": "a", ".git/config": "", ".gitignore": "key\n", "key": "secret", "logo.png": PNG})
    assert memloft(command, store.id, tmp_path) == "1 uploaded, 1 skipped, 3 ignored.\n"
    ignored = get_reasons_by_path(memloft.json(command, store.id, tmp_path)["ignored"])
    assert ignored.keys() == {".git/", ".gitignore", "key"}
    assert "ignored by .gitignore" in ignored["key"]


@upload_commands
@pytest.mark.parametrize(
    ("content", "summary", "advice"),
    [
        ({".claude/a.md": "a", ".claude/b/c.md": "c"}, "1 ignored.\n", [".claude/: Files in it: 2", ".memloftignore"]),
        ({"a.md": "a".encode("utf-16"), "b": "b".encode("utf-16")}, "2 skipped.\n", ["not UTF-8", "--encoding"]),
        ({"logo.png": PNG}, "1 skipped.\n", ["binary"]),
    ],
    ids=["hidden", "UTF-16", "binary"],
)
def test_a_run_that_includes_nothing_fails_with_the_cause(memloft, store, tmp_path, command, content, summary, advice):
    result = memloft.run(command, store.id, create_files(tmp_path, content))
    assert (result.exit_code, result.stdout) == (1, summary)
    assert [text for text in advice if text not in result.stderr] == []


def test_an_import_that_includes_nothing_creates_no_store(memloft, tmp_path):
    memloft.run_failing("import", "fresh", create_files(tmp_path, {".claude/a.md": "a"}))
    assert "fresh" not in memloft("store", "list")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("utf-16", "记忆\r\n"), ("utf-16-be", "a\n"), ("cp1252", "café"), ("gbk", "记忆"), ("iso-2022-jp", "記憶")],
)
def test_import_converts_from_the_given_encoding(memloft, store, tmp_path, encoding, text):
    create_files(tmp_path, {"a.md": text.encode(encoding), "logo.png": PNG})
    assert memloft("import", store.id, tmp_path, "--encoding", encoding) == "1 uploaded, 1 skipped.\n"
    assert store.contents() == {"a.md": text}
    assert memloft("import", store.id, tmp_path, "--encoding", encoding) == "1 skipped, 1 unchanged.\n"


@pytest.mark.parametrize(("encoding", "text"), [("utf-16", "even"), ("cp1252", "café")])
def test_an_encoding_does_not_garble_a_utf8_file(memloft, store, tmp_path, encoding, text):
    result = memloft.run("import", store.id, create_files(tmp_path, {"a.md": text}), "--encoding", encoding, "--json")
    assert "without --encoding" in get_reasons_by_path(json.loads(result.stdout)["skipped"])["a.md"]
    assert (result.exit_code, store.contents()) == (1, {})


@pytest.mark.parametrize("encoding", ["klingon", "base64", ""])
def test_an_unknown_encoding_is_rejected(memloft, store, tmp_path, encoding):
    assert "is not a text encoding" in memloft.run_failing("import", store.id, tmp_path, "--encoding", encoding)
