"""The connections of one process."""

import re
import time
from collections import deque
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from memloft.db.postgres.connection import Connection
from memloft.errors import Invalid

_DEFAULT_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "tcp_user_timeout": 15_000,
    "application_name": "memloft",
}
_REQUIRED_OPTIONS = {"autocommit": True, "prepare_threshold": None, "client_encoding": "utf8"}


def _parse_url(url: str) -> dict[str, Any]:
    """Return the connection options. libpq's errors would quote a password that it misparsed as a host or a port."""
    with suppress(psycopg.ProgrammingError):
        params = conninfo_to_dict(url)
        has_numeric_port = re.fullmatch(r"[\d,]*", str(params.get("port", "")))
        if has_numeric_port and "@" not in f"{params.get('host')}{params.get('dbname')}":
            return {**_DEFAULT_OPTIONS, **params, **_REQUIRED_OPTIONS}
    raise Invalid(
        "The database URL is malformed. Its form is postgresql://USER:PASSWORD@HOST/NAME, "
        "with @ and / in the password as %40 and %2F."
    )


class ConnectionPool:
    """Thread-safe. It never waits and has no limit of its own, because each kind of operation limits its concurrency.

    The last connection released is reused first, which keeps few sessions busy and their plans cached.
    """

    def __init__(self, url: str) -> None:
        self._options = _parse_url(url)
        self._idle_connections: deque[Connection] = deque()
        self._invalidated_at = 0.0

    def connect(self) -> Connection:
        return Connection(self._options)

    def take_idle_connection(self) -> Connection | None:
        try:
            return self._idle_connections.pop()
        except IndexError:
            return None

    def release(self, connection: Connection) -> None:
        if connection.is_closed or connection.opened_at <= self._invalidated_at:
            connection.close()
        else:
            self._idle_connections.append(connection)

    def invalidate_connections(self) -> None:
        """Close the idle connections now, and the others when they are released."""
        self._invalidated_at = time.monotonic()
        while connection := self.take_idle_connection():
            connection.close()
