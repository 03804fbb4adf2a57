"""Types for file system paths on the command line. They expand `~` before Typer's checks, such as `exists`."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from memloft import local_files
from memloft.cli.output import print_note


def _expand_data_directory(value: str | Path) -> Path:
    directory = local_files.expand_home(value)
    unexpanded = Path(value).absolute()
    if unexpanded != directory.absolute() and local_files.get_database_path(unexpanded).exists():
        print_note(
            f"memloft 0.1.0 did not expand '~' and created a database in {unexpanded}. The data directory is now "
            f"{directory}. To use the old database, pass its full path as --data, or move its files."
        )
    return directory


LocalPath = Annotated[Path, BeforeValidator(local_files.expand_home)]
DataDirectory = Annotated[Path, BeforeValidator(_expand_data_directory)]
