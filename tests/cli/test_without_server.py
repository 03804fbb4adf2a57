"""Commands with no URL and no token: they use the data directory's server, or else its database in process."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from types import SimpleNamespace

import httpx
import pytest

from memloft import Put
from memloft.client import Client, settings
from tests.support.commands import CommandRunner, get_error_message, get_output
from tests.support.deployment import MEMLOFT_COMMAND, Deployment, wait_until

SECRET = "zqwombat71"


@pytest.fixture(autouse=True)
def default_port(monkeypatch):
    """A socket that stands in for the default port, in commands that run in this process. It refuses connections."""
    with socket.socket() as default_port:
        default_port.bind(("127.0.0.1", 0))
        monkeypatch.setattr(settings, "DEFAULT_URL", f"http://127.0.0.1:{default_port.getsockname()[1]}")
        yield default_port


def create_commands(deployment):
    """`Commands` for a deployment, with neither MEMLOFT_URL nor MEMLOFT_TOKEN."""
    commands = CommandRunner(SimpleNamespace(server=SimpleNamespace(url=None, deployment=deployment), token=None))
    commands.env = {"MEMLOFT_DATABASE": None} | commands.env
    return commands


@pytest.fixture
def memloft(deployment):
    return create_commands(deployment)


@pytest.fixture
def sqlite_memloft(sqlite_deployment):
    return create_commands(sqlite_deployment)


@contextmanager
def start_command(deployment, *args):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*MEMLOFT_COMMAND, *map(str, args)], env=deployment.env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def write_through_mcp(deployment, path, content):
    def send(method, params, **envelope):
        print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | envelope), file=mcp.stdin, flush=True)
        return json.loads(mcp.stdout.readline())["result"] if envelope else None

    with start_command(deployment, "mcp", "--agent", "coder") as mcp:
        client_info = {"name": "test", "version": "1"}
        send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client_info}, id=1)
        send("notifications/initialized", {})
        result = send("tools/call", {"name": "memory_write", "arguments": {"path": path, "content": content}}, id=2)
        assert not result.get("isError"), result
        mcp.stdin.close()
        assert mcp.wait(30) == 0


def start_registered_server(deployment):
    server = deployment.serve()
    wait_until((deployment.data / "server-url").exists)
    return server


def read_data_files(deployment):
    return b"".join(file.read_bytes() for file in deployment.data.iterdir())


def test_commands_work_on_a_memory_that_mcp_wrote(deployment, tmp_path):
    def run(*args):
        return get_output(deployment.run(*args, stdin=subprocess.DEVNULL))

    write_through_mcp(deployment, "tea.md", "Ada drinks oolong.\n")
    assert run("ls", "@coder") == "tea.md\n"
    assert run("search", "@coder", "oolong").startswith("tea.md\t1\t")
    (change,) = json.loads(run("log", "@coder", "--json"))
    assert (change["actor"]["name"], change["path"]) == ("coder", "tea.md")
    run("undo", "@coder", "--run", change["run"], "--yes")
    assert run("ls", "@coder") == ""
    (directory := tmp_path / "notes").mkdir()
    (directory / "茶 50%?.md").write_text("green\n")
    run("import", "@coder", directory)
    assert run("cat", "@coder", "茶 50%?.md") == "green\n"


@pytest.mark.parametrize(
    "args", ["store list", "agent list", "ls notes", "log @coder", "put notes a.md", "erase notes --text", "console"]
)
def test_a_command_that_needs_existing_data_creates_no_database(sqlite_deployment, sqlite_memloft, args):
    assert f"There is no database in {sqlite_deployment.data}" in sqlite_memloft.run_failing(
        *args.split(), input="text"
    )
    assert not sqlite_deployment.data.exists()


@pytest.mark.parametrize("args", ["store create notes", "agent add coder"])
def test_creating_a_store_or_agent_creates_the_database(sqlite_memloft, args):
    sqlite_memloft(*args.split())
    assert len(sqlite_memloft.json("store", "list")) == 1


def test_import_creates_the_database_except_in_a_dry_run(sqlite_deployment, sqlite_memloft, tmp_path):
    (directory := tmp_path / "notes").mkdir()
    (directory / "a.md").write_text("text")
    sqlite_memloft("import", "notes", directory, "--dry-run")
    assert not sqlite_deployment.data.exists()
    sqlite_memloft("import", "notes", directory)
    assert sqlite_memloft("ls", "notes") == "a.md\n"


def test_the_token_file_gives_the_same_account_and_actor_with_and_without_a_server(deployment, memloft):
    token = memloft.json("token", "create", "--account", "acme", "--name", "ada", "--save")
    store_id = memloft("store", "create", "notes").strip()
    memloft("put", "notes", "a.md", input="text")
    with Client(deployment.serve().url, token["token"]) as client:
        assert [change.actor.id for change in client.changes(store_id)] == [token["id"]]
    memloft("token", "revoke", token["id"])
    assert str(deployment.data / "admin-token") in memloft.run_failing("ls", "notes")


def test_without_a_token_file_the_actor_is_local_and_only_issued_tokens_remain(deployment, memloft):
    memloft("token", "create", "--name", "backend")
    agent_token = memloft("agent", "add", "coder").strip()
    memloft("put", "@coder", "a.md", input="text")
    assert [change["actor"]["name"] for change in memloft.json("log", "@coder")] == ["local"]
    assert {token["name"]: token["expires_at"] for token in memloft.json("token", "list")} == {
        "backend": None,
        "coder": None,
    }
    assert not (deployment.data / "admin-token").exists()
    with Client(deployment.serve().url, agent_token) as client:
        assert client.workspace().agent == "coder"


def test_a_later_server_has_a_valid_token_file_and_the_same_stores(deployment, memloft):
    store_id = memloft("store", "create", "notes").strip()
    with Client(deployment.serve().url, deployment.admin_token) as client:
        assert client.find_store("notes") == store_id


@pytest.mark.parametrize(
    ("args", "env", "expected_message"),
    [
        (["--url", "{url}"], {}, "Cannot reach"),
        ([], {"MEMLOFT_URL": "{url}"}, "Cannot reach"),
        (["--token", "pt-explicit"], {}, "Cannot reach"),
        ([], {"MEMLOFT_TOKEN": "pt-explicit"}, "Cannot reach"),
        ([], {"MEMLOFT_TOKEN": ""}, "The token is empty"),
    ],
)
def test_an_explicit_url_or_token_never_falls_back(sqlite_memloft, args, env, expected_message):
    sqlite_memloft("store", "create", "notes")
    args = [arg.format(url=settings.DEFAULT_URL) for arg in args]
    env = {name: value.format(url=settings.DEFAULT_URL) for name, value in env.items()}
    assert expected_message in sqlite_memloft.run_failing("ls", "notes", *args, env=env)


@pytest.mark.parametrize("command", [["ls", "notes"], ["mcp"]])
def test_an_empty_url_option_is_rejected(sqlite_memloft, command):
    sqlite_memloft("store", "create", "notes")
    assert "--url is empty" in sqlite_memloft.run_failing(*command, "--url", "")


def test_an_empty_url_variable_is_treated_as_unset(sqlite_memloft):
    store_id = sqlite_memloft("store", "create", "notes").strip()
    assert store_id in sqlite_memloft("store", "list", env={"MEMLOFT_URL": ""})


def test_another_process_on_the_default_port_is_never_contacted(sqlite_memloft, default_port):
    default_port.listen()
    default_port.setblocking(False)
    store_id = sqlite_memloft("store", "create", "notes").strip()
    assert store_id in sqlite_memloft("store", "list")
    with pytest.raises(BlockingIOError):
        default_port.accept()


def test_a_token_file_without_a_database_is_for_the_default_url(sqlite_deployment, tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "DEFAULT_URL", sqlite_deployment.serve().url)
    with closing(Deployment(tmp_path / "host")) as host:
        host.data.mkdir(parents=True)
        (host.data / "admin-token").write_text(sqlite_deployment.admin_token)
        store_id = create_commands(host)("store", "create", "notes").strip()
    assert store_id in create_commands(sqlite_deployment)("store", "list")
    assert [file.name for file in host.data.iterdir()] == ["admin-token"]


def test_a_running_server_is_used_on_any_port_without_loading_the_application(deployment, memloft):
    server = start_registered_server(deployment)
    assert memloft("console").startswith(f"{server.url}/login?")
    script = "import atexit, sys, memloft.__main__ as m; atexit.register(lambda: print(*sys.modules)); m.main()"
    output = subprocess.check_output([sys.executable, "-c", script, "store", "list"], env=deployment.env, text=True)
    assert not set(output.split()) & {"memloft.server", "memloft.core", "memloft.db"}


def test_a_running_server_is_not_used_for_another_database(sqlite_deployment, sqlite_memloft, postgres):
    start_registered_server(sqlite_deployment)
    database = ["--database", postgres.create_database()]
    store_id = sqlite_memloft("store", "create", "notes", *database).strip()
    assert store_id in sqlite_memloft("store", "list", *database)
    assert sqlite_memloft("store", "list") == ""


def test_the_url_of_a_killed_server_is_ignored(sqlite_deployment, sqlite_memloft):
    server = start_registered_server(sqlite_deployment)
    store_id = sqlite_memloft("store", "create", "notes").strip()
    server.kill()
    assert server.url in (sqlite_deployment.data / "server-url").read_text()
    assert store_id in sqlite_memloft("store", "list")


@pytest.mark.parametrize("args", ["erase --text --yes", "store delete notes --yes"])
def test_destroyed_text_is_purged_and_scrubbed_before_the_command_exits(sqlite_deployment, sqlite_memloft, args):
    server = sqlite_deployment.serve()
    with Client(server.url, sqlite_deployment.admin_token) as client:
        store_id = client.create_store("notes").id
        for batch in range(2):  # more rows than the deleting request itself purges
            client.commit(store_id, [Put(f"{batch}/{index}.md", f"{SECRET} {index}") for index in range(1000)])
    server.kill()
    assert SECRET.encode() in read_data_files(sqlite_deployment)
    get_output(sqlite_deployment.run(*args.split(), input=SECRET))
    assert SECRET.encode() not in read_data_files(sqlite_deployment)


def test_sync_watch_long_polls_in_process_and_stops_cleanly(deployment, memloft, tmp_path):
    memloft("store", "create", "notes")
    directory = tmp_path / "notes"
    with start_command(deployment, "sync", "notes", directory, "--watch") as watcher:
        assert watcher.stderr.readline().startswith("Watching")
        memloft("put", "notes", "remote.md", input="remote")
        wait_until((directory / "remote.md").exists)
        (directory / "local.md").write_text("local")
        wait_until(lambda: "local.md" in memloft("ls", "notes"))
        watcher.terminate()
        assert (watcher.wait(20), watcher.stderr.read()) == (0, "")


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM], ids=lambda stop_signal: stop_signal.name)
def test_console_serves_on_loopback_until_it_is_stopped(deployment, memloft, stop_signal):
    memloft("store", "create", "handbook")
    with start_command(deployment, "console") as console, httpx.Client(trust_env=False, verify=False) as browser:
        link = httpx.URL(console.stdout.readline().strip())
        assert link.host == "127.0.0.1"
        assert browser.get(link.join("/api/v1/stores")).status_code == 401
        assert "handbook" in browser.get(link, follow_redirects=True).text
        console.send_signal(stop_signal)
        assert console.wait(20) == 0
        assert len(console.stderr.readlines()) == 1
        with pytest.raises(httpx.TransportError):
            browser.get(link)


def test_a_postgres_data_directory_without_a_database_url_is_one_line(sqlite_deployment):
    sqlite_deployment.data.mkdir()
    (sqlite_deployment.data / "on-postgresql").touch()
    assert "--database" in get_error_message(sqlite_deployment.run("store", "create", "notes"))
    assert not (sqlite_deployment.data / "memloft.db").exists()
