"""A temporary PgBouncer in transaction pooling mode."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import psycopg

from tests.support.deployment import find_free_port, wait_until
from tests.support.postgres import UNPRIVILEGED_OPTIONS, create_unprivileged_directory

# Connections are reset after every transaction, so code that relies on session state fails immediately.
CONFIG_TEMPLATE = """
[databases]
* = host=127.0.0.1 port={upstream} user=memloft
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_reset_query_always = 1
"""


@contextmanager
def run_pgbouncer(postgres):
    """Start PgBouncer and yield the URL of an empty database behind it."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "PgBouncer is not installed (on Debian, 'apt install pgbouncer')."
    directory, port = create_unprivileged_directory(), find_free_port()
    (directory / "pgbouncer.ini").write_text(CONFIG_TEMPLATE.format(upstream=postgres.port, port=port))
    url = postgres.create_database().replace(f":{postgres.port}/", f":{port}/")
    process = subprocess.Popen([program, "pgbouncer.ini"], cwd=directory, **UNPRIVILEGED_OPTIONS)

    def accepts_connections():
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True

    try:
        wait_until(accepts_connections)
        yield url
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(directory)
