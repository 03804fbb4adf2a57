"""The vectorized encoding of memories, compared with a direct implementation."""

import random
from collections import Counter

import numpy as np

from memloft.core.search.analysis import SEGMENT, extract_terms
from memloft.core.search.index import Index
from memloft.core.storage.content_scans import LiveContent

# Words of 7 to 18 bytes with equal prefixes cross each boundary of the chunk cache's keys.
PIECES = [
    "abcdefg",
    "abcdefgh",
    "a",
    "b",
    "é",
    "Z",
    "7",
    "語",
    "😀",
    ".",
    "-",
    "(",
    " ",
    " ",
    " ",
    "\n",
    "\t",
    "\u00a0",
]


def generate_memories(count):
    generator = random.Random(1)
    contents = ("".join(generator.choices(PIECES, k=generator.choice([0, 1, 30, 600]))) for _ in range(count))
    return [LiveContent(str(number), 0, f"notes/{number}.md", content) for number, content in enumerate(contents)]


def list_expected_segments(memory):
    """Each segment's terms, after the empty term that marks its start."""
    return [
        ["", *(term for word in segment.split() for term in extract_terms(word.strip(".(")))]
        for segment in [memory.path.replace("/", " "), *SEGMENT.findall(memory.content)]
    ]


def test_documents_have_the_terms_of_each_segment_in_order():
    memories, index = generate_memories(2000), Index()
    index.update([], memories[:1990])
    for memory in memories[1990:]:
        index.update([], [memory])
    for memory, document in zip(memories, index.documents, strict=True):
        segments = list_expected_segments(memory)
        terms = [index.vocabulary.terms[id] for id in np.frombuffer(document.term_ids, np.uint32)]
        assert terms == [term for segment in segments for term in segment]
        assert document.title_bytes == 4 * sum(map(len, segments[:2]))


def test_collection_frequencies_count_each_occurrence_in_a_live_memory_once():
    memories, index = generate_memories(100), Index()
    index.update([], memories)
    index.update([memory.memory_id for memory in memories[50:]], [])
    segments = [segment for memory in memories[:50] for segment in list_expected_segments(memory)]
    frequencies = zip(index.vocabulary.terms, index.vocabulary.collection_frequencies, strict=False)
    assert {term: count for term, count in frequencies if count} == Counter(t for terms in segments for t in terms)
