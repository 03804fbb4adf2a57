"""The MCP tools, through the official client."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from subprocess import PIPE, Popen

import httpx2
import mcp
import pytest
from anyio.from_thread import start_blocking_portal
from mcp.client.streamable_http import streamable_http_client

from memloft.client import Client
from memloft.errors import Invalid
from memloft.model import Put
from tests.support.account import assert_error
from tests.support.deployment import MEMLOFT_COMMAND, Deployment, find_free_port, sqlite_only
from tests.support.signals import reset_signal

CURRENT, PREVIOUS = "2026-07-28", "2025-11-25"
MODES = {CURRENT: "auto", PREVIOUS: "legacy"}


class Session:
    """The official client, for synchronous tests. Tools are named without the `memory_` prefix."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def list_tools(self):
        return {tool.name.removeprefix("memory_"): tool for tool in self.portal.call(self.client.list_tools).tools}

    def __call__(self, tool, /, **arguments):
        return self._call_tool(tool, arguments, is_error=False)

    def run_failing(self, tool, /, **arguments):
        return self._call_tool(tool, arguments, is_error=True)

    def _call_tool(self, tool, arguments, is_error):
        result = self.portal.call(self.client.call_tool, f"memory_{tool}", arguments)
        [block] = result.content
        assert result.is_error is is_error, block.text
        return block.text


@contextmanager
def connect(transport, revision=CURRENT):
    client = mcp.Client(transport, mode=MODES[revision], read_timeout_seconds=60)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Session(portal, client)


@asynccontextmanager
async def open_http_transport(server, token):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, verify=False) as client,
        streamable_http_client(f"{server.url}/mcp", http_client=client) as streams,
    ):
        yield streams


def build_stdio_parameters(deployment, *options, **env):
    return mcp.StdioServerParameters(
        command=MEMLOFT_COMMAND[0], args=[*MEMLOFT_COMMAND[1:], "mcp", *options], env=deployment.env | env
    )


def get_default_store_id(client):
    [agent] = client.agents(agent="coder")
    return agent.memory_store_id


def read_files(client):
    return {file.path: file.content for file in client.files(get_default_store_id(client), content=True)}


def create_files(client, paths):
    for start in range(0, len(paths), 500):
        client.commit(get_default_store_id(client), [Put(path, "acorn") for path in paths[start : start + 500]])


def encode_tool_call(tool, arguments):
    params = {"name": f"memory_{tool}", "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


def post_mcp(account, token, body, path="/mcp", extra_headers=None):
    with account.http(token=token) as client:
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        return client.post(path, content=body, headers=headers | (extra_headers or {}))


@pytest.fixture
def token(client):
    return client.add_agent("coder", "default").token


@pytest.fixture
def memory(server, token):
    with connect(open_http_transport(server, token)) as session:
        yield session


def exercise_every_tool(memory, revision):
    assert memory.client.protocol_version == revision
    assert "memory_view()" in memory.client.instructions
    assert len(memory.client.instructions) < 2048
    assert set(memory.list_tools()) == {"view", "search", "write", "append", "edit", "move", "delete", "history"}
    assert "no files yet" in memory("view")
    memory("write", path="farm/day.md", content="oats 🌾")
    memory("append", path="farm/day.md", content="corn\n")
    assert "2\tbarley" in memory("edit", path="farm/day.md", old="corn", new="barley")
    memory("move", path="farm/day.md", to="barn/day.md")
    assert memory("view", path="barn/day.md").endswith("1\toats 🌾\n     2\tbarley")
    assert "barn/day.md" in memory("view", path="/")
    assert memory("search", query="barley").startswith("barn/day.md:")
    history = memory("history", path="barn/day.md")
    assert "moved from farm/day.md" in history
    assert "-corn\n+barley" in history
    memory("delete", path="barn/day.md")
    assert "does not exist" in memory.run_failing("view", path="barn/day.md")
    assert "deleted by" in memory("history", path="barn/day.md")
    with pytest.raises(mcp.MCPError, match="The tools are memory_view") as unknown_tool:
        memory("forget")
    assert unknown_tool.value.code == -32602


@pytest.mark.parametrize("revision", MODES)
def test_every_tool_works_over_http(server, token, revision):
    with connect(open_http_transport(server, token), revision) as memory:
        exercise_every_tool(memory, revision)


@pytest.mark.parametrize(
    ("create_database", "revision"), [("sqlite", PREVIOUS), ("postgres", CURRENT)], indirect=["create_database"]
)
def test_every_tool_works_over_stdio_with_no_server(deployment, revision):
    with connect(build_stdio_parameters(deployment), revision) as memory:
        exercise_every_tool(memory, revision)


@sqlite_only
@pytest.mark.parametrize(("revision", "kind"), [(CURRENT, "admin"), (PREVIOUS, "agent")])
def test_every_tool_works_through_the_relay_as_one_run(account, client, token, tmp_path, revision, kind):
    relay_deployment = Deployment(tmp_path)
    options, secret = (["--agent", "coder"], account.token) if kind == "admin" else ([], token)
    tokens_before = len(list(client.tokens()))
    with connect(
        build_stdio_parameters(relay_deployment, *options, MEMLOFT_URL=account.server.url, MEMLOFT_TOKEN=secret),
        revision,
    ) as memory:
        exercise_every_tool(memory, revision)
    [run] = {change.run for change in client.changes(get_default_store_id(client))}
    assert run.startswith("mcp-")
    assert len(list(client.tokens())) == tokens_before
    assert not relay_deployment.data.exists()


@sqlite_only
def test_a_relay_reports_an_unreachable_server_and_never_falls_back(account, token, tmp_path):
    relay_deployment, url = Deployment(tmp_path), f"http://127.0.0.1:{find_free_port()}"
    with connect(build_stdio_parameters(relay_deployment, "--url", url, MEMLOFT_TOKEN=token)) as memory:
        assert url in memory.run_failing("write", path="a.md", content="text")
    admin_result = relay_deployment.run("mcp", "--url", url, env={"MEMLOFT_TOKEN": account.token}, input="")
    assert admin_result.returncode != 0
    assert url in admin_result.stderr
    assert not relay_deployment.data.exists()


@sqlite_only
def test_annotations_mark_read_only_and_destructive_tools(memory):
    tools = memory.list_tools()
    assert {name for name, tool in tools.items() if tool.annotations.read_only_hint} == {"view", "search", "history"}
    assert {name for name, tool in tools.items() if tool.annotations.destructive_hint} == {"write", "edit", "delete"}
    assert all(tool.description and tool.annotations.open_world_hint is False for tool in tools.values())


@sqlite_only
def test_search_reports_dates_corrections_and_more_results(client, memory):
    create_files(client, ["farm/a.md", *(f"barn/{number}.md" for number in range(9))])
    date = client.read(get_default_store_id(client), "farm/a.md").updated_at.date()
    for prefix in ["farm/", "/farm"]:
        hit, note = memory("search", query="acron", prefix=prefix).split("\n\n")
        assert hit == f"farm/a.md:1 (updated {date})\nacorn"
        assert re.fullmatch(r"\[Searched for 'acorn' instead of 'acron'\. Only keywords .*model install.*\]", note)
    for limit, expected in [(None, (8, True)), (2, (2, True)), (10, (10, False))]:
        text = memory("search", query="acorn", limit=limit)
        assert (text.count("(updated "), "There are more results" in text) == expected


@sqlite_only
@pytest.mark.parametrize(
    ("content", "is_partial"),
    [
        ("one\nThe  database is\n\tMySQL 5.7.\nlast", False),
        ("one\r\nThe database is\r\nMySQL 5.7.\r\nlast\r\n", False),
        ("# Database\r\nMySQL\n5.7\r\nlast", False),
        ("before " * 99 + "The database is MySQL 5.7. " + "after " * 99, True),
    ],
    ids=["LF", "CRLF", "mixed line endings", "long line"],
)
def test_edit_accepts_a_search_snippet(client, memory, content, is_partial):
    memory("write", path="a.md", content=content)
    header, snippet = memory("search", query="database mysql").rpartition("\n\n[")[0].split("\n", 1)
    assert header.endswith(", partial line)") == is_partial
    memory("edit", path="a.md", old=snippet, new=snippet.replace("MySQL", "SQLite"))
    assert read_files(client) == {"a.md": content.replace("MySQL", "SQLite")}


ERRORS = [
    ("search", {"query": "oats", "limit": 51}, "limit"),
    ("write", {"path": "day.md", "content": "corn\n"}, "memory_append.*memory_edit.*overwrite=true"),
    ("write", {"path": "shared/a.md", "content": ""}, "Write to a path outside it"),
    ("write", {"path": "a.md"}, "missing required field `content`"),
    ("write", {"path": "a.md", "content": "", "mode": "w"}, "unknown field `mode`"),
    ("view", {"path": "gone.md"}, "View its directory"),
    ("view", {"path": "day.md", "from_line": 9}, "has 2 lines"),
    ("view", {"path": "day.md", "from_char": 9}, "has 4 characters"),
    ("edit", {"path": "day.md", "old": "rye", "new": ""}, "must match exactly"),
    ("edit", {"path": "day.md", "old": "oats", "new": ""}, "lines 1, 2. Include more"),
    ("edit", {"path": "barn", "old": "a", "new": ""}, "Name a file in it"),
    ("move", {"path": "day.md", "to": "barn/a.md"}, "Choose another"),
    ("delete", {"path": "/"}, "Name a file or a directory"),
    ("history", {"path": "gone.md"}, "Name a file"),
    ("history", {"path": "barn"}, "Name a file"),
    ("history", {"path": "/"}, "Name a file"),
]


@sqlite_only
def test_errors_suggest_a_correction_and_change_nothing(client, memory):
    files = {"barn/a.md": "a", "day.md": "oats\noats\n"}
    client.commit(get_default_store_id(client), [Put(*file) for file in files.items()])
    for tool, arguments, pattern in ERRORS:
        assert re.search(pattern, memory.run_failing(tool, **arguments)), (tool, arguments)
    assert read_files(client) == files


@sqlite_only
def test_overwrite_reports_that_it_replaced_the_file(client, memory):
    memory("write", path="day.md", content="oats\n")
    assert "Replaced" in memory("write", path="day.md", content="corn\n", overwrite=True)
    assert read_files(client) == {"day.md": "corn\n"}
    assert "-oats" in memory("history", path="day.md")


@pytest.mark.parametrize(("directory", "sibling"), [("crew/red", "crew/red2"), ("k_1", "kx1"), ("9%", "99")])
def test_a_directory_is_matched_literally_and_without_its_sibling(client, memory, directory, sibling):
    create_files(client, [f"{directory}/a.md", f"{sibling}/b.md"])
    assert re.findall(r"\S+\.md", memory("view", path=directory)) == [f"{directory}/a.md"]
    memory("move", path=directory, to="moved")
    assert set(read_files(client)) == {"moved/a.md", f"{sibling}/b.md"}
    memory("move", path="moved", to=directory)
    memory("delete", path=directory)
    assert set(read_files(client)) == {f"{sibling}/b.md"}


def test_a_directory_of_2500_files_is_listed_in_pages_and_deleted_whole(client, memory):
    paths = [f"big/{number:04}.md" for number in range(2500)]
    create_files(client, [*paths, "other.md"])
    assert [path for page in iterate_pages(memory, "big") for path in re.findall(r"\S+\.md", page)] == paths
    assert "files: 2500" in memory("delete", path="big")
    assert set(read_files(client)) == {"other.md"}


def iterate_pages(memory, path):
    """View `path`, and follow the continuation arguments of each truncated page."""
    continuation = {}
    while True:
        page = memory("view", path=path, **continuation)
        assert len(page) < 17_000
        yield page
        continuation = {name: int(value) for name, value in re.findall(r"(from_line|from_char)=(\d+)", page)}
        if not continuation:
            return


LONG_FILES = {
    "many lines": "".join(f"line {number:05} of many\n" for number in range(5000)),
    "one line": "".join(f"{number:05}🌾" for number in range(11_000)),
    "a long line among short ones": "first\n" + "".join(f"{number:05}" for number in range(19_000)) + "\nlast\n",
}


@sqlite_only
@pytest.mark.parametrize("content", LONG_FILES.values(), ids=LONG_FILES)
def test_every_truncated_view_gives_the_full_size_and_a_continuation(memory, content):
    memory("write", path="long.md", content=content)
    pages = list(iterate_pages(memory, "long.md"))
    assert len(pages) > 1
    assert all(f"{len(content.encode()):,} bytes" in page for page in pages[:-1])
    lines = {}
    for number, text in re.findall(r"^ *(\d+)\t(.*)", "\n".join(pages), re.MULTILINE):
        lines[number] = lines.get(number, "") + text
    assert list(lines.values()) == content.splitlines()


@sqlite_only
def test_an_index_too_long_for_the_briefing_is_stored_with_a_warning(client, memory):
    assert "briefing" not in memory("write", path="MEMORY.md", content="- a topic\n" * 600)
    assert "Cut from" not in memory("view")
    assert "carries only the first 6,000" in memory("append", path="MEMORY.md", content="- the last\n")
    assert read_files(client)["MEMORY.md"].endswith("- the last\n")
    assert memory("view").endswith("- a topic\n[Cut from 6,011 characters. View MEMORY.md for all of it.]")


TEXT_ARGUMENTS = {
    "view": {"path": "a.md"},
    "search": {"query": "acorn"},
    "write": {"path": "b.md", "content": "text"},
    "append": {"path": "a.md", "content": "text"},
    "edit": {"path": "a.md", "old": "acorn", "new": "oak"},
    "move": {"path": "a.md", "to": "b.md"},
    "delete": {"path": "a.md"},
    "history": {"path": "a.md"},
}


@pytest.mark.parametrize("text", ["a\0b", "a\ud83d"], ids=["NUL", "lone surrogate"])
def test_text_that_cannot_be_stored_is_rejected_in_every_argument(account, client, token, text):
    """The requests are raw JSON, since the official client cannot send a lone surrogate."""
    create_files(client, ["a.md"])
    for tool, arguments in TEXT_ARGUMENTS.items():
        for name in arguments:
            response = post_mcp(account, token, encode_tool_call(tool, arguments | {name: text}))
            assert response.status_code == 400 or response.json()["result"]["isError"], (tool, name)
            assert re.search("NUL|surrogate|escape", response.text), (tool, name, response.text)
    assert read_files(client) == {"a.md": "acorn"}


def test_stdio_rejects_text_that_is_not_utf8_and_names_the_cause(sqlite_deployment):
    initialize_params = {
        "protocolVersion": PREVIOUS,
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    write = encode_tool_call("write", {"path": "a.md", "content": "TEXT"}).encode()
    with Popen([*MEMLOFT_COMMAND, "mcp"], env=sqlite_deployment.env, stdin=PIPE, stdout=PIPE, bufsize=0) as process:

        def send_request(line):
            process.stdin.write(line + b"\n")
            return json.loads(process.stdout.readline())

        send_request(
            json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": initialize_params}).encode()
        )
        for text in (b"caf\xe9", rb"cut \ud83d"):
            assert "valid UTF-8" in send_request(write.replace(b"TEXT", text))["error"]["message"]
        assert "created" in send_request(write.replace(b"TEXT", "café 🌾".encode()))["result"]["content"][0]["text"]
    assert process.returncode == 0


@sqlite_only
@pytest.mark.parametrize(
    "stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda stop_signal: stop_signal.name
)
def test_a_signal_stops_a_relay_immediately_and_revokes_its_token(memloft, client, stop_signal):
    with reset_signal(stop_signal), memloft.terminal("mcp") as relay:
        relay.answer("waits for an MCP client", json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}))
        relay.wait_for('"result"')
        assert len(list(client.tokens())) == 2
        relay.process.send_signal(stop_signal)
        assert relay.finish()[0] == 0
    assert len(list(client.tokens())) == 1


@sqlite_only
def test_only_an_active_agent_token_may_use_the_endpoint(account, client):
    revoked = client.add_agent("coder", "default")
    client.revoke_token(revoked.token_id)
    rejected_secrets = [
        (account.token, 403),
        (account.create_token("service-key"), 401),
        (revoked.token, 401),
        ("unknown", 401),
    ]
    for secret, status in rejected_secrets:
        response = post_mcp(account, secret, encode_tool_call("write", {"path": "a.md", "content": ""}))
        assert assert_error(response, status)["message"]
    assert read_files(client) == {}


@sqlite_only
def test_the_endpoint_is_served_with_a_trailing_slash(account, client, token):
    response = post_mcp(account, token, encode_tool_call("write", {"path": "a.md", "content": "text"}), "/mcp/")
    assert response.status_code == 200
    assert read_files(client) == {"a.md": "text"}


@sqlite_only
def test_the_python_client_raises_invalid_for_an_unknown_tool(server, token):
    with Client(server.url, token) as agent_client, pytest.raises(Invalid, match="The tools are memory_view"):
        agent_client.run_mcp_tool("memory_forget", {})


# These names and addresses are only header values: every request goes to the test's server.
ORIGIN_CASES = {
    "a loopback page": ({"Origin": "http://localhost:6274"}, 200),
    "an IPv6 loopback page": ({"Origin": "http://[::1]:6274"}, 200),
    "the server's IP address": ({"Origin": "http://192.0.2.1:7420", "Host": "192.0.2.1:7420"}, 200),
    "a proxy that preserves Host": ({"Origin": "https://memory.example", "Host": "memory.example"}, 200),
    "a proxy that rewrites Host": ({"Origin": "https://memory.example", "X-Forwarded-Host": "memory.example"}, 200),
    "a proxy and no Origin": ({"Host": "memory.example"}, 200),
    "another site": ({"Origin": "http://other.example"}, 403),
    "another site through a proxy": ({"Origin": "https://other.example", "Host": "memory.example"}, 403),
    "another IP address": ({"Origin": "http://192.0.2.2:7420", "Host": "192.0.2.1:7420"}, 403),
    "DNS rebinding": ({"Origin": "http://other.example:7420", "Host": "other.example:7420"}, 403),
    "DNS rebinding with proxy headers": (
        {"Origin": "http://other.example", "X-Forwarded-Host": "other.example", "X-Forwarded-Proto": "https"},
        403,
    ),
    "a name that starts with localhost": ({"Origin": "http://localhost.other.example"}, 403),
    "an opaque origin": ({"Origin": "null"}, 403),
    "a malformed origin": ({"Origin": "http://[::1"}, 403),
    "a non-ASCII origin": ({"Origin": "http://café.example".encode()}, 403),
}


@sqlite_only
@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
@pytest.mark.parametrize(("headers", "status"), ORIGIN_CASES.values(), ids=ORIGIN_CASES)
def test_only_a_loopback_origin_or_the_servers_own_is_served(account, client, token, path, headers, status):
    response = post_mcp(account, token, encode_tool_call("write", {"path": "a.md", "content": "text"}), path, headers)
    assert response.status_code == status
    assert read_files(client) == ({"a.md": "text"} if status == 200 else {})


@sqlite_only
@pytest.mark.parametrize("method", ["POST", "GET", "DELETE"])
def test_a_foreign_origin_is_rejected_before_authentication(server, method):
    response = httpx2.request(method, f"{server.url}/mcp", headers={"Origin": "http://other.example"}, trust_env=False)
    assert assert_error(response, 403)["param"] == "Origin"


def test_stdio_processes_and_a_later_server_share_one_sqlite_database(tmp_path):
    def append_lines(writer):
        for number in range(40):
            sessions[writer]("append", path="log.md", content=f"{writer} {number}\n")

    def run_command(*args):
        result = deployment.run(*args, "--url", server.url)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def list_expected_lines(*writers):
        return sorted(f"{writer} {number}" for writer in writers for number in range(40))

    with ExitStack() as stack:
        deployment = stack.enter_context(closing(Deployment(tmp_path)))
        sessions = {
            label: stack.enter_context(
                connect(build_stdio_parameters(deployment, "--agent", "coder", "--label", label))
            )
            for label in ("left", "right")
        }
        sessions["left"]("write", path="early.md", content="before any server")
        server = deployment.serve()
        client = stack.enter_context(Client(server.url, deployment.admin_token))
        token = client.add_agent("coder", "default", label="remote").token
        sessions["remote"] = stack.enter_context(connect(open_http_transport(server, token)))
        with ThreadPoolExecutor(len(sessions)) as pool:
            list(pool.map(append_lines, sessions))
        assert sorted(read_files(client)["log.md"].splitlines()) == list_expected_lines("left", "right", "remote")

        runs = {(change.actor.name, change.run) for change in client.changes(get_default_store_id(client))}
        assert len(runs) == len({run for _, run in runs}) == 3
        run = dict(runs)["right"]
        assert any("right" in line and run in line for line in run_command("log", "@coder").splitlines())

        run_command("undo", "@coder", "--run", run, "--yes")
        assert sorted(read_files(client)["log.md"].splitlines()) == list_expected_lines("left", "remote")
        assert read_files(client)["early.md"] == "before any server"
        assert sessions["left"]("search", query="right").startswith("Nothing matches")
