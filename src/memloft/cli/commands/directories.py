"""`import`, `export` and `sync`."""

import signal
import sys
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from memloft.cli import reports
from memloft.cli.options import At, DryRun, is_plain_name, parse_point, resolve_store_id, with_client
from memloft.cli.output import Json, print_note
from memloft.cli.paths import LocalPath
from memloft.errors import Forbidden, Invalid, NotFound, Unavailable
lazy from memloft.sync.local.directory import LocalDirectory
lazy from memloft.sync.local.ignore_rules import STATE_DIRECTORY
lazy from memloft.sync.local.reading import validate_encoding
lazy from memloft.sync.omissions import record_export_omissions, record_upload_omissions
lazy from memloft.sync.one_way import export_store, import_directory
lazy from memloft.sync.remote import RemoteStore, normalize_prefix
lazy from memloft.sync.report import Report
lazy from memloft.sync.state.database import SyncState
lazy from memloft.sync.two_way import TwoWaySync
lazy from memloft.sync.watcher import watch_and_sync

if TYPE_CHECKING:
    from memloft.client import Client

# The parameter is not named `store`, which `with_client` would resolve: `import` may create the store, and `sync`
# may have its ID in the state.
StoreName = Annotated[str, typer.Argument(metavar="STORE", help="An ID, a unique name, or @AGENT[/USER].")]
TargetDirectory = Annotated[
    LocalPath, typer.Argument(metavar="DIR", file_okay=False, help="Created if it does not exist.")
]
Prefix = Annotated[str, typer.Option(metavar="DIRECTORY/", help="The directory in the store that DIR maps to.")]
AllowDeletes = Annotated[bool, typer.Option("--allow-deletes", "--yes", "-y", help="Allow a mass deletion.")]


@with_client
def import_(
    client: Client,
    name: StoreName,
    directory: Annotated[
        LocalPath, typer.Argument(metavar="DIR", exists=True, file_okay=False, help="The directory to upload.")
    ],
    prefix: Prefix = "",
    delete: Annotated[bool, typer.Option("--delete", help="Delete the memories that DIR does not have.")] = False,
    allow_deletes: AllowDeletes = False,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Convert the files from this encoding, such as utf-16.")
    ] = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Upload a directory's text files to a store, which is created if no store has that name.

    Example: `memloft import handbook ./docs`
    """
    if encoding is not None:
        validate_encoding(encoding)
    prefix, report = normalize_prefix(prefix), Report(dry_run)
    local_directory = LocalDirectory(directory, prefix, encoding)
    local_directory.scan({})  # before the store is created, so that a failed scan creates none
    store_id: str | None
    try:
        store_id = resolve_store_id(client, name)
    except Forbidden:
        if not is_plain_name(name):
            raise
        raise Forbidden(
            f"Only an admin token can find or create the store '{name}' by name. "
            "With an agent token, pass @AGENT[/USER] or a store ID as STORE."
        ) from None
    except NotFound:
        if not is_plain_name(name):
            raise
        is_all_omitted = not local_directory.files and (local_directory.ignored or local_directory.skipped)
        store_id = None if is_all_omitted else _create_store(client, name, dry_run=dry_run)
    remote = RemoteStore(client, store_id, prefix) if store_id else None
    with reports.open_progress_bar() as progress:
        import_directory(local_directory, remote, report, progress, delete=delete, allow_mass_deletion=allow_deletes)
    record_upload_omissions(report, local_directory)
    reports.print_report_and_exit(report, json, list_ignored=True)


def _create_store(client: Client, name: str, *, dry_run: bool) -> str | None:
    """Return the new store's ID, or None in a dry run."""
    if dry_run:
        print_note(f"This would create the store '{name}'.")
        return None
    store_id = client.create_store(name).id
    print_note(f"Created the store '{name}', {store_id}.")
    return store_id


@with_client
def export(
    client: Client,
    name: StoreName,
    directory: TargetDirectory,
    prefix: Prefix = "",
    at: At = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", "--force", help="Replace files that differ.")] = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Write a store's memories to a directory.

    Example: `memloft export notes ./notes-last-week --at 1w`
    """
    remote, report = RemoteStore(client, resolve_store_id(client, name), normalize_prefix(prefix)), Report(dry_run)
    with reports.open_progress_bar() as progress:
        local_directory = LocalDirectory(directory, remote.prefix)
        export_store(
            remote, local_directory, report, progress, at=parse_point(at, end_of_day=True), overwrite=overwrite
        )
    record_export_omissions(report, local_directory)
    reports.print_report_and_exit(report, json)


@with_client
def sync(
    client: Client,
    name: StoreName,
    directory: TargetDirectory,
    prefix: Prefix = "",
    watch: Annotated[bool, typer.Option("--watch", help="Keep syncing as either side changes.")] = False,
    allow_deletes: AllowDeletes = False,
    release: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Upload a file that is held after an erasure.")
    ] = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Sync a directory and a store in both directions. Edits are merged, and a conflict preserves both texts.

    Example: `memloft sync notes ~/notes --watch`
    """
    if watch and dry_run:
        raise Invalid("--watch and --dry-run cannot be combined.")
    prefix = normalize_prefix(prefix)
    if watch:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: sys.exit(0))
    # Resolve `name` before the state is created, so that an unknown store creates no directory.
    store_id = None if (directory / STATE_DIRECTORY).exists() else resolve_store_id(client, name)
    with closing(SyncState(directory, dry_run=dry_run)) as state:
        store_id = (
            store_id
            or (state.settings.get("name") == name and state.settings.get("store"))
            or resolve_store_id(client, name)
        )
        state.update_settings(name=name)
        try:
            with reports.open_progress_bar() as progress:
                first_sync = TwoWaySync(RemoteStore(client, store_id, prefix), directory, state, progress)
                report = first_sync.run(dry_run=dry_run, allow_mass_deletion=allow_deletes, release=release or ())
        except Unavailable as error:
            if not (watch and state.settings.get("cursor")):
                raise
            print_note(error.message)
            report = Report()
        else:
            record_upload_omissions(report, first_sync.directory)
            if not watch:
                reports.print_report_and_exit(report, json)
            reports.print_report(report, json)
        if watch:
            _watch_and_print(TwoWaySync(first_sync.remote, directory, state), report, json)


def _watch_and_print(sync: TwoWaySync, first_report: Report, json: bool) -> None:
    print_note(f"Watching {sync.directory.root}. Stop with Ctrl-C.")
    is_unreachable, omissions = False, (first_report.skipped, first_report.held)
    with closing(watch_and_sync(sync)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome, Unavailable):
                if not is_unreachable:
                    print_note(f"{outcome.message} Retrying.")
                is_unreachable = True
                continue
            has_new_omissions = omissions != (outcome.skipped, outcome.held)
            if reports.group_paths_by_outcome(outcome) or is_unreachable or has_new_omissions:
                reports.print_report(outcome, json, list_omissions=has_new_omissions)
            is_unreachable, omissions = False, (outcome.skipped, outcome.held)
