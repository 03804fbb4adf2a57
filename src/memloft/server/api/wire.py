"""JSON types and cursors that the APIs share."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime
from typing import Annotated, Literal

from msgspec import UNSET, DecodeError, Meta, Raw, UnsetType, json

from memloft.errors import Invalid

AwareDatetime = Annotated[datetime, Meta(tz=True)]
Flag = Literal["true", "false"]

# Stored JSON text, which is sent without being parsed.
StoredObject = Annotated[Raw, Meta(extra_json_schema={"type": "object"})]

MetadataKey = Annotated[str, Meta(min_length=1, max_length=64)]
MetadataValue = Annotated[str, Meta(max_length=512)]


def unset_to_none[T](value: T | UnsetType) -> T | None:
    return None if value is UNSET else value


def parse_flag(value: Flag | UnsetType) -> bool | None:
    return None if value is UNSET else value == "true"


def encode_cursor(position: object) -> str:
    return urlsafe_b64encode(json.encode(position)).decode().rstrip("=")


def decode_cursor[T](cursor: str, cursor_type: type[T], param: str) -> T:
    try:
        data = urlsafe_b64decode(cursor + "==")
        if b"\\u0000" not in data:
            return json.decode(data, type=cursor_type)
    except DecodeError, ValueError:
        pass
    raise Invalid(f"{param} is not a valid cursor for this list.", param=param)
