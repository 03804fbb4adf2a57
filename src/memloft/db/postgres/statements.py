"""Statements in PostgreSQL's syntax. Rows are passed as one array per column, so no text depends on the row count."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from string import digits
from typing import Any

from psycopg.postgres import types as builtin_types

from memloft.db.interface import Row
from memloft.db.postgres.planning import needs_custom_plan

type ColumnTypes = tuple[str | None, ...]  # None for a column of nulls, whose type is unknown

_pack_int32 = struct.Struct("!i").pack
_pack_array_header = struct.Struct("!iiIii").pack  # dimensions, flags, element type, length, lower bound
_NULL_ELEMENT = _pack_int32(-1)
_ELEMENT_OIDS = {name: builtin_types[name].oid for name in ("text", "bytea", "int4", "int8", "float8")}
_NUMBER_FORMATS = {"int4": struct.Struct("!ii"), "int8": struct.Struct("!iq"), "float8": struct.Struct("!id")}


@dataclass(slots=True)
class Statement:
    """`rows` is set when the statement has run. A statement that is not `preparable` is parsed every time.

    With `array_oids`, each argument is an array of that type in the binary format.
    """

    sql: str
    args: Row = ()
    array_oids: tuple[int, ...] = ()
    preparable: bool = True
    needs_custom_plan: bool = False
    rows: list[Row] = field(default_factory=list)


def build_statement(sql: str, args: Row = ()) -> Statement:
    return Statement(_number_placeholders(sql), args, needs_custom_plan=needs_custom_plan(sql))


def build_insert(table: str, columns: tuple[str, ...], rows: Sequence[Row]) -> Statement:
    types, arrays = _encode_columns(rows)
    return Statement(_build_insert_sql(table, columns, types), arrays, _get_array_oids(types))


def build_batch_query(sql: str, arg_rows: Sequence[Row], *, with_index: bool = False) -> Statement:
    """Run the query `sql` for each row of arguments. `with_index` puts the index of that row before each result row."""
    types, arrays = _encode_columns(arg_rows)
    return Statement(_build_batch_sql(sql, len(types), with_index), arrays, _get_array_oids(types))


@lru_cache(maxsize=512)
def _number_placeholders(sql: str, prefix: str = "$") -> str:
    """Replace `?` and `?N` with `prefix` and the parameter's number."""
    # No tokenizer is needed: values are bound and never interpolated, and the `Transaction` contract forbids any other
    # question mark. Without the conversion SQLite would need `$N`, which it numbers by first occurrence and not by N.
    head, *parts = sql.split("?")
    return head + "".join(
        f"{prefix}{part}" if part.startswith(tuple(digits)) else f"{prefix}{position}{part}"
        for position, part in enumerate(parts, 1)
    )


@lru_cache(maxsize=128)
def _build_insert_sql(table: str, columns: tuple[str, ...], types: ColumnTypes) -> str:
    values = (f"unnest(${number})" if name else "NULL" for number, name in enumerate(types, 1))
    return f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(values)}"


@lru_cache(maxsize=512)
def _build_batch_sql(sql: str, arg_count: int, with_index: bool) -> str:
    arrays = ", ".join(f"${number}" for number in range(1, arg_count + 1))
    names = ", ".join(f"arg{number}" for number in range(1, arg_count + 1))
    # OFFSET 0 keeps the planner from turning the lookups into a join, so each runs as it would alone, in its own order.
    return f"""
        SELECT {"arg_row.number - 1, " if with_index else ""}result.*
        FROM unnest({arrays}) WITH ORDINALITY arg_row ({names}, number),
            LATERAL (SELECT * FROM ({_number_placeholders(sql, "arg_row.arg")}) query OFFSET 0) result
    """


@lru_cache(maxsize=512)
def _get_array_oids(types: ColumnTypes) -> tuple[int, ...]:
    return tuple(builtin_types[name or "text"].array_oid for name in types)


def _encode_columns(rows: Sequence[Row]) -> tuple[ColumnTypes, Row]:
    columns = list(zip(*rows, strict=True))
    types = tuple(map(_infer_type, columns))
    return types, tuple(map(_encode_array, types, columns, strict=True))


def _infer_type(values: Row) -> str | None:
    for value in values:
        match value:
            case str():
                return "text"
            case int():
                # Functions such as `substr` accept no 64-bit integer.
                return "int4" if max(map(abs, filter(None, values)), default=0) < 2**31 else "int8"
            case bytes():
                return "bytea"
            case float():
                return "float8"
    return None


def _encode_array(type_name: str | None, values: Sequence[Any]) -> bytes:
    """Return the binary format of `array_recv`. psycopg's list adapter takes several times as long."""
    if number_format := _NUMBER_FORMATS.get(type_name or "text"):
        pack, size = number_format.pack, number_format.size - 4
        elements = [_NULL_ELEMENT if value is None else pack(size, value) for value in values]
    else:
        if type_name == "text":
            values = [None if value is None else value.encode() for value in values]
        elements = [_NULL_ELEMENT if value is None else _pack_int32(len(value)) + value for value in values]
    return b"".join([_pack_array_header(1, 0, _ELEMENT_OIDS[type_name or "text"], len(values), 1), *elements])
