"""The server's processes under Granian: a parent that supervises, and the workers that serve requests."""

import asyncio
import errno
import gc
import multiprocessing
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces, SSLProtocols
from granian.log import LogLevels

from memloft.errors import Invalid
lazy from memloft.core.services import Services
lazy from memloft.db import open_database
lazy from memloft.server import metrics
lazy from memloft.server.app import App

# The soft limits to try, in order: Linux's default maximum, then the OPEN_MAX that macOS always allows.
_DESCRIPTOR_LIMITS = (1_048_576, 10_240)
_PROBE_INTERVAL_SECONDS = 0.005
_ANNOUNCEMENT_TIMEOUT_SECONDS = 1

_LOG_CONFIG = {
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "loggers": {name: {"handlers": ["stderr"], "level": "INFO"} for name in ("_granian", "memloft")},
}


@dataclass(frozen=True)
class Settings:
    data: Path
    database: str | None
    host: str
    port: int
    workers: int
    tls_cert: Path | None
    tls_key: Path | None
    access_log: bool
    search_memory_mib: int
    pool_size: int


def resolve_free_address(host: str, port: int) -> str:
    """Return the numeric address of `host`. Raise `Invalid` unless `port` is free there.

    Granian binds with SO_REUSEPORT, so a second server on the port would silently take a share of the requests.
    """
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Invalid(
                f"Port {port} is in use. Stop the process that uses it, or choose another with --port."
            ) from None
        cause = error.strerror.partition(" (")[0] if error.strerror else error
        raise Invalid(f"Cannot listen on {host} port {port}: {cause}. Check --host and --port.") from None
    return str(address[0])


def serve(settings: Settings, on_listening: Callable[[], None] = lambda: None) -> None:
    """Serve until a stop signal, then finish the requests in progress.

    `on_listening` is called in another thread, once the port accepts connections and before the first response.
    """
    _raise_descriptor_limit()
    server = Granian(
        "memloft",
        address=settings.host,
        port=settings.port,
        interface=Interfaces.RSGI,
        workers=settings.workers,
        http=HTTPModes.http1,
        websockets=False,
        ssl_cert=settings.tls_cert,
        ssl_key=settings.tls_key,
        ssl_protocol_min=SSLProtocols.tls12,
        backlog=4096,
        backpressure=16_384,
        respawn_failed_workers=True,
        workers_kill_timeout=30,
        log_level=LogLevels.error,
        log_dictconfig=_LOG_CONFIG,
    )
    # Search indexes are built by short-lived threads, and glibc would retain a malloc arena for each of them.
    os.environ.setdefault("MALLOC_ARENA_MAX", "2")
    announced_reader, announced_writer = multiprocessing.Pipe(duplex=False)

    def announce_listening() -> None:
        with announced_writer:
            _wait_for_listener(settings.host, settings.port)
            on_listening()

    # Startup hooks run after Granian has installed its signal handlers, and before it spawns the workers.
    server.on_startup(partial(signal.signal, signal.SIGHUP, _choose_sighup_handler()))
    server.on_startup(threading.Thread(target=announce_listening, daemon=True).start)
    with ExitStack() as stack:
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(TemporaryDirectory(prefix="memloft-metrics-"))
        server.serve(target_loader=partial(_load_worker, settings, announced_reader), wrap_loader=False)


def _raise_descriptor_limit() -> None:
    """Each connection takes a descriptor, and the default soft limit is as low as 256. Workers inherit the new one."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    for limit in _DESCRIPTOR_LIMITS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(limit, hard_limit)), hard_limit))
            return


def _choose_sighup_handler() -> Callable[..., None] | signal.Handlers:
    """SIGHUP stays ignored under nohup. Otherwise it means that the terminal has closed, and acts as SIGTERM."""
    if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        return signal.SIG_IGN
    return lambda *_: signal.raise_signal(signal.SIGTERM)


def _wait_for_listener(host: str, port: int) -> None:
    """On Linux each worker binds its own socket once it has loaded, and Granian has no hook for that."""
    while True:
        with suppress(OSError), socket.create_connection((host, port)):
            return
        time.sleep(_PROBE_INTERVAL_SECONDS)


def _load_worker(settings: Settings, announced: Connection) -> Any:
    """Runs in each worker. `announced` reaches end of file when the parent has called `on_listening`."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the parent handles it for the whole process group
    loop = asyncio.get_event_loop()
    loop.call_soon(announced.poll, _ANNOUNCEMENT_TIMEOUT_SECONDS)  # blocks the loop, which delays the first response
    # An orphaned worker would hold the port forever. Exiting at any point loses no acknowledged write.
    parent = multiprocessing.parent_process()
    assert parent
    loop.add_reader(parent.sentinel, os._exit, 1)
    # SQLite releases the GIL at every step. If another thread is busy, reacquiring it takes the switch interval.
    sys.setswitchinterval(0.0002)
    if sys.platform == "linux":
        # Under SCHED_BATCH a woken thread does not preempt its waker: on a busy core, a tenth of the context switches.
        with suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    db = open_database(settings.data, settings.database, prepared=True, pool_size=settings.pool_size)
    services = Services(db, settings.search_memory_mib)
    if settings.workers > 1:
        services.start_task("metrics sampling", partial(metrics.sample_forever, services))
    app = App(services, settings.access_log)
    gc.freeze()
    return app
