"""How a command finds the server of a data directory: a running server holds a lock on a file that contains its URL.

The kernel releases the lock when the server exits, so a file that remains after a crash is ignored.
"""

import fcntl
import os
from contextlib import suppress
from urllib.parse import urlsplit
lazy from hashlib import sha256

from memloft import local_files
from memloft.cli.database import DatabaseLocation

_LOOPBACK_HOSTS_BY_LISTEN_HOST = {
    "127.0.0.1": "127.0.0.1",
    "0.0.0.0": "127.0.0.1",
    "localhost": "localhost",
    "::1": "[::1]",
    "::": "[::1]",
}


def get_loopback_url(listen_url: str) -> str | None:
    """Return the URL to which the token file may be sent, or None unless the server has plain HTTP on loopback."""
    parts = urlsplit(listen_url)
    host = _LOOPBACK_HOSTS_BY_LISTEN_HOST.get(parts.hostname or "")
    return f"http://{host}:{parts.port}" if host and parts.scheme == "http" else None


def register_server(location: DatabaseLocation, listen_url: str) -> None:
    """Publish the server's URL until this process exits. The most recently started server replaces any other."""
    if not (url := get_loopback_url(listen_url)):
        return
    with (
        suppress(OSError),  # on PostgreSQL, the data directory may be missing or read-only
        local_files.replace_atomically(local_files.get_server_url_path(location.data)) as file,
    ):
        file.write(f"{url}\n{_hash_database_url(location)}\n".encode())
        fcntl.flock(os.dup(file.fileno()), fcntl.LOCK_EX)  # the duplicate stays open, and so keeps the lock


def find_server_url(location: DatabaseLocation) -> str | None:
    """Return the URL of the data directory's running server, unless `location` names another database."""
    with suppress(OSError), local_files.get_server_url_path(location.data).open(encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            url, database_hash, *_ = file.read().split()
            if not location.url or database_hash == _hash_database_url(location):
                return url
    return None


def _hash_database_url(location: DatabaseLocation) -> str:
    """The URL itself is not stored, because it may contain a password."""
    return sha256((location.url or "").encode()).hexdigest()
