"""Search with an embedding model, through the routes and `memloft mcp`."""

import ast
import asyncio
import errno
import os
import socket
import stat
import token
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import batched

import mcp
import numpy as np
import pytest

from tests.support.account import Account, assert_status
from tests.support.added_agent import AgentClient
from tests.support.commands import get_output
from tests.support.deployment import MEMLOFT_COMMAND, Deployment, sqlite_only
from tests.support.models import SMALL_MODEL, fetch_model, write_model
from tests.support.native_store import NATIVE_PREFIX, NativeStore, put

NOTES = {
    "a.md": "Allergic to peanuts.",
    "b.md": "The car is parked in the garage behind the office.",
    "c.md": "We deploy the billing service on Tuesdays.",
    "d.md": "Her daughter plays the violin.",
    "e.md": "Prefers a window seat on long flights.",
    "f.md": "The rent is due on the first of each month.",
}


@contextmanager
def serve_with_model(directory, database_url, model_directory):
    with closing(Deployment(directory, database_url)) as deployment:
        deployment.env["MEMLOFT_MODEL_DIR"] = str(model_directory)
        yield deployment.serve()


@pytest.fixture(scope="module")
def server(create_database, small_model_directory, tmp_path_factory):
    with serve_with_model(tmp_path_factory.mktemp("hybrid"), create_database(), small_model_directory) as server:
        yield server


@pytest.fixture(scope="module")
def multilingual_store(default_model_directory, tmp_path_factory):
    with serve_with_model(tmp_path_factory.mktemp("multilingual"), None, default_model_directory) as server:
        yield create_store(Account(server), NOTES)


def create_store(account, files, **fields):
    store = NativeStore(account, **fields)
    store.commit(*(put(path, content) for path, content in files.items()))
    return store


def search_store(store, query, **options):
    return assert_status(store.get("search", q=query, **options))


def search_paths(store, query, **options):
    return [hit["path"] for hit in search_store(store, query, **options)["data"]]


@pytest.mark.parametrize("query", ["allergy", "which foods must be avoided?", "花生过敏"])
def test_default_model_finds_paraphrases_and_translations(multilingual_store, query):
    assert search_paths(multilingual_store, query)[:1] == ["a.md"]


@pytest.mark.parametrize(
    ("query", "expected_path"), [("allergy", "a.md"), ("automobile", "b.md"), ("musical instrument", "d.md")]
)
def test_small_model_finds_paraphrases(account, query, expected_path):
    results = search_store(create_store(account, NOTES), query)
    assert (results["mode"], results.get("notice")) == ("hybrid", None)
    assert [hit["path"] for hit in results["data"]][:1] == [expected_path]


def test_known_word_that_spells_out_an_umlaut_is_corrected(multilingual_store):
    store = create_store(multilingual_store.account, NOTES | {"g.md": "Call Müller."})
    assert search_store(store, "Mueller")["corrections"] == {"mueller": "muller"}


def test_hit_by_meaning_has_empty_highlights(multilingual_store):
    assert search_store(multilingual_store, "automobile", highlight="true")["data"][0]["highlights"] == []


UNRELATED_QUERIES = ["quantum chromodynamics", "who won the battle of Waterloo?", "volcano", "xqzvbn", "ERR-9931"]


@sqlite_only
@pytest.mark.parametrize("query", UNRELATED_QUERIES)
def test_unrelated_query_returns_nothing_with_the_small_model(account, query):
    assert search_paths(create_store(account, NOTES), query) == []


@pytest.mark.parametrize("query", [*UNRELATED_QUERIES, "火山爆发"])
def test_unrelated_query_returns_nothing_with_the_default_model(multilingual_store, query):
    assert search_paths(multilingual_store, query) == []


def test_unrelated_query_returns_nothing_from_a_large_vocabulary(multilingual_store):
    """Among thousands of words, some are near any query by chance."""
    names = sorted({name for module in (ast, asyncio, errno, os, socket, stat, token) for name in dir(module)})
    files = {f"{number}.md": " ".join(batch) for number, batch in enumerate(batched(names, 20, strict=False))}
    store = create_store(multilingual_store.account, files | {"pets.md": "Adopted a puppy."})
    for query in ("medieval castle architecture", "saxophone", "volcano eruption", "Shakespeare sonnets"):
        assert search_paths(store, query) == [], query
    assert search_paths(store, "dog")[:1] == ["pets.md"]


def test_repetition_does_not_make_unrelated_words_a_hit(multilingual_store):
    files = {"a.md": "lorem ipsum " * 3000, "b.md": "Quarks and gluons in particle physics."}
    assert search_paths(create_store(multilingual_store.account, files), "quantum chromodynamics") == ["b.md"]


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("The job failed with {}.", ["ERR-4012", "ERR-4013", "ERR-4021"]),
        ("Set {} in the configuration.", ["max_pool_size", "min_pool_size", "pool_size_max"]),
        ("Upgraded to version {}.", ["3.1.4", "4.3.1", "1.4.3"]),
        ("The gateway is {}.", ["10.0.2.7", "10.0.7.2"]),
        ("Paid invoice {}.", ["48213", "48231", "48214"]),
        ("The audit is on {}.", ["2026-03-04", "2026-04-03", "2025-03-04"]),
    ],
)
def test_exact_identifiers_numbers_and_dates_rank_first(account, template, values):
    files = {f"{name}.md": template.format(value) for name, value in zip("xyz", values, strict=False)}
    store = create_store(account, NOTES | files)
    for (expected_path, sentence), value in zip(files.items(), values, strict=True):
        assert search_paths(store, value)[:1] == [expected_path], value
        assert search_paths(store, sentence)[:1] == [expected_path], sentence


def test_keyword_mode_ignores_the_model(account):
    store = create_store(account, NOTES)
    assert search_paths(store, "automobile", mode="hybrid")[:1] == ["b.md"]
    results = search_store(store, "automobile", mode="keyword")
    assert (results["data"], results["mode"], results.get("notice")) == ([], "keyword", None)
    assert search_paths(store, "garage", mode="keyword") == ["b.md"]


def test_memory_is_found_by_meaning_immediately_after_a_write(account):
    store = create_store(account, NOTES)
    search_store(store, "automobile")
    store.commit(put("g.md", "Adopted a puppy."))
    assert search_paths(store, "dog")[:1] == ["g.md"]


def test_running_server_uses_a_model_that_is_installed_or_replaced_later(sqlite_deployment, tmp_path):
    store = create_store(Account(sqlite_deployment.serve()), NOTES)
    results = search_store(store, "automobile")
    assert (results["data"], results["mode"]) == ([], "keyword")
    assert "memloft model install" in results["notice"]

    get_output(sqlite_deployment.run("model", "install", fetch_model(SMALL_MODEL)))
    assert search_paths(store, "automobile")[:1] == ["b.md"]

    # The replacement has other dimensions, and its only synonyms are "automobile" and "violin".
    embeddings = np.eye(4, 64, dtype=np.float32)[[0, 1, 1, 2, 3]] * 10
    replacement = write_model(tmp_path / "replacement", ["automobile", "violin", "car", "rent"], embeddings=embeddings)
    get_output(sqlite_deployment.run("model", "install", replacement))
    assert search_paths(store, "automobile") == ["d.md"]


def test_only_a_search_imports_the_numerical_libraries(sqlite_deployment, small_model_directory):
    sqlite_deployment.env |= {"MEMLOFT_MODEL_DIR": str(small_model_directory), "PYTHONPROFILEIMPORTTIME": "1"}
    server = sqlite_deployment.serve()
    store = create_store(Account(server), NOTES)
    assert "numpy" not in server.log.read_text()
    search_store(store, "automobile")
    assert "numpy" in server.log.read_text()
    assert "huggingface_hub" not in server.log.read_text()


def test_mcp_over_stdio_uses_the_model(sqlite_deployment, small_model_directory):
    env = sqlite_deployment.env | {"MEMLOFT_MODEL_DIR": str(small_model_directory)}
    parameters = mcp.StdioServerParameters(command=MEMLOFT_COMMAND[0], args=[*MEMLOFT_COMMAND[1:], "mcp"], env=env)

    async def write_and_search():
        async with mcp.Client(parameters, read_timeout_seconds=60) as client:
            for path, content in NOTES.items():
                await client.call_tool("memory_write", {"path": path, "content": content})
            return await client.call_tool("memory_search", {"query": "automobile"})

    with ThreadPoolExecutor() as pool:  # this thread may have an event loop, as under Playwright
        result = pool.submit(asyncio.run, write_and_search()).result()
    assert NOTES["b.md"] in result.content[0].text


def test_workspace_search_ranks_two_stores_together(account):
    agent = AgentClient(account)
    assert_status(agent.send(*(put(path, content) for path, content in NOTES.items())))
    shared_store = create_store(account, {"pets.md": "Adopted a puppy.", "fleet.md": "Bought a truck."}, name="team")
    agent.mount(shared_store.id)

    def search_workspace(query):
        results = assert_status(agent.http.get("/workspace/search", params={"q": query}))
        assert results["mode"] == "hybrid"
        return [(hit["memory_store_id"], hit["snippet"]) for hit in results["data"]]

    assert search_workspace("dog")[:1] == [(shared_store.id, "Adopted a puppy.")]
    assert set(search_workspace("vehicle")[:2]) == {
        (agent.store_id, NOTES["b.md"]),
        (shared_store.id, "Bought a truck."),
    }


def test_erased_word_is_not_found_offered_as_a_correction_or_left_on_disk(server, account):
    store = create_store(account, NOTES | {"g.md": "Diagnosed with sarcoidosis in spring."})
    assert search_paths(store, "sarcoidosis")[:1] == ["g.md"]
    assert search_store(store, "sarcoidossis")["corrections"] == {"sarcoidossis": "sarcoidosis"}

    erasure = {"store": store.id, "text": "sarcoidosis"}
    assert_status(account.http(NATIVE_PREFIX).post("/erasures", json=erasure))

    for query in ("sarcoidosis", "sarcoidossis"):
        results = search_store(store, query)
        assert (results["data"], results["corrections"]) == ([], {})
    files = [file for file in server.deployment.directory.rglob("*") if file.is_file()]
    assert files
    assert [file for file in files if b"sarcoid" in file.read_bytes()] == []
