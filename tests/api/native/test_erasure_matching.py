"""Text erasure under Unicode canonical equivalence, and of texts that overlap the erasure mark."""

import random
from itertools import product
from unicodedata import category, normalize

import pytest

from tests.api.native.test_erasure import ERASURE_MARK, erase, get_sorted_kinds
from tests.support.account import assert_error, assert_status
from tests.support.native_store import NativeStore, put

NAME = "José Pérez"
FORMS = {"NFC": NAME, "NFD": normalize("NFD", NAME), "mixed": "Jose\u0301 P\u00e9rez"}
KOREAN_NAME = "김민준"  # its NFC and NFD forms have no substring in common


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        *(
            (FORMS[requested], FORMS[stored])
            for requested, stored in product(["NFC", "NFD"], FORMS)
            if requested != stored
        ),
        (KOREAN_NAME, normalize("NFD", KOREAN_NAME)),
        ("300K", "300\u212a"),
    ],
    ids=ascii,
)
def test_every_equivalent_form_is_erased_or_listed_as_remaining(account, text, stored):
    store = NativeStore(account, description=stored, metadata={"note": stored})
    identity = account.identity(name=stored)
    memory = account.memory(store.id, "a", f"e\u0301 {stored} \u00e9", metadata={"note": stored})
    store.commit(put("a", f"{stored}\n"), put(f"{stored}.md"), token=account.create_token(name=stored))
    store.commit(put("b"), message=stored, key="matching")
    store.commit(put("c"), message="Perez", key="unrelated")

    erased = assert_status(erase(account, text=text))

    assert [store.contents(at=seq)["a"] for seq in (1, 2)] == [f"e\u0301 {ERASURE_MARK} \u00e9", f"{ERASURE_MARK}\n"]
    assert assert_status(account.forward.get(f"/memory_stores/{store.id}/memories/{memory['id']}"))["metadata"] == {
        "note": ERASURE_MARK
    }
    assert assert_status(account.forward.get(f"/memory_stores/{store.id}"))["metadata"]["note"] == ERASURE_MARK
    assert store.changes(path="b")[0]["message"] == ERASURE_MARK
    assert assert_error(store.send(put("b"), message=stored, key="matching"), 409)["code"] == "idempotency_forgotten"
    store.commit(put("c"), message="Perez", key="unrelated")
    assert get_sorted_kinds(erased["remaining"]) == ["actor", "identity", "path", "store", "token"]
    assert identity["id"] in [item["id"] for item in erased["remaining"]]


@pytest.mark.parametrize(
    ("text", "content", "expected"),
    [
        ("Jose", "Jose\u0301, Jos\u00e9, Jose", f"Jose\u0301, Jos\u00e9, {ERASURE_MARK}"),
        ("하", normalize("NFD", "한 하"), f"{normalize('NFD', '한')} {ERASURE_MARK}"),
        ("hunter2", "hunter2\u0301!", f"{ERASURE_MARK}!"),
        ("]b", "]bb", f"({ERASURE_MARK})b"),
        ("a[", "aa[", f"a({ERASURE_MARK})"),
        ("d]x(", "d]x(x(", f"{{{ERASURE_MARK}}}x("),
        (f"{ERASURE_MARK}b", f"{ERASURE_MARK}bb", f"({ERASURE_MARK})b"),
    ],
    ids=ascii,
)
def test_a_replacement_neither_splits_a_character_nor_recreates_the_text(account, store, text, content, expected):
    store.commit(put("a", content))
    assert_status(erase(account, text=text))
    assert store.contents() == store.contents(at=1) == {"a": expected}


@pytest.mark.parametrize(
    ("text", "reason"),
    [("\u0301a", "combining mark"), (f"({ERASURE_MARK}){{{ERASURE_MARK}}}|{ERASURE_MARK}|", "could form it again")],
)
def test_a_text_that_cannot_be_replaced_safely_is_rejected_with_the_reason(account, text, reason):
    assert reason in assert_error(erase(account, text=text), 400)["message"]


BASE_TOKENS = ["e", "b", "\u00e9", "\u1ec7", "K", "\u212a", "한", "하", "\u0958", "]", "d]", "[", "[e", "(", ")", "\n"]
TOKENS = [*BASE_TOKENS, "\u0301", "\u0323", "\u11ab", ERASURE_MARK, "\r\n"]


def encode_randomly(rng, text):
    return "".join(normalize(rng.choice(["NFC", "NFD"]), character) for character in text)


def contains_equivalent(content, text):
    """A brute-force oracle: some substring that does not split a composed character is equivalent to `text`."""
    content, text = content.replace("\r\n", "\n"), normalize("NFD", text.replace("\r\n", "\n"))
    composed = normalize("NFC", content)
    boundaries = [
        index
        for index in range(len(content) + 1)
        if normalize("NFC", content[:index]) + normalize("NFC", content[index:]) == composed
    ]
    return any(normalize("NFD", content[start:end]) == text for start, end in product(boundaries, repeat=2))


def test_no_version_contains_an_equivalent_form_after_an_erasure(account):
    rng, modified_count = random.Random(15), 0
    for _ in range(40):
        text = "".join([rng.choice(BASE_TOKENS), *rng.choices(TOKENS, k=rng.randint(1, 2))])
        if text in ERASURE_MARK or text.isspace():
            continue
        store, tokens = NativeStore(account), [*TOKENS, *[text, text[0], text[1:], text[:-1]] * 3]
        versions = [
            {path: encode_randomly(rng, "".join(rng.choices(tokens, k=6))) for path in "abcdef"} for _ in range(3)
        ]
        for contents in versions:
            store.commit(*(put(path, content) for path, content in contents.items()))

        assert_status(erase(account, store=store.id, text=encode_randomly(rng, text)))

        for seq, original in [*enumerate(versions, 1), (None, versions[-1])]:
            for path, content in (store.contents(at=seq) if seq else store.contents()).items():
                assert not contains_equivalent(content, text), ascii((text, original[path]))
                modified_count += content != original[path]
                if not any(category(character).startswith("M") for character in normalize("NFC", original[path])):
                    assert (content != original[path]) == contains_equivalent(original[path], text)
    assert modified_count > 100
