"""Turning text into terms. Memories and queries take the same steps, and nothing in either is syntax.

A term is a word in lower case without accents. It is not stemmed: the embedding model needs whole words, and no
stemmer suits every language. `Vocabulary` matches inflections when it is queried.
"""

import re
from collections.abc import Iterator
from unicodedata import normalize

# Scripts without spaces between words. A run of them yields each character and each pair.
_UNSPACED_SCRIPTS = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff"
)
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670\u0900-\u0963\u0966-\u0dff"  # parts of words that \w omits
_PICTOGRAPHS = "\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff"
_WORD_CHARACTER = rf"[^\W{_UNSPACED_SCRIPTS}\u02bc]"  # U+02BC is an apostrophe that Unicode classes as a letter
_TOKEN = re.compile(
    rf"([{_UNSPACED_SCRIPTS}]+|[{_PICTOGRAPHS}])"
    rf"|({_WORD_CHARACTER}+(?:[{_MARKS}]+{_WORD_CHARACTER}*)*)(\+\+|#(?!\w))?"
)
_UNSPACED = re.compile(f"[{_UNSPACED_SCRIPTS}]")
# Tokens with punctuation inside, such as `eu-west` and `v3.1.4`, and the dotted numbers within them.
_COMPOUND = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]++(?:[-.:@][A-Za-z0-9]++)++")
_DOTTED_NUMBER = re.compile(r"(?<!\d)\d++(?:\.\d++)++")
_IDENTIFIER = re.compile(r"(?!(?:19|20)\d\d$|\d+(?:st|nd|rd|th|s)$)(?=.*\d).{4,}")
_WORD_BREAK = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_LETTERS_THEN_DIGITS = re.compile(r"([^\W\d]{2,})(\d+)")
# Accents, Hebrew points, and Arabic vowel signs, hamza and elongation, all of which writers may omit.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670\u0640\u093c]")
_LETTER_FOLDING = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "ٱ": "ا", "ى": "ي", "ی": "ي", "ک": "ك", "ة": "ه"}
)
# The definite article of Arabic and Hebrew, with a conjunction or preposition that is attached to it.
_ATTACHED_ARTICLE = re.compile("(?:[وفبك]?ال|لل|[ובלמ]?ה)(?=...)")

# A segment is a line or, of a long line, a part that ends at a sentence, a space, a sign or else anywhere.
SEGMENT = re.compile(
    r"\S(?:.{0,279}$|.{119,279}(?:[.!?;](?=\s)|[。！？；])|.{119,279}(?:\S(?=\s)|[，、,])|.{119,279}[\W_]|.{279})",
    re.MULTILINE,
)

_MAX_TERM_CHARS = 100

type TermSpan = tuple[int, int, str]  # start, end, term


def extract_terms(text: str) -> list[str]:
    text = remove_markdown_extension(text)
    if text.isascii() and (text.isdigit() or (text.isalpha() and text[1:].islower())):  # there is nothing to split
        return [text[:_MAX_TERM_CHARS].lower()]
    return [term for _, _, term in iterate_terms(normalize("NFKC", text))]


def remove_markdown_extension(word: str) -> str:
    """It is in almost every path, and would become part of the term in `2027-06-15.md`."""
    return word.removesuffix(".md")


def iterate_terms(text: str) -> Iterator[TermSpan]:
    """`text` must be in NFKC. Compound terms come last."""
    for token in _TOKEN.finditer(text):
        unspaced, word, suffix = token.groups()
        start, end = token.span()
        if unspaced:
            for offset, character in enumerate(unspaced):
                yield start + offset, start + offset + 1, character
                if offset:
                    yield start + offset - 1, start + offset + 1, unspaced[offset - 1 : offset + 1]
            continue
        if suffix:
            yield start, end, _fold_word(word) + suffix
        for part in (word,) if word.isalpha() and word[1:].islower() else _split_identifier(word):
            yield start, end, (term := _fold_word(part))
            if not term.isascii() and (article := _ATTACHED_ARTICLE.match(term)):
                yield start, end, term[article.end() :]
    for compound in _COMPOUND.finditer(text):
        for term in {compound[0], *_DOTTED_NUMBER.findall(compound[0])}:
            yield compound.start(), compound.end(), term[:_MAX_TERM_CHARS].lower()


def find_highlights(text: str, terms: set[str]) -> list[tuple[int, int]]:
    """The sorted, disjoint ranges of `text` that yield any of `terms`."""
    matches = []
    for chunk in re.finditer(r"\S+", text):
        normalized, offset = normalize("NFKC", chunk[0]), chunk.start()
        for start, end, term in iterate_terms(normalized):
            if term in terms:  # normalization may change the length, and then only the whole chunk is known
                matches.append((offset + start, offset + end) if len(normalized) == len(chunk[0]) else chunk.span())
    ranges: list[tuple[int, int]] = []
    for start, end in sorted(matches):
        if ranges and start <= ranges[-1][1]:
            start, previous_end = ranges.pop()
            end = max(end, previous_end)
        ranges.append((start, end))
    return ranges


def find_name_candidates(text: str) -> list[list[str]]:
    """The terms of each run of capitalized words, and the characters of each unspaced run. `text` must be in NFKC."""
    runs: list[list[str]] = []
    previous_end = -1
    for token in _TOKEN.finditer(text):
        unspaced, word, _ = token.groups()
        if unspaced:
            runs.append(list(unspaced))
        elif word.istitle() and word.isalpha():
            if token.start() != previous_end + 1 or not runs:
                runs.append([])
            runs[-1].append(_fold_word(word))
            previous_end = token.end()
    return runs


def is_unspaced(term: str) -> bool:
    return _UNSPACED.match(term) is not None


def is_word(term: str) -> bool:
    """Whether it has a meaning and a spelling, unlike a number or an identifier, which can only match exactly."""
    return term.isalpha() or not (term.isascii() or any(map(str.isdigit, term)))


def is_identifier(term: str) -> bool:
    """Whether it is a version, an address, a code or a long number other than a year, which must match exactly."""
    return _IDENTIFIER.fullmatch(term) is not None


def _fold_word(word: str) -> str:
    word = word[:_MAX_TERM_CHARS].casefold()
    if word.isascii():
        return word
    return normalize("NFC", _OPTIONAL_MARKS.sub("", normalize("NFD", word))).translate(_LETTER_FOLDING) or word


def _split_identifier(word: str) -> list[str]:
    """`retryCount` and `retry_count` both give `retry`, `Count` and `retryCount`."""
    parts = [part for part in _WORD_BREAK.split(word) if part]
    joined = "".join(parts)
    if numbered := _LETTERS_THEN_DIGITS.fullmatch(joined):
        parts += numbered.groups()
    return list(dict.fromkeys([*parts, joined])) if parts else []
