"""Real memloft processes on a temporary database."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from typer.testing import CliRunner

lazy from memloft.cli.main import app

MEMLOFT_COMMAND = [sys.executable, "-m", "memloft"]

sqlite_only = pytest.mark.parametrize("create_database", ["sqlite"], indirect=True)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(predicate, seconds=30):
    """Poll `predicate` and return its first truthy result. Fail if there is none within `seconds`."""
    deadline = time.monotonic() + seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"timed out after {seconds} s waiting for {predicate}"
        time.sleep(0.02)
    return result


class Deployment:
    """A data directory, its database, and the servers started on them."""

    def __init__(self, directory, database_url=None):
        self.directory = directory
        self.data = directory / "data"
        self.model_directory = directory / "model"
        self.database_url = database_url
        self.servers = []
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("MEMLOFT_")}
        self.env["MEMLOFT_DATA"] = str(self.data)
        self.env["MEMLOFT_MODEL_DIR"] = str(self.model_directory)
        if database_url:
            self.env["MEMLOFT_DATABASE"] = database_url

    @property
    def admin_token(self):
        return (self.data / "admin-token").read_text().strip()

    def serve(self, *options):
        server = Server(self, options)
        self.servers.append(server)
        return server.start()

    def run(self, *args, env=None, **options):
        """Run a `memloft` command as a subprocess."""
        command = [*MEMLOFT_COMMAND, *map(str, args)]
        return subprocess.run(command, env=self.env | (env or {}), capture_output=True, text=True, **options)

    def create_token(self, account, kind="admin", name="test"):
        """Run `memloft token create` in process, because nearly every test needs a token and a subprocess is slow."""
        args = ["token", "create", "--account", account, "--kind", kind, "--name", name]
        env = {"MEMLOFT_DATABASE": None} | self.env
        with ThreadPoolExecutor() as pool:  # this thread may have an event loop, as under Playwright
            result = pool.submit(CliRunner().invoke, app, args, env=env, catch_exceptions=False).result()
        assert result.exit_code == 0, result.output
        return result.stdout.strip()

    def close(self):
        for server in self.servers:
            server.kill()


class Server:
    """A `memloft serve` process. It reuses its port across restarts."""

    def __init__(self, deployment, options):
        self.deployment = deployment
        self.options = options
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = deployment.directory / f"server-{self.port}.log"
        self.process = None

    def start(self):
        command = [*MEMLOFT_COMMAND, "serve", "--port", str(self.port), *self.options]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.deployment.env, stdout=log, stderr=log, start_new_session=True
            )
        wait_until(self.is_healthy)
        return self

    def is_healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.get("/healthz").is_success

    def get(self, path, token=None, verify=False):
        """Send a GET request on a new connection."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.get(self.url + path, headers=headers, verify=verify, trust_env=False, timeout=60)

    def stop(self):
        """Send SIGTERM and return the exit code."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """Send SIGKILL to the server and its workers."""
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            wait_until(self._is_port_free)

    def _is_port_free(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) != 0
