"""Schemathesis on /openapi.json: no request causes a 500, and every response conforms to the schema."""

import pytest
import requests
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.account import Account, assert_status
from tests.support.routes import ROUTES, PopulatedAccount

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
EXAMPLES_PER_ROUTE = 30


@pytest.fixture(scope="module")
def schema(server):
    return schemathesis.openapi.from_dict(assert_status(Account(server).http().get("/openapi.json")))


@pytest.fixture
def session():
    with requests.Session() as session:
        session.trust_env = False
        yield session


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_every_response_conforms_to_the_schema(server, schema, session, route):
    tenant, kind = PopulatedAccount(server), route.allowed[0]
    operation = schema[route.documented_path][route.method]
    path, _ = route.fill(tenant.ids)
    segments = zip(route.documented_path.split("/"), path.split("/"), strict=True)
    real_ids = {name.strip("{}"): value for name, value in segments if name != value}

    response = tenant.call(route, kind)
    assert response.status_code == route.success, response.text
    operation.Case(path_parameters=real_ids).validate_response(response, checks=CHECKS)

    modes = list(GenerationMode) if operation.body or operation.query else [GenerationMode.POSITIVE]

    @settings(max_examples=EXAMPLES_PER_ROUTE, phases=[Phase.generate])
    @given(st.one_of(operation.as_strategy(mode, path_parameters=real_ids) for mode in modes))
    def fuzz(case):
        if isinstance(case.query, dict) and "wait" in case.query:
            case.query["wait"] = 0  # otherwise an empty feed page would long-poll for up to a minute
        case.call_and_validate(server.url, session, headers=tenant.headers(kind), checks=CHECKS)

    fuzz()
