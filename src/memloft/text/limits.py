"""Limits on input, and the checks that enforce them."""

import re

from memloft.errors import Invalid

MIB = 1024 * 1024

MAX_PATH_CHARS = 1024
MAX_PATH_BYTES = 2048
MAX_MEMORY_BYTES = MIB
MAX_VENDOR_MEMORY_BYTES = 102_400
MAX_MEMORIES_PER_STORE = 1_000_000
MAX_OPERATIONS_PER_REQUEST = 1000
MAX_LISTED_CHANGES = MAX_OPERATIONS_PER_REQUEST  # so a commit of single-file operations lists all of its changes
MAX_EDITED_BYTES = 32 * MIB  # the stored content that one commit appends to or replaces in
# One commit's directory operations may cover this many paths or, if that is more, this many for each memory.
MAX_DIRECTORY_PATHS = 10_000
MAX_DIRECTORY_PATHS_PER_MEMORY = 4
MAX_NATIVE_BODY_BYTES = 16 * MIB
MAX_MOUNTS_PER_AGENT = 10
DEFAULT_SEARCH_MEMORY_MIB = 256
DEFAULT_POOL_SIZE = 16
MIN_POOL_SIZE = 5  # one PostgreSQL connection for each kind of operation
MAX_QUERY_CHARS = 4096
MAX_MESSAGE_CHARS = 4096
MAX_RUN_CHARS = 128
MAX_LABEL_CHARS = 256
MAX_ACCOUNT_CHARS = 64
MAX_EXTERNAL_ID_CHARS = 512
MAX_JSON_DEPTH = 64

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def check_text(text: str, param: str) -> None:
    """Reject `text` that SQLite or PostgreSQL cannot store. `param` names it in the error."""
    if "\0" in text:
        raise Invalid(f"{param} must not contain the NUL character.", param=param)
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise Invalid(f"{param} must not contain a lone surrogate.", param=param) from None


def encode_content(content: str, limit: int = MAX_MEMORY_BYTES) -> bytes:
    """Validate a memory's `content`, and return it as UTF-8."""
    check_text(content, "content")
    data = content.encode()
    if len(data) > limit:
        raise build_size_error(len(data), limit)
    return data


def build_size_error(size: int, limit: int = MAX_MEMORY_BYTES) -> Invalid:
    return Invalid(f"content is {size} bytes; the limit is {limit}.", param="content")


def decode_content(data: bytes) -> str:
    """Validate and decode a file as a memory's content. A byte-order mark and line endings are preserved."""
    if len(data) > MAX_MEMORY_BYTES:
        raise Invalid(f"It is larger than the limit of {MAX_MEMORY_BYTES} bytes.")
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        raise Invalid(f"It is not UTF-8 text (byte {error.start}). If it is text, save it as UTF-8.") from None
    if "\0" in text:
        raise Invalid("It is not UTF-8 text (it contains NUL bytes). If it is text, save it as UTF-8.")
    return text


def strip_secret_input(text: str) -> str:
    """Strip the byte-order mark and trailing newlines that an editor, `echo` or a form adds to a text to erase."""
    return text.removeprefix("\ufeff").rstrip("\r\n")


def check_label(label: str, param: str, limit: int = MAX_LABEL_CHARS) -> None:
    """Validate a display name, such as that of an account, a token or an agent."""
    check_text(label, param)
    if not label.strip() or len(label) > limit or _CONTROL_CHARACTER.search(label):
        raise Invalid(f"{param} must be 1 to {limit} characters, with no control characters.", param=param)
