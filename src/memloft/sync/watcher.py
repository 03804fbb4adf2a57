"""Repeats a sync whenever the directory or the store changes."""

import threading
import time
from collections.abc import Generator
from pathlib import Path

import watchfiles

from memloft.errors import MemloftError, Unavailable
from memloft.sync.local.directory import OPEN_FOR_WRITING
from memloft.sync.local.ignore_rules import STATE_DIRECTORY
from memloft.sync.omissions import record_upload_omissions
from memloft.sync.remote import RemoteStore
from memloft.sync.report import Report
from memloft.sync.two_way import TwoWaySync

_RETRY_SECONDS = 1
_RESCAN_SECONDS = 60  # in case a file event was lost


def watch_and_sync(sync: TwoWaySync) -> Generator[Report | Unavailable]:
    """Yield the report of each sync, indefinitely. While the server is unreachable, yield the error and retry."""
    sync_needed, stop_event = threading.Event(), threading.Event()
    directory_thread = threading.Thread(
        target=_watch_directory, args=(sync.directory.root.resolve(), sync_needed, stop_event)
    )
    directory_thread.start()
    threading.Thread(target=_watch_store, args=(sync, sync_needed, stop_event), daemon=True).start()
    try:
        while True:
            sync_needed.clear()
            try:
                report = sync.run()
                record_upload_omissions(report, sync.directory)
                yield report
            except Unavailable as error:
                yield error
                time.sleep(_RETRY_SECONDS)
            else:
                # Closing a file sends no event, so a held open file is polled.
                has_open_file = any(omission.reason == OPEN_FOR_WRITING for omission in report.held)
                sync_needed.wait(
                    _RESCAN_SECONDS if directory_thread.is_alive() and not has_open_file else _RETRY_SECONDS
                )
    finally:
        stop_event.set()
        directory_thread.join()


def _watch_directory(root: Path, sync_needed: threading.Event, stop_event: threading.Event) -> None:
    state_directory = root / STATE_DIRECTORY
    events = watchfiles.watch(
        root,
        watch_filter=lambda _, path: not Path(path).is_relative_to(state_directory),
        step=30,
        stop_event=stop_event,
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    for index, changes in enumerate(events):
        if changes or not index:  # the first iteration covers changes made before the watch started
            sync_needed.set()


def _watch_store(sync: TwoWaySync, sync_needed: threading.Event, stop_event: threading.Event) -> None:
    remote: RemoteStore = sync.remote
    cursor = None
    while not stop_event.is_set():
        try:
            page = remote.client.poll(remote.store_id, cursor or sync.state.settings.get("cursor"), wait=30)
        except MemloftError, RuntimeError:  # the next sync reports the error; a closed client raises RuntimeError
            cursor = None
            sync_needed.set()
            stop_event.wait(_RETRY_SECONDS)
        else:
            cursor = page.next
            if page.data:
                sync_needed.set()
