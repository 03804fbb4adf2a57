"""Seeded text for search benchmarks: random words with a Zipf frequency distribution."""

import random
import string
from itertools import accumulate

VOCABULARY_SIZE = 50_000
MOST_COMMON_WORDS = "the of and to a in is that it was for on with as we at by this from be"
WORDS_PER_LINE = 16


class TextGenerator:
    def __init__(self):
        self._random = random.Random(0)
        self._words = MOST_COMMON_WORDS.split()
        while len(self._words) < VOCABULARY_SIZE:
            self._words.append("".join(self._random.choices(string.ascii_lowercase, k=self._random.randint(4, 9))))
        self._cumulative_weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY_SIZE + 1)))

    def _generate_phrase(self, word_count):
        return " ".join(self._random.choices(self._words, cum_weights=self._cumulative_weights, k=word_count))

    def generate_memory(self, size=1024):
        text = ""
        while len(text) < size:
            text += f"{self._generate_phrase(WORDS_PER_LINE).capitalize()}.\n"
        return text[:size]

    def generate_files(self, count):
        return ((f"notes/{number:07}.md", self.generate_memory()) for number in range(count))

    def generate_query(self):
        return f"What did we {self._generate_phrase(8)}?"
