"""The `serve` command."""

import sys
from typing import Annotated
lazy import shlex

import typer

from memloft import local_files
from memloft.cli.database import Data, DatabaseLocation, DatabaseUrl
from memloft.cli.local_server import get_loopback_url, register_server
from memloft.cli.output import print_note
from memloft.cli.paths import LocalPath
from memloft.text.limits import DEFAULT_POOL_SIZE, DEFAULT_SEARCH_MEMORY_MIB, MIN_POOL_SIZE
lazy from memloft.core.auth import tokens
lazy from memloft.db import Transaction
lazy from memloft.server import process, tls


def serve(
    data: Data,
    database: DatabaseUrl = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The port to listen on.")] = 7420,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="The number of worker processes.")] = 1,
    tls_cert: Annotated[
        LocalPath | None, typer.Option(exists=True, dir_okay=False, help="Serve HTTPS with this PEM chain.")
    ] = None,
    tls_key: Annotated[
        LocalPath | None, typer.Option(exists=True, dir_okay=False, help="The PEM key of --tls-cert.")
    ] = None,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log a line for every request.")] = False,
    search_memory: Annotated[
        int, typer.Option(min=1, metavar="MIB", help="The memory limit for search indexes, per worker.")
    ] = DEFAULT_SEARCH_MEMORY_MIB,
    pool_size: Annotated[
        int,
        typer.Option(
            min=MIN_POOL_SIZE,
            max=1000,
            envvar="MEMLOFT_POOL_SIZE",
            metavar="N",
            help="The PostgreSQL connection limit, per worker.",
        ),
    ] = DEFAULT_POOL_SIZE,
) -> None:
    """Run the server. The first start creates an admin token.

    Example: `memloft serve --data ./memory --port 8000`
    """
    address = process.resolve_free_address(host, port)
    tls.check_certificate(tls_cert, tls_key)
    location = DatabaseLocation(data, database)
    location.migrate(create=True)
    secret = location.write(lambda tx: _create_first_token(tx, location))
    location.mark_if_on_postgres()
    url = f"{'https' if tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    settings = process.Settings(
        data.absolute(), database, address, port, workers, tls_cert, tls_key, access_log, search_memory, pool_size
    )

    def on_listening() -> None:
        register_server(location, url)
        _print_startup_notes(url, location, secret)

    process.serve(settings, on_listening=on_listening)


def _create_first_token(tx: Transaction, location: DatabaseLocation) -> str | None:
    if secret := tokens.issue_first_admin_token(tx):
        # Save before the commit: the next start replaces the file of an uncommitted token, but a committed token
        # cannot be recovered without its file.
        location.save_token(secret)
    return secret


def _print_startup_notes(url: str, location: DatabaseLocation, new_secret: str | None) -> None:
    token_file, data = local_files.get_token_path(location.data), shlex.quote(str(location.data.absolute()))
    print_note(f"memloft is listening on {url}")
    if location.url and (sqlite_file := local_files.get_database_path(location.data)).exists():
        print_note(
            f"{sqlite_file} is not in use, and erasure does not reach it. Delete it once its data has been moved."
        )
    if not token_file.exists():
        print_note(f"For commands on this machine, save an admin token: memloft token create --save --data {data}")
        return
    print_note(f"The admin token is in {token_file}")
    if not new_secret:
        return
    if sys.stderr.isatty():
        print_note(f"  {new_secret}")
    if loopback_url := get_loopback_url(url):
        header = f'"Authorization: Bearer $(cat {shlex.quote(str(token_file))})"'
        print_note(f"Try: curl -H {header} {loopback_url}/api/v1/forward/memory_stores")
        print_note(f"To open the console: memloft console --url {shlex.quote(loopback_url)} --data {data}")
    else:
        print_note("To use the console, open the server's address in a browser and paste that token.")
