"""Fixtures for tests that kill or reconfigure the database."""

from contextlib import closing

import pytest

from tests.support.deployment import Deployment
from tests.support.postgres import Postgres


@pytest.fixture
def dedicated_postgres(postgres):
    """A PostgreSQL server that the test may kill. The `postgres` fixture reports a missing installation."""
    with closing(Postgres()) as server:
        yield server


@pytest.fixture
def create_deployment(tmp_path):
    """A function that creates the test's deployment on a database URL, or on SQLite for None."""
    deployments = []

    def create_deployment(url):
        deployments.append(Deployment(tmp_path, url))
        return deployments[-1]

    yield create_deployment
    for deployment in deployments:
        deployment.close()
