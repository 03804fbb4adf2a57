"""The tokenizer of an installed model, compared with the `tokenizers` library on the source model."""

import gc
import random
import re
import string
from types import ModuleType

import marisa_trie
import pytest
import tokenizers

from memloft.core.search.embedding import EmbeddingModel
from memloft.core.search.index import Index
from memloft.core.search.model_files import DEFAULT_MODEL, TOKENIZER_FILE, TRIE_FILE
from memloft.core.search.query import Query
from memloft.core.search.tokenizer import Tokenizer
from memloft.core.storage.content_scans import LiveContent
from tests.support.models import SMALL_MODEL, fetch_model

ALPHABETS = [
    string.ascii_letters + string.digits,
    "aeinrstéèüñçßøłİﬁＡｂ①",
    "абвгдеиклмнопрстйёАБВ",
    "αβγδεηικλμνοπρστςάέ",
    "ابتدرسعلمنهويةأ",
    "אבדהוילמנרשת",
    [consonant + sign for consonant in "कगतनमरलसह" for sign in ("", *"ािीुे्ं")],
    [*"กงดนมยรลวอาเ", "ก่", "น้", "ที่"],
    "的一是不了人我在有他这中大来上国学生北京",
    "あいうかがしすたてのはアイストラン日本語ｶﾀ",
    "가나다이는을한국어사람하고",
    "ab😀🚀\U00013000",
]
SEPARATORS = [" ", " ", "  ", "\n", "\u00a0", ", ", "-", "'", "?", "_", "。", "，", "’", "—"]
SENTENCES = [
    "When did Caroline's deployment to eu-west-1 fail? It was v3.1.4, unfortunately.",
    "Die Donaudampfschifffahrtsgesellschaft öffnet um 9 Uhr.",
    "我昨天在北京大学图书馆看书。",
    "",
]


def generate_text(generator):
    words = ["".join(generator.choices(generator.choice(ALPHABETS), k=generator.randint(1, 12))) for _ in range(3)]
    return "".join(word + generator.choice(SEPARATORS) for word in words)


@pytest.mark.parametrize(
    ("name", "fixture"), [(SMALL_MODEL, "small_model_directory"), (DEFAULT_MODEL, "default_model_directory")]
)
def test_tokens_equal_those_of_the_reference_tokenizer(name, fixture, request):
    installation = request.getfixturevalue(fixture) / "current"
    tokenizer, trie = Tokenizer(installation), marisa_trie.Trie().load(str(installation / TRIE_FILE))
    reference = tokenizers.Tokenizer.from_file(str(fetch_model(name) / TOKENIZER_FILE)).compile()
    generator = random.Random(1)
    for text in [*SENTENCES, *(generate_text(generator) for _ in range(5000))]:
        tokens = map(reference.id_to_token, reference.encode(text, add_special_tokens=False).ids)
        expected = [token.removeprefix("##").removeprefix("▁") for token in tokens if token != "[UNK]"]
        actual = [trie.restore_key(id).removeprefix("▁") for id in tokenizer.tokenize([text])[0]]
        # Segmentations such as `aa a` and `a aa` have the same score and the same vector.
        assert sorted(filter(None, actual)) == sorted(filter(None, expected)), text


def list_reachable_strings(root):
    """The strings that `root` retains, other than through classes and modules."""
    objects, pending = {}, [root]
    while pending:
        if id(current := pending.pop()) not in objects and not isinstance(current, type | ModuleType):
            objects[id(current)] = current
            pending += [*gc.get_referents(current), *(current if isinstance(current, dict) else ())]
    return [str(value) for value in objects.values() if isinstance(value, str | bytes)]


def test_neither_the_model_nor_the_index_retains_a_removed_word(small_model_directory):
    model, index = EmbeddingModel(small_model_directory / "current"), Index()
    index.update(
        [], [LiveContent("1", 0, "a.md", "Has sarcoidosis, саркоидоз."), LiveContent("2", 0, "b.md", "Has a violin.")]
    )
    Query("sarcoidosis", [index], model)
    assert "sarcoidosis" in list_reachable_strings([model, index])
    index.update(["1"], [])
    assert [text for text in list_reachable_strings([model, index]) if re.search("dosis|doz|доз", text)] == []
