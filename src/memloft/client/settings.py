"""The server's URL and the token, from arguments, the environment or the data directory."""

import os
from pathlib import Path
from typing import NamedTuple

lazy import httpx

from memloft import local_files
from memloft.errors import Invalid, Unauthenticated

DEFAULT_URL = "http://127.0.0.1:7420"

_LOOPBACK_HOSTS = frozenset({"127.0.0.1", "::1", "localhost"})


class Token(NamedTuple):
    """`source` is the file that the secret was read from, if any."""

    secret: str
    source: Path | None = None


def resolve_url(url: str | None) -> str:
    url = (url or os.environ.get("MEMLOFT_URL") or DEFAULT_URL).rstrip("/")
    if "@" in url:
        raise Invalid("The server's URL must contain no user name or password. Pass a token.", param="url")
    try:
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return url
    except httpx.InvalidURL:
        pass
    raise Invalid(f"'{url}' is not a valid server URL. An example is {DEFAULT_URL}.", param="url")


def is_loopback_url(url: str) -> bool:
    return httpx.URL(url).host in _LOOPBACK_HOSTS


def resolve_token(secret: str | None, url: str, data_directory: Path | None) -> Token:
    """The token file is used only for a loopback `url`."""
    if secret is None:
        secret = os.environ.get("MEMLOFT_TOKEN")
    if secret is not None:
        return Token(secret)
    if not is_loopback_url(url):
        raise Unauthenticated("A server on another host needs a token: pass --token, or set MEMLOFT_TOKEN.")
    directory = data_directory or os.environ.get("MEMLOFT_DATA") or local_files.get_default_data_directory()
    token_path = local_files.get_token_path(local_files.expand_home(directory))
    if not token_path.exists():
        raise Unauthenticated(
            f"There is no token at {token_path}. Pass the server's data directory as --data, or set MEMLOFT_TOKEN. "
            "The first `memloft serve` writes that file, and so does `memloft token create --save`."
        )
    return Token(token_path.read_text("utf-8"), token_path)


def build_headers(token: Token | None, run: str | None) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    if token:
        if not (secret := token.secret.strip()):  # an unset shell variable must not select the admin token
            raise Unauthenticated("The token is empty.")
        headers["Authorization"] = f"Bearer {_require_printable_ascii(secret, 'token')}"
    if run:
        headers["X-Memloft-Run"] = _require_printable_ascii(run, "run").strip()
    return headers


def _require_printable_ascii(value: str, param: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise Invalid(f"The {param} must be printable ASCII.", param=param)
    return value
