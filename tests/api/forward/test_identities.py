"""Identities: the end users that memory belongs to."""

import re

import pytest

from tests.support.account import assert_error, assert_status

INVALID_FIELDS = [
    *({field: value} for field in ("external_id", "name") for value in ("", " \t", 1, "a\0b")),
    {"enabled": "true"},
    {"metadata": []},
]


@pytest.fixture
def identity(account):
    return account.identity(external_id="ada", name="Ada", metadata={"plan": "pro", "team": "red"})


@pytest.fixture
def path(identity):
    return f"/identities/{identity['id']}"


def list_external_ids(account, **query):
    return [item["external_id"] for item in assert_status(account.forward.get("/identities", params=query))["data"]]


@pytest.mark.parametrize("null_fields", [{}, {"name": None, "enabled": None, "metadata": None}])
def test_an_identity_has_exactly_the_documented_fields(account, null_fields):
    identity = account.identity(external_id="ada", **null_fields)
    assert assert_status(account.forward.get(f"/identities/{identity['id']}")) == identity
    assert re.fullmatch("idn_[0-9a-f]{24}", identity.pop("id"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", identity["created_at"])
    assert identity.pop("created_at") == identity.pop("updated_at")
    assert identity == {"external_id": "ada", "name": "", "identity_type": "normal", "enabled": True, "metadata": {}}


def test_an_identity_stores_its_fields_and_allows_more_than_16_metadata_keys(account):
    fields = {"name": "Åda", "enabled": False, "metadata": {f"key{n}": "value" for n in range(17)}}
    identity = assert_status(account.forward.get(f"/identities/{account.identity(**fields)['id']}"))
    assert identity == identity | fields


def test_an_identity_requires_an_external_id(account):
    assert_error(account.forward.post("/identities", json={"name": "Ada"}), 400)


@pytest.mark.parametrize("fields", INVALID_FIELDS, ids=ascii)
def test_an_invalid_field_is_rejected_on_create_and_update(account, identity, path, fields):
    assert_error(account.forward.post("/identities", json={"external_id": "new"} | fields), 400)
    assert_error(account.forward.post(path, json=fields), 400)
    assert assert_status(account.forward.get("/identities"))["data"] == [identity]


def test_an_external_id_is_unique_among_an_accounts_undeleted_identities(account, other_account, identity, path):
    account.post(f"{path}/disable")
    assert_error(account.forward.post("/identities", json={"external_id": "ada"}), 409)
    assert_error(account.forward.post(f"/identities/{account.identity()['id']}", json={"external_id": "ada"}), 409)
    account.post(path, external_id="ada")
    other_account.identity(external_id="ada")
    assert_status(account.forward.delete(path))
    assert account.identity(external_id="ada")["id"] != identity["id"]


@pytest.mark.parametrize(
    ("update", "expected_changes"),
    [
        ({}, {}),
        ({"name": "Grace"}, {"name": "Grace"}),
        ({"external_id": "grace"}, {"external_id": "grace"}),
        ({"enabled": False}, {"enabled": False}),
        ({"metadata": {}}, {}),
        ({"metadata": {"plan": "free", "seat": "1"}}, {"metadata": {"plan": "free", "team": "red", "seat": "1"}}),
        ({"metadata": {"plan": "", "never set": ""}}, {"metadata": {"team": "red"}}),
    ],
    ids=str,
)
def test_an_update_changes_only_the_specified_fields(account, identity, path, update, expected_changes):
    updated = account.post(path, **update)
    assert updated == identity | expected_changes | {"updated_at": updated["updated_at"]}
    assert assert_status(account.forward.get(path)) == updated


def test_disable_and_enable_are_idempotent_and_return_the_identity(account, identity, path):
    for action in ("enable", "disable", "disable", "enable"):
        response = account.post(f"{path}/{action}")
        assert response == identity | {"enabled": action == "enable", "updated_at": response["updated_at"]}
        assert assert_status(account.forward.get(path)) == response


def test_a_deleted_identity_is_not_found_like_an_unknown_one(account, identity, path):
    assert assert_status(account.forward.delete(path)) == {"id": identity["id"], "deleted": True}
    assert (
        list_external_ids(account)
        == list_external_ids(account, identity_ids=identity["id"])
        == list_external_ids(account, search="ada")
        == []
    )
    for missing_path in (path, "/identities/unknown"):
        assert_error(account.forward.get(missing_path), 404)
        assert_error(account.forward.delete(missing_path), 404)
        for action in ("", "/enable", "/disable", "/clear"):
            assert_error(account.forward.post(missing_path + action, json={"name": "Ada"}), 404)


def test_clear_preserves_the_identity_and_counts_the_removed_mounts(account, identity, path):
    for _ in range(2):
        account.store(mount={"identity_id": identity["id"], "template_id": account.template()["id"]})
    response = account.post(f"{path}/clear", reason="asked to")
    assert response.pop("completed_at") >= identity["created_at"]
    assert response == {
        "identity_id": identity["id"],
        "status": "completed",
        "summary": {
            "identity_configs_archived": 0,
            "resource_bindings_archived": 2,
            "identity_owned_resources_archived": 0,
            "schedules_archived": 0,
            "schedule_runs_skipped": 0,
            "sessions_archived": 0,
        },
    }
    assert account.post(f"{path}/clear")["summary"]["resource_bindings_archived"] == 0
    assert list_external_ids(account, enabled=True) == ["ada"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["100%", "kim-2", "kim"]),
        ({"external_id": "kim"}, ["kim"]),
        ({"external_id": "KIM"}, []),
        ({"search": "IM"}, ["kim-2", "kim"]),
        ({"search": "lovel"}, ["kim"]),
        ({"search": "éMILE"}, ["100%"]),
        ({"search": "%"}, ["100%"]),
        ({"search": "k_m"}, []),
        ({"enabled": "true"}, ["100%", "kim"]),
        ({"enabled": "false"}, ["kim-2"]),
        ({"enabled": "true", "search": "kim", "limit": 1}, ["kim"]),
    ],
    ids=ascii,
)
def test_the_list_is_filtered_and_newest_first(account, query, expected):
    account.identity(external_id="kim", name="Lovelace")
    account.identity(external_id="kim-2", name="Second", enabled=False)
    account.identity(external_id="100%", name="Émile")
    assert list_external_ids(account, **query) == expected


def test_identities_are_found_by_id(account):
    a, _, c = (account.identity(external_id=name)["id"] for name in "abc")
    assert list_external_ids(account, search=a[4:].upper()) == ["a"]
    for ids in ([a, c], f"{a},{c}", [f"{a},unknown", c], [a] * 100 + [c], [a, c, *map(str, range(98))]):
        assert list_external_ids(account, identity_ids=ids) == ["c", "a"]


@pytest.mark.parametrize(
    "query",
    [
        {"enabled": "yes"},
        {"enabled": "1"},
        {"limit": 0},
        {"limit": "many"},
        {"identity_ids": ",".join(map(str, range(101)))},
        {"after_id": "tmpl_" + "0" * 24},
        {"after_id": "idn_" + "0" * 24, "before_id": "idn_" + "0" * 24},
    ],
    ids=lambda query: str(query)[:40],
)
def test_an_invalid_query_is_rejected(account, query):
    assert_error(account.forward.get("/identities", params=query), 400)


def test_a_limit_above_100_is_clamped(account):
    for _ in range(101):
        account.identity()
    page = assert_status(account.forward.get("/identities", params={"limit": 500}))
    assert (len(page["data"]), page["has_more"], len(list_external_ids(account))) == (100, True, 20)


def test_a_cursor_stays_valid_after_its_identity_is_deleted(account):
    ids = {name: account.identity(external_id=name)["id"] for name in "abcde"}
    assert_status(account.forward.delete(f"/identities/{ids['c']}"))
    assert list_external_ids(account, after_id=ids["c"]) == ["b", "a"]
    assert list_external_ids(account, before_id=ids["c"], limit=1) == ["d"]


@pytest.mark.parametrize(
    "route",
    [
        "GET /identities/stats",
        "POST /identities/admin/ensure",
        "GET {path}/agents",
        "GET {path}/templates",
        "POST /sessions",
        *(f"GET /{name}" for name in ("environments", "vaults", "skills", "files", "schedules", "dreams", "resources")),
        "GET /webhooks",
    ],
)
def test_the_vendors_agent_runtime_is_not_served(account, path, route):
    assert assert_error(account.forward.request(*route.format(path=path).split()), 404)["type"] == "not_found_error"
