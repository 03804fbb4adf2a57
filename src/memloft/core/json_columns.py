"""Columns that hold a JSON object as text."""

from collections.abc import Mapping
from typing import Any

import msgspec

EMPTY_OBJECT = "{}"


def encode_object(value: Mapping[str, Any] | None) -> str:
    return msgspec.json.encode(value).decode() if value else EMPTY_OBJECT


def decode_object(text: str) -> dict[str, Any]:
    return msgspec.json.decode(text, type=dict[str, Any])


def merge_object(text: str, changes: Mapping[str, Any] | None) -> str:
    """Set the keys of `changes`. A value of None or an empty string removes its key."""
    changes = changes or {}
    removed_keys = {key for key, value in changes.items() if value is None or value == ""}
    merged = {**decode_object(text), **changes}
    return encode_object({key: value for key, value in merged.items() if key not in removed_keys})
