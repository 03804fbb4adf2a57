"""A temporary PostgreSQL server on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg

from tests.support.deployment import find_free_port, wait_until

# Popen options that drop privileges, because PostgreSQL and PgBouncer do not run as root.
UNPRIVILEGED_OPTIONS = {"user": "nobody"} if os.geteuid() == 0 else {}


def find_postgres_bin_directory():
    """Return the directory of the PostgreSQL server executables, or None. On Debian it is not on PATH."""
    if initdb_path := shutil.which("initdb"):
        return Path(initdb_path).resolve().parent
    initdb_paths = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max(
        (initdb.parent for initdb in initdb_paths), key=lambda directory: float(directory.parent.name), default=None
    )


def create_unprivileged_directory():
    directory = Path(tempfile.mkdtemp(prefix="memloft-test-"))
    if UNPRIVILEGED_OPTIONS:
        shutil.chown(directory, **UNPRIVILEGED_OPTIONS)
    return directory


class Postgres:
    """`durable=False` disables fsync, which matters only if the operating system crashes.

    With a `primary`, it starts as that server's synchronous standby.
    """

    def __init__(self, durable=False, primary=None, port=None):
        self.programs = find_postgres_bin_directory()
        self.directory = create_unprivileged_directory()
        self.port = port or find_free_port()
        self.settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 200,
            "fsync": "on" if durable else "off",
        }
        self._database_numbers = count(1)
        if primary:
            self._start_as_standby(primary)
            return
        # Use a linguistic collation, as most production databases do: it differs from the byte order of paths.
        locale_options = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        self._run_program("initdb", "--no-sync", "--auth=trust", "--username=memloft", *locale_options, "data")
        self.start()

    def _run_program(self, name, *args):
        command = [self.programs / name, *args]
        subprocess.run(command, cwd=self.directory, check=True, capture_output=True, **UNPRIVILEGED_OPTIONS)

    def _start_as_standby(self, primary):
        options = ["--no-sync", "--checkpoint=fast", "--write-recovery-conf", "--pgdata=data"]
        self._run_program("pg_basebackup", *options, f"--dbname={primary.url()}")
        self.start()
        primary.set_parameter("synchronous_standby_names", "*")
        wait_until(lambda: primary.fetch_value("SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'"))

    def fetch_value(self, sql):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            return connection.execute(sql).fetchone()[0]

    def set_parameter(self, name, value):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM SET {name} = '{value}'")
            connection.execute("SELECT pg_reload_conf()")
        wait_until(lambda: self.fetch_value(f"SHOW {name}") == value)

    def promote(self):
        assert self.fetch_value("SELECT pg_promote()")

    def url(self, database="postgres"):
        return f"postgresql://memloft@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        name = f"test_{next(self._database_numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        self._spawn_process()
        wait_until(self._accepts_connections)

    def _spawn_process(self):
        command = [self.programs / "postgres", "-D", "data", *(f"--{k}={v}" for k, v in self.settings.items())]
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log, **UNPRIVILEGED_OPTIONS)

    def _accepts_connections(self):
        if self.process.poll() is not None:  # startup fails until a killed server's children have exited
            self._spawn_process()
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True

    def kill(self):
        """Send SIGKILL to the server and each of its children."""
        self.process.send_signal(signal.SIGSTOP)
        child_pids = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True).stdout.split()
        for pid in map(int, child_pids):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def close(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.directory)
