"""Which paths are excluded from import and sync, and which are never written."""

import fnmatch
import re
from collections.abc import Callable

lazy from pathspec import GitIgnoreSpec

from memloft.text.paths import list_ancestors

IGNORE_FILE = ".memloftignore"
GIT_IGNORE_FILE = ".gitignore"
STATE_DIRECTORY = ".memloft"
TEMPORARY_PREFIX = ".memloft-"
TEMPORARY_SUFFIX = ".tmp"
DISPLACED_SUFFIX = ".displaced"

RESERVED_FOR_SYNC = "The name is reserved for sync's own state."
_RESERVED_FOR_GIT = "The name .git is reserved: git runs the hooks and commands that it finds there."
_INCLUDE_HINT = f"To include it, add the line !PATH to {IGNORE_FILE}."
_IGNORED_BY_DEFAULT = f"Hidden and temporary files are ignored by default. {_INCLUDE_HINT}"

# HFS+ ignores these code points in a name, and FAT and NTFS ignore trailing dots and spaces.
_INSIGNIFICANT_CHARACTERS = re.compile(r"[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]|[. ]+$")

_DEFAULT_PATTERNS = [
    ".*",
    "*~",
    "[#]*#",
    "~$*",
    "*.swp",
    "*.swo",
    "*.tmp",
    "*.tmp.[0-9]*",
    "*___jb_*___",
    "4913",
    "Thumbs.db",
    "desktop.ini",
]
_DEFAULT_NAME_REGEX = re.compile("|".join(map(fnmatch.translate, _DEFAULT_PATTERNS)))

# In git, a pattern matches only the entry that it names. pathspec also matches its descendants, so `!docs` would
# include `docs/.git`. These sentinels end both paths and patterns, which anchors a match to the last segment.
_FILE_END, _DIRECTORY_END = "\x01", "\x02"


def _anchor_pattern(line: str) -> str:
    pattern = re.sub(r"(?<!\\) +$", "", line)
    stem = pattern.removesuffix("/")
    child_wildcard = "/*" if stem.endswith("/**") else ""
    return stem and stem + child_wildcard + (f"[{_FILE_END}{_DIRECTORY_END}]" if stem == pattern else _DIRECTORY_END)


def get_reserved_reason(name: str) -> str | None:
    """Why no rule can include `name`, under any spelling that some file system treats as equal."""
    name = _INSIGNIFICANT_CHARACTERS.sub("", name).casefold()
    if name in (".git", "git~1"):
        return _RESERVED_FOR_GIT
    is_temporary = name.startswith(TEMPORARY_PREFIX) and name.endswith((TEMPORARY_SUFFIX, DISPLACED_SUFFIX))
    return RESERVED_FOR_SYNC if is_temporary or name == STATE_DIRECTORY else None


class IgnoreRules:
    """`.memloftignore` has precedence. Where it has no match, the defaults or a `.gitignore` can exclude a path."""

    def __init__(self, *, use_defaults: bool = True) -> None:
        self._use_defaults = use_defaults
        self._matchers: dict[str, Callable[[str], bool | None]] = {}

    def add_rules(self, file_path: str, rules: str) -> None:
        """`file_path` is `.memloftignore`, or the path of a `.gitignore`."""
        spec = GitIgnoreSpec.from_lines(map(_anchor_pattern, rules.splitlines()))
        self._matchers[file_path] = lambda path: spec.check_file(path).include

    def get_entry_reason(self, path: str, *, is_directory: bool) -> str | None:
        """Why `path` itself is ignored, regardless of its parent directories."""
        name = path.rpartition("/")[2]
        if reason := get_reserved_reason(name):
            return reason
        anchored_path = path + (_DIRECTORY_END if is_directory else _FILE_END)
        if (is_ignored := self._match_rules(IGNORE_FILE, anchored_path)) is not None:
            return f"It is ignored by {IGNORE_FILE}." if is_ignored else None
        if self._use_defaults and _DEFAULT_NAME_REGEX.match(name):
            return _IGNORED_BY_DEFAULT
        for prefix in [*(parent + "/" for parent in list_ancestors(path)), ""] if self._matchers else ():
            if (is_ignored := self._match_rules(prefix + GIT_IGNORE_FILE, anchored_path[len(prefix) :])) is not None:
                return f"It is ignored by {prefix}{GIT_IGNORE_FILE}. {_INCLUDE_HINT}" if is_ignored else None
        return None

    def get_file_reason(self, path: str) -> str | None:
        """Why the file `path` is ignored, itself or through a parent directory."""
        parts = reversed((path, *list_ancestors(path)))
        return next(filter(None, (self.get_entry_reason(part, is_directory=part != path) for part in parts)), None)

    def _match_rules(self, file_path: str, anchored_path: str) -> bool | None:
        matcher = self._matchers.get(file_path)
        return matcher(anchored_path) if matcher else None
