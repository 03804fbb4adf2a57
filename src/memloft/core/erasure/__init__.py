"""Erasure of a memory, a text or a user. Unlike deletion, it cannot be undone."""

import asyncio
import time

from memloft.core.auth.authentication import Caller
from memloft.core.erasure import memory_erasure, text_erasure, user_erasure
from memloft.core.erasure.progress import describe_failure
from memloft.core.maintenance import purge, scrub
from memloft.db import Database
from memloft.errors import Invalid, Unavailable
from memloft.model import Erased, ErasureRequest
from memloft.text.paths import normalize_path

_SCRUB_TIMEOUT_SECONDS = 30
_SCRUB_RETRY_SECONDS = 0.1


async def erase(db: Database, caller: Caller, request: ErasureRequest) -> Erased:
    """Return once the erased data is also gone from the database files that memloft manages."""
    dry_run = request.dry_run
    run_transaction = db.read_long if dry_run else db.write
    match request:
        case ErasureRequest(store=str(store_id), path=str(path), text=None, user=None):
            path = normalize_path(path)
            erased = await run_transaction(lambda tx: memory_erasure.erase_memory(tx, caller, store_id, path, request))
        case ErasureRequest(text=str(text), path=None, user=None):
            erased = await text_erasure.erase_text(db, caller, text, request)
        case ErasureRequest(user=str(user), store=None, path=None, text=None):
            erased = await run_transaction(lambda tx: user_erasure.erase_user(tx, caller, user, request))
        case _:
            raise Invalid("Send one of: store and path; text, with or without store; user.")
    if not dry_run and (cause := await _purge_and_scrub(db, caller)):
        raise Unavailable(
            f"The data is erased, but remains in the database's files because of {cause}. "
            "The server scrubs them as soon as it can.",
            code="scrub_pending",
        )
    return erased


async def _purge_and_scrub(db: Database, caller: Caller) -> str | None:
    """Return None on success, and otherwise the cause of the failure as a noun phrase."""
    try:
        await purge.purge_deleted_stores(db, caller.account)
        deadline = time.monotonic() + _SCRUB_TIMEOUT_SECONDS
        while not await scrub.scrub_files(db):
            if time.monotonic() > deadline:
                return "a long read, such as a backup"
            await asyncio.sleep(_SCRUB_RETRY_SECONDS)
    except Unavailable as error:
        return describe_failure(error)
    return None
