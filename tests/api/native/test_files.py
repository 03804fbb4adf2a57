"""Reading files by path, at the current state and at earlier ones."""

import random
from datetime import datetime, timedelta

from tests.support.account import assert_error, assert_status
from tests.support.native_store import append, compute_sha256, delete, move, put

MIB = 2**20


def test_a_file_written_through_forward_is_read_by_its_path(account, store):
    memory = account.memory(store.id, "notes/tea.md", "\ufeff茶\r\n")
    assert assert_status(store.get("files/notes/tea.md")) == {
        "path": "notes/tea.md",
        "content": "\ufeff茶\r\n",
        "sha256": compute_sha256("\ufeff茶\r\n"),
        "size": 8,
        "memory_id": memory["id"],
        "seq": 1,
        "updated_at": store.changes()[0]["created_at"],
    }
    assert_error(store.get("files/notes"), 404)
    assert_error(store.get("files/notes/Tea.md"), 404)


def test_any_path_can_be_encoded_in_a_url_and_lists_are_in_byte_order(store):
    paths = ["a b.md", "a+b", "9%", "%41", "A", "a%2Fb", "a/b", "a?b#c", "a..b.md", "{x}", "茶/🍵", "a;b=c", "files"]
    store.commit(*(put(path, path) for path in paths))
    assert [assert_status(store.get(f"files/{path}"))["content"] for path in paths] == paths
    assert [file["path"] for file in store.all("files", limit=3)] == sorted(paths)


def test_paths_and_prefixes_are_converted_to_nfc(store):
    store.commit(put("cafe\u0301/a"))
    assert assert_status(store.get("files/cafe\u0301/a"))["path"] == "café/a"
    assert store.contents(prefix="cafe\u0301") == {"café/a": "text"}


def test_a_prefix_is_a_literal_string(store):
    store.commit(*map(put, ["k_1/n.md", "kx1/n.md", "9%/n.md", "99/n.md", "crew/red/a.md", "crew/red2/b.md"]))
    expected = {"k_1/": ["k_1/n.md"], "9%/": ["9%/n.md"], "crew/red": ["crew/red/a.md", "crew/red2/b.md"], "z": []}
    assert {prefix: list(store.contents(prefix=prefix)) for prefix in expected} == expected


def test_all_pages_read_the_snapshot_of_the_first_page(store):
    store.commit(*(put(path, path) for path in "abcde"))
    received = []
    for number, page in enumerate(store.pages("files", limit=2, content=True)):
        received += [(page["seq"], file["path"], file["content"]) for file in page["data"]]
        store.commit(put("e", "later"), put(f"d{number}"), *(delete(file["path"]) for file in page["data"]))
    assert received == [(1, path, path) for path in "abcde"]


def test_the_page_size_budget_applies_only_to_pages_with_content(store):
    store.commit(*(put(path, path * MIB) for path in "abcde"))
    pages = list(store.pages("files", content=True))
    assert [[file["path"] for file in page["data"]] for page in pages] == [list("abcd"), ["e"]]
    assert [file["content"] for file in assert_status(store.get("files"))["data"]] == [None] * 5


def generate_random_edit(rng, files):
    """Return a random operation that is valid for `files`, and apply it to `files`."""
    path, other_path = rng.sample(["a", "b", "B", "d/a", "d/b", "d-", "é"], 2)
    text = f"{rng.choice(['tea', '茶', '🍵'])} {rng.random()}\n"
    kind = rng.choice(["put", "append", "append", "move", "delete"])
    if kind == "delete" and path in files:
        del files[path]
        return delete(path)
    if kind == "move" and path in files and other_path not in files:
        files[other_path] = files.pop(path)
        return move(path, other_path)
    files[path] = text if kind == "put" else files.get(path, "") + text
    return put(path, text) if kind == "put" else append(path, text)


def test_reading_at_any_seq_matches_the_model(store):
    rng, files, states = random.Random(1), {}, {0: {}}
    for _ in range(60):
        seq = store.commit(*(generate_random_edit(rng, files) for _ in range(rng.randint(1, 5))))["seq"]
        assert states.setdefault(seq, dict(files)) == files
    assert list(states) == list(range(len(states)))
    for seq, state in states.items():
        listed = store.all("files", at=seq, content=True, limit=rng.randint(2, 7))
        assert [(file["path"], file["content"], file["sha256"]) for file in listed] == [
            (path, content, compute_sha256(content)) for path, content in sorted(state.items())
        ]
        assert store.get("files/a", at=seq).json().get("content") == state.get("a")


def test_reading_at_a_timestamp_includes_the_commit_of_that_microsecond(store):
    times = [store.commit(put("a", text), put("b", text))["changes"][0]["created_at"] for text in "12"]
    preceding_times = [(datetime.fromisoformat(time) - timedelta(microseconds=1)).isoformat() for time in times]
    timestamps = [
        "0001-01-01T00:00:00Z",
        preceding_times[0],
        times[0],
        preceding_times[1],
        times[1],
        "9999-12-31T23:59:59-08:00",
    ]
    assert ["".join(store.contents(at=at).values()) for at in timestamps] == ["", "", "11", "11", "22", "22"]


def test_a_redacted_version_reads_as_redacted_and_not_as_deleted(account, store):
    secret = store.commit(put("a", "secret"))["changes"][0]
    store.commit(put("a", "clean"))
    account.post(f"/memory_stores/{store.id}/memory_versions/{secret['version_id']}/redact")
    file = assert_status(store.get("files/a", at=1))
    assert (file["content"], file["sha256"], file["redacted"]) == (None, compute_sha256("secret"), True)
    assert store.all("files", at=1, content=True) == [file]
    assert store.contents(at=2) == {"a": "clean"}


def test_invalid_reads_are_rejected(store):
    store.commit(put("a"))
    for route, query in [
        *(("files", {"at": at}) for at in ["2", "-1", "", "yesterday", "2026-01-01T00:00:00", "9" * 30, "1\0"]),
        *(("files", {"limit": limit}) for limit in [0, 1001, "x"]),
        ("files", {"cursor": "nonsense"}),
        ("files", {"prefix": "a\0b"}),
        ("files", {"content": "yes"}),
        ("files/a", {"at": 2}),
        ("files/a\0b", {}),
        ("files/a\\b", {}),
        ("files/a//b", {}),
        ("files/" + "a" * 1025, {}),
    ]:
        assert store.get(route, **query).status_code == 400, (route, query)
