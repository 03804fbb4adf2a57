"""Templates: agent definitions, stored as documents."""

import re

import pytest

from tests.support.account import assert_error, assert_status

REQUIRED_FIELDS = {"name": "helper", "model": "ultimate", "environment_id": "env_1"}
DEFAULTS = {
    "description": "",
    "system": "",
    "tools": [],
    "mcp_servers": [],
    "skills": [],
    "vaults": {},
    "files": {},
    "github_repositories": {},
    "environment_variables": {},
    "metadata": {},
    "multiagent": None,
    "managed_tool_config": None,
    "max_tool_rounds": None,
}
ALL_FIELDS = REQUIRED_FIELDS | {
    "model": {"id": "ultimate", "effort": "high", "context_window": 200_000},
    "description": "Answers tickets",
    "system": "Be brief.",
    "tools": [{"type": "custom", "name": "lookup", "input_schema": {"type": "object"}}],
    "mcp_servers": [{"name": "docs", "url": "https://docs.example/mcp"}],
    "skills": [{"type": "custom", "skill_id": "skill_1"}],
    "vaults": {"vault_1": {"enabled": True}},
    "files": {"file_1": {"enabled": False}},
    "github_repositories": {"app": {"url": "https://git.example/app"}},
    "environment_variables": {"MODE": "test"},
    "metadata": {"team": "red", "tier": 2},
    "multiagent": {"type": "coordinator", "agents": []},
    "managed_tool_config": {"enabled_tools": ["search"]},
    "max_tool_rounds": 5,
}


@pytest.fixture
def template(account):
    return account.template(**ALL_FIELDS)


@pytest.fixture
def path(template):
    return f"/templates/{template['id']}"


def list_templates(account, **query):
    return assert_status(account.forward.get("/templates", params=query))["data"]


def get_definition(template):
    return {field: template[field] for field in ALL_FIELDS}


@pytest.mark.parametrize("null_fields", [{}, dict.fromkeys(DEFAULTS)], ids=["omitted", "null"])
def test_a_template_has_exactly_the_documented_fields(account, null_fields):
    template = account.template(**REQUIRED_FIELDS, **null_fields)
    assert re.fullmatch("tmpl_[0-9a-f]{24}", template.pop("id"))
    assert template.pop("created_at") == template.pop("updated_at")
    assert template == REQUIRED_FIELDS | DEFAULTS | {"type": "template", "status": "active"}


def test_a_template_stores_every_field(account, template, path):
    assert get_definition(template) == ALL_FIELDS
    assert list_templates(account) == [assert_status(account.forward.get(path))] == [template]


@pytest.mark.parametrize("field", REQUIRED_FIELDS)
def test_a_required_field_cannot_be_omitted_or_null(account, field):
    assert_error(
        account.forward.post("/templates", json={key: REQUIRED_FIELDS[key] for key in REQUIRED_FIELDS if key != field}),
        400,
    )
    assert_error(account.forward.post("/templates", json=REQUIRED_FIELDS | {field: None}), 400)


@pytest.mark.parametrize(
    "fields",
    [
        *({field: True} for field in ALL_FIELDS),
        {"name": ""},
        {"model": {"effort": "high"}},
        {"tools": {}},
        {"vaults": []},
        {"max_tool_rounds": 1.5},
        {"system": "a\0b"},
    ],
    ids=ascii,
)
def test_an_invalid_field_is_rejected_on_create_and_update(account, template, path, fields):
    assert_error(account.forward.post("/templates", json=REQUIRED_FIELDS | {"name": "new"} | fields), 400)
    assert_error(account.forward.post(path, json=fields), 400)
    assert list_templates(account) == [template]


@pytest.mark.parametrize(
    ("field", "limit", "build_value"),
    [
        ("name", 256, lambda n: "é" * n),
        ("description", 2048, lambda n: "é" * n),
        ("system", 100_000, lambda n: "é" * n),
        ("tools", 128, lambda n: [{}] * n),
        ("mcp_servers", 20, lambda n: [{}] * n),
        ("skills", 20, lambda n: [{}] * n),
        ("github_repositories", 20, lambda n: {str(i): {} for i in range(n)}),
    ],
)
def test_a_size_limit_is_exact(account, field, limit, build_value):
    template = account.template(**{field: build_value(limit)})
    assert template[field] == build_value(limit)
    for path in ("/templates", f"/templates/{template['id']}"):
        assert_error(account.forward.post(path, json=REQUIRED_FIELDS | {field: build_value(limit + 1)}), 400)


def test_repository_tokens_are_not_stored(account, path):
    repositories = {"app": ALL_FIELDS["github_repositories"]["app"] | {"authorization_token": "secret"}}
    templates = [
        account.template(github_repositories=repositories),
        account.post(path, github_repositories=repositories),
    ]
    for template in templates + list_templates(account):
        assert template["github_repositories"] == ALL_FIELDS["github_repositories"]


def test_a_name_is_unique_among_an_accounts_active_templates(account, other_account, path):
    other_path = f"/templates/{account.template()['id']}"
    for conflicting_path in ("/templates", other_path, f"{other_path}/clone"):
        assert_error(account.forward.post(conflicting_path, json=REQUIRED_FIELDS), 409)
    account.post(path, name=REQUIRED_FIELDS["name"])
    other_account.template(**REQUIRED_FIELDS)
    account.post(f"{path}/archive")
    account.template(**REQUIRED_FIELDS)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"name": "renamed", "description": ""},
        {"model": "lite"},
        {"model": {"id": "lite"}},
        {"tools": [], "skills": [{"skill_id": "skill_2"}]},
        {"vaults": {"vault_2": {}}, "environment_variables": {"OTHER": "1"}},
    ],
    ids=str,
)
def test_an_update_replaces_the_specified_fields(account, path, fields):
    updated = account.post(path, **fields)
    assert get_definition(updated) == ALL_FIELDS | fields
    assert assert_status(account.forward.get(path)) == updated


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        ("metadata", {"team": "blue", "new": "1"}, {"team": "blue", "tier": 2, "new": "1"}),
        ("metadata", {"team": ""}, {"tier": 2}),
        ("metadata", {"tier": None}, {"team": "red"}),
        ("environment_variables", "A=1\nB=x=y\n", {"A": "1", "B": "x=y"}),
        *((field, None, {}) for field in ("vaults", "files", "github_repositories", "environment_variables")),
        *((field, None, None) for field in ("multiagent", "max_tool_rounds")),
    ],
    ids=ascii,
)
def test_an_update_merges_parses_and_clears(account, path, field, value, expected):
    assert get_definition(account.post(path, **{field: value})) == ALL_FIELDS | {field: expected}


@pytest.mark.parametrize("empty_value", [None, ""])
def test_an_update_clears_the_environment(account, path, empty_value):
    assert not account.post(path, environment_id=empty_value)["environment_id"]


def test_an_archived_template_is_read_only_and_listed_separately(account, template, path):
    active = account.template()
    archived = account.post(f"{path}/archive")
    assert archived == template | {"status": "archived", "updated_at": archived["updated_at"]}
    assert_error(account.forward.post(path, json={"name": "renamed"}), 409)
    assert_error(account.forward.post(f"{path}/archive"), 409)
    assert list_templates(account, status="archived") == [assert_status(account.forward.get(path))] == [archived]
    assert list_templates(account) == list_templates(account, status="active") == [active]


def test_a_template_cannot_be_deleted(account, template, path):
    assert_error(account.forward.delete(path), 404)
    assert list_templates(account) == [template]


def test_a_clone_gets_a_unique_name_and_copies_the_other_fields(account, path):
    first, second = account.post(f"{path}/clone"), account.post(f"{path}/clone", name=None, description=None)
    assert first["name"] != second["name"]
    for clone in (first, second):
        assert re.fullmatch(r"helper Copy \w+", clone["name"])
        assert get_definition(clone) == ALL_FIELDS | {"name": clone["name"]}


def test_a_clone_of_an_archived_template_is_active_and_may_be_named(account, path):
    account.post(f"{path}/archive")
    fields = {"name": "twin", "description": ""}
    clone = account.post(f"{path}/clone", **fields)
    assert (clone["status"], get_definition(clone)) == ("active", ALL_FIELDS | fields)


def test_a_clones_name_respects_the_length_limit(account):
    path = f"/templates/{account.template(name='n' * 256)['id']}/clone"
    assert len(account.post(path)["name"]) <= 256
    assert_error(account.forward.post(path, json={"name": "n" * 257}), 400)


def test_an_unknown_template_is_not_found(account):
    assert_error(account.forward.get("/templates/unknown"), 404)
    for action in ("", "/archive", "/clone"):
        assert_error(account.forward.post(f"/templates/unknown{action}", json={"name": "helper"}), 404)


def test_the_list_is_newest_first_and_a_cursor_stays_valid_after_archiving(account):
    a, b, c, d, _ = (account.template() for _ in range(5))
    account.post(f"/templates/{c['id']}/archive")
    assert list_templates(account, after_id=c["id"]) == [b, a]
    assert list_templates(account, before_id=c["id"], limit=1) == [d]


@pytest.mark.parametrize("query", [{"status": "gone"}, {"limit": 0}, {"limit": 101}, {"after_id": "idn_0"}], ids=str)
def test_an_invalid_query_is_rejected(account, query):
    assert_error(account.forward.get("/templates", params=query), 400)
