"""The protocol of one request, without I/O: encoding, the retry policy, and decoding the response or its error."""

import random
import uuid
from datetime import datetime
from pathlib import Path
from typing import Any
lazy import ssl

import msgspec
lazy import httpx

from memloft import errors
from memloft.client.requests import Request
from memloft.errors import Invalid, MemloftError, Unauthenticated, Unavailable

_RETRYABLE_STATUSES = frozenset({429, 502, 503, 504})
_GATEWAY_STATUSES = frozenset({502, 504})
_MAX_BACKOFF_SECONDS = 5
_ERROR_CLASSES_BY_STATUS: dict[int, type[MemloftError]] = {
    error_class.status: error_class
    for error_class in (Invalid, Unauthenticated, errors.Forbidden, errors.NotFound, errors.Conflict, Unavailable)
}
_ERROR_CLASSES_BY_CODE: dict[str | None, type[MemloftError]] = {
    error_class.code: error_class
    for error_class in (
        errors.BodyTooLarge,
        errors.Archived,
        errors.Mounted,
        errors.PathConflict,
        errors.PreconditionFailed,
    )
}


class _ErrorBody(msgspec.Struct):
    error: dict[str, Any]


class Exchange[Result]:
    """One request and its retries. A write keeps one idempotency key, so that a retry cannot apply it twice.

    After a failed attempt, a `record_…` method returns the seconds to wait before the next, or raises the final error.
    """

    def __init__(self, request: Request[Result], url: str, max_retries: int, token_path: Path | None) -> None:
        self._request = request
        self._url = url
        self._max_retries = max_retries
        self._token_path = token_path
        self._retry_count = 0
        self._ambiguous_error: MemloftError | None = None  # of an attempt that the server may have applied

    def encode_request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        request = self._request
        needs_key = request.method != "GET" and request.is_idempotent
        try:
            return http.build_request(
                request.method,
                request.path,
                params={name: _format_query_value(value) for name, value in request.query.items() if value is not None},
                content=None if request.body is None else msgspec.json.encode(request.body),
                headers={"Idempotency-Key": uuid.uuid4().hex} if needs_key else None,
            )
        except UnicodeEncodeError:
            raise Invalid("Text must not contain a lone surrogate.") from None
        except httpx.InvalidURL:
            raise Invalid("The query is too long.") from None

    def decode_result(self, response: httpx.Response) -> Result:
        try:
            decoded = msgspec.json.decode(response.content, type=self._request.response_type)
        except msgspec.DecodeError:
            raise self._build_foreign_response_error(response) from None
        return self._request.get_result(decoded)

    def record_transport_error(self, cause: httpx.TransportError) -> float:
        message = f"Cannot reach memloft at {self._url}: {str(cause).rstrip('.')}.{self._get_hint(cause)}"
        error = Unavailable(message, code="unreachable")
        may_have_been_sent = not isinstance(cause, httpx.ConnectError)
        if may_have_been_sent:
            self._ambiguous_error = error
        return self._schedule_retry(error, is_retryable=self._request.is_idempotent or not may_have_been_sent)

    def record_error_response(self, response: httpx.Response) -> float:
        error = self._decode_error(response)
        is_retryable = self._request.is_idempotent and response.status_code in _RETRYABLE_STATUSES
        if is_retryable and (error.code == "outcome_unknown" or response.status_code in _GATEWAY_STATUSES):
            self._ambiguous_error = error
        return self._schedule_retry(error, is_retryable=is_retryable)

    def _schedule_retry(self, error: MemloftError, *, is_retryable: bool) -> float:
        if is_retryable and self._retry_count < self._max_retries:
            self._retry_count += 1
            return min(0.1 * 2.0**self._retry_count, _MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)
        if self._ambiguous_error and self._request.method != "GET" and isinstance(error, Unavailable):
            error = self._ambiguous_error  # a retry's "Nothing was changed" holds for that retry only
        raise error from None

    def _get_hint(self, cause: httpx.TransportError) -> str:
        if _is_certificate_error(cause):
            return " To trust your own certificate, set SSL_CERT_FILE to its file."
        if isinstance(cause, httpx.ConnectError):
            return " Is `memloft serve` running there?"
        return " If it serves HTTPS, use https://." if self._url.startswith("http:") else ""

    def _decode_error(self, response: httpx.Response) -> MemloftError:
        try:
            details = msgspec.json.decode(response.content, type=_ErrorBody).error
        except msgspec.DecodeError:
            return self._build_foreign_response_error(response)
        default_class = _ERROR_CLASSES_BY_STATUS.get(response.status_code, MemloftError)
        error_class = _ERROR_CLASSES_BY_CODE.get(details.get("code"), default_class)
        details.pop("type", None)
        source = f" It was read from {self._token_path}." if error_class is Unauthenticated and self._token_path else ""
        return error_class(f"{details.pop('message', '')}{source}", **details)

    def _build_foreign_response_error(self, response: httpx.Response) -> MemloftError:
        error_class = Unavailable if response.status_code in _RETRYABLE_STATUSES else MemloftError
        return error_class(f"{self._url} returned status {response.status_code} with a body that is not memloft's.")


def _is_certificate_error(error: BaseException | None) -> bool:
    # httpcore re-raises with `from None`, which clears `__cause__` and leaves the original error in `__context__`.
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _format_query_value(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone().isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)
