"""Checking a TLS certificate and its key before the server starts."""

import asyncio
import resource
import ssl
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

lazy from granian.server.embed.asyncio import Server as EmbeddedServer

from memloft.errors import Invalid


def check_certificate(cert: Path | None, key: Path | None) -> None:
    """Raise `Invalid` unless Granian can serve with both files, or both are None."""
    if not (cert and key):
        if cert or key:
            raise Invalid("HTTPS needs both --tls-cert and --tls-key.")
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise Invalid("--tls-cert and --tls-key must be a PEM chain and its key, with no passphrase.") from None
    # Granian's TLS library accepts fewer keys than OpenSSL, and aborts the process on others: try it in a child.
    command = [sys.executable, "-P", "-m", __name__, str(cert), str(key)]
    if subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode != 0:
        raise Invalid(
            f"The TLS key {key} or its certificate is of an unsupported type. Use an X.509 v3 certificate with an "
            "ECDSA P-256 or P-384 key, an Ed25519 key, or an RSA key of 2048, 3072 or 4096 bits."
        )


async def _load_into_granian(cert: Path, key: Path) -> None:
    """Start a server on an ephemeral loopback port, and stop it as soon as its worker has started."""
    server: EmbeddedServer = EmbeddedServer(
        SimpleNamespace(__rsgi__=None, __rsgi_init__=lambda: server.stop()),  # type: ignore[no-untyped-call]
        address="127.0.0.1",
        port=0,
        ssl_cert=cert,
        ssl_key=key,
    )
    await server.serve()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would contain the private key
    asyncio.run(_load_into_granian(*map(Path, sys.argv[1:])))
