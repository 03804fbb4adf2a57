"""Validation and normalization of memory paths, and key ranges for path queries."""

import re
from unicodedata import normalize

from memloft.errors import Invalid
from memloft.text.limits import MAX_PATH_BYTES, MAX_PATH_CHARS

SHARED_PREFIX = "shared/"  # the directory of an agent's mounts in its workspace

_FORBIDDEN_CHARACTER = re.compile(r"[\\\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_INVALID_SEGMENTS = frozenset({"", ".", ".."})
_MAX_DECOMPOSITION_LENGTH = 4  # the most code points that one character has in NFD


def normalize_path(path: str, param: str = "path") -> str:
    """Return `path` in NFC, as it is stored. Raise `Invalid`, naming `param`, if it is not a valid path."""
    if len(path) <= MAX_PATH_CHARS * _MAX_DECOMPOSITION_LENGTH:
        path = normalize("NFC", path)
    if violation := _find_violation(path):
        raise Invalid(f"{param} {violation}.", param=param)
    return path


def _find_violation(path: str) -> str | None:
    if not path:
        return "must not be empty"
    if len(path) > MAX_PATH_CHARS:
        return f"is {len(path)} characters; the limit is {MAX_PATH_CHARS}"
    if match := _FORBIDDEN_CHARACTER.search(path):
        return f"must not contain a backslash, control character or lone surrogate (U+{ord(match[0]):04X})"
    if len(path.encode()) > MAX_PATH_BYTES:
        return f"is {len(path.encode())} bytes; the limit is {MAX_PATH_BYTES}"
    if path[0] == "/":
        return "must be relative, with no leading '/'"
    if path != path.strip():
        return "must not begin or end with whitespace"
    if not _INVALID_SEGMENTS.isdisjoint(path.split("/")):
        return "must not have an empty, '.' or '..' segment"
    return None


def resolve_move_destination(source: str, destination: str) -> str:
    """The path that `source` has after a move. A `destination` that ends in `/` is the directory to move into.

    `/` alone is the store's root. If `source` also ends in `/`, that directory is renamed to `destination`.
    """
    if source.endswith("/") or not destination.endswith("/"):
        return destination.removesuffix("/")
    return ("" if destination == "/" else destination) + source.rpartition("/")[2]


def list_ancestors(path: str) -> list[str]:
    """Return the parent directories, nearest first: `a/b` and `a` for `a/b/c.md`."""
    ancestors = []
    while path := path.rpartition("/")[0]:
        ancestors.append(path)
    return ancestors


def get_prefix_range(prefix: str) -> tuple[str, str]:
    """Bounds such that `low <= path < high` holds for exactly the paths that start with `prefix`."""
    low = normalize("NFC", prefix)
    stem = low.rstrip("\U0010ffff")
    if not stem:
        return low, "\U0010ffff" * (MAX_PATH_BYTES // 4 + 1)
    next_code_point = ord(stem[-1]) + 1
    return low, stem[:-1] + chr(0xE000 if next_code_point == 0xD800 else next_code_point)


def get_directory_range(directory: str) -> tuple[str, str]:
    """Bounds of the paths under `directory`, which is normalized and has no trailing slash. `0` follows `/`."""
    return directory + "/", directory + "0"


def get_next_key(key: str) -> str:
    """The lowest key above the path `key`, or above every path under `key` if it ends in a slash."""
    return key[:-1] + "0" if key.endswith("/") else key + "\x01"


def to_directory_name(name: str) -> str:
    """Convert `name` to a valid path segment."""
    sanitized = _FORBIDDEN_CHARACTER.sub("-", " ".join(name.split())).replace("/", "-")
    return normalize("NFC", sanitized)[:80].strip(". ") or "store"
