"""Temporary servers on loopback, each pinned to SERVER_CORE."""

import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.machine import SERVER_CORE, BenchmarkError, pin_to_core
from memloft.core.search.model_files import get_model_directory
from tests.support.account import Account
from tests.support.deployment import Deployment, find_free_port, wait_until
from tests.support.postgres import Postgres, find_postgres_bin_directory

_postgres = None


@contextmanager
def use_postgres():
    """Run every memloft server started inside the block on PostgreSQL instead of SQLite."""
    global _postgres
    with run_postgres_server() as _postgres:
        yield
    _postgres = None


@contextmanager
def run_memloft_server(*options, database_url=None):
    """Start `memloft serve` with `options` and yield a new account on it."""
    database_url = database_url or (_postgres and _postgres.create_database())
    with TemporaryDirectory() as directory, closing(Deployment(Path(directory), database_url)) as deployment:
        use_installed_model(deployment)
        with pin_to_core(SERVER_CORE):
            server = deployment.serve(*options)
        yield Account(server)


def use_installed_model(deployment):
    """Give servers the model in MEMLOFT_MODEL_DIR or its default, instead of a deployment's empty directory."""
    deployment.env["MEMLOFT_MODEL_DIR"] = str(get_model_directory())


def run_postgres_server():
    """Start a PostgreSQL server with fsync enabled, and return a context manager that stops it."""
    if not find_postgres_bin_directory():
        raise BenchmarkError("The benchmark needs a PostgreSQL server. On Debian: apt install postgresql")
    with pin_to_core(SERVER_CORE):
        return closing(Postgres(durable=True))


@contextmanager
def run_etcd_server():
    """Start a single-member etcd, which fsyncs every write by default, and yield an HTTP client for it."""
    url, peer_url = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        log_path = directory / "log"
        command = [
            "etcd",
            f"--data-dir={directory / 'data'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            f"--quota-backend-bytes={8 * 2**30}",
        ]
        with pin_to_core(SERVER_CORE), log_path.open("w") as output:
            process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        stack.callback(process.kill)
        client = stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))

        def is_healthy():
            if process.poll() is not None:
                raise BenchmarkError(f"etcd exited:\n{log_path.read_text()}")
            with suppress(httpx.TransportError):
                return client.get("/health").is_success

        wait_until(is_healthy)
        yield client
