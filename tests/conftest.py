"""Fixtures shared by all tests, and the hooks that turn skipped tests into failures."""

import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from memloft.core.search.model_files import DEFAULT_MODEL
from tests.support.account import Account
from tests.support.commands import CommandRunner
from tests.support.deployment import Deployment
from tests.support.models import SMALL_MODEL, install_shared_model
from tests.support.native_store import NativeStore
from tests.support.postgres import Postgres, find_postgres_bin_directory

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def configure_model_environment(tmp_path_factory):
    """No test uses the embedding model that is installed in the developer's cache directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMLOFT_MODEL_DIR", str(tmp_path_factory.mktemp("empty-model-directory")))
        # A larger value overflows the socket timeout in huggingface_hub.
        patch.setenv("HF_HUB_ETAG_TIMEOUT", str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", "60")), 600)))
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield


@pytest.fixture(scope="session")
def small_model_directory(tmp_path_factory):
    """A MEMLOFT_MODEL_DIR with a small English model. It is shared, so tests must not modify it."""
    return install_shared_model(SMALL_MODEL, tmp_path_factory)


@pytest.fixture(scope="session")
def default_model_directory(tmp_path_factory):
    """A MEMLOFT_MODEL_DIR with the default multilingual model. It is shared, so tests must not modify it."""
    return install_shared_model(DEFAULT_MODEL, tmp_path_factory)


@pytest.fixture(scope="session")
def postgres():
    assert find_postgres_bin_directory(), (
        "No PostgreSQL server is installed (15 or newer; on Debian, apt install postgresql)."
    )
    with closing(Postgres()) as postgres:
        yield postgres


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def create_database(request):
    """A factory that creates an empty database and returns its URL, or None for SQLite in the data directory."""
    return request.getfixturevalue("postgres").create_database if request.param == "postgres" else lambda: None


@pytest.fixture
def deployment(create_database, tmp_path):
    """An empty database for one test, with no server started."""
    deployment = Deployment(tmp_path, create_database())
    yield deployment
    deployment.close()


@pytest.fixture
def sqlite_deployment(tmp_path):
    """A SQLite-only deployment, for behavior that does not depend on the database."""
    with closing(Deployment(tmp_path)) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def server(create_database, tmp_path_factory):
    """A server shared by the session. Tests are isolated by account."""
    deployment = Deployment(tmp_path_factory.mktemp("shared"), create_database())
    yield deployment.serve()
    deployment.close()


@pytest.fixture(scope="session")
def second_server(server):
    """A second server process on the shared server's database."""
    return server.deployment.serve()


@pytest.fixture
def account(server):
    return Account(server)


@pytest.fixture
def other_account(server):
    """A second account on the shared server, for isolation tests."""
    return Account(server)


@pytest.fixture
def client(account):
    with account.client() as client:
        yield client


@pytest.fixture
def memloft(account):
    return CommandRunner(account)


@pytest.fixture
def store(account):
    return NativeStore(account)


@pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_runtest_makereport")
def pytest_fail_skipped_tests():
    return convert_skip_to_failure((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_make_collect_report")
def pytest_fail_skipped_modules():
    return convert_skip_to_failure((yield))


def convert_skip_to_failure(report):
    """Fail a skipped or xfailed report, so that a successful run means that every test ran and passed."""
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"Skips and expected failures count as failures: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report
