"""The commands, through a server. Nothing here depends on the database, so it runs only on SQLite."""

import re
import socket
import subprocess
from datetime import UTC, datetime, timedelta, timezone

import httpx
import pytest
import typer

from memloft import Put
from memloft.cli.main import app
from tests.support.deployment import sqlite_only

pytestmark = sqlite_only

CONTROL_CHARACTERS = "\x1b]0;title\x07\x9b2J\u202e"
ESCAPED_CHARACTERS = r"\x1b]0;title\x07\x9b2J\u202e"
PATHS = ["drafts/a.md", "drafts/b.md", "todo.md"]


@pytest.fixture
def agent(account):
    with account.client(account.create_token(name="planner"), run="night") as client:
        yield client


@pytest.fixture(autouse=True)
def notes(agent):
    """A store named notes. Seq 1 creates three memories, and seq 2 adds a line to todo.md."""
    store = agent.create_store("notes").id
    agent.commit(store, [Put(path, "oats\n") for path in PATHS], "Begin")
    agent.append(store, "todo.md", "milk\n")
    return store


def parse_rows(output):
    return [line.split("\t") for line in output.splitlines()]


def test_stores_are_created_listed_and_deleted(memloft, notes):
    store_id = memloft("store", "create", "scratch", "--description", "For now").strip()
    assert [row[:4] for row in parse_rows(memloft("store", "list"))] == [
        [store_id, "scratch", "active", "0"],
        [notes, "notes", "active", "3"],
    ]
    assert memloft.json("store", "list")[0]["description"] == "For now"
    assert memloft.json("store", "delete", "scratch", "--yes") == {"id": store_id, "deleted": True}
    assert [store["id"] for store in memloft.json("store", "list")] == [notes]


def test_a_name_that_two_stores_share_is_rejected_with_their_ids(memloft, notes):
    result = memloft.run("store", "create", "notes")
    duplicate_id = result.stdout.strip()
    assert "Another store is named 'notes' too" in result.stderr
    assert set(re.findall(r"memstore_\w+", memloft.run_failing("ls", "notes"))) == {notes, duplicate_id}
    assert memloft("ls", notes).splitlines() == PATHS


def test_ls_prints_plain_lines_in_a_pipe(memloft):
    assert memloft("ls", "notes", "drafts/").splitlines() == PATHS[:2]
    assert re.fullmatch(r"todo\.md\t10\t[\d-]{10}T[\d:]{8}Z\n", memloft("ls", "notes", "todo", "-l"))
    assert [(file["path"], file["size"]) for file in memloft.json("ls", "notes", "--at", 1)] == [(p, 5) for p in PATHS]


@pytest.mark.parametrize("text", ["", "no end", "\ufeffa\r\nb\r", "茶 🍵\n\n", CONTROL_CHARACTERS])
def test_put_and_cat_keep_every_byte(memloft, tmp_path, text):
    (tmp_path / "file").write_bytes(text.encode())
    memloft("put", "notes", "from file?#%41", tmp_path / "file")
    memloft("put", "notes", "piped", input=text.encode())
    assert memloft("cat", "notes", "from file?#%41") == memloft("cat", "notes", "piped") == text
    assert memloft.json("cat", "notes", "piped")["content"] == text


def test_put_appends_and_reports_when_nothing_changed(memloft):
    assert memloft.json("put", "notes", "todo.md", "--append", input="tea\n")["seq"] == 3
    assert memloft.run("put", "notes", "todo.md", input="oats\nmilk\ntea\n").stderr == "Nothing changed.\n"


@pytest.mark.parametrize(
    ("args", "expected_paths"),
    [
        ("rm notes todo.md", PATHS[:2]),
        ("rm notes drafts/ --yes", ["todo.md"]),
        ("rm notes drafts -r --yes", ["todo.md"]),
        ("mv notes todo.md done.md", ["done.md", *PATHS[:2]]),
        ("mv notes todo.md drafts/", [*PATHS[:2], "drafts/todo.md"]),
        ("mv notes drafts old", ["old/a.md", "old/b.md", "todo.md"]),
        ("mv notes drafts old/", ["old/drafts/a.md", "old/drafts/b.md", "todo.md"]),
        ("mv notes drafts/ old/", ["old/a.md", "old/b.md", "todo.md"]),
    ],
)
def test_rm_and_mv_handle_memories_and_directories_in_one_commit(memloft, args, expected_paths):
    assert memloft.json(*args.split())["seq"] == 3
    assert memloft("ls", "notes").splitlines() == expected_paths


@pytest.mark.parametrize(
    ("args", "input", "expected_text"),
    [
        ("ls nowhere", b"", "No store is named 'nowhere'. See `memloft store list`"),
        ("put notes a.md missing.txt", b"", "missing.txt: No such file"),
        ("cat notes gone.md", b"", "gone.md"),
        ("cat notes todo.md --at yesterday", b"", "not a point in time"),
        ("cat notes todo.md --at 2027-02-30", b"", "not a point in time"),
        ("cat notes todo.md --at " + "9" * 5000, b"", "not a point in time"),
        ("put notes a.md", b"\xff\xfe", "not UTF-8"),
        ("put notes a.md", b"x" * (2**20 + 1), "1048576"),
        ("put notes ../a.md", b"x", "path"),
        ("rm notes drafts", b"", "is a directory"),
        ("mv notes todo.md drafts/a.md", b"", "drafts/a.md"),
        ("diff notes --seq 1 --since 2h", b"", "either"),
        ("undo notes", b"", "at least one of actor, run, seq, since, until and path"),
        ("erase notes", b"", "Specify one target"),
        ("erase --text --yes", b"\n", "text"),
        ("log notes --limit 0", b"", "memloft log --help"),
        ("rm notes drafts/", b"y\n", "--yes"),
        ("store delete notes", b"y\n", "--yes"),
        ("undo notes --seq 2", b"y\n", "--yes"),
        ("erase notes todo.md", b"y\n", "--yes"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_an_error_is_one_line_and_changes_nothing(memloft, args, input, expected_text):
    before = memloft("log", "notes")
    last_line = memloft.run_failing(*args.split(), input=input).splitlines()[-1]
    assert last_line.startswith("memloft: ")
    assert expected_text in last_line
    assert memloft("log", "notes") == before


@pytest.mark.parametrize(
    ("source", "destination", "expected_path"),
    [
        ("drafts/a.md", "old/", "old/a.md"),
        ("drafts/a.md", "/", "a.md"),
        ("drafts", "old/", "old/drafts/a.md"),
        ("drafts/", "old/", "old/a.md"),
    ],
)
def test_mv_resolves_a_destination_with_a_trailing_slash(memloft, source, destination, expected_path):
    memloft("mv", "notes", source, destination)
    assert expected_path in memloft("ls", "notes").splitlines()


@pytest.mark.parametrize("stdin", ["", "\r\n"])
def test_erase_rejects_an_empty_text(memloft, stdin):
    result = memloft.run("erase", "--text", "--yes", input=stdin)
    assert result.exit_code == 1
    assert "--text read an empty text" in result.stderr


def test_log_is_newest_first_and_filters(memloft):
    memloft("mv", "notes", "todo.md", "done.md", "-m", "two\nlines\tand a tab")
    assert [[seq, *rest] for seq, _, *rest in parse_rows(memloft("log", "notes", "todo.md"))] == [
        ["3", "test", "", "updated", "todo.md -> done.md", r"two\nlines\tand a tab"],
        ["2", "planner", "night", "updated", "todo.md", ""],
        ["1", "planner", "night", "created", "todo.md", "Begin"],
    ]
    for filters, expected_seqs in {"--actor test": [3], "--run night -n 2": [2, 1], "--since 2 --until 2": [2]}.items():
        assert [change["seq"] for change in memloft.json("log", "notes", *filters.split())] == expected_seqs


def test_times_are_parsed_as_ages_dates_or_rfc_3339(memloft):
    first = datetime.fromisoformat(memloft.json("log", "notes")[-1]["created_at"])
    with_offset = first.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat()
    for point in with_offset, f"{first.astimezone(UTC):%Y-%m-%dt%H:%M:%S.%fz}":
        assert memloft("cat", "notes", "todo.md", "--at", point) == "oats\n"
    assert memloft("cat", "notes", "todo.md", "--at", datetime.now().astimezone().date()) == "oats\nmilk\n"
    for point in "2h", "1.5d", "1w", first.astimezone().date() - timedelta(days=1):
        assert memloft("log", "notes", "--until", point) == ""
        assert len(parse_rows(memloft("log", "notes", "--since", point))) == 4


def test_diff_shows_the_last_commit_or_the_net_change_of_a_span(memloft):
    assert memloft("diff", "notes") == "--- a/todo.md\n+++ b/todo.md\n@@ -1,1 +1,2 @@\n oats\n+milk\n"
    memloft("mv", "notes", "todo.md", "done.md")
    memloft("rm", "notes", "drafts/a.md")
    spans = {
        "--since 2": {("todo.md", "done.md"), ("drafts/a.md", None)},
        "--since 1": {(None, "done.md"), (None, "drafts/b.md")},
        "--seq 3": {("todo.md", "done.md")},
    }
    for span, expected_paths in spans.items():
        assert {
            (diff["old_path"], diff["path"]) for diff in memloft.json("diff", "notes", *span.split())
        } == expected_paths


def test_undo_previews_keeps_later_changes_and_prints_how_to_revert_it(memloft):
    memloft("put", "notes", "todo.md", "-a", input="tea\n")
    assert "-milk\n" in memloft("undo", "notes", "--seq", 2, "--dry-run")
    hint = memloft.run("undo", "notes", "--run", "night", "--yes").stderr
    assert memloft("ls", "notes") + memloft("cat", "notes", "todo.md") == "todo.md\ntea\n"
    memloft(*hint.partition(": memloft ")[2].split(), "--yes")
    assert memloft("cat", "notes", "todo.md") == "oats\nmilk\ntea\n"


def test_a_conflict_stops_undo_unless_it_is_skipped(memloft):
    memloft("put", "notes", "todo.md", input="oats\nsoy milk\n")
    assert "Conflict in todo.md" in memloft.run_failing("undo", "notes", "--actor", "planner", "--yes")
    assert "Conflicts: 1." in memloft.run("undo", "notes", "--actor", "planner", "--dry-run").stderr
    undone = memloft.json("undo", "notes", "--actor", "planner", "--yes", "--skip-conflicts")
    assert [conflict["path"] for conflict in undone["conflicts"]] == memloft("ls", "notes").split() == ["todo.md"]


@pytest.mark.parametrize("span", [[], ["--until", "2200-01-01"]])
def test_undo_reverts_only_what_it_previewed(memloft, agent, notes, span):
    with memloft.terminal("undo", "notes", "--run", "night", *span) as terminal:
        terminal.wait_for("Proceed?")
        agent.put(notes, "late.md", "unseen")
        terminal.answer("Proceed?", "y")
        status, output = terminal.finish()
    assert (status, memloft("ls", "notes")) == (0, "late.md\n")
    assert "\x1b[31m-milk" in output


def test_declining_on_a_terminal_changes_nothing(memloft):
    with memloft.terminal("rm", "notes", "drafts/") as terminal:
        terminal.answer("Proceed?", "")
        status, output = terminal.finish()
    assert (status, memloft("ls", "notes").splitlines()) == (1, PATHS)
    assert "drafts/b.md" in output
    assert output.endswith("memloft: Nothing was changed.\n")


@pytest.mark.parametrize("args", ["rm notes drafts/", "erase notes drafts/a.md"])
def test_a_confirmation_applies_only_to_what_was_previewed(memloft, agent, notes, args):
    with memloft.terminal(*args.split()) as terminal:
        terminal.wait_for("Proceed?")
        agent.move(notes, "drafts/a.md", "moved.md")
        agent.put(notes, "drafts/a.md", "new")
        terminal.answer("Proceed?", "y")
        status, output = terminal.finish()
    assert (status, memloft("cat", "notes", "drafts/a.md")) == (1, "new")
    assert "Nothing was" in output


def test_erase_previews_the_first_writer_and_destroys_a_memory(memloft):
    assert "first written by planner" in memloft.run("erase", "notes", "todo.md", "--dry-run").stderr
    assert "todo.md" in memloft("ls", "notes")
    memloft("erase", "notes", "todo.md", "--yes")
    assert "todo.md" not in memloft("log", "notes") + memloft("diff", "notes", "--since", 1)


def test_a_text_erasure_previews_its_matches_and_reports_when_there_are_none(memloft):
    memloft("agent", "add", "coder")
    memloft("put", "@coder", "list.md", input="milk")
    stderr = memloft.run("erase", "--text", "--dry-run", input="milk").stderr
    assert all(
        part in stderr for part in ("keeps the rest", "todo.md in notes", "list.md in @coder", "line 2: [erased]")
    )
    assert memloft.run("erase", "--text", "--yes", input="Milk").stderr.endswith("Nothing was erased.\n")


def test_erase_lists_the_occurrences_that_it_does_not_change(memloft):
    assert (
        "This remains:\n  path todo.md in notes\n" in memloft.run("erase", "--text", "--dry-run", input="todo").stderr
    )


def test_erase_destroys_a_user(memloft, account):
    identity = account.identity(external_id="1042")
    assert identity["id"] in [item["id"] for item in memloft.json("erase", "--user", 1042, "--yes")["destroyed"]]


def test_erase_reads_a_text_from_a_pipe_without_its_line_end(memloft):
    memloft("erase", "--text", "--yes", input="milk\r\n")
    assert memloft("cat", "notes", "todo.md", "--at", 2) == "oats\n[erased]\n"


@pytest.mark.parametrize("args", ["--text zqwombat71", "notes --text zqwombat71", "--text @zqwombat71"])
def test_erase_does_not_echo_a_secret_given_as_an_argument(memloft, args):
    stderr = memloft.run_failing("erase", *args.split())
    assert "--text takes no value" in stderr
    assert "zqwombat71" not in stderr


def test_a_rejected_import_creates_no_store(memloft, tmp_path):
    (tmp_path / ".memloftignore").write_bytes(b"\xff")
    assert ".memloftignore" in memloft.run_failing("import", "handbook", tmp_path)
    assert "handbook" not in memloft("store", "list")


def test_erase_hides_the_text_as_it_is_typed(memloft):
    with memloft.terminal("erase", "notes", "--text") as terminal:
        terminal.answer("Text to erase", "milk")
        terminal.answer("Proceed?", "y")
        status, output = terminal.finish()
    assert (status, memloft("cat", "notes", "todo.md")) == (0, "oats\n[erased]\n")
    assert "milk" not in output


@pytest.mark.parametrize(
    ("args", "expected_text"),
    [
        ("cat notes todo.md", ESCAPED_CHARACTERS),
        ("diff notes", f"\x1b[32m+[red]{ESCAPED_CHARACTERS}"),
        ("log notes", f"Seq.+Actor.+[red]{ESCAPED_CHARACTERS}"),
        ("log notes --json", r"\u009b2J\u202e"),
    ],
)
def test_a_terminal_gets_users_text_with_no_control_codes_or_markup(memloft, agent, notes, args, expected_text):
    agent.commit(notes, [Put("todo.md", f"[red]{CONTROL_CHARACTERS}")], f"[red]{CONTROL_CHARACTERS}")
    with memloft.terminal(*args.split()) as terminal:
        status, output = terminal.finish()
    assert status == 0
    assert all(part in output for part in expected_text.split(".+"))
    assert not set(re.sub(r"\x1b\[[\d;]*m", "", output)) & set("\x1b\x07\x9b\u202e")


def test_a_narrow_terminal_does_not_wrap_ids_and_runs(memloft, account, notes):
    account.client(run=(run := "mcp-20270131-090000-3fa9c1")).put(notes, "a long name for a small memory.md", "")
    for args, expected_text in [("log notes", run), ("store list", notes)]:
        with memloft.terminal(*args.split(), columns=40) as terminal:
            assert expected_text in terminal.finish()[1]


def collect_help_texts(memloft, *path):
    output = memloft(*path, "--help")
    names = re.findall(r"^  ([a-z]+)  ", output, re.MULTILINE) if "COMMAND" in output.splitlines()[0] else []
    return [command for name in names for command in collect_help_texts(memloft, *path, name)] or [(path, output)]


def test_help_lists_every_command_and_gives_each_an_example(memloft):
    commands = collect_help_texts(memloft)
    assert {path[0] for path, _ in commands} == set(typer.main.get_command(app).commands)
    for path, output in commands:
        assert f"memloft {' '.join(path)}" in " ".join(output.partition("Example")[2].split()), path
        assert "<bool>" not in output
    assert memloft.run_failing("store").startswith("Usage: memloft store")


def test_the_error_names_a_rejected_token_file(memloft, tmp_path):
    (tmp_path / "admin-token").write_text("pt-of-another-server")
    assert str(tmp_path) in memloft.run_failing("ls", "notes", "--data", tmp_path, env={"MEMLOFT_TOKEN": None})


def test_the_local_server_is_sent_the_token_file(memloft, server):
    store_id = memloft("store", "create", "local", env={"MEMLOFT_TOKEN": None}).strip()
    assert store_id in memloft("store", "list", "--token", server.deployment.admin_token)


@pytest.mark.parametrize(
    ("host", "expected_message"),
    [
        ("memory.invalid", "needs a token"),
        ("localhost.invalid", "needs a token"),
        ("127.0.0.1@memory.invalid", "no user"),
    ],
)
def test_the_token_file_is_never_sent_to_another_host(memloft, monkeypatch, host, expected_message):
    monkeypatch.setattr(httpx.Client, "send", lambda *_, **__: pytest.fail("a request was sent"))
    assert expected_message in memloft.run_failing(
        "ls", "notes", "--url", f"http://{host}", env={"MEMLOFT_TOKEN": None}
    )


def test_an_unreachable_server_is_one_line_and_status_1(memloft, server):
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}"
        result = server.deployment.run("ls", "notes", "--url", url, env=memloft.env, stdin=subprocess.DEVNULL)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(
        f"memloft: Cannot reach memloft at {url}: .+ Is `memloft serve` running there\\?\n", result.stderr
    )


@pytest.mark.parametrize(("words", "expected_completion"), [("un", "undo"), ("undo notes --sk", "--skip-conflicts")])
def test_the_shell_completes_commands_and_options(memloft, server, words, expected_completion):
    completion_env = {"COMP_WORDS": f"memloft {words}", "COMP_CWORD": str(len(words.split()))}
    result = server.deployment.run(env=memloft.env | completion_env | {"_MEMLOFT_COMPLETE": "complete_bash"})
    assert result.stdout.split() == [expected_completion]
