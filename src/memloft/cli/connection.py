"""Choosing between a server and the database itself for a command's client."""

import os

from memloft import local_files
from memloft.cli.database import DatabaseLocation
from memloft.cli.local_server import find_server_url
lazy from memloft.cli.local_transport import LocalTransport
lazy from memloft.client import Client

_MAX_RETRIES = 1


def create_client(url: str | None, token: str | None, location: DatabaseLocation) -> Client:
    """An explicit URL or token, even an empty token, always selects a server."""
    if url is None and token is None and "MEMLOFT_TOKEN" not in os.environ:
        has_token_file = local_files.get_token_path(location.data).exists()
        url = find_server_url(location) if has_token_file else None
        # A token file without a database is for a server that runs elsewhere, as in a container, at the default URL.
        if url is None and (_has_database(location) or not has_token_file):
            return Client(retries=_MAX_RETRIES, transport=LocalTransport(location))
    return Client(url, token, retries=_MAX_RETRIES, data=location.data)


def _has_database(location: DatabaseLocation) -> bool:
    if local_files.get_postgres_marker_path(location.data).exists():
        return bool(location.url)
    return bool(location.url) or local_files.get_database_path(location.data).exists()
