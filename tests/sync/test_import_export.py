"""`memloft import` and `memloft export`."""

import json
import os
import shutil
from unicodedata import normalize

import pytest

from tests.support.added_agent import AgentClient
from tests.support.deployment import sqlite_only
from tests.support.native_store import delete, put
from tests.support.trees import create_files, get_reasons_by_path, get_skip_reasons, list_names, read_files

pytestmark = sqlite_only


ROUND_TRIP_FILES = {
    "crlf.md": b"# Title\r\n\r\ntext\r\n",
    "mixed ends.md": b"a\rb\nc\r\nno end",
    "bom.md": b"\xef\xbb\xbf# Title\r\n",
    "only a bom.md": b"\xef\xbb\xbf",
    "empty.md": b"",
    "blank.md": b" \t\n\n",
    "deep/er/large.md": "一行 line\r\n".encode() * 17_000,
    "at the limit.md": b"x" * 2**20,
    "记忆/笔记 🙂.md": "你好\u2028世界\x1a".encode(),
    "decomposed text.md": normalize("NFD", "café").encode(),
    "100% #1?&+%2F.md": b"odd",
}


@pytest.mark.parametrize(("upload_command", "download_command"), [("import", "export"), ("sync", "sync")])
def test_a_round_trip_preserves_every_byte(memloft, store, tmp_path, upload_command, download_command):
    memloft(upload_command, store.id, create_files(tmp_path / "a", ROUND_TRIP_FILES))
    memloft(download_command, store.id, tmp_path / "b")
    assert read_files(tmp_path / "b") == read_files(tmp_path / "a") == ROUND_TRIP_FILES
    (tmp_path / "b/100% #1?&+%2F.md").unlink()
    assert memloft.json("export", store.id, tmp_path / "b")["downloaded"] == ["100% #1?&+%2F.md"]
    assert read_files(tmp_path / "b") == ROUND_TRIP_FILES


@pytest.mark.parametrize("command", [["import", "--delete"], ["sync"]], ids=["import", "sync"])
def test_deletions_of_large_files_are_split_into_small_commits(memloft, store, tmp_path, command):
    large_files = {f"large/{number}.md": str(number) * 1_000_000 for number in range(6)}
    memloft(*command, store.id, create_files(tmp_path, large_files | {"small.md": "text"}))
    seq = store.changes()[-1]["seq"]
    shutil.rmtree(tmp_path / "large")
    memloft(*command, store.id, tmp_path, "--allow-deletes")
    assert [change["seq"] - seq for change in store.changes(since=seq + 1)] == [1, 1, 1, 1, 2, 2]
    assert store.contents() == {"small.md": "text"}


def test_a_decomposed_name_is_stored_composed_and_keeps_its_form_on_disk(memloft, store, tmp_path):
    decomposed = normalize("NFD", "été/café.md")
    memloft("import", store.id, create_files(tmp_path, {decomposed: "old"}))
    assert store.contents() == {"été/café.md": "old"}
    assert memloft("import", store.id, tmp_path, "--delete") == "1 unchanged.\n"
    store.commit(put("été/café.md", "new"), put("été/b.md", "b"))
    memloft("export", store.id, tmp_path, "--overwrite")
    assert read_files(tmp_path) == {decomposed: b"new", normalize("NFD", "été/b.md"): b"b"}


INVALID_FILES = [
    ("utf-16.md", "text".encode("utf-16"), "save it as UTF-8"),
    ("utf-16 without a bom.md", "text".encode("utf-16-le"), "save it as UTF-8"),
    ("ansi.md", "café".encode("cp1252"), "not UTF-8"),
    ("gbk.md", "记忆".encode("gbk"), "not UTF-8"),
    ("image.png", b"\x89PNG\r\n\x1a\n\0\0", "binary"),
    ("huge.md", b"x" * (2**20 + 1), "limit of 1048576 bytes"),
    ("back\\slash.md", b"text", "backslash"),
    ("line\nbreak.md", b"text", "U+000A"),
    ("space.md ", b"text", "whitespace"),
]


@pytest.mark.parametrize("command", ["import", "sync"])
def test_files_that_cannot_be_memories_are_skipped_and_the_others_are_uploaded(memloft, store, tmp_path, command):
    create_files(tmp_path, {name: content for name, content, _ in INVALID_FILES} | {"good.md": "good"})
    os.mkfifo(tmp_path / "pipe")
    result = memloft.run(command, store.id, tmp_path, "--json")
    skipped = get_reasons_by_path(json.loads(result.stdout)["skipped"])
    assert skipped.pop("pipe") == "It is not a regular file."
    assert skipped.keys() == {name for name, _, _ in INVALID_FILES}
    assert [name for name, _, reason in INVALID_FILES if reason not in skipped[name]] == []
    assert "Skipped utf-16.md: It is not UTF-8" in result.stderr
    assert (result.exit_code, store.contents()) == (1, {"good.md": "good"})


@pytest.mark.parametrize("command", ["import", "sync"])
def test_a_name_that_is_not_utf8_is_reported_by_its_bytes(memloft, store, tmp_path, command):
    create_files(tmp_path, {os.fsdecode(b"caf\xe9.md"): "a", os.fsdecode(b"d\xe9/b.md"): "b", "good.md": "good"})
    skipped = get_skip_reasons(memloft, command, store.id, tmp_path)
    assert skipped == dict.fromkeys(["caf\\xe9.md", "d\\xe9"], "Its name is not UTF-8. Rename it.")
    assert store.contents() == {"good.md": "good"}


def test_import_creates_the_store_once_and_not_in_a_dry_run(memloft, tmp_path):
    create_files(tmp_path, {"a.md": "a"})
    assert memloft("import", "fresh", tmp_path, "--dry-run") == "uploaded\ta.md\n1 uploaded (dry run).\n"
    assert "Created the store 'fresh'" in memloft.run("import", "fresh", tmp_path).stderr
    second_run = memloft.run("import", "fresh", tmp_path)
    assert (second_run.stdout, second_run.stderr) == ("1 unchanged.\n", "")
    assert list_names(tmp_path) == ["a.md"]


def test_export_of_an_unknown_store_creates_no_directory(memloft, tmp_path):
    assert "typo" in memloft.run_failing("export", "typo", tmp_path / "out")
    assert list_names(tmp_path) == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--prefix", "typo/"], "No memory has the prefix 'typo/'."),
        (["--prefix", "typo", "--dry-run"], "No memory has the prefix 'typo/'."),
        (["--prefix", "later/", "--at", 1], "No memory has the prefix 'later/' at that point."),
    ],
)
def test_export_of_an_unknown_prefix_fails_and_creates_no_directory(memloft, store, tmp_path, options, expected):
    store.commit(put("app/a.md"))
    store.commit(put("later/a.md"))
    assert expected in memloft.run_failing("export", store.id, tmp_path / "out", *options)
    assert list_names(tmp_path) == []


def test_export_of_an_empty_store_succeeds(memloft, store, tmp_path):
    assert memloft("export", store.id, tmp_path) == "Nothing to do.\n"


@pytest.mark.parametrize("options", [[], ["--dry-run"]], ids=["import", "dry run"])
def test_import_with_an_agent_token_explains_that_it_cannot_create_a_store(memloft, account, tmp_path, options):
    env = {"MEMLOFT_TOKEN": AgentClient(account).token}
    message = memloft.run_failing("import", "fresh", create_files(tmp_path, {"a.md": "a"}), *options, env=env)
    assert "Only an admin token can find or create the store 'fresh'" in message
    assert "@AGENT" in message
    assert "fresh" not in memloft("store", "list")


def test_a_rejected_file_is_reported_without_its_index_in_the_batch(memloft, store, tmp_path):
    store.commit(put("topic"))
    expected = store.send(put("topic/a.md")).json()["error"]["message"]
    skipped = get_skip_reasons(memloft, "import", store.id, create_files(tmp_path, {"a.md": "", "topic/a.md": ""}))
    assert f"Operation 0: {skipped['topic/a.md']}" == expected


def test_import_sends_only_what_differs_and_deletes_only_with_the_option(memloft, store, tmp_path):
    store.commit(put("same.md", "same"), put("edited.md", "old"), put("gone.md"))
    create_files(tmp_path, {"same.md": "same", "edited.md": "new", "added.md": "added"})
    assert memloft("import", store.id, tmp_path) == "2 uploaded, 1 unchanged.\n"
    assert {file["path"] for file in store.all("files") if file["seq"] == 1} == {"same.md", "gone.md"}
    assert memloft.json("import", store.id, tmp_path, "--delete", "--dry-run")["deleted_in_store"] == ["gone.md"]
    assert "gone.md" in store.contents()
    memloft("import", store.id, tmp_path, "--delete")
    assert store.contents() == {"same.md": "same", "edited.md": "new", "added.md": "added"}


def test_import_keeps_the_memories_of_files_that_are_skipped_or_ignored(memloft, store, tmp_path):
    store.commit(put("resaved.md"), put(".env"), put("linked/a.md"))
    create_files(tmp_path, {"resaved.md": "text".encode("utf-16")})
    (tmp_path / "linked").symlink_to("nowhere")
    assert "resaved.md" in memloft.run_failing("import", store.id, tmp_path, "--delete", "--allow-deletes")
    assert store.contents().keys() == {"resaved.md", ".env", "linked/a.md"}


def test_import_holds_a_mass_deletion_until_it_is_allowed(memloft, store, tmp_path):
    store.commit(*(put(f"{index}.md") for index in range(20)))
    assert "--allow-deletes" in memloft.run_failing("import", store.id, tmp_path, "--delete")
    assert len(store.contents()) == 20
    assert memloft("import", store.id, tmp_path, "--delete", "--allow-deletes") == "20 deleted in the store.\n"
    assert store.contents() == {}


def test_a_directory_replaces_a_memory_of_its_name_only_with_delete(memloft, store, tmp_path):
    store.commit(put("topic"), put("kept.md"))
    create_files(tmp_path, {"topic/a.md": "a", "kept.md": "text", "z.md": "z"})
    result = memloft.run("import", store.id, tmp_path, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["uploaded"], list(get_reasons_by_path(report["skipped"]))) == (
        1,
        ["z.md"],
        ["topic/a.md"],
    )
    memloft("import", store.id, tmp_path, "--delete")
    assert store.contents().keys() == {"topic/a.md", "kept.md", "z.md"}


def test_directories_share_a_store_by_prefix(memloft, store, tmp_path):
    memloft("import", store.id, create_files(tmp_path / "two", {"b.md": "2"}), "--prefix", "app2/")
    memloft("import", store.id, create_files(tmp_path / "one", {"a.md": "1"}), "--prefix", "app", "--delete")
    assert store.contents() == {"app/a.md": "1", "app2/b.md": "2"}
    memloft("export", store.id, tmp_path / "out", "--prefix", "app")
    assert read_files(tmp_path / "out") == {"a.md": b"1"}
    assert "--prefix" in memloft.run_failing("import", store.id, tmp_path / "one", "--prefix", "../up")


def test_export_replaces_a_differing_file_only_with_the_option_and_deletes_nothing(memloft, store, tmp_path):
    store.commit(put("a.md", "theirs"), put("b.md", "b"))
    create_files(tmp_path, {"a.md": "mine", "own.md": "own"})
    assert "Held a.md: The local file differs" in memloft.run_failing("export", store.id, tmp_path)
    assert read_files(tmp_path) == {"a.md": b"mine", "b.md": b"b", "own.md": b"own"}
    assert memloft("export", store.id, tmp_path, "--overwrite") == "1 downloaded, 1 unchanged.\n"
    assert read_files(tmp_path) == {"a.md": b"theirs", "b.md": b"b", "own.md": b"own"}


def test_an_export_dry_run_creates_no_directory(memloft, store, tmp_path):
    store.commit(put("a.md"))
    assert memloft.json("export", store.id, tmp_path / "out", "--dry-run")["downloaded"] == ["a.md"]
    assert list_names(tmp_path) == []


@pytest.mark.parametrize("file_count", [1, 8])
def test_export_writes_an_earlier_state(memloft, store, tmp_path, file_count):
    store.commit(*(put(f"{index}.md", "old") for index in range(file_count)))
    store.commit(delete("0.md"), *(put(f"{index + 1}.md", "new") for index in range(file_count)))
    memloft("export", store.id, tmp_path, "--at", 1)
    assert read_files(tmp_path) == {f"{index}.md": b"old" for index in range(file_count)}


def test_import_uploads_more_files_than_fit_in_one_request(memloft, store, tmp_path):
    files = {f"{index % 7}/{index}.md": b"%d" % index for index in range(1001)}
    assert memloft("import", store.id, create_files(tmp_path / "a", files)) == "1,001 uploaded.\n"
    assert memloft("import", store.id, tmp_path / "a") == "1,001 unchanged.\n"


@pytest.mark.parametrize(("command", "activity"), [("import", "Uploading"), ("export", "Downloading")])
def test_a_terminal_shows_a_progress_bar_and_then_the_summary(memloft, store, tmp_path, command, activity):
    store.commit(put("there.md"))
    with memloft.terminal(command, store.id, create_files(tmp_path, {"here.md": "text"})) as terminal:
        status, output = terminal.finish()
    assert status == 0
    assert activity in output
    assert "100%" in output
    assert output.endswith("loaded.\n")
