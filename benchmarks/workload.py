"""Seeded benchmark data: the stored memories and the order in which they are requested."""

import random
import string
from itertools import count, islice

from benchmarks.wrk import MAX_WRITES_PER_SECOND

VERSION_TAG_BYTES = 12  # a multiple of 3, so that the tag and the filler can be base64-encoded separately


class Workload:
    """`memory_count` texts of `size` characters: a version tag, which updates change, and a constant filler."""

    def __init__(self, memory_count=10_000, size=1024, alphabet=string.ascii_lowercase + " "):
        self._random = random.Random(0)
        self._version_tags = (f"{number:0{VERSION_TAG_BYTES}}" for number in count(1))
        self.paths = [f"notes/{number:07}.md" for number in range(memory_count)]
        self.filler = "".join(self._random.choices(alphabet, k=size - VERSION_TAG_BYTES))
        self.initial_content = "0" * VERSION_TAG_BYTES + self.filler

    def shuffle(self, items):
        return self._random.sample(items, len(items))

    def generate_new_paths(self, seconds):
        """Return more unused paths than a server can write in `seconds`."""
        return [f"new/{self._random.getrandbits(64):016x}.md" for _ in range(seconds * MAX_WRITES_PER_SECOND)]

    def generate_updates(self, keys, seconds):
        """Return more `(key, version_tag)` pairs than a server can write in `seconds`.

        Every pass uses the same random key order, so two updates of one key are never in flight together.
        """
        shuffled_keys = self.shuffle(list(keys))
        return islice(
            ((key, tag) for tag in self._version_tags for key in shuffled_keys), seconds * MAX_WRITES_PER_SECOND
        )
