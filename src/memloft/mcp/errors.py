"""Adding the cause to the parse errors of the MCP SDK, which has no hook for them."""

from typing import Any

import msgspec
from mcp.types import PARSE_ERROR

# A string that was truncated inside a surrogate pair looks like valid JSON to its sender.
_PARSE_ERROR_MESSAGE = "Parse error: send valid UTF-8 JSON, with no lone surrogate in its text."


def explain_parse_error(response: bytes) -> bytes:
    """Replace the message of a JSON-RPC parse error. Any other response is returned unchanged."""
    try:
        document: Any = msgspec.json.decode(response)
    except msgspec.DecodeError:
        return response
    match document:
        case {"error": {"code": code} as error} if code == PARSE_ERROR:
            return msgspec.json.encode(document | {"error": error | {"message": _PARSE_ERROR_MESSAGE}})
    return response
