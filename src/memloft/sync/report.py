"""The result of an import, an export or a sync. Conflicts and rejected files are results, not exceptions."""

from collections.abc import Callable

from msgspec import Struct, field

# Receives the activity's name, the completed count and the total count.
type ProgressCallback = Callable[[str, int, int], None]


def ignore_progress(activity: str, completed_count: int, total_count: int) -> None:
    pass


class MovedFile(Struct):
    path: str
    to: str


class ConflictCopy(Struct):
    """Both texts survive: one at `path`, the other at `copy`."""

    path: str
    copy: str


class Omission(Struct):
    """A path that was not transferred."""

    path: str
    reason: str


class Report(Struct):
    """The `--json` output. `skipped`: cannot be transferred. `held`: needs confirmation. `ignored`: matches a rule."""

    dry_run: bool = False
    uploaded: list[str] = []
    downloaded: list[str] = []
    deleted_in_store: list[str] = []
    deleted_in_directory: list[str] = field(default_factory=list, name="deleted_in_folder")
    moved: list[MovedFile] = []
    merged: list[str] = []
    conflicts: list[ConflictCopy] = []
    skipped: list[Omission] = []
    held: list[Omission] = []
    ignored: list[Omission] = []
    unchanged: int = 0
    incomplete: bool = False  # a file or memory that should have been transferred was not
    server_restored: bool = field(default=False, name="adopted_anew")
