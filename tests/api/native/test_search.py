"""Keyword search, through the route, the client and the command. No embedding model is installed."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from memloft import Client, Invalid, Put
from tests.support.account import Account, assert_error, assert_status
from tests.support.commands import CommandRunner
from tests.support.deployment import Deployment, sqlite_only
from tests.support.native_store import NATIVE_PREFIX

MIB = 2**20
NO_MODEL_NOTICE = "Only keywords were matched. To search by meaning too, run `memloft model install` on the server."


@pytest.fixture
def second_client(account, second_server):
    with account.client(server=second_server) as client:
        yield client


def create_populated_store(client, files):
    store = client.create_store("notes").id
    client.commit(store, [Put(path, content) for path, content in files.items()])
    return store


def search_paths(client, store, query, **options):
    return [hit.path for hit in client.search(store, query, **options)]


def search_hits(client, store, query, **options):
    return [(hit.path, hit.score, hit.line, hit.snippet) for hit in client.search(store, query, **options)]


MATCH_CASES = [
    ("set retryCount to 3", ["retryCount", "retry_count", "retrycount", "RETRY_COUNT", "retry count", "retry"]),
    ("max_pool_size = 9", ["max_pool_size", "maxPoolSize", "pool"]),
    ("saw ERR-4012 twice", ["ERR-4012", "err4012", "4012"]),
    ("saw ERR-4013 twice", ["ERR-4013"]),
    ("Login uses OAuth2", ["oauth", "OAuth", "oauth2"]),
    ("HTTPServer", ["http", "server"]),
    ("Café in Łódź", ["cafe", "CAFÉ", "cafe\u0301", "lodz"]),
    ("plain resume, Straße", ["résumé", "strasse"]),
    ("Ｋａｆｋａ ７７", ["kafka", "77", "ＫＡＦＫＡ"]),
    ("周五用Redis缓存订单", ["缓存", "缓存订单", "单", "redis"]),
    ("東京でラーメンを食べた", ["東京", "ラーメン", "ﾗｰﾒﾝ"]),
    ("서울에서 회의를 했다", ["서울", "회의"]),
    ("Новые книги и ёлка", ["книга", "КНИГУ", "елка"]),
    ("พรุ่งนี้ประชุม", ["ประชุม"]),
    ("To be or not to be", ["to be or not to be", "to be"]),
    ("The Who", ["the who"]),
    ("deployed yesterday 🚀", ["who is deploying it?", "🚀"]),
    ("don't ship c++ to eu-west", ["don't", "eu-west?", '"ship', "c++"]),
]


def test_queries_match_across_case_scripts_word_forms_and_identifier_styles(client):
    store = create_populated_store(client, {f"{number}.md": text for number, (text, _) in enumerate(MATCH_CASES)})
    expected = {query: [f"{number}.md"] for number, (_, queries) in enumerate(MATCH_CASES) for query in queries}
    assert {query: search_paths(client, store, query, limit=1) for query in expected} == expected


LANGUAGE_CASES = {
    "German plural": ("Die Rechnungen liegen im Büro.", "Rechnung"),
    "German singular": ("Die Rechnung liegt im Büro.", "Rechnungen"),
    "German umlaut plural": ("Wir verkaufen zwei Häuser.", "Haus"),
    "German transliterated umlaut": ("Termin bei Frau Müller", "Mueller"),
    "Spanish plural": ("Las reuniones son los lunes.", "reunión"),
    "Spanish verb": ("Ayer compramos pan.", "comprar"),
    "French elision": ("Réserver l'hôtel demain", "hotels"),
    "French plural": ("Lire les journaux", "journal"),
    "French ligature": ("Appeler ma sœur", "soeur"),
    "Turkish dotted I": ("İSTANBUL'da kalıyor", "istanbul"),
    "Turkish dotless I": ("IŞIK kapalı", "ışık"),
    "Turkish suffixes": ("Faturaları ödedim", "fatura"),
    "Arabic vowel signs": ("زُرْتُ مَدْرَسَة", "مدرسة"),
    "Arabic hamza": ("اتصل أحمد", "احمد"),
    "Arabic article": ("قرأت الكتاب", "كتاب"),
    "Arabic plural": ("لدينا اجتماعات", "اجتماع"),
    "Hebrew points": ("שָׁלוֹם עוֹלָם", "שלום"),
    "Hebrew article": ("הפגישה מחר", "פגישה"),
    "Hebrew plural": ("קניתי מחשבים", "מחשב"),
    "Greek case and final sigma": ("Ο ΛΟΓΑΡΙΑΣΜΟΣ πληρώθηκε", "λογαριασμός"),
    "Greek plural": ("Οι λογαριασμοί πληρώθηκαν", "λογαριασμός"),
    "Hindi plural": ("मेज़ पर किताबें हैं", "किताब"),
    "Hindi nukta": ("यह ज़रूरी है", "जरूरी"),
    "Ukrainian case": ("Домовились про зустрічі", "зустріч"),
    "Ukrainian instrumental": ("Розмова з лікарем", "лікар"),
    "Ukrainian apostrophe": ("Новий комп’ютер", "комп'ютер"),
    "Ukrainian modifier apostrophe": ("Купити мʼясо", "м'ясо"),
}


@sqlite_only
@pytest.mark.parametrize(("content", "query"), LANGUAGE_CASES.values(), ids=LANGUAGE_CASES)
def test_inflection_marks_and_letter_variants_do_not_hide_a_word(client, content, query):
    store = create_populated_store(client, {"a.md": content, "b.md": "ripe plum"})
    assert search_paths(client, store, query) == ["a.md"]


NAMES = {
    "a.md": "Met 王小明 and 梁欣 at the fair.",
    "b.md": "Zhao Wei and Cao Lili are colleagues.",
    "c.md": "Иван, Наталья и Сергей чинят велосипед.",
    "d.md": "Called Dmitriy about it, as he told you to.",
    "e.md": "良好的新闻",
}


@sqlite_only
@pytest.mark.parametrize(
    ("query", "expected_paths"),
    [
        ("Wang Xiaoming", ["a.md"]),
        ("Who is Liang Xin?", ["a.md"]),
        ("赵伟", ["b.md"]),
        ("丽丽是谁", ["b.md"]),
        ("Ivan", ["c.md"]),
        ("Sergey", ["c.md"]),
        ("Дмитрий", ["d.md"]),
        ("Natalia", ["c.md"]),
        ("Liang", []),
        ("和有", []),
    ],
)
def test_a_name_matches_its_romanization_but_a_lone_syllable_does_not(client, query, expected_paths):
    assert search_paths(client, create_populated_store(client, NAMES), query) == expected_paths


@pytest.mark.parametrize("query", ["2027-03-04", "2027-03-04.md"])
def test_a_file_name_matches_with_and_without_its_extension(client, query):
    files = {"daily/2027-03-04.md": "Rain.", "daily/2027-04-03.md": "Sun.", "other.md": "Snow."}
    assert search_paths(client, create_populated_store(client, files), query) == list(files)[:2]


@sqlite_only
@pytest.mark.parametrize("query", ["January 5, 2027", "Jan 5th", "2027年1月5日", "2027-01-05"])
@pytest.mark.parametrize("path", ["daily/2027-01-05.md", "daily/20270105.md"])
def test_a_day_in_any_format_outranks_its_bare_numbers(client, query, path):
    files = {path: "Rain.", "daily/2027-01-06.md": "Sun.", "retry.md": "Set 1 of 5 in January 2027."}
    assert search_paths(client, create_populated_store(client, files), query)[0] == path


@sqlite_only
def test_a_file_outranks_an_index_that_names_it(client):
    files = {"MEMORY.md": "See deploy.md and db.md.", "db.md": "MySQL 5.7 runs on the staging cluster.", "a.md": "Oats"}
    assert search_paths(client, create_populated_store(client, files), "db.md") == ["db.md", "MEMORY.md"]


@sqlite_only
def test_stop_words_do_not_outrank_the_topic(client):
    files = {"a.md": "Dentista: martes, 10:00.", "b.md": "Lo del coche es lo que es, cuando es lo del taller."}
    assert search_paths(client, create_populated_store(client, files), "¿Cuándo es lo del dentista?")[0] == "a.md"


def test_misspelled_words_are_corrected_and_reported(client):
    files = {"a.md": "In postgres, explain analyze runs the query.", "b.md": "tabs vs spaces", "c.md": "vim vs emacs"}
    store = create_populated_store(client, files)
    hits = client.search(store, "postgress explian vs analize")
    assert hits[0].path == "a.md"
    assert hits.corrections.items() >= {"explian": "explain", "analize": "analyze"}.items()
    assert search_paths(client, store, "postgress") == ["a.md"]
    assert client.search(store, "postgres explain").corrections == {}


@sqlite_only
@pytest.mark.parametrize("tokens", [("3.1.4", "4.3.1"), ("10.0.2.7", "10.0.7.2")])
def test_a_token_with_inner_punctuation_outranks_its_permutation(client, tokens):
    for token, permutation in [tokens, tokens[::-1]]:
        files = {"a.md": f"{permutation} {permutation}", "b.md": f"The staging host has run on {token} since May."}
        assert search_paths(client, create_populated_store(client, files), token)[0] == "b.md"


def test_equal_scores_are_sorted_newest_first_and_has_more_reports_the_rest(client):
    store = client.create_store("notes").id
    paths = [f"{month:02}.md" for month in range(1, 13)]
    for path in paths:
        client.put(store, path, "Paid the rent.")
    hits = client.search(store, "rent", limit=8)
    assert isinstance(hits, list)
    assert ([hit.path for hit in hits], hits.has_more) == (paths[::-1][:8], True)
    assert [hit.updated_at for hit in hits] == [client.read(store, hit.path).updated_at for hit in hits]
    assert [client.search(store, "rent", limit=limit).has_more for limit in (11, 12)] == [True, False]


@sqlite_only
def test_the_client_reports_the_mode_and_a_missing_model(client):
    store = create_populated_store(client, {"a.md": "plum"})
    for mode, notice in [(None, NO_MODEL_NOTICE), ("hybrid", NO_MODEL_NOTICE), ("keyword", None)]:
        hits = client.search(store, "plum", mode=mode)
        assert (len(hits), hits.mode, hits.notice) == (1, "keyword", notice)


def test_since_and_until_are_inclusive_bounds_on_the_last_update(client):
    agent = client.add_agent("coder", "default")
    store = agent.memory_store_id
    for path in ["c.md", "a.md", "b.md", "c.md"]:
        client.append(store, path, "plum\n")
    time, microsecond = client.read(store, "b.md").updated_at, timedelta(microseconds=1)
    with Client(client.url, agent.token) as agent_client:
        for bounds, expected in [
            ({"since": time}, ["b.md", "c.md"]),
            ({"since": time + microsecond}, ["c.md"]),
            ({"until": time.isoformat()}, ["a.md", "b.md"]),
            ({"until": time - microsecond, "limit": 1}, ["a.md"]),
            ({"since": time, "until": time}, ["b.md"]),
        ]:
            for hits in (client.search(store, "plum", **bounds), agent_client.search_workspace("plum", **bounds)):
                assert (sorted(hit.path for hit in hits), hits.has_more) == (expected, False), bounds
    with pytest.raises(Invalid, match="since"):
        client.search(store, "plum", since="yesterday")


@sqlite_only
def test_a_query_of_64_words_ranks_20_memories_of_1_mib(client):
    rng, store = random.Random(0), client.create_store("notes").id
    words = ["".join(rng.choices("bcdfgklmnprtvz", k=7)) for _ in range(500)]
    query_words, filler_words = words[:64], words[64:]
    lines = [" ".join(rng.choices(filler_words + query_words[:32], k=12)) for _ in range(10_800)]
    answers = [" ".join(query_words[32 : 44 + number]) for number in range(20)]
    for number in rng.sample(range(20), 20):
        index = 500 * (number + 1)
        passage = [*lines[:2], answers[number], *lines[:2]]  # adjacent lines count, so all answers have the same ones
        client.put(store, f"{number}.md", "\n".join([*lines[: index - 2], *passage, *lines[index:]]))
    hits = client.search(store, " ".join(query_words), limit=20)
    assert [(hit.path, hit.line) for hit in hits[:1]] == [("19.md", 10_001)]
    assert answers[19] in hits[0].snippet
    assert [hit.path for hit in hits] == [f"{number}.md" for number in reversed(range(20))]


def test_query_operators_are_treated_as_plain_text(client):
    store = create_populated_store(client, {"a.md": "don't ship c++ to eu-west"})
    for query in ["ship: NOT /", "-ship", "(ship", "ship AND absent", "ship^2~", "ship\\"]:
        assert search_paths(client, store, query) == ["a.md"], query
    for query in ["***", "", " ", "___", "sh*", "\u0301"]:
        assert search_paths(client, store, query) == [], query


@sqlite_only
@pytest.mark.parametrize("separator", ["\n", " ", ",", "/"])
def test_every_part_of_the_largest_memory_is_found(client, separator):
    words = [f"{number:07}" if number % 3 else f"{number:010}" for number in range(MIB // 9)]
    content = separator.join(words).ljust(MIB, "!")
    store = create_populated_store(client, {"big.md": content})
    for index in [0, *range(50_000, 50_070), len(words) - 1]:
        (hit,) = client.search(store, words[index])
        assert words[index] in hit.snippet
        assert len(hit.snippet) < 600
        assert hit.line == (index + 1 if separator == "\n" else 1)


def test_term_frequency_counts_adjacent_repetitions(client):
    store = create_populated_store(client, {"a.md": "plum plum fig", "b.md": "plum fig plum", "c.md": "plum fig fig"})
    adjacent_score, separated_score, single_score = (hit.score for hit in client.search(store, "plum"))
    assert adjacent_score == separated_score > single_score


def test_a_memory_that_is_being_written_is_found_with_its_snippet(client, second_client):
    store = create_populated_store(client, {"a.md": "ripe plum"})
    with ThreadPoolExecutor() as pool:
        write_future = pool.submit(
            lambda: [second_client.put(store, "a.md", "-\n" * n + "ripe plum") for n in range(150)]
        )
        while not write_future.done():
            assert [hit.snippet for hit in client.search(store, "plum")] == ["ripe plum"]
    write_future.result()


def test_a_prefix_filters_before_the_limit(client):
    store = create_populated_store(
        client, {f"loud/{n}.md": "plum plum" for n in range(50)} | {"quiet/a.md": "plum " + "x " * 99}
    )
    assert len(search_paths(client, store, "plum")) == 10
    assert search_paths(client, store, "plum", prefix="quiet/", limit=1) == ["quiet/a.md"]


def test_a_prefix_is_a_literal_string(client):
    store = create_populated_store(
        client, dict.fromkeys(["k_1/n.md", "kx1/n.md", "9%/n.md", "99/n.md", "笔记/😀.md"], "plum")
    )
    for prefix, expected in [("k_1/", ["k_1/n.md"]), ("9%/", ["9%/n.md"]), ("笔记/", ["笔记/😀.md"]), ("K", [])]:
        assert search_paths(client, store, "plum", prefix=prefix) == expected


SNIPPET_CASES = [
    ("one\n\n\n  ripe plum\nlast", "plum", "ripe plum", 4, ["plum"]),
    ("one\r\ntwo\r\nripe plum\r\nlast\r\n", "plum", "ripe plum", 3, ["plum"]),
    ("one\r\nripe plums\r\npear\r\n", "ripe plum pear", "ripe plums\r\npear", 2, ["ripe", "plums", "pear"]),
    ("plum " + "x" * 275 + "\r\nlast", "plum", "plum " + "x" * 275, 1, ["plum"]),
    ("one\nplum" + " " * 400 + "\nlast", "plum", "plum", 2, ["plum"]),
    ("plum" + "\n" * 5000 + "last", "plum", "plum", 1, ["plum"]),
    ("one\nripe plum" + "\n" * 5000 + "pear", "ripe plum pear", "ripe plum", 2, ["ripe", "plum"]),
    ("😀\n😀 Cafe\u0301 Ｔｅａ 😀", "cafe tea", "😀 Cafe\u0301 Ｔｅａ 😀", 2, ["Cafe\u0301", "Ｔｅａ"]),
    ("周五用Redis缓存订单", "缓存订单", "周五用Redis缓存订单", 1, ["缓存订单"]),
    ("the retryCount", "the retry", "the retryCount", 1, ["retryCount"]),
    ("first\nsecond", "orchard", "first\nsecond", 1, []),
    ("", "orchard", "", 1, []),
]


def test_a_hit_has_its_snippet_line_and_highlights(client):
    store = client.create_store("notes").id
    for content, query, *expected in SNIPPET_CASES:
        client.put(store, "orchard.md", content)
        (hit,) = client.search(store, query, highlight=True)
        assert [hit.snippet, hit.line, [part for part, matches in hit.split_snippet() if matches]] == expected


@sqlite_only
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_snippet_is_verbatim(client, newline):
    passage = f"The  database\tis{newline}  MySQL 5.7."
    store = create_populated_store(client, {"a.md": newline.join(["one", passage, "last"])})
    assert [hit.snippet for hit in client.search(store, "database mysql")] == [passage]


@sqlite_only
@pytest.mark.parametrize(
    "title", ["# Deployment", "Deployment", "one\n## Deployment", "one\n**Deployment**", "---\ntitle: Deployment\n---"]
)
def test_a_title_hit_shows_the_start_of_the_body(client, title):
    body = "Run make release.\nThen tag the commit."
    store = create_populated_store(client, {"a.md": f"{title}\n\n{body}\n" + "Other text follows here.\n" * 200})
    (hit,) = client.search(store, "deployment")
    assert "Deployment" in hit.snippet
    assert body in hit.snippet
    assert len(hit.snippet) < 600


def test_each_truncated_end_of_a_snippet_has_an_ellipsis(client):
    content = "apple " + "😀😀 " * 300 + "plum " + "😀😀 " * 300 + "pear"
    store = create_populated_store(client, {"a.md": content})
    for query, expected_ellipses in [("apple", (False, True)), ("plum", (True, True)), ("pear", (True, False))]:
        (hit,) = client.search(store, query)
        assert (hit.snippet.startswith("…"), hit.snippet.endswith("…")) == expected_ellipses
        assert query in hit.snippet
        assert hit.snippet.strip("…") in content


def test_the_route_returns_one_page_and_rejects_invalid_input(account, client):
    store = client.create_store("notes").id
    route, http = f"/stores/{store}/search", account.http(NATIVE_PREFIX)
    empty_page = {"data": [], "next": None, "has_more": False, "mode": "keyword", "corrections": {}}
    assert assert_status(http.get(route, params={"q": "plum", "mode": "keyword"})) == empty_page
    assert assert_status(http.get(route, params={"q": "plum"})) == empty_page | {"notice": NO_MODEL_NOTICE}
    memory = account.memory(store, "a.md", "plum")
    (hit,) = assert_status(http.get(route, params={"q": "plum"}))["data"]
    assert hit.pop("score") > 0
    assert datetime.fromisoformat(hit.pop("updated_at")) == client.read(store, "a.md").updated_at
    assert hit.pop("highlights") == []
    assert hit == {"path": "a.md", "snippet": "plum", "line": 1, "memory_id": memory["id"], "memory_store_id": store}
    for query in ["", "q=a&limit=0", "q=a&limit=1001", "q=a%00b", "q=a%ED%A0%BD", "q=a&prefix=%00", "q=" + "a" * 4097]:
        assert assert_error(http.get(f"{route}?{query}"), 400)["message"]
    for param, value in [("mode", "fuzzy"), ("since", "3"), ("until", "yesterday")]:
        assert param in assert_error(http.get(route, params={"q": "plum", param: value}), 400)["message"]


def test_both_servers_find_the_live_text_as_soon_as_a_write_returns(client, second_client):
    store = client.create_store("notes").id

    def assert_hits(plum_paths, pear_paths):
        for searcher in (second_client, client):
            assert (search_paths(searcher, store, "plum"), search_paths(searcher, store, "pear")) == (
                plum_paths,
                pear_paths,
            )

    assert_hits([], [])
    client.put(store, "a.md", "plum")
    assert_hits(["a.md"], [])
    client.put(store, "a.md", "pear")
    assert_hits([], ["a.md"])
    client.move(store, "a.md", "b.md")
    assert_hits([], ["b.md"])
    deleted = client.delete(store, "b.md")
    assert_hits([], [])
    client.undo(store, seq=deleted.seq)
    assert_hits([], ["b.md"])


def test_erased_text_is_found_on_neither_server(client, second_client):
    store = create_populated_store(client, {"a.md": "the key is swordfish", "b.md": "marlin"})
    for erasure, word in [({"text": "swordfish"}, "swordfish"), ({"path": "b.md"}, "marlin")]:
        assert [len(search_paths(searcher, store, word)) for searcher in (client, second_client)] == [1, 1]
        client.erase(store=store, **erasure)
        assert [search_paths(searcher, store, word) for searcher in (client, second_client)] == [[], []]
    assert not any("swordfish" in hit.snippet for hit in second_client.search(store, "key"))


WORDS = ["plum", "pear", "oats", "rye", "tea", "缓存", "订单", "retryCount", "café", "книга", "fig", "corn"]


def generate_files(seed, count):
    rng = random.Random(seed)
    return {
        f"{number}.md": "\n".join(" ".join(rng.choices(WORDS, k=3)) for _ in range(rng.randint(1, 6)))
        for number in rng.sample(range(200), count)
    }


def run_queries(client, store):
    return [search_hits(client, store, query) for query in [*WORDS, "plum pear", "tea 缓存订单 retry"]]


def test_an_incrementally_updated_index_matches_a_rebuilt_one(client, second_client):
    store = create_populated_store(client, generate_files(0, 150))
    for seed in range(1, 6):
        assert search_paths(client, store, "plum")
        files = generate_files(seed, 30)
        client.commit(store, [Put(path, content) for path, content in files.items()])
        client.delete(store, min(files))
    assert run_queries(client, store) == run_queries(second_client, store)


def apply_random_change(rng, account, client, store, step):
    paths = [file.path for file in client.files(store)]
    path, unique_word = rng.choice(paths), f"secret{step}word"
    content = "\n".join(" ".join(rng.choices([*WORDS, "plums", "orchard"], k=3)) for _ in range(rng.randint(1, 6)))
    match rng.choice(["create", "update", "move", "delete", "redact", "erase_text", "erase_path"]):
        case "create":
            client.put(store, f"new/{step}.md", content)
        case "update":
            client.put(store, path, content)
        case "move":
            client.move(store, path, f"{rng.choice(WORDS)}/{step}.md")
        case "delete":
            client.delete(store, path)
        case "redact":
            version_id = client.append(store, path, f" {unique_word}").changes[0].version_id
            assert search_paths(client, store, unique_word)[0] == path
            client.put(store, path, content)
            account.post(f"/memory_stores/{store}/memory_versions/{version_id}/redact")
        case "erase_text":
            client.append(store, path, f" {unique_word}")
            assert search_paths(client, store, unique_word)[0] == path
            client.erase(store=store, text=unique_word)
        case "erase_path":
            client.erase(store=store, path=path)


@pytest.mark.parametrize("seed", range(3))
def test_an_index_matches_a_fresh_one_after_random_changes(account, client, second_client, seed):
    rng, store = random.Random(seed), create_populated_store(client, generate_files(seed, 60))
    for step in range(60):
        if rng.random() < 0.7:  # otherwise one update of the index covers several changes
            assert search_paths(client, store, "plum")
        apply_random_change(rng, account, client, store, step)
    for query in [*WORDS, "plums pear", "tea 缓存订单 retry", "orchrad", "secret", "secrte", "redacted", "new"]:
        for options in [{"limit": 3}, {"limit": 100}, {"prefix": "new/"}]:
            updated, fresh = (
                searcher.search(store, query, highlight=True, **options) for searcher in (client, second_client)
            )
            assert (updated, vars(updated)) == (fresh, vars(fresh)), (query, options)


def test_another_stores_text_affects_no_score(client):
    store = create_populated_store(client, generate_files(0, 30))
    before = run_queries(client, store)
    assert search_paths(client, create_populated_store(client, dict.fromkeys(generate_files(1, 100), "plum")), "plum")
    assert run_queries(client, store) == before
    assert run_queries(client, create_populated_store(client, generate_files(0, 30))) == before


@pytest.fixture(scope="module")
def low_memory_client(tmp_path_factory):
    """A client of a SQLite server whose search memory limit is 1 MiB."""
    with closing(Deployment(tmp_path_factory.mktemp("low-memory"))) as deployment:
        server = deployment.serve("--search-memory", "1")
        with Account(server).client() as client:
            yield client


def test_results_on_each_database_match_sqlite(client, low_memory_client):
    files = generate_files(0, 150)
    assert run_queries(client, create_populated_store(client, files)) == run_queries(
        low_memory_client, create_populated_store(low_memory_client, files)
    )


def test_stores_that_exceed_the_search_memory_limit_are_searchable(low_memory_client):
    stores = [create_populated_store(low_memory_client, {"a.md": f"plum {number}"}) for number in range(12)]
    stores.append(create_populated_store(low_memory_client, {"a.md": "plum\n" + "\n".join(map(str, range(20_000)))}))
    for word in ["pear", "fig"]:
        for store in stores:
            low_memory_client.append(store, "a.md", f"\n{word}")
            assert [hit.memory_store_id for hit in low_memory_client.search(store, word)] == [store]


@sqlite_only
def test_the_command_prints_rows_json_or_a_no_match_message(account, client):
    create_populated_store(client, {"a.md": "one\nripe plum", "b/c.md": "plum"})
    memloft = CommandRunner(account)
    assert memloft("search", "notes", "ripe", "plum", "-n", 1) == "a.md\t2\tripe plum\n"
    (hit,) = memloft.json("search", "notes", "plum", "--prefix", "b/")
    assert (hit["path"], hit["highlights"]) == ("b/c.md", [[0, 4]])
    no_match = memloft.run("search", "notes", "pear", "--mode", "keyword")
    assert (no_match.exit_code, no_match.stdout, no_match.stderr) == (0, "", "Nothing matches.\n")


@sqlite_only
def test_the_command_prints_corrections_and_notices_to_stderr(account, client):
    create_populated_store(client, {"a.md": "orchard", "b.md": "orchard and field"})
    memloft = CommandRunner(account)
    result = memloft.run("search", "notes", "orchrad", "-n", 1)
    assert result.stdout == "a.md\t1\torchard\n"
    assert result.stderr.splitlines() == [
        "Searched for 'orchard' instead of 'orchrad'.",
        "There are more results. Raise --limit, or narrow the search.",
        NO_MODEL_NOTICE,
    ]
    assert [hit["path"] for hit in memloft.json("search", "notes", "orchrad", "-n", 1)] == ["a.md"]


@sqlite_only
def test_the_command_filters_by_age_or_date_and_rejects_a_seq(account, client):
    store, memloft = create_populated_store(client, {"a.md": "plum"}), CommandRunner(account)
    date = client.read(store, "a.md").updated_at.astimezone().date()
    for options, hit_count in [
        (("--since", "2h"), 1),
        (("--until", "2h"), 0),
        (("--since", date, "--until", date), 1),
        (("--since", date + timedelta(days=1)), 0),
    ]:
        assert len(memloft.json("search", "notes", "plum", *options)) == hit_count, options
    for value in ["3", "yesterday"]:
        assert f"--since '{value}' is not a time" in memloft.run_failing("search", "notes", "plum", "--since", value)


@sqlite_only
def test_a_terminal_shows_dates_and_highlights_and_escapes_controls(account, client):
    store = create_populated_store(client, {"a.md": "plum pear \x1b[2J\r\npear\r\n"})
    with CommandRunner(account).terminal("search", "notes", "plum pear", "--mode", "keyword") as terminal:
        status, output = terminal.finish()
    highlight = "\x1b[33m\x1b[1m{}\x1b[0m".format
    updated_at = client.read(store, "a.md").updated_at.astimezone()
    header = f"\x1b[35ma.md\x1b[0m:1  \x1b[2m{updated_at:%Y-%m-%d %H:%M:%S}\x1b[0m"
    plum, pear = highlight("plum"), highlight("pear")
    assert (status, output) == (0, f"{header}\n  {plum} {pear} \\x1b[2J\n  {pear}\n")
