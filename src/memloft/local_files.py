"""The files of the data directory, and atomic file replacement."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
lazy import tempfile

lazy from platformdirs import user_data_path


def get_default_data_directory() -> Path:
    return user_data_path("memloft", appauthor=False)


def expand_home(path: str | Path) -> Path:
    """Expand a leading `~` or `~user` as a shell would. An MCP client starts commands without a shell."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for a name such as `~staging.md`)


def create_private_directory(directory: Path) -> None:
    """Create a directory with mode 0700. A non-empty directory keeps its mode, because it may be shared."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    if not any(directory.iterdir()) and directory.stat().st_uid == os.geteuid():
        directory.chmod(0o700)


def get_token_path(directory: Path) -> Path:
    return directory / "admin-token"


def get_database_path(directory: Path) -> Path:
    return directory / "memloft.db"


def get_postgres_marker_path(directory: Path) -> Path:
    return directory / "on-postgresql"


def get_server_url_path(directory: Path) -> Path:
    return directory / "server-url"


def save_token(directory: Path, secret: str) -> None:
    with replace_atomically(get_token_path(directory)) as file:
        file.write(f"{secret}\n".encode())


@contextmanager
def replace_atomically(target: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file with mode 0600, which durably replaces `target` unless the block raises."""
    try:
        descriptor, temporary_path = tempfile.mkstemp(
            dir=target.parent, prefix=f"{target.name[:100]}.", suffix=".partial"
        )
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(temporary_path).replace(target)
    finally:
        Path(temporary_path).unlink(missing_ok=True)
    parent_descriptor = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(parent_descriptor)
    finally:
        os.close(parent_descriptor)
