"""One store's index. It is derived from the live memories, is held only in memory, and is not thread-safe."""

from collections.abc import Iterable

import numpy as np

from memloft.batching import batch_by_size
from memloft.core.search.arrays import Indexes, ensure_capacity
from memloft.core.search.documents import Document, encode_memories
from memloft.core.search.postings import Postings
from memloft.core.search.vocabulary import Vocabulary
from memloft.core.storage.content_scans import LiveContent
from memloft.gil import release_gil_periodically

_MAX_POSTINGS_TOKENS = 2_000_000  # bounds the time and memory of one sort
_MERGE_RATIO = 8


class Index:
    """A document's number is its position in `documents`, and in `lengths`, `updated_at` and `days`.

    A removed document leaves None and a length of 0 behind. Its postings remain until they are merged.
    """

    def __init__(self) -> None:
        self.vocabulary = Vocabulary()
        self.documents: list[Document | None] = []
        self.postings: list[Postings] = []
        self.lengths = np.zeros(0, np.float32)
        self.updated_at = np.zeros(0, np.int64)
        self.days = np.zeros(0, np.int32)
        self.token_count = 0
        self._numbers: dict[str, int] = {}

    @property
    def document_count(self) -> int:
        return len(self._numbers)

    @property
    def size_bytes(self) -> int:
        """An estimate."""
        postings_bytes = sum(postings.size_bytes for postings in self.postings)
        return 4000 + 400 * len(self.documents) + 4 * self.token_count + postings_bytes + self.vocabulary.size_bytes

    @property
    def needs_rebuild(self) -> bool:
        """Removed documents and forgotten terms keep their numbers until a rebuild reclaims them."""
        return len(self.documents) > 2 * self.document_count + 1000 or (
            len(self.vocabulary.terms) > 2 * len(self.vocabulary) + 100_000
        )

    def update(self, removed_ids: Iterable[str], memories: Iterable[LiveContent]) -> None:
        """Remove memories and add others. A changed memory must be in both."""
        removed_terms = [
            self._remove_document(id) for id in release_gil_periodically(removed_ids) if id in self._numbers
        ]
        documents = encode_memories(memories, self.vocabulary)
        for batch in batch_by_size(documents, lambda document: document.token_count, _MAX_POSTINGS_TOKENS):
            self._add_documents(batch)
        if removed_terms:
            self.vocabulary.remove_unused(np.unique(np.concatenate(removed_terms)))

    def _remove_document(self, memory_id: str) -> Indexes:
        """Return its distinct term IDs."""
        number = self._numbers.pop(memory_id)
        document, self.documents[number] = self.documents[number], None
        assert document
        self.token_count -= document.token_count
        self.lengths[number] = 0
        term_ids, counts = _count_terms(document.term_ids)
        self.vocabulary.count_terms(term_ids, -1, -counts)
        return term_ids

    def _add_documents(self, documents: list[Document]) -> None:
        numbers = slice(len(self.documents), len(self.documents) + len(documents))
        postings = Postings(numbers.start, [document.weight_title() for document in documents])
        self.vocabulary.count_terms(postings.term_ids, postings.document_counts, postings.occurrence_counts)
        # The postings count each title twice, and the collection frequencies count it once.
        titles = b"".join(document.term_ids[: document.title_bytes] for document in documents)
        title_term_ids, title_counts = _count_terms(titles)
        self.vocabulary.count_terms(title_term_ids, 0, -title_counts)
        self.token_count += sum(document.token_count for document in documents)
        self.documents += documents
        self._numbers |= {document.memory_id: number for number, document in enumerate(documents, numbers.start)}
        self.lengths = ensure_capacity(self.lengths, numbers.stop)
        self.updated_at = ensure_capacity(self.updated_at, numbers.stop)
        self.days = ensure_capacity(self.days, numbers.stop)
        self.lengths[numbers] = [document.token_count for document in documents]
        self.updated_at[numbers] = [document.updated_at for document in documents]
        self.days[numbers] = [document.day for document in documents]
        self.postings.append(postings)
        self._merge_postings()

    def _merge_postings(self) -> None:
        """Rebuild the newest postings as one while they are of similar size, so that a search reads few."""
        token_count, start = self.postings[-1].token_count, len(self.postings) - 1
        while start and token_count * _MERGE_RATIO >= (previous := self.postings[start - 1].token_count):
            if token_count + previous > _MAX_POSTINGS_TOKENS:
                break
            token_count, start = token_count + previous, start - 1
        if start < len(self.postings) - 1:
            first_number = self.postings[start].first_number
            term_ids = [document.weight_title() if document else b"" for document in self.documents[first_number:]]
            self.postings[start:] = [Postings(first_number, term_ids)]


def _count_terms(term_ids: bytes) -> tuple[Indexes, Indexes]:
    """The distinct IDs, and how often each occurs."""
    distinct_ids, counts = np.unique(np.frombuffer(term_ids, np.uint32), return_counts=True)
    return distinct_ids.astype(np.intp), counts
