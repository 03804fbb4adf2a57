"""Anthropic's memory tool, through the route and through the SDK's tool runner."""

import asyncio
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import anthropic
import pytest
from anthropic.lib.tools import ToolError

import memloft
from tests.support.account import assert_error, assert_status
from tests.support.deployment import sqlite_only
from tests.support.native_store import NATIVE_PREFIX

FILE_PATH = "/memories/a.md"


def view(path=FILE_PATH, **fields):
    return {"command": "view", "path": path, **fields}


def create(text, path=FILE_PATH):
    return {"command": "create", "path": path, "file_text": text}


def replace(old, path=FILE_PATH, **fields):
    return {"command": "str_replace", "path": path, "old_str": old, **fields}


def insert(line, text="x", path=FILE_PATH):
    return {"command": "insert", "path": path, "insert_line": line, "insert_text": text}


def delete(path):
    return {"command": "delete", "path": path}


def rename(path, to):
    return {"command": "rename", "old_path": path, "new_path": to}


class ToolClient:
    def __init__(self, account, client, name="helper"):
        added = client.add_agent(name, "user")
        self.client, self.token, self.store = client, added.token, added.memory_store_id
        self.http = account.http(NATIVE_PREFIX, self.token)

    def send(self, command, key=None):
        return self.http.post("workspace/tool", json=command, headers=key and {"Idempotency-Key": key})

    def __call__(self, command, key=None):
        result = assert_status(self.send(command, key))
        assert not result["is_error"], result
        return result["content"]

    def run_failing(self, command):
        result = assert_status(self.send(command))
        assert result["is_error"], result
        return result["content"]

    def write_files(self, files):
        self.client.commit(self.store, [memloft.Put(path, text) for path, text in files.items()])

    def read_files(self):
        return {file.path: file.content for file in self.client.files(self.store, content=True)}


@pytest.fixture
def agent(account, client):
    return ToolClient(account, client)


def get_body_lines(result):
    return result.split("\n")[1:]


@pytest.mark.parametrize("root", ["/memories", "/memories/"])
def test_an_empty_store_can_be_viewed(agent, root):
    assert get_body_lines(agent(view(root))) == ["0B\t/memories"]


def test_a_directory_shows_two_levels_with_sizes_and_without_hidden_names(agent):
    agent.write_files({"a.md": "x" * 1536, "d/b.md": "bb", "d/e/deep.md": "c", ".dot": "", "d/node_modules/m": ""})
    expected_entries = ["3B\t/memories/d/", "2B\t/memories/d/b.md", "1B\t/memories/d/e/"]
    assert get_body_lines(agent(view("/memories"))) == ["1.5K\t/memories", "1.5K\t/memories/a.md", *expected_entries]
    assert get_body_lines(agent(view("/memories/d/"))) == [
        "3B\t/memories/d",
        *expected_entries[1:],
        "1B\t/memories/d/e/deep.md",
    ]


@sqlite_only
@pytest.mark.parametrize(
    ("view_range", "expected_lines"),
    [(None, [1, 2, 3]), ([2, 2], [2]), ([2, -1], [2, 3]), ([1, 2], [1, 2]), ([3, 99], [3])],
)
def test_a_file_shows_numbered_lines(agent, view_range, expected_lines):
    agent(create("line 1\nline 2\nline 3\n"))
    assert get_body_lines(agent(view(view_range=view_range))) == [f"     {n}\tline {n}" for n in expected_lines]


@sqlite_only
def test_a_long_view_is_truncated_and_reports_the_next_range(agent):
    agent(create(("x" * 99 + "\n") * 200))
    *lines, truncation_notice = get_body_lines(agent(view()))
    assert 15_000 < len("\n".join(lines)) <= 16_000
    assert f"view_range [{len(lines) + 1}, -1]" in truncation_notice
    assert len(get_body_lines(agent(view(view_range=[len(lines) + 1, -1])))) == 200 - len(lines)


@sqlite_only
@pytest.mark.parametrize(
    ("before", "command", "after"),
    [
        ("a\nb\nc\n", replace("a\nb", new_str=r"$&\1"), "$&\\1\nc\n"),
        ("$&\\1\nc\n", replace("c"), "$&\\1\n\n"),
        ("a\r\nb\r\n", replace("a\nb", new_str="c\nd"), "c\r\nd\r\n"),
        ("a\nb\n", insert(0), "x\na\nb\n"),
        ("a\nb", insert(1, "x\n"), "a\nx\nb\n"),
        ("a\nb", insert(2), "a\nb\nx\n"),
        ("", insert(0), "x\n"),
        ("a", create(""), ""),
    ],
)
def test_an_edit_changes_only_the_specified_text(agent, before, command, after):
    agent(create(before))
    agent(command)
    assert agent.read_files() == {"a.md": after}


@sqlite_only
def test_a_replacement_is_shown_with_two_lines_of_context(agent):
    agent(create("1\n2\n3\nold\n5\n6\n7\n"))
    assert get_body_lines(agent(replace("old", new_str="4"))) == [f"     {n}\t{n}" for n in range(2, 7)]


def test_create_reports_an_overwrite_and_undo_restores_the_file(agent, client):
    assert "created successfully at: /memories/d/day.md" in agent(create("oats\n", "/memories/d/day.md"))
    assert "Replaced" in agent(create("corn\n", "/memories/d/day.md"))
    assert agent.read_files() == {"d/day.md": "corn\n"}
    client.undo(agent.store, seq=2)
    assert agent.read_files() == {"d/day.md": "oats\n"}


@pytest.mark.parametrize(
    ("command", "expected_paths"),
    [
        (delete(FILE_PATH), ["d/b", "d/e/c", "dd"]),
        (delete("/memories/d/"), ["a.md", "dd"]),
        (rename(FILE_PATH, "/memories/n/z"), ["d/b", "d/e/c", "dd", "n/z"]),
        (rename("/memories/d", "/memories/n"), ["a.md", "dd", "n/b", "n/e/c"]),
    ],
)
def test_a_file_or_a_directory_is_deleted_or_renamed_in_one_commit(agent, client, command, expected_paths):
    agent.write_files(dict.fromkeys(["a.md", "d/b", "d/e/c", "dd"], "text"))
    agent(command)
    assert agent.read_files() == dict.fromkeys(expected_paths, "text")
    assert next(client.file_pages(agent.store)).seq == 2


@sqlite_only
@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        (view("/memories/no"), "does not exist"),
        (view(view_range=[9, -1]), "3 lines"),
        (view(view_range=[1]), "view_range"),
        (create(None), "file_text"),
        (replace("a", "/memories/no"), "does not exist"),
        (replace("a", "/memories/d"), "directory"),
        (replace("absent"), "not"),
        (replace("twice"), "1, 3"),
        (replace(""), "old_str"),
        (insert(0, path="/memories/no"), "does not exist"),
        (insert(0, path="/memories/d"), "directory"),
        (insert(-1), "[0, 3]"),
        (insert(4), "[0, 3]"),
        (delete("/memories/no"), "does not exist"),
        (delete("/memories"), "root"),
        (delete("/memories/"), "root"),
        (rename("/memories/no", "/memories/new"), "does not exist"),
        (rename(FILE_PATH, "/memories/d/b"), "already exists"),
        (rename(FILE_PATH, "/memories/d"), "already exists"),
        (rename("/memories", "/memories/new"), "root"),
        (rename(FILE_PATH, "/memories"), "root"),
        ({"command": "view"}, "path"),
        ({"command": "shred"}, "command"),
    ],
)
def test_an_invalid_command_returns_a_tool_error_and_changes_nothing(agent, command, expected_text):
    agent.write_files(files := {"a.md": "twice\nonce\ntwice\n", "d/b": "a"})
    assert expected_text in agent.run_failing(command)
    assert agent.read_files() == files


@sqlite_only
@pytest.mark.parametrize(
    "path",
    [
        *["", "a.md", "/a.md", "memories/a.md", "/memoriesx/a.md", "/memories/..", "/memories/../a.md"],
        *["/memories/d/../a.md", "/memories/..\\a.md", "/memories/%2e%2e/a.md", "/memories/%2E%2E%2Fa.md"],
        *["/memories/..%5ca.md", "/memories/%252e%252e%252fa.md"],
    ],
)
def test_no_command_accepts_a_path_outside_the_memory_root(agent, path):
    agent(create("a"))
    edits = [create("x", path), replace("a", path), insert(0, path=path), delete(path)]
    for command in [view(path), *edits, rename(FILE_PATH, path), rename(path, "/memories/new")]:
        assert "does not exist" not in agent.run_failing(command)
    assert agent.read_files() == {"a.md": "a"}


def test_a_retry_with_an_idempotency_key_applies_once(agent):
    agent(create("a\n"))
    assert agent(insert(1), "key") == agent(insert(1), "key")
    assert assert_error(agent.send(insert(0), "key"), 409)["code"] == "idempotency_mismatch"
    assert agent.read_files() == {"a.md": "a\nx\n"}


def test_two_agents_of_one_user_do_not_share_keys(account, client, agent):
    for tool_client in (agent, ToolClient(account, client, "other")):
        tool_client(create("a"), "key")
        assert tool_client.read_files() == {"a.md": "a"}


@pytest.mark.parametrize(
    ("target", "in_store"), [({"path": "a.md"}, True), ({"text": "hunter2"}, True), ({"text": "hunter2"}, False)]
)
def test_erasure_destroys_cached_responses_that_contain_the_text_or_its_hash(agent, client, target, in_store):
    commands = {"hashed": create("hunter2\nold\n"), "quoted": replace("old", new_str="new")}
    for key, command in commands.items():
        agent(command, key)
    client.erase(store=agent.store if in_store else None, **target)
    for key, command in commands.items():
        for retry in (command, create("a wrong guess")):
            assert assert_error(agent.send(retry, key), 409)["code"] == "idempotency_forgotten"
    assert "hunter2" not in str(agent.read_files())


SCRIPTED_COMMANDS = [
    view("/memories"),
    create("tea\n"),
    replace("coffee"),
    replace("tea", new_str="green tea"),
    insert(0, "# Drinks"),
    {"command": "create", "path": "/memories/incomplete"},
    rename(FILE_PATH, "/memories/drinks.md"),
    create("", "/memories/scratch"),
    delete("/memories/scratch"),
    view("/memories/drinks.md", view_range=[2, 2]),
]


class ScriptedModel(BaseHTTPRequestHandler):
    """A mock Messages API whose model sends one of SCRIPTED_COMMANDS per turn."""

    def do_POST(self):
        turn = len(self.server.requests)
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if turn < len(SCRIPTED_COMMANDS):
            stop_reason, block = (
                "tool_use",
                {"type": "tool_use", "id": f"t{turn}", "name": "memory", "input": SCRIPTED_COMMANDS[turn]},
            )
        else:
            stop_reason, block = "end_turn", {"type": "text", "text": "Noted."}
        message = {"id": f"m{turn}", "type": "message", "role": "assistant", "model": "scripted", "content": [block]}
        usage = {"input_tokens": 1, "output_tokens": 1}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(message | {"stop_reason": stop_reason, "usage": usage}).encode())


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), ScriptedModel) as model:
        model.requests = []
        Thread(target=model.serve_forever, args=[0.01]).start()
        yield model
        model.shutdown()


def run_conversation(connection, **request):
    with anthropic.Anthropic(**connection) as client:
        return client.beta.messages.tool_runner(**request).until_done()


def run_async_conversation(connection, **request):
    async def run_until_done():
        async with anthropic.AsyncAnthropic(**connection) as client:
            return await client.beta.messages.tool_runner(**request).until_done()

    return asyncio.run(run_until_done())


@sqlite_only
@pytest.mark.parametrize(
    ("tool_class", "run"), [(memloft.MemoryTool, run_conversation), (memloft.AsyncMemoryTool, run_async_conversation)]
)
def test_the_sdks_tool_runner_completes_a_conversation(agent, client, model, tool_class, run):
    final_message = run(
        {"base_url": f"http://127.0.0.1:{model.server_port}", "api_key": "unused", "max_retries": 0},
        model="scripted",
        max_tokens=100,
        messages=[{"role": "user", "content": "I drink green tea."}],
        tools=[tool_class(client.url, agent.token, run="chat")],
    )
    assert final_message.content[0].text == "Noted."
    assert model.requests[0]["tools"] == [{"type": "memory_20250818", "name": "memory"}]
    results = [request["messages"][-1]["content"][0] for request in model.requests[1:]]
    assert [result["tool_use_id"] for result in results if result.get("is_error")] == ["t2", "t5"]
    assert "file_text" in results[5]["content"]
    assert get_body_lines(results[-1]["content"]) == ["     2\tgreen tea"]
    assert agent.read_files() == {"drinks.md": "# Drinks\ngreen tea\n"}
    assert {change.run for change in client.changes(agent.store)} == {"chat"}


@sqlite_only
def test_a_command_that_fails_request_validation_raises_a_tool_error(agent, client):
    assert assert_error(agent.send(create("\0")), 400)["param"] == "file_text"
    with pytest.raises(ToolError, match="NUL"):
        memloft.MemoryTool(client.url, agent.token).call(create("\0"))
