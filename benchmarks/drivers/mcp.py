"""Drivers for MCP memory servers: how each is populated and started, and the names of its tools."""

import os
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.drivers.native import write_files
from benchmarks.machine import SERVER_CORE, BenchmarkError, pin_to_core, require_programs
from benchmarks.servers import run_memloft_server
from memloft import Client
from tests.support.deployment import MEMLOFT_COMMAND, Deployment

BASIC_MEMORY_VERSION = "0.23.2"  # 0.24 has no setting that turns embeddings off
BASIC_MEMORY_SETTINGS = {
    "BASIC_MEMORY_AUTO_UPDATE": "false",
    "BASIC_MEMORY_FORCE_LOCAL": "true",
    "BASIC_MEMORY_LOGFIRE_ENABLED": "false",
    "BASIC_MEMORY_NO_PROMOS": "1",  # also disables analytics
    "BASIC_MEMORY_SEMANTIC_SEARCH_ENABLED": "false",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
}
NETWORK_ISOLATION_COMMAND = ["unshare", "--map-root-user", "--net"]
SEARCH_LIMIT = 8  # the number of hits that memory_search returns


class McpDriver:
    """`create_transport()` opens a new connection. Each operation returns `(tool_name, arguments)`."""

    def __init__(self, create_transport):
        self.create_transport = create_transport


class MemloftDriver(McpDriver):
    def read(self, path):
        return "memory_view", {"path": path}

    def search(self, query):
        return "memory_search", {"query": query}

    def write(self, path, content):
        return "memory_write", {"path": path, "content": content}


class BasicMemoryDriver(McpDriver):
    def read(self, path):
        return "read_note", {"identifier": path}

    def search(self, query):
        return "search_notes", {"query": query, "page_size": SEARCH_LIMIT}

    def write(self, path, content):
        note = PurePosixPath(path)
        return "write_note", {"directory": str(note.parent), "title": note.stem, "content": content}


@contextmanager
def run_memloft_stdio(notes):
    with TemporaryDirectory() as directory, closing(Deployment(Path(directory))) as deployment:
        server = deployment.serve()
        _create_agent(server.url, deployment.admin_token, notes)
        server.stop()
        with _open_stdio_transport([*MEMLOFT_COMMAND, "mcp"], deployment.env, directory) as create_transport:
            yield MemloftDriver(create_transport)


@contextmanager
def run_memloft_http(notes):
    with run_memloft_server() as account:
        headers = {"Authorization": f"Bearer {_create_agent(account.server.url, account.token, notes)}"}

        def create_transport():
            http = httpx2.AsyncClient(headers=headers, trust_env=False)
            return streamable_http_client(f"{account.server.url}/mcp", http_client=http)

        yield MemloftDriver(create_transport)


@contextmanager
def run_basic_memory_stdio(program, notes):
    require_programs(unshare="util-linux")
    command = [*NETWORK_ISOLATION_COMMAND, str(Path(program).absolute())]
    with TemporaryDirectory() as home:
        project = Path(home, "notes")
        env = BASIC_MEMORY_SETTINGS | {"PATH": os.environ["PATH"], "HOME": home, "BASIC_MEMORY_HOME": str(project)}
        if BASIC_MEMORY_VERSION not in _run_command([*command, "--version"], env, home).split():
            raise BenchmarkError(f"BASIC_MEMORY must be the executable of basic-memory {BASIC_MEMORY_VERSION}.")
        for path, content in notes.items():
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_text(content)
        _run_command([*command, "reindex", "--search"], env, home)
        with _open_stdio_transport([*command, "mcp"], env, home) as create_transport:
            yield BasicMemoryDriver(create_transport)


def _create_agent(url, admin_token, notes):
    """Create the agent that `memloft mcp` serves by default, store `notes` in its memory, and return its token."""
    with Client(url, admin_token) as client:
        agent = client.add_agent("default", "default")
        write_files(client, agent.memory_store_id, notes.items())
    return agent.token


@contextmanager
def _open_stdio_transport(command, env, directory):
    require_programs(taskset="util-linux")
    with pin_to_core(SERVER_CORE):
        (core,) = os.sched_getaffinity(0)
    server = StdioServerParameters(command="taskset", args=["--cpu-list", str(core), *command], env=env, cwd=directory)
    with Path(directory, "stderr").open("w") as log:
        yield lambda: stdio_client(server, errlog=log)


def _run_command(command, env, directory):
    result = subprocess.run(command, env=env, cwd=directory, capture_output=True, text=True)
    if result.returncode:
        raise BenchmarkError(f"{' '.join(command)}: {result.stderr or result.stdout}")
    return result.stdout
