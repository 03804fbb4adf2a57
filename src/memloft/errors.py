"""The errors that memloft reports. The server renders them as JSON, and the client raises them again."""

from typing import Any, Self

_MAX_QUOTED_ID_CHARS = 80


class MemloftError(Exception):
    """A `message` for people, a stable `code` for programs, and `details` such as the offending `param`."""

    status = 500
    type = "api_error"
    code: str | None = None

    def __init__(self, message: str, *, code: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.details = details


class Invalid(MemloftError):
    """The input violates a rule. Retrying it cannot succeed."""

    status = 400
    type = "invalid_request_error"


class BodyTooLarge(Invalid):
    code = "body_too_large"


class Unauthenticated(MemloftError):
    status = 401
    type = "authentication_error"
    code = "authentication_required"


class Forbidden(MemloftError):
    """The token is valid, but lacks the permission."""

    status = 403
    type = "permission_error"


class NotFound(MemloftError):
    """The resource does not exist, or belongs to another account."""

    status = 404
    type = "not_found_error"

    @classmethod
    def for_id(cls, resource: str, id: str) -> Self:
        return cls(f"{resource} '{id[:_MAX_QUOTED_ID_CHARS]}' was not found.")


class Conflict(MemloftError):
    """The current state does not allow the request. Nothing was written."""

    status = 409
    type = "conflict_error"


class Archived(Conflict):
    code = "archived"


class Mounted(Conflict):
    code = "mounted"


class PathConflict(Conflict):
    """`conflicting_memory_id` is at `conflicting_path`: the requested path, an ancestor or a descendant of it."""

    code = "path_conflict"


class PreconditionFailed(Conflict):
    code = "precondition_failed"


class Unavailable(MemloftError):
    """A transient failure. The request can be retried."""

    status = 503
    code = "unavailable"
