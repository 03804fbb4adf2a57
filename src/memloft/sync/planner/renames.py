"""Detection of files that were renamed in the directory, with or without edits."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import islice, pairwise
from pathlib import PurePosixPath

from memloft.sync.planner.snapshots import BaseFile, LocalFile, RemoteFile

Shingles = frozenset[int]
TextReader = Callable[[str], str | None]

MIN_SIMILARITY = 0.5
_MAX_WORDS = 2_000  # compared per file
_MAX_FILES = 1_000  # compared by content alone, per side
_MAX_FILES_PER_SHINGLE = 20  # a shingle that more files share is boilerplate


def compute_shingles(text: str | None) -> Shingles:
    """Hashes of the pairs of adjacent words at the start of `text`."""
    words = [match[0] for match in islice(re.finditer(r"\w+", text or ""), _MAX_WORDS)]
    return frozenset(map(hash, pairwise(words) if len(words) > 1 else words))


def compute_overlap(first: Shingles, second: Shingles) -> float:
    """The fraction of the smaller set that is in the larger one, which appending to a file does not lower."""
    return len(first & second) / (min(len(first), len(second)) or 1)


def detect_renames(
    base: Mapping[str, BaseFile],
    local: Mapping[str, LocalFile],
    remote: Mapping[str, RemoteFile],
    identities: Mapping[str, str],
    read_base: TextReader,
    read_local: TextReader,
) -> dict[str, str]:
    """Map old paths to new ones: by equal content, then by inode, then by similar content.

    A rename to a path that the store uses is treated as a deletion and an edit, which loses no text.
    """
    targets = {path: local[path].sha256 for path in sorted(local.keys() - base.keys() - remote.keys())}
    if not targets:
        return {}

    def is_related(old_path: str, path: str) -> bool:
        shingles = compute_shingles(read_base(old_path)), compute_shingles(read_local(path))
        return compute_overlap(*shingles) >= MIN_SIMILARITY

    def is_replaced(path: str) -> bool:
        """Another file has taken the path, as in log rotation. An editor's atomic save has related content."""
        entry = base[path]
        is_other_file = entry.sha256 != local[path].sha256 and entry.identity != identities[path]
        return is_other_file and not entry.erased and entry[:2] == remote.get(path) and not is_related(path, path)

    sources = {
        path: base[path]
        for path in sorted(base)
        if (is_replaced(path) if path in local else path in remote or base[path].erased)
    }
    renames: dict[str, str] = {}

    def accept_matches(matches: list[tuple[str, str]]) -> None:
        for old_path, path in matches:
            if old_path in sources and path in targets:
                renames[old_path] = path
                del sources[old_path], targets[path]

    accept_matches(list(_match_hashes(sources, targets)))
    # File systems reuse the inode of a deleted file, so an inode counts only together with related content.
    by_identity = {identities[path]: path for path in targets}
    same_inode = [(old, by_identity[entry.identity]) for old, entry in sources.items() if entry.identity in by_identity]
    accept_matches([pair for pair in same_inode if is_related(*pair)])
    if sources and targets:
        old_shingles = {path: compute_shingles(read_base(path)) for path in islice(sources, _MAX_FILES)}
        accept_matches(_match_content(old_shingles, list(islice(targets, _MAX_FILES)), read_local))
    return renames


def _match_hashes(sources: Mapping[str, BaseFile], targets: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Among identical files, one that kept its file name is preferred."""
    by_hash: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for path, sha256 in targets.items():
        by_hash[sha256][path] = None
    by_name = {(sha256, PurePosixPath(path).name): path for path, sha256 in targets.items()}
    for old_path, entry in sources.items():
        if identical := by_hash.get(entry.sha256):
            same_name = by_name.get((entry.sha256, PurePosixPath(old_path).name), "")
            path = same_name if same_name in identical else next(iter(identical))
            del identical[path]
            yield old_path, path


def _match_content(
    sources: Mapping[str, Shingles], targets: list[str], read_local: TextReader
) -> list[tuple[str, str]]:
    """Pairs with a Dice coefficient of at least `MIN_SIMILARITY`, best first, found through an inverted index."""
    index: defaultdict[int, list[str]] = defaultdict(list)
    for old_path, shingles in sources.items():
        for shingle in shingles:
            index[shingle].append(old_path)
    matches = []
    for path in targets:
        shingles = compute_shingles(read_local(path))
        postings = [index[shingle] for shingle in shingles if shingle in index]
        shared_counts = Counter(
            old_path for paths in postings if len(paths) <= _MAX_FILES_PER_SHINGLE for old_path in paths
        )
        for old_path, count in shared_counts.items():
            if (similarity := 2 * count / (len(shingles) + len(sources[old_path]))) >= MIN_SIMILARITY:
                matches.append((-similarity, old_path, path))
    return [(old_path, path) for _, old_path, path in sorted(matches)]
