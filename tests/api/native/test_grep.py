"""Grep, through the route, the client and the command."""

from unicodedata import normalize

import pytest

from memloft import NotFound, Put
from memloft.text.limits import MAX_QUERY_CHARS, MIB
from tests.support.account import assert_error, assert_status
from tests.support.native_store import NATIVE_PREFIX


def create_populated_store(client, files, name="notes"):
    store = client.create_store(name).id
    client.commit(store, [Put(path, content) for path, content in files.items()])
    return store


def grep_lines(client, text, store=None, **options):
    return [(match.path, match.line, match.text) for match in client.grep(text, store, **options)]


def fetch_pages(account, **query):
    with account.http(NATIVE_PREFIX) as http:
        pages = [assert_status(http.get("/grep", params=query))]
        while pages[-1]["has_more"]:
            pages.append(assert_status(http.get("/grep", params=query | {"cursor": pages[-1]["next"]})))
    return [page["data"] for page in pages]


MATCH_CASES = [
    ("Bought an Acme Router", ["acme router", "CME R"], ["acme  router", "acme routers"]),
    ("Café", ["CAFÉ", "cafe\u0301"], ["cafe"]),
    ("Cre\u0300me", ["CRÈME"], ["creme", "cre"]),
    ("Straße", ["STRASSE", "straẞe"], ["strase"]),
    ("ΟΔΟΣ Ёлка", ["οδος", "οδοσ", "ёЛКА"], ["елка"]),
    (normalize("NFD", "서울 会议"), ["서울", "议"], ["서우"]),
    ("q\u0323\u0307 5 \u212a", ["Q\u0307\u0323", "5 k"], []),
    (r"100% a_b [x].* \d 'y'?", ["%", "_", "[x].*", "\\", "'y'?"], ["1%b", "1_0", "a.b"]),
]


def test_a_literal_matches_regardless_of_case_and_normalization_form(client):
    create_populated_store(client, {f"{index}.md": case[0] for index, case in enumerate(MATCH_CASES)})
    for index, (content, matching, non_matching) in enumerate(MATCH_CASES):
        for text in matching:
            assert grep_lines(client, text) == [(f"{index}.md", 1, content)], text
        for text in non_matching:
            assert grep_lines(client, text) == [], text


def test_each_matching_line_of_live_content_is_listed_once(client):
    files = {"a.md": "tea, tea\r\noats\r\n\r\n\x0cTea\u2028pot", "b/c.md": "tea\n", "deleted.md": "tea", "d.md": "tea"}
    store = create_populated_store(client, files | {"tea.md": ""})
    client.delete(store, "deleted.md")
    client.put(store, "d.md", "coffee")
    expected = [("a.md", 1, "tea, tea"), ("a.md", 4, "\x0cTea\u2028pot"), ("b/c.md", 1, "tea")]
    assert grep_lines(client, "tea", store) == expected
    assert grep_lines(client, "tea", store, prefix="b/") == expected[2:]


@pytest.mark.parametrize("padding", ["x", "ß", "e\u0301", "한", "ᾂ", "İ"])
def test_a_long_line_is_truncated_around_its_match(client, padding):
    filler, literal = padding * 20_011, normalize("NFD", "Néédlé" * 40)
    create_populated_store(client, {"a.md": f"{filler}{literal}{filler}\n{literal}{filler}\n{filler}{literal}"})
    texts = [match.text for match in client.grep("néédlé" * 40)]
    assert [(text[0] == "…", text[-1] == "…") for text in texts] == [(True, True), (False, True), (True, False)]
    assert all(literal in text and len(text) <= len(literal) + 302 for text in texts)


def test_an_admin_reads_every_store_of_its_account_and_an_agent_only_its_own(account, other_account, client):
    mounted, unmounted, archived, deleted = (create_populated_store(client, {"a.md": "tea"}) for _ in range(4))
    client.archive_store(archived)
    client.delete_store(deleted)
    agent, other_agent = (client.add_agent("support", user, mounts=[mounted]) for user in ("u1", "u2"))
    for added in (agent, other_agent):
        client.put(added.memory_store_id, "a.md", "tea")
    expected = [other_agent.memory_store_id, agent.memory_store_id, archived, unmounted, mounted]
    assert [match.memory_store_id for match in client.grep("tea")] == expected
    with account.http(NATIVE_PREFIX, agent.token) as http:
        first_page = assert_status(http.get("/grep", params={"q": "tea", "limit": 1}))
        last_page = assert_status(http.get("/grep", params={"q": "tea", "cursor": first_page["next"]}))
        store_ids = [match["memory_store_id"] for match in first_page["data"] + last_page["data"]]
        assert store_ids == [agent.memory_store_id, mounted]
        for store in (unmounted, other_agent.memory_store_id, ""):
            assert_error(http.get("/grep", params={"q": "tea", "store": store}), 404)
    with other_account.client() as other_client:
        assert grep_lines(other_client, "tea") == []
        with pytest.raises(NotFound):
            grep_lines(other_client, "tea", mounted)


@pytest.mark.parametrize("limit", [1, 2, 3, 8])
def test_pages_resume_inside_a_memory_and_across_stores(account, client, limit):
    stores = [create_populated_store(client, dict.fromkeys("ab", "tea\noats\ntea")) for _ in range(2)]
    pages = fetch_pages(account, q="tea", limit=limit)
    assert max(map(len, pages)) == limit
    assert [match for page in pages for match in page] == [
        {"memory_store_id": store, "path": path, "line": line, "text": "tea"}
        for store in reversed(stores)
        for path in "ab"
        for line in (1, 3)
    ]


def test_a_cursor_remains_valid_after_its_store_is_deleted(account, client):
    older, newer = (create_populated_store(client, {"a.md": "tea\ntea"}) for _ in range(2))
    with account.http(NATIVE_PREFIX) as http:
        cursor = assert_status(http.get("/grep", params={"q": "tea", "limit": 1}))["next"]
        client.delete_store(newer)
        page = assert_status(http.get("/grep", params={"q": "tea", "cursor": cursor}))
    assert [(match["memory_store_id"], match["line"]) for match in page["data"]] == [(older, 1), (older, 2)]


@pytest.mark.parametrize(("store_count", "commit_count", "memory_count", "size"), [
    pytest.param(1, 1, 4, MIB, id="bytes"),
    pytest.param(1, 5, 1000, 1, id="memories"),
    pytest.param(100, 0, 0, 0, id="stores"),
])  # fmt: skip
def test_the_work_for_a_page_is_bounded(account, client, store_count, commit_count, memory_count, size):
    create_populated_store(client, {"last.md": "tea"})
    for _ in range(store_count):
        store = client.create_store("filler").id
        for commit in range(commit_count):
            client.commit(store, [Put(f"{commit}/{index}.md", "x" * size) for index in range(memory_count)])
    assert [len(page) for page in fetch_pages(account, q="tea")] == [0, 1]
    assert grep_lines(client, "tea") == [("last.md", 1, "tea")]


def test_invalid_input_is_rejected_with_the_name_of_its_parameter(account):
    cases = [("q", ""), ("q", "a\nb"), ("q", "a\0"), ("q", "a" * (MAX_QUERY_CHARS + 1)), ("prefix", "\0")]
    with account.http(NATIVE_PREFIX) as http:
        for param, value in [*cases, ("cursor", "invalid"), ("limit", 0)]:
            assert assert_error(http.get("/grep", params={"q": "tea", param: value}), 400)["param"] == param


def test_the_command_names_default_stores_by_agent_and_user(client, memloft):
    handbook = create_populated_store(client, {"products.md": "# Products\nAcme\x1b[2J"}, "handbook")
    agent = client.add_agent("support", "u1", mounts=[handbook])
    client.put(agent.memory_store_id, "devices.md", "Owns an ACME router")
    agent_row = "@support/u1\tdevices.md\t1\tOwns an ACME router\n"
    handbook_row = "handbook\tproducts.md\t2\tAcme\\x1b[2J\n"
    assert memloft("grep", "acme") == memloft("grep", "acme", "--token", agent.token) == agent_row + handbook_row
    assert memloft("grep", "acme", "@support/u1") == agent_row
    assert memloft("grep", "acme", "handbook") == memloft("grep", "acme", "--prefix", "prod") == handbook_row
    assert memloft.json("grep", "router") == [
        {
            "store": "@support/u1",
            "memory_store_id": agent.memory_store_id,
            "path": "devices.md",
            "line": 1,
            "text": "Owns an ACME router",
        }
    ]
    result = memloft.run("grep", "absent")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "Nothing matches.\n")
    assert "STORE is empty" in memloft.run_failing("grep", "acme", "")
