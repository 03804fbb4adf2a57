"""Parsing query strings and JSON bodies, and converting them to the types that routes and tools declare."""

import re
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from memloft.errors import Invalid
from memloft.text.limits import MAX_JSON_DEPTH, check_text

_MAX_QUERY_FIELDS = 1000
_TOO_DEEP_MESSAGE = f"The body is nested more than {MAX_JSON_DEPTH} deep."

# msgspec reports the location of a validation error only in its message, as in "Expected `int` - at `$.ops[2].path`".
_VALIDATION_MESSAGE = re.compile(r"(?P<cause>.*?)(?: - at (?:`key` in )?`\$\.?(?P<location>[^`]*)`)?", re.DOTALL)
_NAMED_FIELD = re.compile(r"field `(.*)`", re.DOTALL)
_OPERATION_LOCATION = re.compile(r"ops\[(\d+)\]")


def parse_pairs(encoded: str, list_names: frozenset[str] = frozenset()) -> dict[str, Any]:
    """Parse a query string or a form. Names in `list_names` collect their values; for others the last one wins."""
    if not encoded:
        return {}
    try:
        pairs = parse_qsl(encoded, keep_blank_values=True, errors="strict", max_num_fields=_MAX_QUERY_FIELDS)
    except UnicodeDecodeError:
        raise Invalid("The query is not valid UTF-8.") from None
    except ValueError:
        raise Invalid(f"The query has more than the limit of {_MAX_QUERY_FIELDS} fields.") from None
    values: dict[str, Any] = {}
    for name, value in pairs:
        check_text(value, name)
        if name in list_names:
            values.setdefault(name, []).append(value)
        else:
            values[name] = value
    return values


def parse_json(body: bytes) -> Any:
    """An empty body is parsed as `{}`."""
    try:
        document = msgspec.json.decode(body or b"{}")
    except RecursionError:
        raise Invalid(_TOO_DEEP_MESSAGE) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(f"The body is not valid UTF-8 JSON: {error}") from None
    reject_nul(document)  # the decoder has already rejected lone surrogates
    return document


def reject_nul(document: Any) -> None:
    if (location := _find_nul(document, MAX_JSON_DEPTH)) is not None:
        param = location.removeprefix(".") or "body"
        raise _build_error(f"{param} must not contain the NUL character.", param)


def _find_nul(value: Any, remaining_depth: int) -> str | None:
    """The location of the first NUL character, such as `.ops[2].path`."""
    if isinstance(value, str):
        return "" if "\0" in value else None
    if remaining_depth == 0 and isinstance(value, dict | list):
        raise Invalid(_TOO_DEEP_MESSAGE)
    if isinstance(value, dict):
        for key, item in value.items():
            if "\0" in key:
                return ""
            if (location := _find_nul(item, remaining_depth - 1)) is not None:
                return f".{key}{location}"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if (location := _find_nul(item, remaining_depth - 1)) is not None:
                return f"[{index}]{location}"
    return None


def convert[T](values: Any, declared_type: type[T], *, from_strings: bool = False) -> T:
    """Raise `Invalid`, with the offending field as `param`, unless `values` fit `declared_type`."""
    try:
        return msgspec.convert(values, declared_type, strict=not from_strings)
    except msgspec.ValidationError as error:
        parts = _VALIDATION_MESSAGE.fullmatch(str(error))
    assert parts
    cause, field = parts["cause"], _NAMED_FIELD.search(parts["cause"])
    param = ".".join(filter(None, [(parts["location"] or "").replace("[...]", ""), field and field[1]]))
    raise _build_error(f"{param}: {cause}.", param) if param else Invalid(f"{cause}.")


def _build_error(message: str, param: str) -> Invalid:
    """An error inside an operation of a commit also has that operation's `index`."""
    operation = _OPERATION_LOCATION.match(param)
    return Invalid(message, param=param, index=int(operation[1])) if operation else Invalid(message, param=param)
