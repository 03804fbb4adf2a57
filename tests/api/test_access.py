"""Access control: every route is tested with every kind of token."""

import pytest

from tests.support.account import assert_status
from tests.support.routes import PUBLIC, ROUTES, TOKEN_KINDS, PopulatedAccount

ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error"}


@pytest.fixture(scope="module")
def owner(server):
    return PopulatedAccount(server)


@pytest.fixture(scope="module")
def other_tenant(server):
    return PopulatedAccount(server)


def assert_rejected(response, status, case):
    assert response.status_code == status, (case, response.text)
    assert response.json()["error"]["type"] == ERROR_TYPES[status], case


def test_the_policy_table_covers_every_route_and_token_kind(owner):
    paths = assert_status(owner.client.get("/openapi.json"))["paths"]
    documented = {(method.upper(), path) for path, operations in paths.items() for method in operations}
    assert {(route.method, route.documented_path) for route in ROUTES} == documented
    assert list(owner.tokens) == TOKEN_KINDS


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_an_allowed_token_succeeds_without_reading_or_modifying_another_account(server, owner, other_tenant, route):
    state_before = other_tenant.state()
    for kind in route.allowed:
        caller = owner if route.method == "GET" else PopulatedAccount(server)
        response = caller.call(route, kind)
        assert response.status_code == route.success, (kind, response.text)
        assert [id_ for id_ in other_tenant.ids.values() if id_ in response.text] == [], kind
    assert other_tenant.state() == state_before


@pytest.mark.parametrize("route", [route for route in ROUTES if route.policy != PUBLIC], ids=str)
def test_a_disallowed_token_is_rejected_regardless_of_which_account_owns_the_ids(owner, other_tenant, route):
    state_before = owner.state()
    for kind in TOKEN_KINDS:
        if kind not in route.allowed:
            for caller in (owner, other_tenant):
                assert_rejected(caller.call(route, kind, owner.ids), route.policy.get(kind, 401), kind)
    assert owner.state() == state_before


@pytest.mark.parametrize("route", [route for route in ROUTES if route.id_names], ids=str)
def test_ids_of_another_account_are_rejected_together_and_individually(owner, other_tenant, route):
    state_before = owner.state(), other_tenant.state()
    for names in (route.id_names, *([name] for name in route.id_names)):
        for kind in route.allowed:
            # An identity token that references another identity is rejected before any lookup.
            status = 403 if kind == "identity" and "identity_id" in names else 404
            response = other_tenant.call(route, kind, {name: owner.ids[name] for name in names})
            assert_rejected(response, status, (kind, names))
    assert (owner.state(), other_tenant.state()) == state_before
