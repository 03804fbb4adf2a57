"""An agent's workspace: mount directories, the briefing, search and isolation."""

import pytest

from tests.support.account import assert_error, assert_status
from tests.support.added_agent import AgentClient
from tests.support.deployment import sqlite_only
from tests.support.native_store import NativeStore, append, delete, move, put, replace


@pytest.fixture
def handbook(account):
    handbook = NativeStore(account, name="handbook", description="House rules")
    handbook.commit(put("a.md", "tabs"), put("b.md", "withdrawn"))
    handbook.commit(put("b.md", "spaces"))
    return handbook


@pytest.fixture
def agent(account, handbook):
    return AgentClient(account, mounts=[handbook.id])


def get_mount_directories(agent):
    return {store["memory_store_id"]: store["folder"] for store in agent.workspace()["stores"][1:]}


def test_mounting_and_unmounting_apply_to_the_next_request_on_any_server(account, handbook, second_server):
    agent = AgentClient(account)
    agent.http = account.http("/api/v1", agent.token, second_server)
    assert agent.search("tabs") == []

    agent.mount(handbook.id)
    assert agent.search("tabs") == ["shared/handbook/a.md"]
    assert assert_status(agent.http.get(f"/stores/{handbook.id}/files/a.md"))["content"] == "tabs"

    agent.unmount(handbook.id)
    assert (agent.search("tabs"), get_mount_directories(agent)) == ([], {})
    assert_error(agent.http.get(f"/stores/{handbook.id}/files/a.md"), 404)


def test_archiving_its_store_gives_the_agent_an_empty_one(account, agent, handbook):
    assert_status(agent.send(put("old.md", "orphan")))
    assert agent.search("orphan") == ["old.md"]
    account.post(f"/memory_stores/{agent.store_id}/archive")

    assert agent.search("orphan") == []
    assert agent.workspace()["stores"][0]["memory_store_id"] != agent.store_id
    assert list(get_mount_directories(agent)) == [handbook.id]
    assert_error(agent.http.get(f"/stores/{agent.store_id}/files"), 404)


def test_an_agent_is_rejected_while_its_user_is_disabled(account, agent):
    before = agent.workspace()
    account.post(f"{agent.identity}/disable")
    assert_error(agent.http.get("/workspace"), 401)
    assert_error(agent.send(put("a")), 401)
    account.post(f"{agent.identity}/enable")
    assert agent.workspace() == before


@pytest.mark.parametrize(
    "names",
    [
        ["same"] * 3,
        ["a/b", "a\\b", "a-b"],
        ["..", ".", "store"],
        ["\u00e9", "e\u0301", "a\nb\u202e"],
        ["x" * 999, "x" * 1000],
    ],
    ids=["equal", "slashes", "dots", "unicode", "long"],
)
def test_mount_directories_are_distinct_and_stable_when_another_store_is_unmounted(account, names):
    ids = [account.store(name)["id"] for name in names]
    agent = AgentClient(account, mounts=ids)
    before = get_mount_directories(agent)

    assert len(set(before.values())) == len(names)
    for id_, directory in before.items():
        account.memory(id_, "id.md", id_)
        assert directory.count("/") == 2
        assert id_ in agent.tool("view", path=f"/memories/{directory}id.md")["content"]
    agent.unmount(ids[0])
    assert get_mount_directories(agent) == {id_: before[id_] for id_ in ids[1:]}


@pytest.mark.parametrize("order", [1, -1], ids=["mounted first", "mounted last"])
def test_renaming_a_store_to_a_duplicate_name_does_not_move_the_other_mount(account, handbook, order):
    other = account.store("other")["id"]
    agent = AgentClient(account, mounts=[other, handbook.id][::order])
    account.post(f"/memory_stores/{other}", name="handbook")
    account.post(f"/memory_stores/{handbook.id}", name="handbook", description="Edited since")
    assert get_mount_directories(agent) == {handbook.id: "shared/handbook/", other: f"shared/handbook-{other[-6:]}/"}


def test_the_briefing_has_descriptions_indexes_and_a_listing_where_there_is_no_index(agent):
    assert "There are no files yet." in agent.workspace()["briefing"]
    assert_status(agent.send(put("MEMORY.md", "root index"), put("work/MEMORY.md", "nested text"), put("unlisted.md")))

    briefing = agent.workspace()["briefing"]
    for part in ("Search before you write", "root index", "- work/MEMORY.md", "House rules", "- shared/handbook/a.md"):
        assert part in briefing
    assert "nested text" not in briefing
    assert "unlisted.md" not in briefing


@sqlite_only
@pytest.mark.parametrize("indexes", [[put("MEMORY.md", "i" * 100_000)], []], ids=["indexes", "listings"])
def test_the_largest_briefing_lists_every_mount_within_20000_characters(account, indexes):
    ops = indexes + [put(f"{number}{'p' * 200}/MEMORY.md") for number in range(35)]
    handbooks = [NativeStore(account, name="n" * 200, description="d" * 16_000) for _ in range(10)]
    agent = AgentClient(account, mounts=[handbook.id for handbook in handbooks])
    account.post(f"/memory_stores/{agent.store_id}", description="d" * 16_000)
    for writer in (agent, *handbooks):
        assert_status(writer.send(*ops))

    briefing = agent.workspace()["briefing"]
    assert len(briefing) <= 20_000
    assert [directory for directory in get_mount_directories(agent).values() if f"## {directory}" not in briefing] == []


def test_search_covers_the_whole_workspace_and_filters_by_prefix(agent):
    assert_status(agent.send(put("own.md", "tabs")))
    shared_path = "shared/handbook/a.md"
    expected = {
        "": ["own.md", shared_path],
        "o": ["own.md"],
        "sha": [shared_path],
        shared_path: [shared_path],
        "shared/handbook/b": [],
    }

    assert {prefix: sorted(agent.search("tabs", prefix=prefix)) for prefix in expected} == expected
    assert len(agent.search("tabs", limit=1)) == 1


def test_files_shadowed_by_a_mount_do_not_count_toward_the_hit_limit(account, agent):
    NativeStore(account, agent.store_id).commit(*(put(f"shared/handbook/{n}", "tabs tabs tabs") for n in range(9)))
    assert agent.search("tabs", limit=1) == agent.search("tabs") == ["shared/handbook/a.md"]


@sqlite_only
def test_no_path_variant_writes_to_a_mount(agent, handbook):
    assert_status(agent.send(put("own.md")))
    before = handbook.changes()
    file = "shared/handbook/a.md"
    path_variants = [file, f"/{file}", f"./{file}", f"x/../{file}", file.replace("/", "//"), file.replace("/", "\\")]

    for path in [
        *path_variants,
        "shared",
        "shared/",
        "shared/handbook",
        "shared/handbook/new.md",
        "shared/unmounted/a.md",
    ]:
        for op in (put(path), append(path, "x"), move("own.md", path), replace(path, "tabs", "x"), delete(path)):
            assert agent.send(op).status_code in (400, 403), op
        target = f"/memories/{path}"
        results = [
            agent.tool("create", path=target, file_text="x"),
            agent.tool("str_replace", path=target, old_str="tabs", new_str="x"),
            agent.tool("insert", path=target, insert_line=0, insert_text="x"),
            agent.tool("delete", path=target),
            agent.tool("rename", old_path=target, new_path="/memories/taken.md"),
            agent.tool("rename", old_path="/memories/own.md", new_path=target),
        ]
        assert all(result["is_error"] for result in results), (path, results)
    assert_status(agent.send(put("folder/a.md")))
    assert_error(agent.send(move("folder", "shared", folder=True)), 403)
    for ops in ([put("new.md")], [delete("a.md")], []):
        assert_error(agent.send(*ops, store_id=handbook.id), 403)
    assert handbook.changes() == before


def test_no_route_or_cursor_reads_a_mounts_history(agent, handbook):
    store_path = f"/stores/{handbook.id}"
    own_cursor = assert_status(agent.http.get(f"{store_path}/files", params={"limit": 1}))["next"]
    old_cursor = assert_status(handbook.get("files", at=1, limit=1))["next"]
    handbook.commit(put("b.md", "present"))

    for route in ("files?at=1", "files/b.md?at=1", "changes", "changes?wait=1", "changes?order=desc"):
        assert_error(agent.http.get(f"{store_path}/{route}"), 403)
    for cursor in (own_cursor, old_cursor):
        response = agent.http.get(f"{store_path}/files", params={"cursor": cursor, "content": True})
        assert response.status_code == 403 or [file["content"] for file in assert_status(response)["data"]] == [
            "present"
        ]
    assert agent.search("withdrawn") == assert_status(agent.http.get(f"{store_path}/search?q=withdrawn"))["data"] == []


@pytest.mark.parametrize("pair", [("coder", "bob"), ("planner", "ada")], ids=["another user", "another agent"])
def test_no_route_cursor_or_search_exposes_another_pairs_memory(account, agent, pair):
    other = AgentClient(account, *pair)
    assert_status(other.send(put("a.md", "private"), put("b.md", "private")))
    assert len(other.search("private")) == 2
    store_path = f"/stores/{other.store_id}"

    for route in ("files", "files/a.md", "files?at=1", "changes", "search?q=private"):
        assert_error(agent.http.get(f"{store_path}/{route}"), 404)
    assert_error(agent.send(put("a.md"), store_id=other.store_id), 404)
    assert_status(agent.send(put("a.md")))
    for route in ("files", "changes"):
        cursor = assert_status(other.http.get(f"{store_path}/{route}?limit=1"))["next"]
        assert "b.md" not in agent.http.get(f"/stores/{agent.store_id}/{route}", params={"cursor": cursor}).text
    assert agent.search("private") == []
