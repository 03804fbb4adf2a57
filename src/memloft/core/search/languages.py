"""Stop words and stemmers. No language is configured: a query's function words and a word's script select them."""

import re
import threading
from collections.abc import Callable
from unicodedata import name

import Stemmer

from memloft.core.search.analysis import extract_terms

_ENGLISH_STOP_WORDS = """
    a about after all also am an and any are as at be because been before being but by can could d did didn do does
    doesn don for from had has have he her here hers him his how i if in into is isn it its ll m me my of on or our
    re s she should so some t than that the their them then there these they this those to us ve was we were what
    when where which who whom whose why will with would you your
"""
_OTHER_STOP_WORDS = {
    "es": "al como con cual cuando de del donde el en era es esta este fue hay la las le lo los me mi mis para por que "
    "quien se son su sus tu un una y",
    "pt": "ao as com como da das de do dos e em foi meu minha na nas no nos o onde os para por qual quando que quem se "
    "sao seu sua um uma",
    "fr": "a au aux avec ce comment d dans de des du en est et il je l la le les ma mes mon ou par pour qu quand que "
    "quel quelle qui se sont sur un une",
    "it": "che chi come con cosa da del della di dove e gli i il in l la le lo mia mio per qual quale quando si "
    "sono un una",
    "de": "am auf bei das dem den der des die ein eine einen für habe hat ich im in ist mein meine mit sind und von "
    "wann war was welche wer wie wir wo zu zum zur",
    "nl": "aan de dat die een en het hoe ik in is met mijn op te van voor waar wanneer was wat wie zijn",
    "ru": "а в во где для и из к как какой когда кто ли мне мой моя мы на не о от по с у что это я",
    "pl": "co czy do gdzie i jak jest kiedy kto mój na nie o od się to w z że",
    "tr": "bir bu da de için ile kim mi mu nasıl ne nedir nerede ve zaman",
    "id": "adalah apa bagaimana dan dari dengan di dimana ini itu kapan ke mana saya siapa untuk yang",
    "ar": "أن أين إلى على عن في كيف ما ماذا متى مع من هل هو هي",
    "hi": "और का कब कहाँ कि की के कैसे को कौन क्या था पर में मेरा से है हैं",
}
_MIN_LANGUAGE_EVIDENCE = 2

_STEMMERS_BY_SCRIPT = {
    "LATIN": [
        "english",
        "german",
        "spanish",
        "french",
        "portuguese",
        "italian",
        "dutch",
        "swedish",
        "polish",
        "turkish",
    ],
    "CYRILLIC": ["russian", "ukrainian"],
    "GREEK": ["greek"],
    "ARABIC": ["arabic", "persian"],
    "HEBREW": ["hebrew"],
    "DEVANAGARI": ["hindi"],
    "TAMIL": ["tamil"],
}
_HEBREW_SUFFIX = re.compile("(?<=...)(?:ים|ות|ה|ת)$")
_HEBREW_FINAL_LETTERS = str.maketrans("ךםןףץ", "כמנפצ")
_TURKISH_DOTLESS_I = re.compile("[aou][^aeou]*")

type StemFunction = Callable[[list[str]], list[str]]

ENGLISH_STOP_TERMS = frozenset(_ENGLISH_STOP_WORDS.split())
_other_stop_terms = [frozenset(extract_terms(words)) for words in _OTHER_STOP_WORDS.values()]


def find_stop_terms(terms: set[str]) -> set[str]:
    """The function words among a query's terms.

    Another language's count only if the query has several of them and fewer English ones: `die` and `son` are also
    English nouns and verbs.
    """
    english, other = terms & ENGLISH_STOP_TERMS, max((terms & stop for stop in _other_stop_terms), key=len)
    return english | other if len(other) >= max(_MIN_LANGUAGE_EVIDENCE, len(english) + 1) else english


def _stem_hebrew(words: list[str]) -> list[str]:
    """Snowball has no Hebrew."""
    return [_HEBREW_SUFFIX.sub("", word).translate(_HEBREW_FINAL_LETTERS) for word in words]


def _create_stem_function(language: str) -> StemFunction:
    """The stemmer's cache is disabled, so that it retains no erased word."""
    if language == "hebrew":
        return _stem_hebrew
    stem_words: StemFunction = Stemmer.Stemmer(language, 0).stemWords
    if language == "turkish":  # terms have no dotless i, which vowel harmony requires after a back vowel
        return lambda words: stem_words([_TURKISH_DOTLESS_I.sub(_remove_dots, word) for word in words])
    return stem_words


def _remove_dots(match: re.Match[str]) -> str:
    return match[0].replace("i", "ı")


class _StemFunctions(threading.local):
    """A stemmer is not thread-safe."""

    def __init__(self) -> None:
        self.by_script = {
            script: list(map(_create_stem_function, languages)) for script, languages in _STEMMERS_BY_SCRIPT.items()
        }


_stem_functions = _StemFunctions()


def list_stem_functions(term: str) -> list[StemFunction]:
    """One for each language of the term's script. The first is for its most widely used language."""
    return _stem_functions.by_script.get(name(term[0], "").partition(" ")[0], [])
