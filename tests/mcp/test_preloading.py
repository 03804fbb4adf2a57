"""`memloft mcp` builds its workspace's search indexes when it starts."""

import time
from contextlib import contextmanager

import psutil
from mcp.client.stdio import stdio_client

from memloft.core.workspace.preloading import START_DELAY_SECONDS
from tests.mcp.test_mcp import build_stdio_parameters, connect
from tests.support.database import count_rows, execute
from tests.support.deployment import sqlite_only, wait_until


@contextmanager
def start_session(deployment, **env):
    """Yield the session, and the file that receives its standard error."""
    log = deployment.directory / "mcp.log"
    with log.open("w") as stderr, connect(stdio_client(build_stdio_parameters(deployment, **env), stderr)) as memory:
        yield memory, log


def write_memory(deployment):
    with start_session(deployment) as (memory, _):
        memory("write", path="a.md", content="Plays the violin.")


def is_model_mapped(deployment):
    processes = [child for child in psutil.Process().children() if "mcp" in child.cmdline()]
    [process] = [process for process in processes if process.environ()["MEMLOFT_DATA"] == str(deployment.data)]
    return any(mapping.path.endswith("vectors.npy") for mapping in process.memory_maps())


def test_index_is_built_before_the_first_search_without_the_model(deployment, small_model_directory):
    write_memory(deployment)
    env = {"MEMLOFT_MODEL_DIR": str(small_model_directory), "PYTHONPROFILEIMPORTTIME": "1"}
    with start_session(deployment, **env) as (memory, log):
        wait_until(lambda: "memloft.core.search.index" in log.read_text())  # imported after the build's snapshot starts
        # This bypasses the change feed, so only an index from an earlier snapshot has the old path.
        execute(deployment, "UPDATE memories SET path = 'b.md'")
        assert not is_model_mapped(deployment)
        memory("write", path="c.md", content="Tunes the violin.")
        results = memory("search", query="violin")
        assert "a.md:1" in results and "c.md:1" in results
        assert is_model_mapped(deployment)


def test_starting_creates_no_agent_or_store(deployment):
    with start_session(deployment) as (memory, log):
        assert memory.list_tools()
        time.sleep(5 * START_DELAY_SECONDS)  # there is no event to wait for
    assert [count_rows(deployment, table) for table in ("identities", "templates", "stores")] == [0, 0, 0]
    assert log.read_text() == ""


@sqlite_only
def test_tools_work_after_a_failed_build(deployment):
    write_memory(deployment)
    execute(deployment, "UPDATE memories SET content = CAST(x'ff' AS TEXT)")
    with start_session(deployment) as (memory, log):
        wait_until(lambda: "Preloading the search indexes failed" in log.read_text())
        execute(deployment, "UPDATE memories SET content = 'Plays the violin.'")
        assert "Plays the violin." in memory("search", query="violin")
    assert len(log.read_text().splitlines()) == 1
