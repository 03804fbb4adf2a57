"""Encoding memories as arrays of term IDs."""

from array import array
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from memloft.batching import batch_by_size
from memloft.core.search.analysis import SEGMENT, extract_terms
from memloft.core.search.arrays import concatenate_ranges
from memloft.core.search.chunks import ChunkCache
from memloft.core.search.dates import find_memory_day
from memloft.core.search.vocabulary import SEGMENT_START, Vocabulary
from memloft.core.storage.content_scans import LiveContent

_MAX_BATCH_CHARS = 250_000  # the arrays of a batch fit in the CPU cache
_MAX_CACHED_CHUNKS = 500_000
_SEGMENT_MARK = "\0"  # no memory contains it
_PUNCTUATION = ".,;:!?()[]*'\"`"


class Document(Struct, gc=False):
    """`term_ids` are 32-bit. They begin with the path, and each segment begins with `SEGMENT_START`."""

    memory_id: str
    path: str
    updated_at: int
    day: int
    term_ids: bytes
    title_bytes: int  # how much of `term_ids` is the path and the first segment

    @property
    def token_count(self) -> int:
        return len(self.term_ids) // 4

    def weight_title(self) -> bytes:
        """The term IDs with the title repeated, for the postings."""
        return self.term_ids + self.term_ids[: self.title_bytes]


class _ChunkEncoder(dict[bytes, int]):
    """Numbers each distinct chunk of UTF-8 text. Chunk `n` has the IDs `_term_ids[_bounds[n] : _bounds[n + 1]]`.

    It serves one update, so it retains no erased text.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._term_ids, self._bounds = array("I"), array("q", [0])
        self._cache: ChunkCache | None = None

    def __missing__(self, chunk: bytes) -> int:
        for word in chunk.decode().split():  # at whitespace outside ASCII
            if word == _SEGMENT_MARK:
                self._term_ids.append(SEGMENT_START)
            else:
                self._term_ids.extend(map(self._vocabulary.__getitem__, extract_terms(word.strip(_PUNCTUATION))))
        self._bounds.append(len(self._term_ids))
        number = self[chunk] = len(self)
        return number

    def encode_text(self, text: bytes) -> NDArray[np.uint32]:
        self._cache = self._cache or ChunkCache(len(text))
        numbers = self._cache.number_chunks(text, self.__getitem__)
        bounds = np.frombuffer(self._bounds, np.int64)
        starts = bounds.take(numbers)
        positions = concatenate_ranges(starts, bounds[1:].take(numbers) - starts)
        return np.frombuffer(self._term_ids, np.uint32).take(positions)


def encode_memories(memories: Iterable[LiveContent], vocabulary: Vocabulary) -> Iterator[Document]:
    """New terms are added to `vocabulary`."""
    encoder = _ChunkEncoder(vocabulary)
    for batch in batch_by_size(memories, lambda memory: len(memory.path) + len(memory.content), _MAX_BATCH_CHARS):
        if len(encoder) > _MAX_CACHED_CHUNKS:
            encoder = _ChunkEncoder(vocabulary)
        texts, days, segment_counts = [], [], []
        for memory in batch:
            segments = SEGMENT.findall(memory.content)
            texts.append(f" {_SEGMENT_MARK} ".join(["", memory.path.replace("/", " "), *segments]).encode())
            days.append(find_memory_day(memory.path, segments[0] if segments else "", memory.updated_at))
            segment_counts.append(1 + len(segments))
        term_ids = encoder.encode_text(b"".join(texts))
        offsets = [*np.flatnonzero(term_ids == SEGMENT_START).tolist(), len(term_ids)]  # of each segment, and the end
        first = 0
        for memory, day, count in zip(batch, days, segment_counts, strict=True):
            start, title_end, end = offsets[first], offsets[first + min(count, 2)], offsets[first + count]
            encoded = term_ids[start:end].tobytes()
            yield Document(memory.memory_id, memory.path, memory.updated_at, day, encoded, 4 * (title_end - start))
            first += count
