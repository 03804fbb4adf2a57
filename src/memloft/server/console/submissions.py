"""Idempotent form submissions: a duplicate, from a double click or a reload, gets the first one's response.

Each rendered form has a random `nonce`. A submission is identified by its URL and all its fields, so a form that is
edited and submitted again is a new submission. The server never stores the nonce. That makes the record's key useless
for guessing the fields, and lets the response, which may contain a new token, be encrypted with the fields as key.
"""

import asyncio
import secrets
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from hashlib import shake_256

from msgspec import Struct, json

from memloft.core.ids import SECOND, get_time_us
from memloft.core.storage.idempotency import ANY_COMMIT, IdempotencyKeyConflict, IdempotentRequest
from memloft.db import Database, Transaction
from memloft.errors import Unavailable
from memloft.server.http.messages import Response

_SALT_BYTES = 16
_LEASE_DURATION = 120 * SECOND
_POLL_INTERVAL_SECONDS = 0.1


class _Record(Struct):
    """Without a `response`, another request is processing the submission until `leased_until`."""

    response: Response | None = None
    leased_until: int = 0


class Submission:
    """One POST of a form. Erasing anything in the store `store_id` also clears its record."""

    def __init__(self, db: Database, account: str, path: str, fields: Mapping[str, str], store_id: str | None) -> None:
        self._db, self._store_id = db, store_id
        self._serialized_form = json.encode((path, fields), order="sorted")
        self._idempotent_request = IdempotentRequest(account, ("console", self._serialized_form.decode()), None)

    async def write(self, operation: Callable[[Transaction], Response]) -> Response:
        """Run `operation` and record its response in the same transaction, unless a response is already recorded."""

        def write_once(tx: Transaction) -> Response:
            if (response := self._load_record(self._idempotent_request.claim, tx).response) is None:
                response = operation(tx)
                self._save_record(_Record(response), tx)
            return response

        return await self._db.write(write_once)

    async def run_once(self, operation: Callable[[], Awaitable[Response]]) -> Response:
        """Like `write`, for an `operation` that takes several transactions. A duplicate waits for it to finish."""
        while (record := await self._db.write(self._acquire_lease)) is not None:
            if record.response:
                return record.response
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        response = None
        try:
            response = await operation()
            return response
        finally:
            with suppress(Unavailable):  # must not mask the outcome of `operation`; the lease then expires
                await self._db.write(partial(self._save_record, _Record(response)))

    async def find_response(self) -> Response | None:
        return (await self._db.read(partial(self._load_record, self._idempotent_request.get_cached_response))).response

    def _acquire_lease(self, tx: Transaction) -> _Record | None:
        """None on success; otherwise the record of the request that holds the lease or has finished."""
        record = self._load_record(self._idempotent_request.claim, tx)
        if record.response or record.leased_until > get_time_us():
            return record
        self._save_record(_Record(leased_until=get_time_us() + _LEASE_DURATION), tx)
        return None

    def _load_record(self, read_cached: Callable[[Transaction], str | None], tx: Transaction) -> _Record:
        try:
            encoded = read_cached(tx)
        except IdempotencyKeyConflict:
            raise IdempotencyKeyConflict(
                "This form was already submitted. An erasure or deletion removed its result."
            ) from None
        if encoded is None:
            return _Record()
        salted_ciphertext = b64decode(encoded)
        return json.decode(
            self._apply_keystream(salted_ciphertext[:_SALT_BYTES], salted_ciphertext[_SALT_BYTES:]), type=_Record
        )

    def _save_record(self, record: _Record, tx: Transaction) -> None:
        salt = secrets.token_bytes(_SALT_BYTES)
        encoded = b64encode(salt + self._apply_keystream(salt, json.encode(record))).decode()
        self._idempotent_request.cache_response(tx, encoded, self._store_id, ANY_COMMIT if self._store_id else None)

    def _apply_keystream(self, salt: bytes, data: bytes) -> bytes:
        """Encrypt or decrypt `data`, with SHAKE256 as a stream cipher."""
        keystream = shake_256(salt + self._serialized_form).digest(len(data))
        return (int.from_bytes(data) ^ int.from_bytes(keystream)).to_bytes(len(data))
