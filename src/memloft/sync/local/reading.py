"""Reading a local file as a memory's text."""

import codecs
import mimetypes
import os

from memloft.errors import Invalid
from memloft.sync.local.atomic_rename import DirectoryEntry
from memloft.text.limits import MAX_MEMORY_BYTES, decode_content

OPEN_DIRECTORY_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

_MAX_ENCODED_BYTES = 4 * MAX_MEMORY_BYTES + 4  # ASCII in UTF-32, with a byte-order mark
_WIDE_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_BINARY_MEDIA_TYPES = ("image/", "font/", "application/pdf")


class NotTextError(Invalid):
    """A binary file, a symbolic link or a special file. Skipping it does not make a run incomplete."""


def validate_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError, ValueError:
        raise Invalid(f"--encoding '{encoding}' is not a text encoding. Examples: utf-16, cp1252, gbk.") from None


def read_bytes(entry: DirectoryEntry, limit: int | None = None) -> bytes:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    descriptor = os.open(entry.name, flags, dir_fd=entry.directory)
    try:
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(limit if limit and os.fstat(descriptor).st_size > limit else -1)
    finally:
        os.close(descriptor)


def read_text(entry: DirectoryEntry, encoding: str | None = None) -> str:
    """The text in `encoding`, or byte for byte in UTF-8 if that is None."""
    data = read_bytes(entry, (_MAX_ENCODED_BYTES if encoding else MAX_MEMORY_BYTES) + 1)
    try:
        return _decode_with_encoding(entry.name, data, encoding) if encoding else decode_content(data)
    except Invalid as error:
        if _is_binary(entry.name, data):
            raise NotTextError("It is a binary file.") from None
        if encoding or len(data) > MAX_MEMORY_BYTES:
            raise
        raise Invalid(f"{error.message} Or import it with --encoding NAME, such as utf-16 or cp1252.") from None


def _decode_with_encoding(name: str, data: bytes, encoding: str) -> str:
    if len(data) > _MAX_ENCODED_BYTES:
        return decode_content(data)  # raises the size error
    try:
        text = data.decode(encoding)
        encoded = text.encode()
    except UnicodeError:
        text = None
    if _would_garble_utf8(data, text, encoding):
        raise Invalid(f"It is valid UTF-8, which {encoding} would garble. Import it without --encoding.")
    if text is None or "\0" in text or (_is_binary_media(name) and encoded != data):
        raise Invalid(f"It is not {encoding} text. Import it with another --encoding.")
    return decode_content(encoded)


def _would_garble_utf8(data: bytes, decoded: str | None, encoding: str) -> bool:
    """Most codecs accept nearly any bytes, so a wrong `encoding` raises no error of its own."""
    if data.isascii() and "a".encode(encoding) == b"a":  # includes 7-bit encodings such as ISO-2022-JP
        return False
    try:
        return decode_content(data).removeprefix("\ufeff") != (decoded or "").removeprefix("\ufeff")
    except Invalid:
        return False


def _is_binary(name: str, data: bytes) -> bool:
    """Decides only how a file that could not be decoded is reported."""
    if data.startswith(_WIDE_BYTE_ORDER_MARKS) or _get_media_type(name).startswith("text/"):
        return False
    return b"\0" in data or _is_binary_media(name)


def _is_binary_media(name: str) -> bool:
    media_type = _get_media_type(name)
    return media_type.startswith(_BINARY_MEDIA_TYPES) and not media_type.endswith("+xml")


def _get_media_type(name: str) -> str:
    media_type, compression = mimetypes.guess_file_type(name)
    return "" if compression else media_type or ""


def format_error(error: Exception) -> str:
    return f"{error.strerror}." if isinstance(error, OSError) else str(error)
