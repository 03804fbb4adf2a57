"""A query's terms, and the terms of each searched store that are the same word: inflected, misspelled or romanized."""

import re
from collections.abc import Sequence
from unicodedata import normalize

from memloft.core.search.analysis import find_name_candidates, iterate_terms, remove_markdown_extension
from memloft.core.search.dates import DateMention
from memloft.core.search.embedding import EmbeddingModel
from memloft.core.search.languages import find_stop_terms
from memloft.core.search.vocabulary import Similarities, Vocabulary

_MAX_TERMS = 64
_CORRECTION_SIMILARITY = 0.9
_UMLAUT_DIGRAPH = re.compile("(?<=[aou])e(?=[^aeiou]{2}|[^aeiou].)")

type Forms = list[Similarities]  # of one term, for each vocabulary


def find_keywords(
    text: str, date: DateMention | None, vocabularies: Sequence[Vocabulary], model: EmbeddingModel | None
) -> tuple[dict[str, Forms], dict[str, str]]:
    """Return the forms of each term, and the correction of each misspelled one. A long query keeps its rarest terms."""
    text = " ".join(map(remove_markdown_extension, normalize("NFKC", text).split()))
    forms = {term: [vocabulary.find_forms(term) for vocabulary in vocabularies] for term in _extract_terms(text)}
    names = find_name_candidates(text)
    for number, vocabulary in enumerate(vocabularies):
        for term, spelling in vocabulary.get_romanized_terms().match_names(names):
            if term in forms:
                forms[term][number].setdefault(vocabulary[spelling], 1.0)
    if date and (spellings := date.list_iso_spellings()):
        date_forms = [{words[term]: 1.0 for term in spellings if term in words} for words in vocabularies]
        if any(date_forms):
            forms[spellings[0]] = date_forms
    if len(forms) > _MAX_TERMS:
        by_rarity = sorted(forms, key=lambda term: _count_documents(forms[term], vocabularies) or float("inf"))
        forms = {term: forms[term] for term in by_rarity[:_MAX_TERMS]}
    corrections = {}
    for term in forms:
        if not any(forms[term]) and (word := _find_correction(term, vocabularies, model)):
            corrections[term] = word
            forms[term] = [
                {id: _CORRECTION_SIMILARITY * similarity for id, similarity in vocabulary.find_forms(word).items()}
                for vocabulary in vocabularies
            ]
    return forms, corrections


def _extract_terms(text: str) -> list[str]:
    """Without stop words, unless there is nothing else. `US` and `IT` are not stop words."""
    spans = list(iterate_terms(text))
    terms = list(dict.fromkeys(term for _, _, term in spans))
    stop_terms = find_stop_terms(set(terms))
    stop_terms -= {term for start, end, term in spans if end - start > 1 and text[start:end].isupper()}
    return [term for term in terms if term not in stop_terms] or terms


def _count_documents(forms: Forms, vocabularies: Sequence[Vocabulary]) -> int:
    return sum(map(Vocabulary.count_documents, vocabularies, forms, strict=True))


def _find_correction(term: str, vocabularies: Sequence[Vocabulary], model: EmbeddingModel | None) -> str | None:
    """A word that the model knows is not a misspelling, but it may spell out an umlaut, as `Mueller` does."""
    if model and model.is_known_word(term):
        folded = _UMLAUT_DIGRAPH.sub("", term)
        return folded if any(folded in vocabulary for vocabulary in vocabularies) else None
    best = min(filter(None, (vocabulary.find_correction(term) for vocabulary in vocabularies)), default=None)
    return best.word if best else None
