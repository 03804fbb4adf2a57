"""The access check that every request passes first, whether it is for a JSON API, MCP or the console."""

import time

from msgspec import Struct

from memloft.core.auth.authentication import Caller, Credential, authenticate
from memloft.core.auth.authorization import Permission, authorize
from memloft.db import Transaction
from memloft.server.http.messages import Request

_MAX_CHECK_AGE_SECONDS = 0.02


class Guard(Struct, gc=False):
    """It runs before the input is parsed, so that 401 and 403 precede 400. The core authorizes each resource again."""

    credential: Credential
    permission: Permission
    identity_id: str | None = None
    base_permissions: tuple[Permission, ...] = ()

    def check_access(self, tx: Transaction) -> Caller:
        caller = authenticate(tx, self.credential)
        for permission in self.base_permissions:
            authorize(tx, caller, permission)
        authorize(tx, caller, self.permission, identity_id=self.identity_id)
        return caller

    async def read_body(self, request: Request, max_bytes: int) -> bytes:
        """Read the body of a checked request. If it arrives slowly, check again: the token may have been revoked."""
        started_at = time.monotonic()
        body = await request.read_body(max_bytes)
        if time.monotonic() - started_at > _MAX_CHECK_AGE_SECONDS:
            await request.services.db.read(self.check_access)
        return body
