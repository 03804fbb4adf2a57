"""The `migrate` command."""

from memloft.cli.database import Data, DatabaseLocation, DatabaseUrl
from memloft.cli.output import Json, print_json, print_note
lazy from memloft.db import schema


def migrate(data: Data, database: DatabaseUrl = None, json: Json = False) -> None:
    """Upgrade the database's schema to this release. Servers of an older release then stop writing.

    Example: `memloft migrate`
    """
    location = DatabaseLocation(data, database)
    previous_version = location.read(schema.get_version)
    location.migrate(create=False)
    if json:
        print_json({"previous_version": previous_version, "version": schema.LATEST_VERSION})
    elif previous_version == schema.LATEST_VERSION:
        print_note(f"The schema is up to date, at version {previous_version}.")
    else:
        print_note(f"Migrated the schema from version {previous_version} to {schema.LATEST_VERSION}.")
