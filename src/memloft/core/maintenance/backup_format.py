"""The backup file format, which is the same for both databases.

Format 2 is a zstd stream with a checksum. It holds the magic line and then MessagePack frames, each preceded by its
length in four big-endian bytes. The first frame is the `Header`, each next one is `[table, rows]`, and the last is nil.

Format 1 is a gzip stream. Its first frame is the schema version alone, and its rows have that schema's column order.
"""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, Any

import msgspec

from memloft.batching import batch_by_size
from memloft.db import Row, schema
from memloft.errors import Invalid
from memloft.local_files import replace_atomically

FORMAT_VERSION = 2

_MAGIC = b"memloft backup\n"
_GZIP_MAGIC = b"\x1f\x8b"
_LENGTH_BYTES = 4
_MAX_FRAME_BYTES = 1024 * 1024
_MAX_FRAME_ROWS = 1000
_DECOMPRESSION_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError)


class Header(msgspec.Struct):
    format_version: int
    schema_version: Annotated[int, msgspec.Meta(ge=1)]
    columns: dict[str, tuple[str, ...]] | None = None  # by table; None in format 1


def write_file(file: Path, header: Header, tables: Iterable[tuple[str, Iterable[Row]]]) -> dict[str, int]:
    """Replace `file` atomically, and return the row count of each table."""
    row_counts = {}
    options: dict[int, int] = {zstd.CompressionParameter.checksum_flag: True}
    with replace_atomically(file) as output, zstd.ZstdFile(output, "w", options=options) as stream:
        stream.write(_MAGIC)
        _write_frame(stream, header)
        for table, rows in tables:
            row_counts[table] = 0
            encoded_rows = (msgspec.Raw(msgspec.msgpack.encode(row)) for row in rows)
            for batch in batch_by_size(encoded_rows, len, _MAX_FRAME_BYTES, _MAX_FRAME_ROWS):
                _write_frame(stream, (table, batch))
                row_counts[table] += len(batch)
        _write_frame(stream, None)
    return row_counts


def is_backup(file: Path) -> bool:
    try:
        with _open_stream(file) as stream:
            return stream.read(len(_MAGIC)) == _MAGIC
    except _DECOMPRESSION_ERRORS:
        return False


def verify_file(file: Path) -> Header:
    """Read all of `file`, since its checksum comes last, and return its header."""
    if not is_backup(file):
        raise Invalid(f"{file} is not a memloft backup.")
    try:
        frames = _read_frames(file)
        first = next(frames, None)
        fields = {"format_version": 1, "schema_version": first} if isinstance(first, int) else first
        header = msgspec.convert(fields, Header)
        for _ in frames:
            pass
    except (*_DECOMPRESSION_ERRORS, TypeError, ValueError):
        raise Invalid(f"{file} is corrupt or truncated. Nothing was restored.") from None
    if header.format_version > FORMAT_VERSION or header.schema_version > schema.LATEST_VERSION:
        raise Invalid(f"{file} was written by a newer memloft. Upgrade memloft.")
    return header


def read_batches(file: Path) -> Iterator[tuple[str, list[Row]]]:
    """Yield a table's name and some of its rows, from a file that `verify_file` has accepted."""
    frames = _read_frames(file)
    next(frames)
    return frames


def _write_frame(stream: BufferedIOBase, frame: object) -> None:
    data = msgspec.msgpack.encode(frame)
    stream.write(len(data).to_bytes(_LENGTH_BYTES) + data)


def _read_frames(file: Path) -> Iterator[Any]:
    with _open_stream(file) as stream:
        stream.read(len(_MAGIC))
        while (frame := msgspec.msgpack.decode(stream.read(int.from_bytes(stream.read(_LENGTH_BYTES))))) is not None:
            yield frame
        stream.read()  # reaching the end of the stream verifies its checksum


def _open_stream(file: Path) -> BufferedIOBase:
    with file.open("rb") as compressed:
        is_gzip = compressed.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    return gzip.GzipFile(file) if is_gzip else zstd.ZstdFile(file)
