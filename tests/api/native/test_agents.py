"""Adding and listing agents, their default stores, and the `memloft agent` commands."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.account import assert_error, assert_status
from tests.support.added_agent import AgentClient, add_agent
from tests.support.commands import CommandRunner
from tests.support.deployment import sqlite_only
from tests.support.native_store import NATIVE_PREFIX, put

AGENT_AND_USER = {"agent": "coder", "user": "ada"}


def list_agents(account, **query):
    return assert_status(account.http(NATIVE_PREFIX).get("/agents", params=query))


def list_default_stores(account):
    return assert_status(account.forward.get("/memory_stores", params={"system_managed": True}))["data"]


def test_tokens_of_one_pair_share_a_store_and_labels_identify_the_actors(account):
    first, second = AgentClient(account), AgentClient(account, label="reviewer")
    assert_status(first.send(put("a")))
    assert_status(second.send(put("b")))

    assert (first.added["created"], second.added["created"]) == (True, False)
    changes = assert_status(first.http.get(f"/stores/{first.store_id}/changes"))["data"]
    assert [change["actor"]["name"] for change in changes] == ["coder", "reviewer"]


def test_concurrent_adds_create_one_store(account):
    with ThreadPoolExecutor(6) as pool:
        added = list(pool.map(lambda _: assert_status(add_agent(account, **AGENT_AND_USER)), range(6)))

    assert sum(result["created"] for result in added) == 1
    assert len({result["token"] for result in added}) == 6
    assert {result["memory_store_id"] for result in added} == {store["id"] for store in list_default_stores(account)}


@pytest.mark.parametrize(
    ("overrides", "status"),
    [
        ({"agent": None}, 400),
        ({"user": None}, 400),
        ({"template_id": "tmpl_0"}, 400),
        ({"identity_id": "idn_0"}, 400),
        ({"agent": " "}, 400),
        ({"user": "a\0"}, 400),
        ({"label": ""}, 400),
        ({"ttl_seconds": 0}, 400),
        ({"agent": None, "template_id": "tmpl_0"}, 404),
        ({"user": None, "identity_id": "idn_0"}, 404),
        ({"mounts": ["memstore_0"]}, 404),
    ],
    ids=str,
)
def test_a_rejected_add_creates_nothing(account, overrides, status):
    assert_error(add_agent(account, **AGENT_AND_USER | overrides), status)
    for list_path in ("/identities", "/templates", "/memory_stores"):
        assert assert_status(account.forward.get(list_path))["data"] == []


def test_names_and_ids_resolve_to_the_same_pair_while_it_is_active(account):
    pair = {
        "identity_id": account.identity(external_id="ada")["id"],
        "template_id": account.template(name="coder")["id"],
    }
    by_name = AgentClient(account)
    assert assert_status(add_agent(account, **pair))["memory_store_id"] == by_name.store_id

    account.post(f"/templates/{pair['template_id']}/archive")
    assert_error(add_agent(account, **pair), 404)
    account.post(f"{by_name.identity}/disable")
    assert_error(add_agent(account, **AGENT_AND_USER), 409)


def test_a_token_expires_no_later_than_its_issuer(account):
    service_client = account.create_service_client()
    issuer = assert_status(service_client.post("/service_account_tokens", json={"ttl_seconds": 600}), 201)
    added = [
        assert_status(add_agent(account, issuer["access_token"], **AGENT_AND_USER, ttl_seconds=ttl))
        for ttl in (None, 9000, 60)
    ]

    expiry_by_token_id = {
        token["id"]: token["expires_at"] for token in assert_status(account.http(NATIVE_PREFIX).get("/tokens"))["data"]
    }
    unlimited, longer, shorter = (expiry_by_token_id[result["token_id"]] for result in added)
    assert shorter < unlimited == longer == expiry_by_token_id[issuer["auth_token_id"]]


def test_the_agent_list_is_paginated_and_filtered_by_name(account):
    handbook_id = account.store("handbook")["id"]
    pairs = [("coder", "ada"), ("coder", "bob"), ("planner", "ada")]
    stores = {pair: AgentClient(account, *pair, mounts=[handbook_id]).store_id for pair in pairs}

    first_page = list_agents(account, limit=2)
    second_page = list_agents(account, limit=2, cursor=first_page["next"])
    assert (len(first_page["data"]), first_page["has_more"], len(second_page["data"]), second_page["has_more"]) == (
        2,
        True,
        1,
        False,
    )
    assert {
        (item["agent"], item["user"]): item["memory_store_id"] for item in first_page["data"] + second_page["data"]
    } == stores
    assert sorted(item["user"] for item in list_agents(account, agent="coder")["data"]) == ["ada", "bob"]
    [agent] = list_agents(account, user="bob")["data"]
    assert [mount["name"] for mount in agent["mounts"]] == ["handbook"]


def test_forward_lists_the_default_store_first_and_exempts_it_from_the_mount_limit(account):
    mounted = [account.store()["id"] for _ in range(10)]
    agent = AgentClient(account, mounts=mounted)
    account.memory(agent.store_id, "a.md", "from Forward")

    [store] = list_default_stores(account)
    assert (store["name"], store["identity_id"]) == ("System Default Memory", agent.added["identity_id"])
    assert store["binding_info"] == {"identity_template_count": 1}
    mounts = [
        (mount["memory_store_id"], mount["access"])
        for mount in assert_status(account.forward.get(agent.mounts))["data"]
    ]
    assert mounts == [(agent.store_id, "read_write"), *((id_, "read_only") for id_ in mounted)]
    assert assert_status(agent.http.get(f"/stores/{agent.store_id}/files/a.md"))["content"] == "from Forward"
    assert_error(add_agent(account, **AGENT_AND_USER, mounts=[account.store()["id"]]), 400)


def test_a_default_store_cannot_be_unmounted_deleted_or_mounted_elsewhere(account):
    agent, other = AgentClient(account), AgentClient(account, user="bob")

    assert_error(account.forward.delete(f"{agent.mounts}/{agent.store_id}"), 409)
    assert_error(account.forward.delete(f"/memory_stores/{agent.store_id}"), 409)
    assert_error(account.http(NATIVE_PREFIX).delete(f"/stores/{agent.store_id}"), 409)
    assert_error(account.forward.post(other.mounts, json={"memory_store_id": agent.store_id}), 400)
    assert_error(add_agent(account, agent="planner", user="ada", mounts=[agent.store_id]), 400)


def test_clearing_and_deleting_a_user_archive_their_default_stores(account):
    agent = AgentClient(account, mounts=[account.store()["id"]])

    assert account.post(f"{agent.identity}/clear")["summary"]["identity_owned_resources_archived"] == 1
    [new_store] = agent.workspace()["stores"]
    assert new_store["memory_store_id"] != agent.store_id

    assert_status(account.forward.delete(agent.identity))
    assert [store["status"] for store in list_default_stores(account)] == ["archived", "archived"]
    assert list_agents(account)["data"] == []
    assert_error(agent.http.get("/workspace"), 401)


@sqlite_only
def test_agent_add_prints_only_the_token_and_requires_a_label_for_an_existing_agent(account):
    memloft = CommandRunner(account)
    account.store("handbook")

    result = memloft.run("agent", "add", "coder", "--mount", "handbook")
    token = result.stdout.strip()
    assert assert_status(account.http(NATIVE_PREFIX, token).get("/workspace"))["agent"] == "coder"
    assert "Created a new memory, @coder." in result.stderr
    assert token not in result.stderr
    assert (
        json.loads(result.stderr[result.stderr.index("{") :])["mcpServers"]["memloft"]["url"]
        == f"{account.server.url}/mcp"
    )
    assert "--label" in memloft.run_failing("agent", "add", "coder")
    assert "Joined" in memloft.run("agent", "add", "coder", "--label", "second").stderr
    assert "handbook" in memloft("agent", "list")


@sqlite_only
def test_an_at_reference_resolves_to_the_default_store_of_an_agent_and_user(account):
    memloft = CommandRunner(account)
    default_user_agent = memloft.json("agent", "add", "coder")
    ada_agent = memloft.json("agent", "add", "coder", "--user", "org/ada")
    account.memory(default_user_agent["memory_store_id"], "plain.md")
    account.memory(ada_agent["memory_store_id"], "adas.md")
    ada_env = {"MEMLOFT_TOKEN": ada_agent["token"]}

    assert [line.split("\t")[1] for line in memloft("store", "list").splitlines()] == ["@coder/org/ada", "@coder"]
    assert "plain.md" in memloft("ls", "@coder")
    assert "adas.md" in memloft("ls", "@coder/org/ada")
    assert "adas.md" in memloft("ls", "@coder/org/ada", env=ada_env)
    assert "has no memory" in memloft.run_failing("ls", "@coder", env=ada_env)
    assert "memloft agent list" in memloft.run_failing("ls", "@coder/bob")
