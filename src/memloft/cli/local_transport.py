"""The transport of a command that has no server: it opens the database and calls the routes in process."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
lazy import asyncio

import httpx

from memloft import local_files
from memloft.cli.database import DatabaseLocation
from memloft.errors import NotFound, Unauthenticated, Unavailable
lazy from memloft.core.auth import tokens
lazy from memloft.core.auth.authentication import Credential, authenticate
lazy from memloft.db import Database, Transaction
lazy from memloft.server.embedded import EmbeddedServer

_TEMPORARY_TOKEN_NAME = "local"

# The only requests that can succeed on an empty database. Any other is a sign of a wrong --data, and creates nothing.
_DATABASE_CREATING_ROUTES = frozenset({("POST", "/api/v1/stores"), ("POST", "/api/v1/agents")})


class DatabaseNotFound(NotFound):
    """The data directory has no database, and so none of the requested resources."""


class LocalTransport(httpx.BaseTransport):
    """It opens the database for the first request, and authenticates every request as an admin."""

    def __init__(self, location: DatabaseLocation) -> None:
        self._location = location
        self._open_lock = threading.Lock()
        self._resources = ExitStack()
        self._server: EmbeddedServer | None = None
        self._secret = ""

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        server = self._get_server(create=(request.method, request.url.path) in _DATABASE_CREATING_ROUTES)
        request.headers["Authorization"] = f"Bearer {self._secret}"
        return server.handle_request(request)

    def listen_on_loopback(self) -> str:
        return self._get_server(create=False).listen_on_loopback()

    def close(self) -> None:
        self._resources.close()

    def _get_server(self, *, create: bool) -> EmbeddedServer:
        with self._open_lock:
            if self._server is None:
                db = self._resources.enter_context(closing(_open_database(self._location, create=create)))
                self._secret = self._resources.enter_context(_acquire_admin_token(db, self._location))
                self._server = self._resources.enter_context(EmbeddedServer(db))
            return self._server


def _open_database(location: DatabaseLocation, *, create: bool) -> Database:
    uses_postgres = location.url or local_files.get_postgres_marker_path(location.data).exists()
    if not (create or uses_postgres or local_files.get_database_path(location.data).exists()):
        raise DatabaseNotFound(
            f"There is no database in {location.data}. Pass --data, --database or --url, "
            "or create a store with `memloft store create`."
        )
    return location.open(create=create)


@contextmanager
def _acquire_admin_token(db: Database, location: DatabaseLocation) -> Iterator[str]:
    """Prefer the token file, so that a command has the same account and actor with and without a server."""
    if secret := asyncio.run(db.write(lambda tx: _load_token_file(tx, location))):
        yield secret
        return
    # The kind "admin" would prevent the first `memloft serve` on this database from creating the token file. The token
    # has no expiry, which an agent token that it issues would inherit; its secret exists only in this process.
    token, secret = asyncio.run(
        db.write(lambda tx: tokens.issue_token(tx, tokens.DEFAULT_ACCOUNT, "admin-sat", _TEMPORARY_TOKEN_NAME))
    )
    try:
        yield secret
    finally:
        with suppress(Unavailable):
            asyncio.run(db.write(lambda tx: tokens.revoke_token_in_any_account(tx, token.id)))


def _load_token_file(tx: Transaction, location: DatabaseLocation) -> str | None:
    """Return the secret in the token file, or None if the data directory has none for this database."""
    if location.url and not local_files.get_postgres_marker_path(location.data).exists():
        return None
    if not location.url and (secret := tokens.issue_first_admin_token(tx)):  # as after `memloft mcp` alone
        location.save_token(secret)
    if not (token_path := local_files.get_token_path(location.data)).exists():
        return None
    secret = token_path.read_text("utf-8").strip()
    try:
        authenticate(tx, Credential(secret))
    except Unauthenticated as error:
        raise Unauthenticated(f"{error.message} It was read from {token_path}.") from None
    return secret
