"""The options and helpers of the commands that open the database directly."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, NamedTuple
lazy import asyncio

import typer

from memloft import local_files
from memloft.cli.paths import DataDirectory
from memloft.errors import Invalid
lazy from memloft.db import Database, OlderSchemaAction, Transaction, open_database

Data = Annotated[
    DataDirectory,
    typer.Option(
        "--data",
        envvar="MEMLOFT_DATA",
        metavar="DIR",
        default_factory=local_files.get_default_data_directory,
        show_default="the user's data directory",
        help="The directory of the database and the admin token.",
    ),
]
DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        "--database", envvar="MEMLOFT_DATABASE", metavar="URL", help="A postgresql:// URL, in place of SQLite."
    ),
]


class DatabaseLocation(NamedTuple):
    """The data directory and, for PostgreSQL, the URL."""

    data: Path
    url: str | None

    def open(self, *, create: bool, older_schema: OlderSchemaAction = "reject") -> Database:
        """Only `serve`, `mcp` and `migrate` may pass "migrate": it stops the writes of any older server."""
        try:
            if not self.url and (marker := local_files.get_postgres_marker_path(self.data)).exists():
                raise Invalid(
                    f"The server of {self.data} is on PostgreSQL: pass --database, or set MEMLOFT_DATABASE. "
                    f"To use SQLite in that directory anyway, delete {marker}."
                )
            return open_database(self.data, self.url, create=create, older_schema=older_schema)
        except OSError as error:
            raise self._build_directory_error(error) from None

    def read[T](self, operation: Callable[[Transaction], T]) -> T:
        """Run one read without migrating. `operation` must work on the schema of every release."""
        with closing(self.open(create=False, older_schema="accept")) as db:
            return asyncio.run(db.read_long(operation))

    def write[T](self, operation: Callable[[Transaction], T], *, create: bool = True) -> T:
        """Run one write without migrating. `operation` must work on the schema of every release."""
        with closing(self.open(create=create, older_schema="accept")) as db:
            return asyncio.run(db.write(operation))

    def migrate(self, *, create: bool) -> None:
        self.open(create=create, older_schema="migrate").close()

    def mark_if_on_postgres(self) -> None:
        """Otherwise a command that lacks the URL would silently use a SQLite database that no server reads."""
        if self.url:
            with suppress(OSError):  # a read-only directory holds no usable SQLite database
                local_files.create_private_directory(self.data)
                local_files.get_postgres_marker_path(self.data).touch(0o600)

    def save_token(self, secret: str) -> None:
        try:
            local_files.create_private_directory(self.data)
            local_files.save_token(self.data, secret)
            self.mark_if_on_postgres()
        except OSError as error:
            raise self._build_directory_error(error) from None

    def _build_directory_error(self, error: OSError) -> Invalid:
        return Invalid(f"Cannot use the directory {self.data}: {error.strerror}. Choose another with --data.")
