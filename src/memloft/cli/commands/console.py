"""The `console` command."""

import signal
import sys
import threading
from typing import Annotated
lazy import webbrowser

import typer

from memloft.cli.options import with_client
from memloft.cli.output import print_note
lazy from memloft.cli.local_transport import LocalTransport
lazy from memloft.client import Client


@with_client
def console(
    client: Client,
    open: Annotated[bool, typer.Option(help="Open a browser. In a pipe, the link is only printed.")] = True,
) -> None:
    """Sign a browser in to the console with a one-time link. With no server running, serve it until Ctrl-C.

    Example: `memloft console`
    """
    link = client.console_link()
    if not isinstance(client.transport, LocalTransport):
        _show_link(link, open_browser=open)
        return
    url = client.transport.listen_on_loopback()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    print_note(f"No server is running, so this command serves the console at {url}. Stop with Ctrl-C.")
    _show_link(url + link.removeprefix(client.url), open_browser=open)
    threading.Event().wait()


def _show_link(link: str, *, open_browser: bool) -> None:
    print(link, flush=True)
    if open_browser and sys.stdout.isatty() and not webbrowser.open(link):
        print_note("No browser could be opened. Open the link yourself, within two minutes.")
